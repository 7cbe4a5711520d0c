"""When queued work runs."""

import threading
import time

import numpy as np
import pytest

from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from support.build import run_python
from support.kernels import download, launch

LEGACY, PER_THREAD = 1, 2
deferred = pytest.mark.simulator("a GPU does the work without being asked")


@deferred
def test_a_wait_runs_only_its_own_stream(cells, new_stream):
    first, second = new_stream(), new_stream()
    launch("put", first, cells.at(0), 1)
    launch("put", second, cells.at(1), 2)
    assert (cells[0], cells[1]) == (0, 0)
    cu.cuStreamSynchronize(second)
    assert (cells[0], cells[1]) == (0, 2)
    cu.cuCtxSynchronize()
    assert cells[0] == 1


@deferred
def test_an_event_covers_the_work_before_it_and_no_more(cells, new_stream):
    producer, consumer, event = new_stream(), new_stream(), cu.cuEventCreate(0)
    launch("put", producer, cells.at(0), 1)
    cu.cuEventRecord(event, producer)
    launch("put", producer, cells.at(0), 2)
    cu.cuStreamWaitEvent(consumer, event, 0)
    cu.cuEventRecord(event, producer)  # too late to change that wait
    launch("copy", consumer, cells.at(1), cells.at(0))
    cu.cuStreamSynchronize(consumer)
    assert (cells[0], cells[1]) == (1, 1)
    cu.cuEventSynchronize(event)
    assert cells[0] == 2


def test_the_legacy_stream_takes_turns_with_blocking_streams(cells, new_stream):
    first, second = new_stream(blocking=True), new_stream(blocking=True)
    for digit, stream in enumerate([first, LEGACY, second, LEGACY, PER_THREAD, LEGACY, first], 1):
        launch("append", stream, cells.at(0), digit)
    cu.cuStreamSynchronize(first)
    assert cells[0] == 1234567


def test_the_legacy_stream_does_not_wait_for_a_non_blocking_one(cells, new_stream, hold):
    side = new_stream()
    hold(side)
    launch("put", side, cells.at(0), 1)
    launch("put", LEGACY, cells.at(1), 2)
    cu.cuStreamSynchronize(LEGACY)
    assert (cells[0], cells[1]) == (0, 2)


def test_arguments_and_pageable_data_are_taken_at_the_call(cells, new_stream, hold):
    stream, host, memory = new_stream(), np.array([7], np.int32), cu.cuMemAlloc(4)
    release = hold(stream)
    cu.cuMemcpyHtoDAsync(memory, host, 4, stream)
    host[0] = -1
    launch("add", stream, memory, 1)
    launch("add", stream, memory, 2)
    release()
    cu.cuStreamSynchronize(stream)
    assert download(memory) == [10]
    cu.cuMemFree(memory)


def test_pinned_data_is_read_when_the_copy_runs(cells, new_stream, hold):
    stream, memory = new_stream(), cu.cuMemAlloc(4)
    release = hold(stream)
    cu.cuMemcpyHtoDAsync(memory, cells.at(0), 4, stream)
    cells.values[0] = 9
    release()
    cu.cuStreamSynchronize(stream)
    assert download(memory) == [9]
    cu.cuMemFree(memory)


@deferred
@pytest.mark.parametrize("kind", ["stream", "event"])
def test_polling_says_no_and_then_makes_progress(cells, new_stream, kind):
    stream, event = new_stream(), cu.cuEventCreate(0)
    launch("put", stream, cells.at(0), 1)
    cu.cuEventRecord(event, stream)
    query, handle = (cu.cuStreamQuery, stream) if kind == "stream" else (cu.cuEventQuery, event)
    assert [(query(handle), cells[0]) for _ in range(2)] == [(False, 0), (True, 1)]


def test_a_callback_runs_after_its_stream_though_nothing_waits(cells, new_stream):
    stream, called, seen = new_stream(), threading.Event(), []
    launch("put", stream, cells.at(0), 5)
    cu.cuLaunchHostFunc(stream, lambda _: (seen.append(cells[0]), called.set()), None)
    assert called.wait(10)
    assert seen == [5]


def test_a_destroyed_stream_finishes_its_work(cells):
    stream = cu.cuStreamCreate(0)
    launch("put", stream, cells.at(0), 5)
    cu.cuStreamDestroy(stream)
    cu.cuStreamSynchronize(LEGACY)
    assert cells[0] == 5


def test_the_queues_are_bounded(cells, new_stream):
    stream = new_stream()
    cu.cuMemsetD32Async(cells.at(0), 1, 1, stream)
    for _ in range(5000):
        cu.cuMemsetD32Async(cells.at(1), 1, 1, stream)
    assert cells[0] == 1


def test_events_time_the_work_between_them(device, new_stream):
    stream, start, end = new_stream(), cu.cuEventCreate(0), cu.cuEventCreate(0)
    cu.cuEventRecord(start, stream)
    cu.cuLaunchHostFunc(stream, lambda _: time.sleep(0.03), None)
    cu.cuEventRecord(end, stream)
    cu.cuEventSynchronize(end)
    assert 25 < cu.cuEventElapsedTime(start, end) < 5000


def test_blocking_launches():
    code = """
        import ctypes, cuwire
        out = cuwire.core.LegacyPinnedMemoryResource().allocate(4)
        cuwire.compile('extern "C" __global__ void k(int* out) { *out = 7; }').k[1, 1](out)
        print(ctypes.c_int.from_address(out.handle).value)
    """
    assert run_python(code, CUDA_LAUNCH_BLOCKING=1).stdout == "7\n"


@deferred
def test_waiting_for_both_streams_shows_a_missing_dependency(cells, new_stream):
    launch("put", new_stream(), cells.at(0), 1)
    launch("copy", new_stream(), cells.at(1), cells.at(0))
    cu.cuCtxSynchronize()
    assert (cells[0], cells[1]) == (1, 0)


@deferred
def test_a_copy_that_comes_after_the_free_on_another_stream(cells, new_stream):
    owner, other = new_stream(), new_stream()
    memory = cu.cuMemAllocAsync(4, owner)
    cu.cuMemcpyAsync(cells.at(0), memory, 4, other)
    cu.cuMemFreeAsync(memory, owner)
    cu.cuStreamSynchronize(owner)
    with pytest.raises(CUDAError, match="out of stream order"):
        cu.cuStreamSynchronize(other)


@deferred
def test_a_launch_from_c_that_nothing_waits_for_is_mentioned_at_exit():
    code = """
        import ctypes, cuwire
        from cuwire.bindings._catalogue import DRIVER
        cuwire.core.Device().set_current()
        kernel = cuwire.compile('__global__ void k() {}').k
        launch = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 11)(DRIVER.address_of("cuLaunchKernel"))
        launch(int(kernel.handle), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
    """
    assert "1 simulated launch(es) never ran" in run_python(code).stderr
