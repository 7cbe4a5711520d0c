"""The record classes of the libraries in the raising convention."""

import copy
import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest

from cuwire.bindings import cudla, cufile, nvml
from support.build import run_python


def test_a_record_starts_zeroed_and_takes_keywords():
    memory = nvml.Memory(free=2**40)
    assert (memory.total, memory.free, int(memory)) == (0, 2**40, memory.ptr)
    assert ctypes.string_at(memory.ptr, 24) == bytes(memory) == np.array([0, 2**40, 0], "u8").tobytes()
    assert repr(memory) == "Memory(total=0, free=1099511627776, used=0)"
    assert memory == nvml.Memory(free=2**40) != nvml.Memory()
    with pytest.raises(TypeError, match="no field 'fre'; it has total, free, used"):
        nvml.Memory(fre=1)


def test_text_is_str_and_keeps_room_for_its_nul():
    info = nvml.PciInfo(bus_id="x" * 31)
    info.bus_id = "0000:01"
    assert info.bus_id == "0000:01"
    with pytest.raises(ValueError, match=r"PciInfo\.bus_id: expected at most 31 bytes, got 32"):
        info.bus_id = "x" * 32


def test_an_array_gives_numbers_for_one_item_and_columns_for_more():
    infos = nvml.ProcessInfo(3, pid=[5, 6, 7])
    infos[-1].used_gpu_memory = 2**33
    infos.pid[0] = 4
    assert [(type(info.pid), info.pid) for info in infos] == [(int, 4), (int, 6), (int, 7)]
    assert infos.used_gpu_memory.tolist() == infos["used_gpu_memory"].tolist() == [0, 0, 2**33]
    assert (len(infos[1:]), infos[1:].ptr) == (2, infos.ptr + 24)
    assert np.asarray(memoryview(infos))["pid"].tolist() == [4, 6, 7]
    assert list(nvml.ProcessInfo(0)) == []
    with pytest.raises(IndexError, match="no item 3"):
        infos[3]


@pytest.mark.parametrize(
    ("value", "error"), [(-1, OverflowError), ([1, 2**32], OverflowError), ("1", TypeError), ([1, 2, 3], ValueError)]
)
def test_a_column_takes_only_what_fits(value, error):
    infos = nvml.ProcessInfo(2, pid=9)
    with pytest.raises(error, match=r"ProcessInfo\.pid"):
        infos.pid = value
    assert infos.pid.tolist() == [9, 9]


def test_a_strided_selection_is_read_only_as_a_change_would_be_lost():
    chosen = nvml.ProcessInfo(3, pid=[1, 2, 3])[::-2]
    assert chosen.pid.tolist() == [3, 1]
    with pytest.raises(ValueError, match="read-only"):
        chosen[0].pid = 5


def test_items_are_assigned_from_records_and_arrays():
    infos = nvml.ProcessInfo(3, pid=[1, 2, 3])
    infos[1:] = infos[:2]  # overlapping
    infos[0] = np.array([(8, 0, 0, 0)], nvml.process_info_dtype)
    assert infos.pid.tolist() == [8, 1, 2]
    infos[::2] = infos[1]
    infos[[1]] = nvml.ProcessInfo(pid=5)
    assert infos[...].pid.tolist() == [1, 5, 1]
    (memory := nvml.Memory())[0] = np.ones(2, nvml.memory_dtype)[0]
    assert memory.used == 1


def test_a_cookie_is_any_number_and_a_pointer_any_buffer():
    params, vectors = cufile.IOParams(2, cookie=-1), cufile.IOVec(2, base_=(data := bytearray(64)))
    assert (params[0].cookie, params.cookie.tolist()) == (-1, [-1, -1])
    assert vectors[1].base_ == np.frombuffer(data).ctypes.data


def test_unions_in_an_array_are_live():
    params, descr = cufile.IOParams(2), cufile.Descr()
    params[1].u.batch.size_ = 4096
    descr.handle.fd = 7
    assert np.frombuffer(params, cufile.io_params_dtype)["u"]["batch"]["size_"].tolist() == [0, 4096]
    assert ctypes.c_int.from_address(descr.ptr + 8).value == 7
    assert len(bytes(descr)) == cufile.descr_dtype.itemsize


def test_an_unsigned_long_value_is_whole_though_the_published_dtype_narrows_it():
    data = np.zeros(1, nvml.field_value_dtype)
    data["value"]["ull_val"] = 2**40 + 1
    assert nvml.FieldValue.from_data(data).value.ul_val[0] == nvml.Value.from_data(data["value"]).ul_val == 2**40 + 1


