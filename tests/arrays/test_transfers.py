"""Copies between host arrays and the device, on each of their routes."""

import os
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire._array import cores, host
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from support.build import ROOT, run_python
from support.graphs import smallest_context
from support.kernels import kernels
from support.transfers import KIB, LARGE, MIB, CopyCalls, noise

pytestmark = pytest.mark.usefixtures("device")
each_route = pytest.mark.parametrize("size", [KIB, 100 * KIB, MIB + 1, LARGE])
with_threads = pytest.mark.skipif(
    min(len(os.sched_getaffinity(0)), cores.quota() or 2) < 2, reason="needs two cores, or the driver does the copy"
)


def round_trips(data, **place):
    return np.array_equal(cuwire.to_device(data, **place).to_numpy(), data)


def run(code):
    start = "import os, sys, threading, numpy as np, cuwire\nfrom support.transfers import *\n"
    start += "from cuwire.bindings.checked import driver as cu\ndata = noise(5 * MIB)\n"
    start += "def copies(): return np.array_equal(cuwire.to_device(data).to_numpy(), data)\n"
    done = run_python(f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n{start}if True:{code}")
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize(
    "size",
    [0, 1, 63, *(edge + step for edge in (640 * KIB, 2 * MIB, 32 * MIB) for step in (-1, 0, 1)), LARGE],
)
def test_any_size_and_alignment_is_exact_and_stays_within_bounds(size):
    data, room, out = noise(size, 3), cuwire.zeros(size + 14, np.uint8), np.full(size + 10, 7, np.uint8)
    room[7:-7].copy_from(data)
    room[7:-7].to_numpy(out=out[5:-5])
    assert np.array_equal(out[5:-5], data)
    assert out[:5].tolist() == out[-5:].tolist() == [7] * 5
    assert room[:7].to_numpy().tolist() == room[-7:].to_numpy().tolist() == [0] * 7
    whole = np.empty(size + 14, np.uint8)
    cu.cuMemcpyDtoH(whole, room._pointer, whole.nbytes)  # so that two mistakes can't cancel out
    assert np.array_equal(whole[7:-7], data)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-1, ::2, 1:],
        lambda x: x.reshape(-1)[::3],
        lambda x: x.reshape(1, 2, -1)[:, :, ::-1],
        lambda x: x.view(">i4"),
        lambda x: x.view([("a", ">i2"), ("b", "<u2")]).T,
        lambda x: x.view([("a", ">i2", 2)]),
        lambda x: x.reshape(-1).view("S1800")[::2],
        lambda x: x.reshape(-1).view(np.uint8)[1:-3].view(np.int32),
    ],
)
def test_any_layout_is_copied_in_blocks(view, monkeypatch):
    monkeypatch.setattr(host, "BLOCK_BYTES", 1000)
    data = noise(4 * 6 * 20 * 30).view(np.int32).reshape(6, 20, 30)
    array, out, expected = cuwire.to_device(view(data)), np.zeros_like(data), np.zeros_like(data)
    assert np.array_equal(array.to_numpy(), view(data)) and array.dtype == array.dtype.newbyteorder("=")
    array.to_numpy(out=view(out))
    view(expected)[...] = view(data)
    assert np.array_equal(out, expected)


