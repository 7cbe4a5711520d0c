"""The raising convention, against native/raising.c: queries, versions, counts and errors."""

import ctypes
import errno
import pickle

import pytest

from cuwire.bindings import _catalogue, cudla, cufile, nvml
from support import build
from support.symbols import FileSymbols

releases = pytest.importorskip("codegen.releases")
LIBRARIES = {nvml: _catalogue.NVML, cufile: _catalogue.CUFILE, cudla: _catalogue.CUDLA}


@pytest.fixture(scope="module")
def symbols(tmp_path_factory):
    try:
        flags = [f"-I{folder}" for folder in releases.RELEASES[-1].include_dirs()]
    except releases.GeneratorError as error:
        pytest.skip(str(error))
    path = tmp_path_factory.mktemp("raising") / "libraising.so"
    return FileSymbols(build.shared_library(build.NATIVE / "raising.c", path, "-w", *flags))


@pytest.fixture(autouse=True)
def c(symbols, monkeypatch):
    """Puts the test library behind the modules' functions, and gives a function that sets and reads its variables."""
    for module, real in LIBRARIES.items():
        fresh = type(real)(real.description, symbols, real.make_error)
        fresh._made[type(real.types)] = real.types
        for name in real.types.api.FUNCTIONS:
            monkeypatch.setattr(module, name, fresh.function(name))

    def variables(read=None, **values):
        for name, value in values.items():
            ctypes.c_int.in_dll(symbols.library, name).value = value
        return read and ctypes.c_int.in_dll(symbols.library, read).value

    variables(calls=0, processes=0, starting=0, status=0, version=1200)
    return variables


@pytest.mark.parametrize(
    ("before", "starting", "after", "calls"), [(0, 0, 0, 1), (2, 0, 2, 2), (2, 3, 5, 5), (3, -2, 1, 2)]
)
def test_a_list_that_changes_between_the_calls(c, before, starting, after, calls):
    c(processes=before, starting=starting)
    assert [info.pid for info in nvml.device_get_compute_running_processes_v3(1)] == list(range(100, 100 + after))
    assert c("calls") == calls


def test_a_list_that_never_stops_growing(c):
    c(processes=1, starting=1000)
    with pytest.raises(nvml.InsufficientSizeError):
        nvml.device_get_compute_running_processes_v3(1)
    assert c("calls") < 20


def test_too_small_for_no_items_is_an_empty_list_and_other_failures_raise(c):
    c(status=nvml.Return.ERROR_INSUFFICIENT_SIZE)
    assert len(nvml.device_get_compute_running_processes_v3(1)) == 0
    c(status=nvml.Return.ERROR_GPU_IS_LOST, processes=2)
    with pytest.raises(nvml.GpuIsLostError):
        nvml.device_get_compute_running_processes_v3(1)


def test_a_list_that_hangs_from_a_struct_outlives_it(c):
    c(processes=2, starting=1)
    details = nvml.device_get_running_process_detail_list(1, mode=3).proc_array
    nvml.device_get_running_process_detail_list(1, mode=4)
    assert details.pid.tolist() == [300, 301, 302]


def test_a_version_is_filled_in_unless_the_caller_set_one(c):
    for given, expected in [
        (nvml.ClockOffset_v1(), 0x1000018),
        (nvml.ClockOffset_v1(version=5), 5),
        (bytearray(24), 0x1000018),
        ((kept := nvml.ClockOffset_v1()).ptr, 0x1000018),
    ]:
        nvml.device_set_clock_offsets(1, given)
        assert c("seen_version") == expected
    assert kept.version == 0x1000018


def test_a_library_that_knows_only_an_older_version_of_a_struct():
    assert nvml.device_get_gpu_fabric_info_v(1).clique_id == 6


