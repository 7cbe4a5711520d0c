"""Sixteen threads share streams, events, buffers, arrays, kernels and graphs, with host functions in flight."""

import ctypes
import itertools
import threading
import weakref

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire.core._launch.launch import pack
from cuwire.core.utils import StridedMemoryView
from support.racing import THREADS, Intercepted, kernels, race

ROUNDS = 8
ONE = core.LaunchConfig(grid=1, block=1)


def adding_graph(device, total, callback=None):
    builder = device.create_graph_builder().begin_building()
    kernels().add[1, 1, builder](total, 1)
    if callback:
        builder.callback(callback)
    return builder.end_building().complete()


def test_streams_events_buffers_and_a_kernel(device):
    streams, event, called = [device.create_stream() for _ in range(3)], device.create_event(), []
    totals = core.LegacyPinnedMemoryResource().allocate(4 * THREADS)
    values = np.from_dlpack(totals).view(np.int32)
    values[:] = 0
    with_attributes = core.LaunchConfig(grid=1, block=1, priority=-1)

    def work(index):
        if index % 2:
            device.set_current()
        own, seen = totals[4 * index : 4 * index + 4], []
        for turn in range(ROUNDS):
            stream = streams[(index + turn) % len(streams)]
            scratch = device.allocate(4, stream=stream)
            scratch.copy_from(own, stream=stream)
            core.launch(stream, with_attributes if turn % 2 else ONE, kernels().add, scratch, index)
            scratch.copy_to(own, stream=stream)
            core.host_launch(stream, lambda: (seen.append(values[index]), called.append(index)))
            stream.record(event)
            streams[(index + turn + 1) % len(streams)].wait(stream)
        stream.sync()
        event.sync()
        return seen

    assert race(work) == [[index * (turn + 1) for turn in range(ROUNDS)] for index in range(THREADS)]
    assert len(called) == THREADS * ROUNDS


def test_each_thread_gives_a_kernel_other_types(device, stream):
    """A parameter remembers how its last type was packed."""
    kernel, array = kernels().add, cuwire.zeros(2, np.int32, stream=stream)
    buffer = device.allocate(4, stream=stream)
    pointers = [(array[1:], array._pointer + 4), (buffer, buffer.handle), (None, 0), (8, 8)]
    numbers = [np.int32, np.int64, int, np.int16, ctypes.c_int, np.uint8, type("Fresh", (np.int32,), {})]

    def work(index):
        (pointer, address), number = pointers[index % len(pointers)], numbers[index % len(numbers)](index)
        packed = {bytes(pack(kernel, (pointer, number))[0][:12]) for _ in range(3000)}
        return packed == {address.to_bytes(8, "little") + index.to_bytes(4, "little")}

    assert all(race(work))


def test_an_array_on_a_stream_for_each_thread(device):
    total = cuwire.zeros(1, np.int32)
    graph = adding_graph(device, total)

    def work(index):
        device.set_current()
        stream = device.create_stream() if index else None
        for turn in range(ROUNDS):
            if index % 4 == 1:
                graph.launch(stream)
            else:
                kernels().add[1, 1, stream](total, 1)
            if turn == index % ROUNDS:
                assert turn < total.to_numpy()[0] <= THREADS * ROUNDS

    race(work)
    assert total.to_numpy()[0] == THREADS * ROUNDS  # with no sync: the array must know of all that work


@pytest.mark.parametrize("call", ["cuLaunchKernel", "cuGraphLaunch"])
def test_an_array_that_is_moved_during_a_launch_still_waits_for_that(call, device, stream):
    total, other = cuwire.zeros(1, np.int32, stream=stream), device.create_stream()
    graph = adding_graph(device, total)
    launch = {
        "cuLaunchKernel": lambda: kernels().add[1, 1, stream](total, 1),
        "cuGraphLaunch": lambda: graph.launch(stream),
    }
    launch[call]()

    def move_first(real, *words):
        race(lambda _: total.to_numpy(stream=other), 1)
        return real(*words)

    with Intercepted(**{call: move_first}):
        launch[call]()
    assert total.to_numpy()[0] == 2