def test_a_large_strided_array_is_not_copied_whole_on_the_host():
    data, out = noise(LARGE)[::-1], np.zeros(LARGE, np.uint8)[::-1]
    array = cuwire.empty(LARGE, np.uint8)
    array.copy_from(noise(LARGE))  # the simulator makes its own arrays now
    tracemalloc.start()
    try:
        array.copy_from(data)
        array.to_numpy(out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(out, data)
    assert host.BLOCK_BYTES <= peak < LARGE / 2


@each_route
@pytest.mark.parametrize("other", [False, True])
def test_a_copy_comes_after_the_arrays_earlier_work_and_before_its_later(size, other, device, stream):
    data, place = np.ones(size // 4, np.int32), {"stream": device.create_stream()} if other else {}
    array = cuwire.empty(data.shape, np.int32, stream=stream)

    def after_a_delay(kernel, value):
        core.host_launch(stream, lambda: threading.Event().wait(0.02))
        for part in (array, array[-1:]):
            kernel[1, 1, stream](part, value)

    after_a_delay(kernels().put, 5)
    array.copy_from(data, **place)
    after_a_delay(kernels().add, 2)
    data[[0, -1]] = 3
    assert np.array_equal(array.to_numpy(**place), data)


@each_route
def test_the_source_is_read_after_the_streams_earlier_work(size, stream):
    pinned = np.from_dlpack(core.LegacyPinnedMemoryResource().allocate(size)).view(np.uint8)
    array = cuwire.empty(size, np.uint8, stream=stream)
    pinned[:] = 0
    core.host_launch(stream, lambda: (threading.Event().wait(0.02), pinned.fill(9)))
    array.copy_from(pinned)
    assert (array.to_numpy() == 9).all()


@with_threads
def test_pinned_memory_is_copied_directly_unless_only_part_of_it_is_pinned():
    data, array = noise(4 * MIB).copy(), cuwire.empty(4 * MIB, np.uint8)
    for pinned, is_direct in (data.nbytes, True), (MIB, False):
        cu.cuMemHostRegister(data.ctypes.data, pinned, 0)
        try:
            with CopyCalls() as calls:
                array.copy_from(data)
        finally:
            cu.cuMemHostUnregister(data.ctypes.data)
        assert (calls.log["cuMemcpyAsync"][0][1] == data.ctypes.data) == is_direct
        assert np.array_equal(array.to_numpy(), data)


@each_route
def test_concurrent_callers(size, device):
    def work(number):
        data = noise(min(size, 5 * MIB), number)
        return round_trips(data, stream=device.create_stream() if number % 2 else None)

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(work, range(24)))


def test_a_caller_that_waits_for_its_stream_holds_up_no_other(device, stream):
    gate, data = threading.Event(), noise(5 * MIB)
    array, other = cuwire.to_device(data, stream=stream), cuwire.to_device(data, stream=device.create_stream())
    core.host_launch(stream, lambda: gate.wait(30))
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(array.to_numpy)
        assert np.array_equal(other.to_numpy(), data)
        assert not waiting.done()
        gate.set()
        assert np.array_equal(waiting.result(), data)


@pytest.fixture
def interrupt_in():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def test_ctrl_c_ends_the_wait_for_a_busy_stream(stream, interrupt_in):
    gate, opened, out = threading.Event(), [], np.zeros(5 * MIB, np.uint8)
    array = cuwire.to_device(noise(out.size), stream=stream)
    core.host_launch(stream, lambda: opened.append(gate.wait(30)))
    with pytest.raises(KeyboardInterrupt):
        interrupt_in(0.1)
        array.to_numpy(out=out)
    gate.set()
    stream.sync()
    assert (opened, out.any()) == ([True], False)
    assert np.array_equal(array.to_numpy(), noise(out.size))


def test_after_ctrl_c_nothing_touches_the_memory_and_the_next_copy_works(device, interrupt_in):
    array, out = cuwire.to_device(noise(LARGE)), np.zeros(LARGE, np.uint8)
    for delay in 0.001, 0.003, 0.007, 0.015:
        with pytest.raises(KeyboardInterrupt):
            interrupt_in(delay)
            while True:
                array.to_numpy(out=out)
        out[::-4096] = 0
        device.sync()
        assert round_trips(noise(5 * MIB, 1))
        assert not out[::-4096].any()


@with_threads
@pytest.mark.parametrize("call", ["copy_from", "to_numpy"])
def test_a_failure_of_the_drivers_midway_is_raised_and_the_next_copy_works(call):
    array = cuwire.zeros(LARGE, np.uint8)
    with CopyCalls(cuMemcpyAsync=(3, 1)), pytest.raises(CUDAError, match="cuMemcpyAsync failed with CUDA_ERROR_INV"):
        getattr(array, call)(np.ones(LARGE, np.uint8))
    assert round_trips(noise(LARGE))


@each_route
@pytest.mark.simulator("it raises for a kernel's fault")
def test_the_simulators_exception_reaches_the_caller(size):
    array = cuwire.zeros(size // 4, np.int32)
    kernels().put[1, 1](array._pointer + array.nbytes, 1)
    with pytest.raises(cuwire.sim.KernelError, match="put"):
        array.to_numpy()


@each_route
def test_during_a_capture(size, device, stream):
    data, builder = noise(size), device.create_graph_builder()
    array = cuwire.empty(size, np.uint8, stream=stream)
    builder.begin_building("global")
    array.copy_from(data)
    assert np.array_equal(array.to_numpy(), data)
    with pytest.raises(RuntimeError, match="being captured"):
        array.to_numpy(stream=builder)
    cu.cuStreamBeginCapture(stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    with pytest.raises(RuntimeError, match="being captured"):
        array.copy_from(data)
    cu.cuGraphDestroy(cu.cuStreamEndCapture(stream.handle))
    builder.end_building().complete()  # which raises if the capture was spoilt


@each_route
def test_on_a_green_context(size, device):
    before = cu.cuCtxGetCurrent()
    assert round_trips(noise(size), stream=smallest_context(device).create_stream())
    assert cu.cuCtxGetCurrent() == before


@each_route
@pytest.mark.two_devices
def test_two_devices_share_the_pinned_memory(size, device):
    assert round_trips(noise(size))
    with CopyCalls() as calls:
        assert round_trips(noise(size, 1), device=1)
    assert calls.log["cuMemHostRegister"] == []
    assert core.Device() is device


@with_threads
def test_pinning_is_lazy_optional_and_done_again_after_a_reset():
    assert run("""
        def pinned(**refusals):
            with CopyCalls(**refusals) as calls:
                assert copies()
            return sum(words[1] for words in calls.log["cuMemHostRegister"]) // MIB
        with CopyCalls() as calls:
            cuwire.zeros(LARGE, np.uint8)
        print(calls.log["cuMemHostRegister"], pinned(cuMemHostRegister=(1, 2)), pinned(), pinned())
        cu.cuDevicePrimaryCtxReset(0)
        cuwire.core.Device(0).set_current()
        print(pinned(), pinned())
    """) == ["[]", "64", "32", "0", "32", "0"]


@pytest.mark.slow
def test_however_many_callers_there_are_at_most_256_mib_is_pinned(tmp_path):
    """A callback runs while its transfer has a ring, so each of these nested transfers needs another."""
    assert run(f"""
        os.chdir({str(tmp_path)!r})
        array, names = cuwire.empty(17 * MIB, np.uint8), list("abcdefghi")
        cu.cuMemcpyHtoD(array._pointer, noise(array.size), array.size)
        def nest(done=1, total=2):
            if 0 < done < total and names:
                array.to_file(names.pop(), progress=nest)
        with CopyCalls() as calls:
            nest()
        print(sum(np.array_equal(np.fromfile(name, np.uint8), noise(17 * MIB)) for name in os.listdir()))
        print(sum(words[1] for words in calls.log["cuMemHostRegister"]) // MIB)
    """) == ["9", "224"]


@with_threads
def test_threads_are_bounded_by_affinity_and_quota():
    assert run("""
        from cuwire._array import pipeline
        def threads():
            assert copies()
            tasks = os.scandir("/proc/self/task")
            return sum(open(task.path + "/comm").read() == "cuwire-copy\\n" for task in tasks)
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, allowed[:1])
        print(threads())
        os.sched_setaffinity(0, allowed[:2])
        pipeline.limit_cores(1)
        print(threads())
        pipeline.limit_cores(99)
        print(threads())
    """) == ["0", "0", "1"]


@pytest.mark.parametrize(
    ("listing", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "cpu.max": "900000 100000"}, 2),
        ("0::/elsewhere", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpuset:/\n2:cpu,x:/a", {"cpu,x/cpu.cfs_quota_us": "300\n", "cpu,x/cpu.cfs_period_us": "100\n"}, 3),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
        (None, {}, None),
    ],
)
def test_the_quota(listing, files, expected, tmp_path):
    for name, text in (files | ({"listing": listing} if listing else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.quota(str(tmp_path / "listing"), str(tmp_path)) == expected


def test_a_fork_and_an_exit_while_a_copy_runs():
    assert run("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        array, started = cuwire.to_device(data), threading.Event()
        def forever():
            while True:
                array.to_numpy(), started.set()
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
        if not os.fork():
            try:
                array.copy_from(data)
            except cuwire.bindings.checked.CUDAError as error:
                print("spawn" in str(error), flush=True)
            os._exit(0)
        print(os.wait()[1], copies())
    """) == ["True", "0", "True"]