def test_metadata_keeps_its_opaque_tail():
    metadata = nvml.device_get_vgpu_metadata(1)
    start = metadata.ptr + nvml.vgpu_pgpu_metadata_dtype.fields["opaque_data"][1]
    assert ctypes.string_at(start, metadata.opaque_data_size) == b"\7" * 1004


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nvml.device_set_clock_offsets(1, nvml.Memory()), TypeError, "'info': expected ClockOffset_v1, an"),
        (lambda: nvml.device_set_clock_offsets(1, bytearray(8)), ValueError, "has 8 bytes, but the call needs 24"),
        (lambda: nvml.device_get_running_process_detail_list(1, -1), OverflowError, "argument 'mode'"),
        (lambda: nvml.device_get_running_process_detail_list(b"GPU", 1), TypeError, "expected a handle, got bytes"),
        (lambda: nvml.device_get_running_process_detail_list(nvml.Memory(), 1), TypeError, "handle, got Memory"),
        (lambda: nvml.device_set_clock_offsets(1, bytes(24)), ValueError, "this ClockOffset_v1 is read-only"),
        (lambda: nvml.gpm_metrics_get(nvml.GpmMetricsGet(num_metrics=478)), ValueError, "metrics has 477 items"),
        (
            lambda: nvml.system_get_cper_v1(nvml.GetCPER_v1(buffer=bytearray(4), buffer_size=32)),
            ValueError,
            "buffer_size is 32, but buffer has 4 items",
        ),
        (
            lambda: nvml.device_get_nv_link_telemetry_samples_v1(
                1,
                nvml.NvlinkTelemetrySamples_v1(
                    telemetry_samples=nvml.NvlinkTelemetrySample_v1(2, samples=bytearray(8), sample_count=[1, 2])
                ),
            ),
            ValueError,
            "sample_count is 2, but samples has 1 items",
        ),
        (
            lambda: cudla.submit_task(
                1, cudla.Task(signal_events=cudla.SignalEvents(eof_fences=[cudla.Fence()], dev_ptrs=[1, 2])), 1, 0, 0
            ),
            ValueError,
            "num_events is 2, but eof_fences has 1 items",
        ),
        (lambda: cufile.get_stats_l3(cufile.StatsLevel2()), TypeError, "expected StatsLevel3, an address"),
        (lambda: cufile.read(1, bytearray(100), 90, 0, 11), ValueError, "has 100 bytes, but the call needs 101"),
        (
            lambda: cufile.batch_io_get_status(1, 1, ctypes.c_uint(3), cufile.IOEvents(2), None),
            ValueError,
            "'iocbp': the buffer has 48 bytes, but the call needs 72",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_each_nvml_status_has_its_class(c):
    raised = {}
    for status in [*list(nvml.Return)[1:], 4321]:
        c(status=status)
        with pytest.raises(nvml.NvmlError, match=rf"init_v2 failed with \w+ \({status:d}\): some words") as caught:
            nvml.init_v2()
        assert (type(caught.value.status), caught.value.status) == (int, status)
        raised[type(caught.value)] = status
    assert len(raised) == len(nvml.Return)
    assert (raised[nvml.NvmlError], raised[nvml.TimeoutError]) == (4321, nvml.Return.ERROR_TIMEOUT)


def test_cufile_reads_the_drivers_status_only_when_it_is_the_cause(c):
    assert cufile.driver_open() is None
    c(status=cufile.OpError.INVALID_VALUE)
    with pytest.raises(cufile.cuFileError, match=r"driver_open failed with INVALID_VALUE \(5022\)\.$") as caught:
        cufile.driver_open()
    assert caught.value.cuda_error is None
    c(status=cufile.OpError.CUDA_DRIVER_ERROR)
    with pytest.raises(cufile.cuFileError, match="CUDA_ERROR_OUT_OF_MEMORY") as caught:
        cufile.driver_open()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status, copy.cuda_error, str(copy)) == (5011, 2, str(caught.value))


def test_a_negative_count_is_a_failure(c):
    assert cufile.read(1, 2, 2**32, 0, 0) == 2**32
    for returned, status, words in [(-1, errno.ENOSPC, "No space left"), (-5027, 5027, "HANDLE_NOT_REGISTERED")]:
        c(status=returned)
        with pytest.raises(cufile.cuFileError, match=f"read failed with .*{words}") as caught:
            cufile.read(1, 2, 3, 0, 0)
        assert pickle.loads(pickle.dumps(caught.value)).status == status


@pytest.mark.parametrize("version", [1150, 1180, 1190, 1200])
def test_statistics_of_every_release_land_in_their_fields(c, version):
    c(version=version)
    cufile.get_stats_l3((stats := cufile.StatsLevel3()).ptr)
    basic, histogram = stats.detailed.basic, stats.detailed.read_size_kb_hist
    assert (basic.last_batch_write_bytes, histogram[0], stats.num_gpus, stats.per_gpu_stats[15].reg_bytes) == (
        1,
        2,
        3,
        4,
    )
    assert basic.readv_ops.ok == 0


def test_cudla_names_its_statuses_in_upper_case(c):
    assert cudla.Status.ErrorInvalidParam is cudla.Status.ERROR_INVALID_PARAM
    assert (len(cudla.Status), len(cudla.Status.__members__)) == (24, 48)
    assert all(member.name.isupper() for member in cudla.Status)
    c(status=1)
    assert cudla.get_last_error(1) == 1
    with pytest.raises(cudla.CudlaError, match=r"destroy_device failed with ERROR_INVALID_PARAM \(1\)"):
        cudla.destroy_device(1)


def test_cudla_asks_for_the_count_of_descriptors_first():
    kinds = cudla.ModuleAttributeType
    assert cudla.module_get_attributes(1, kinds.NUM_OUTPUT_TENSORS) == 2
    assert [found.name for found in cudla.module_get_attributes(1, kinds.OUTPUT_TENSOR_DESCRIPTORS)] == ["", "scores"]
    assert cudla.module_get_attributes(1, kinds.INPUT_TENSOR_DESCRIPTORS) == []


def test_no_result_shows_anything_of_the_one_before():
    names = ["GPU 1", "GPU 1", "GPU 2", "GPU", "GPU é", "GPU é", "", "GPU 1"]
    texts = [ctypes.create_string_buffer(name.encode()) for name in names]
    assert [nvml.device_get_name(ctypes.addressof(text)) for text in texts] == names
    powers = [1000, 1000, 2000, 5, 2**31, 3000]
    assert [str(nvml.device_get_power_usage(power)) for power in powers] == list(map(str, powers))
    assert [nvml.device_get_power_usage(power) for power in powers] == powers
    assert [nvml.device_get_utilization_rates(device).memory for device in (1, 2, 3)] == [1, 0, 1]
    kept = [nvml.device_get_utilization_rates(1), memoryview(nvml.device_get_utilization_rates(2)).cast("I")]
    nvml.device_get_utilization_rates(3)
    assert (kept[0].gpu, kept[1][0]) == (1, 2)