def test_a_graph_with_a_host_function(device):
    total, called, shared = cuwire.zeros(1, np.int32), [], device.create_stream()
    graph = adding_graph(device, total, lambda: called.append(1))

    def work(index):
        stream = device.create_stream() if index % 2 else shared
        for _ in range(ROUNDS):
            graph.launch(stream)
        stream.sync()

    race(work)
    assert (total.to_numpy()[0], len(called)) == (THREADS * ROUNDS, THREADS * ROUNDS)


def test_a_graph_is_updated_while_others_launch_it(device, stream):
    totals = cuwire.zeros(2, np.int32, stream=stream)

    def definition(index):
        builder = device.create_graph_builder().begin_building()
        kernels().add[1, 1, builder](totals[index : index + 1], 1)
        return builder.end_building()

    sources = [definition(0), definition(1)]
    graph = sources[0].complete()

    def work(index):
        for turn in range(ROUNDS):
            if index % 4 == 0:
                graph.update(sources[turn % 2])
            graph.launch(stream)

    race(work)
    assert totals.to_numpy().sum() == THREADS * ROUNDS


def test_each_thread_captures_a_graph_of_the_same_array(device):
    total = cuwire.zeros(1, np.int32)

    def work(index):
        stream = device.create_stream()
        for _ in range(4):
            adding_graph(device, total).launch(stream)

    race(work)
    assert total.to_numpy()[0] == THREADS * 4


@pytest.mark.parametrize("size", [1000, 1 << 20, 3 << 20])
def test_copies_share_the_pinned_memory(size, device, stream):
    def work(index):
        on = stream if index % 2 else device.create_stream()
        data = np.full(size, index, np.uint8)
        return all(np.array_equal(cuwire.to_device(data, stream=on).to_numpy(), data) for _ in range(4))

    assert all(race(work))


def test_what_host_functions_hold_is_dropped_once_by_any_sweep(device):
    dropped, numbers = [], itertools.count()

    class Function:
        def __call__(self):
            pass

    def work(index):
        stream = device.create_stream()
        for _ in range(3):
            for _ in range(ROUNDS):
                function = Function()
                weakref.finalize(function, dropped.append, next(numbers))
                core.host_launch(stream, function)
            del function
            stream.sync()

    race(work)
    device.sync()
    assert sorted(dropped) == list(range(THREADS * ROUNDS * 3))


def test_a_smaller_opt_in_to_shared_memory_does_not_undo_a_larger(stream):
    kernel = cuwire.compile('extern "C" __global__ void roomy() {}', no_cache=True).roomy
    sizes = [(50 + index) << 10 for index in range(THREADS)]
    race(lambda index: kernel[1, 1, stream, sizes[index]]())
    assert kernel.attributes.max_dynamic_shared_size_bytes == max(sizes)


def test_the_memory_resource_is_replaced_while_others_allocate(device, stream):
    before = device.memory_resource

    def work(index):
        for _ in range(ROUNDS):
            if index % 2:
                device.memory_resource = core.DeviceMemoryResource(device)
            with device.allocate(8, stream=stream) as buffer:
                assert (buffer.size, buffer.memory_resource.device_id) == (8, 0)

    try:
        race(work)
    finally:
        device.memory_resource = before


def test_views_of_many_types_are_made_and_shared():
    """Past 1,024 types, the table of how to read them starts afresh."""
    shared = [StridedMemoryView.from_dlpack(np.zeros((2, 3)), -1) for _ in range(100)]

    def work(index):
        for view in shared:
            fresh = np.zeros(index).view(type("Fresh", (np.ndarray,), {}))
            assert StridedMemoryView.from_dlpack(fresh, -1).shape == (index,)
            assert view._layout.shape == (2, 3)

    race(work)


def test_a_host_function_may_wait_for_a_thread_that_is_using_its_array(device, stream):
    total, gate, opened = cuwire.zeros(1, np.int32, stream=stream), threading.Event(), []
    kernels().add[1, 1, stream](total, 0)  # loading a kernel may wait for the device
    stream.sync()
    core.host_launch(stream, lambda: opened.append(gate.wait(30)))
    race(lambda _: kernels().add[1, 1, device.create_stream()](total, 1))
    gate.set()
    assert (total.to_numpy()[0], opened) == (THREADS, [True])
