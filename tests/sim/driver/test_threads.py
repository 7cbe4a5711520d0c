"""Threads, the garbage collector and Ctrl-C."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from cuwire.core import LegacyPinnedMemoryResource
from support.build import ROOT, run_python
from support.kernels import kernels, launch
from support.racing import settled_threshold


def test_threads_share_the_driver(device):
    def work(value):
        stream = device.create_stream()
        total, calls = cuwire.zeros(1, np.int32, stream=stream), []
        for _ in range(15):
            step = cuwire.to_device(np.int32([value]), stream=stream)
            kernels().add[1, 1, stream](total, int(step.to_numpy()[0]))
            cu.cuLaunchHostFunc(stream.handle, calls.append, None)
        return int(total.to_numpy()[0]), len(calls)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [(15 * value, 15) for value in range(6)]


def test_the_driver_answers_while_a_kernel_runs(cells, device, new_stream):
    spinning, other = new_stream(), new_stream()
    launch("spin", spinning, cells.address)
    waiter = threading.Thread(target=cu.cuStreamSynchronize, args=[spinning], daemon=True)
    waiter.start()
    try:
        while not cells[1]:
            time.sleep(0.001)
        assert [cu.cuStreamQuery(spinning) for _ in range(3)] == [False] * 3
        assert cu.cuStreamQuery(other) is True
    finally:
        cells.values[0] = 1
    waiter.join(20)
    assert cu.cuStreamQuery(spinning) is True


@pytest.mark.slow
def test_destructors_that_wait_and_free_may_run_at_any_time(device, stream):
    total, before, freed = cuwire.zeros(1, np.int32, stream=stream), gc.get_threshold(), []

    class Garbage:
        def __init__(self):
            self.cycle, self.buffer = self, LegacyPinnedMemoryResource().allocate(4, stream=stream)
            self.array, self.event = cuwire.zeros(1, stream=stream), stream.record()

        def __del__(self):
            freed.append(total.to_numpy()[0])

    gc.collect()
    try:
        for threshold in range(1, 200, 4):  # so that collections fall at many points of the calls
            gc.set_threshold(threshold, 1, 1000)
            kernels().add[1, 1, stream](total, 1)
            Garbage()
            stream.sync()
            assert settled_threshold() == (threshold, 1, 1000)
    finally:
        gc.set_threshold(*before)
        gc.collect()
    assert (len(freed), total.to_numpy()[0]) == (50, 50)


def test_a_threshold_that_is_set_while_a_kernel_runs_is_kept(cells, new_stream):
    before, spinning = gc.get_threshold(), new_stream()
    launch("spin", spinning, cells.address)
    waiter = threading.Thread(target=cu.cuStreamSynchronize, args=[spinning], daemon=True)
    waiter.start()
    try:
        while not cells[1]:
            time.sleep(0.001)
        gc.set_threshold(1234)
        cells.values[0] = 1
        waiter.join(20)
        assert not waiter.is_alive() and settled_threshold()[0] == 1234
    finally:
        gc.set_threshold(*before)


@pytest.mark.simulator("nothing stops an endless kernel on a GPU")
def test_ctrl_c_drops_an_endless_kernel_and_leaves_the_driver_usable():
    code = """
        import os, signal, sys, threading, time, cuwire
        from traceback import walk_stack
        from cuwire.bindings.checked import driver as cu
        from support.kernels import Cells, launch
        from support.racing import settled_threshold
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cuwire.core.Device().set_current()

        def interrupt(cells):
            main = threading.main_thread().ident
            while not cells[1] or not any(
                frame.f_code.co_name in ("sleep", "unlocked") for frame, _ in walk_stack(sys._current_frames()[main])
            ):  # until the kernel is running and the main thread is in the driver, waiting for it or running it
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        def on_the_callback_thread():
            cu.cuLaunchHostFunc(0, lambda _: None, None)
            while not cells[1]:
                time.sleep(0.001)
            cu.cuCtxSynchronize()

        for wait in (cu.cuCtxSynchronize, cuwire.zeros(1).to_numpy, on_the_callback_thread):
            cells = Cells()
            threading.Thread(target=interrupt, args=[cells]).start()
            launch("spin", 0, cells.address)
            launch("put", 0, cells.at(2), 7)
            try: wait()
            except KeyboardInterrupt: print("stopped", end=" ")
            cu.cuCtxSynchronize()
            print(cells[2], settled_threshold()[0] > 0)
    """
    done = run_python(code, cwd=ROOT / "tests")
    assert (done.stdout, done.stderr) == ("stopped 7 True\n" * 3, "")


@pytest.mark.slow
@pytest.mark.simulator("only a driver in Python can be interrupted")
def test_an_interrupt_at_any_point_of_any_call_does_no_harm():
    code = """
        import ctypes, signal, cuwire
        from cuwire.bindings.checked import driver as cu
        from support.kernels import Cells, launch
        from support.racing import settled_threshold
        cuwire.core.Device().set_current()
        cells, stream, nothing = Cells(), cu.cuStreamCreate(1), ctypes.cast(ctypes.pythonapi.free, ctypes.c_void_p)
        signal.signal(signal.SIGALRM, signal.default_int_handler)

        def work():
            cu.cuMemsetD32Async(cells.at(0), 1, 1, stream)
            launch("put", stream, cells.at(0), 1)
            cu.cuLaunchHostFunc(stream, nothing.value, None)
            cu.cuStreamSynchronize(stream)

        work()
        for delay in range(50, 1050):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay / 1e6)
                while True: work()
            except KeyboardInterrupt:
                launch("put", stream, cells.at(1), delay)
                cu.cuCtxSynchronize()
                assert cells[1] == delay
        print(settled_threshold()[0] > 0)
    """
    assert run_python(code, cwd=ROOT / "tests").stdout == "True\n"


@pytest.mark.simulator("only a driver in Python can be interrupted")
def test_an_interrupted_copy_leaves_the_threads_capture_mode():
    code = """
        import itertools, sys, numpy, cuwire
        from cuwire.bindings.checked import driver as cu
        array, out, modes = cuwire.zeros(1), numpy.zeros(1), set()
        array.to_numpy(out)

        def interrupt(frame, event, argument):
            if event == "call" and next(calls) == 0:  # Python looks for signals as a function starts
                raise KeyboardInterrupt

        for skipped in itertools.count():
            calls = itertools.count(-skipped)
            try:
                sys.setprofile(interrupt)
                array.to_numpy(out)
                sys.setprofile(None)
            except KeyboardInterrupt:
                modes.add(int(cu.cuThreadExchangeStreamCaptureMode(0)))
                array.to_numpy(out)  # or the copies that were cut off pile up
            if next(calls) <= 0: break
        print(modes)
    """
    assert run_python(code).stdout == "{0}\n"


@pytest.mark.simulator("a GPU reports no findings")
def test_the_native_launch_raises_what_a_blocking_launch_finds():
    code = """
        import cuwire
        from support.kernels import kernels
        array = cuwire.zeros(1, "int32")
        for _ in range(2):
            try: kernels().put[1, 1](array[1:], 1)
            except cuwire.sim.OutOfBoundsError as error: print(error.kernel)
    """
    assert run_python(code, cwd=ROOT / "tests", CUDA_LAUNCH_BLOCKING=1).stdout == "put\nput\n"


def test_frees_finish_when_the_collector_runs_just_inside_the_drivers_lock():
    """From Python 3.12 it runs at a function's entry, and so between the taking of the lock and its own pause."""
    code = """
        import cuwire
        from cuwire._ownership.deferred import defer, sweep
        from cuwire.sim._driver import state

        kernel, x, done = cuwire.compile("__global__ void k(int* x) { ++*x; }").k, cuwire.zeros(1, "i4"), []
        for stream in [cuwire.core.Device().create_stream() for _ in range(2)]:
            kernel[1, 1, stream](x)
        defer(stream.sync, is_action=True)
        with state.lock:
            sweep()
        defer(lambda: done.append(x.item()), is_action=True)
        sweep()
        print(done)
    """
    assert run_python(code, CUWIRE_SIMULATE=1).stdout == "[2]\n"