def test_views_share_memory_and_keep_it_alive():
    data = np.zeros(2, nvml.process_info_dtype)
    watch, item = weakref.ref(data), nvml.ProcessInfo.from_data(data)[1]
    item.pid = 3
    assert data["pid"].tolist() == [0, 3]
    del data
    gc.collect()
    assert watch() is not None
    del item
    assert watch() is None


def test_from_ptr_copies_a_single_record_unless_it_has_an_owner():
    memory = nvml.Memory(total=1)
    copied, shared = nvml.Memory.from_ptr(memory.ptr), nvml.Memory.from_ptr(memory.ptr, owner=memory)
    memory.total = 2
    assert (copied.total, shared.total) == (1, 2)
    with pytest.raises(ValueError, match="expected an address, got 0"):
        nvml.Memory.from_ptr(0)


def test_read_only_goes_all_the_way_down():
    stats = cufile.StatsLevel3.from_buffer(bytes(cufile.stats_level3_dtype.itemsize))
    for change in (
        lambda: setattr(stats, "num_gpus", 1),
        lambda: setattr(stats.detailed.basic.read_ops, "ok", 1),
        lambda: setattr(stats.per_gpu_stats[2], "read_bytes", 1),
        lambda: stats.detailed.read_size_kb_hist.fill(1),
    ):
        with pytest.raises(ValueError, match="read-only"):
            change()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nvml.Memory.from_buffer(bytes(48)), "needs 24 bytes, got 48"),
        (lambda: nvml.ProcessInfo.from_buffer(bytes(49)), "a multiple of 24 bytes, got 49"),
        (lambda: nvml.ProcessInfo.from_data(np.zeros(3)), "process_info_dtype, got one of float64"),
        (lambda: nvml.ProcessInfo.from_data(np.zeros(4, nvml.process_info_dtype)[::2]), "contiguous"),
        (lambda: nvml.Memory.from_data(np.zeros(2, nvml.memory_dtype)), r"shape \(2,\)"),
        (lambda: nvml.ProcessInfo(-1), "can't have -1 items"),
        (lambda: nvml.ProcessInfo(2**60), "can't have"),
        (lambda: nvml.PlatformInfo_v2(ib_guid=[1, 2]), "expected 16 items, got 2"),
        (lambda: nvml.NvlinkSupportedBwModes_v1(bw_modes=[1] * 24), "at most 23 items"),
    ],
)
def test_bad_memory_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_array_in_a_record_follows_its_count():
    modes = nvml.NvlinkSupportedBwModes_v1(bw_modes=[3, 1])
    assert (modes.bw_modes.tolist(), modes.total_bw_modes) == ([3, 1], 2)
    modes.total_bw_modes = 255
    assert len(modes.bw_modes) == 23


def test_a_record_keeps_what_it_points_to():
    task = cudla.Task(input_tensor=[11, 22], wait_events=cudla.WaitEvents(pre_fences=[cudla.Fence(type=2)]))
    tensors = task.input_tensor
    gc.collect()
    assert cudla.WaitEvents.from_ptr(task.wait_events).pre_fences[0].type == 2
    assert task.num_input_tensors == 2
    task.num_input_tensors = 1000
    assert task.input_tensor.tolist() == [11, 22]
    task.input_tensor = range(100, 102)  # the view of the old list outlives it
    assert (tensors.tolist(), task.input_tensor.tolist()) == ([11, 22], [100, 101])


def test_an_array_of_records_is_pointed_to_and_not_copied():
    samples = nvml.NvlinkTelemetrySample_v1(2)
    request = nvml.NvlinkTelemetrySamples_v1(telemetry_samples=samples)
    assert (request.telemetry_samples.ptr, request.telemetry_count) == (samples.ptr, 2)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("value", [nvml.Memory(used=3), nvml.ProcessInfo(2, pid=[1, 2])[1:], nvml.ProcessInfo(0)])
def test_copies(duplicate, value):
    assert duplicate(value) == value
    assert duplicate(value).ptr != value.ptr


def test_a_record_with_a_pointer_does_not_pickle():
    with pytest.raises(TypeError, match="points to memory of this process"):
        pickle.dumps(cudla.Task(input_tensor=[1]))


def test_numbers_need_no_numpy():
    code = """
        import sys
        from cuwire.bindings import nvml
        print(nvml.Memory(free=1).free, [info.pid for info in nvml.ProcessInfo(2, pid=3)], "numpy" in sys.modules)
    """
    assert run_python(code).stdout == "1 [3, 3] False\n"
