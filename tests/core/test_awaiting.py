"""`await stream` and `await event`."""

import asyncio
import ctypes
import gc
import threading

import numpy as np
import pytest

import cuwire
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support.api import core
from support.build import run_python
from support.kernels import Cells, kernels
from support.racing import Intercepted


@pytest.fixture
def gate(stream):
    """Holds up the stream until it is set."""
    opened = threading.Event()
    hold_up = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: opened.wait(20) and None)
    kernels().put[1, 1, stream](Cells().address, 0)  # loading a kernel may wait for the device
    gc.collect()  # and so does unloading one that an earlier test left in a cycle
    cu.cuLaunchHostFunc(stream.handle, ctypes.cast(hold_up, ctypes.c_void_p).value, None)
    yield opened
    opened.set()
    stream.sync()


@pytest.fixture
def cells(device):
    return Cells()


def waiting_threads():
    return [thread for thread in threading.enumerate() if thread.name == "cuwire-await"]


async def turns(count=20):
    for _ in range(count):
        await asyncio.sleep(0.001)


@pytest.mark.parametrize("what", ["stream", "event"])
def test_other_tasks_run_until_the_work_is_done(cells, stream, gate, what):
    async def main():
        kernels().put[1, 1, stream](cells.address, 7)
        waiting = asyncio.ensure_future(stream if what == "stream" else stream.record())
        await turns()
        assert not waiting.done() and cells[0] == 0
        gate.set()
        assert await waiting is None
        assert cells[0] == 7

    asyncio.run(main())


def test_a_wait_is_one_sleep_in_the_driver(stream, gate):
    """Neither polling nor an event that spins."""
    flags, sleeps, queries = {}, [], []

    def create(real, address, chosen):
        status = real(address, chosen)
        flags[ctypes.c_uint64.from_address(address).value] = chosen
        return status

    def sleep(real, event):
        sleeps.append(bool(flags[event] & driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC))
        return real(event)

    def query(real, event):
        queries.append(event)
        return real(event)

    async def main():
        waiting = asyncio.gather(stream.record(), stream)
        await turns()
        gate.set()
        await waiting

    with Intercepted(cuEventCreate=create, cuEventSynchronize=sleep, cuEventQuery=query):
        asyncio.run(main())
    assert (len(queries), sleeps) == (1, [True, True])


def test_cancelling_leaves_the_stream_and_the_other_waits_alone(cells, stream, gate):
    async def main():
        kernels().put[1, 1, stream](cells.address, 7)
        other = asyncio.ensure_future(stream)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stream, 0.02)
        gate.set()
        await other
        kernels().add[1, 1, stream](cells.address, 1)
        await stream
        assert cells[0] == 8

    asyncio.run(main())


def test_many_waits_share_a_thread_that_ends_even_after_its_loop(stream, gate):
    before = set(waiting_threads())

    async def main():
        waits = [asyncio.ensure_future(stream) for _ in range(50)]
        await turns()
        assert not any(each.done() for each in waits)

    asyncio.run(main())
    (thread,) = set(waiting_threads()) - before
    gate.set()
    thread.join(20)
    assert not thread.is_alive()


def test_closing_what_is_awaited_does_not_end_the_wait(cells, device, stream, gate):
    async def main():
        second = device.create_stream()
        second.wait(stream)
        kernels().put[1, 1, second](cells.address, 7)
        event = second.record()
        waiting = asyncio.gather(event, second)
        await turns(2)
        event.close()
        second.close()
        gate.set()
        await waiting
        assert cells[0] == 7
        for closed in (event, second):
            with pytest.raises(RuntimeError, match="closed"):
                await closed

    asyncio.run(main())


def test_default_streams_and_an_event_that_was_never_recorded(device, cells):
    async def main():
        for value, stream in enumerate((core.LEGACY_DEFAULT_STREAM, core.PER_THREAD_DEFAULT_STREAM), 1):
            kernels().put[1, 1, stream](cells.address, value)
            await stream
            assert cells[0] == value
        await device.create_event()

    asyncio.run(main())


def test_a_capture_is_not_spoiled(device, stream):
    async def main():
        cu.cuStreamBeginCapture(stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        try:
            await other
            await other.record()
            with pytest.raises(RuntimeError, match="captured"):
                await stream
        finally:
            cu.cuGraphDestroy(cu.cuStreamEndCapture(stream.handle))

    other = device.create_stream()
    asyncio.run(main())


@pytest.mark.simulator("a GPU reports no such finding")
def test_a_finding_is_raised_by_the_await(stream):
    async def main():
        module = cuwire.compile("__global__ void past(int* x) { x[9] = 1; }")
        module.past[1, 1, stream](x := cuwire.zeros(1, np.int32))
        with pytest.raises(cuwire.sim.OutOfBoundsError):
            await stream
        assert x.to_numpy() == [0]

    asyncio.run(main())


def test_a_failed_kernel_ends_the_wait():
    code = """
        import asyncio, cuwire
        async def main():
            stream = cuwire.core.Device().create_stream()
            module = cuwire.compile("__global__ void stop() { __nanosleep(500000); __trap(); }")
            module.stop[1, 1, stream]()
            try:
                await stream
            except cuwire.core.CUDAError as error:
                print(error.status.name)
        asyncio.run(main())
    """
    assert run_python(code).stdout.startswith("CUDA_ERROR_")


@pytest.mark.slow
def test_the_process_ends_cleanly_with_a_wait_pending():
    code = """
        import asyncio, cuwire
        loaded = []
        async def main():
            stream = cuwire.core.Device().create_stream()
            source = "__global__ void slow() { for (auto start = clock64(); clock64() - start < 1000000000;) {} }"
            loaded.append(cuwire.compile(source))  # unloading it would wait for the kernel
            loaded[0].slow[1, 1, stream]()
            try:
                await asyncio.wait_for(stream, 0.05)
            except TimeoutError:
                print("timed out")
        asyncio.run(main())
    """
    assert run_python(code).stdout == "timed out\n"
