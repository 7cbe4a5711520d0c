"""An exported array is ordered both ways with its consumer, which launches on the bare address here."""

import sys

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from cuwire.core import Stream
from cuwire.core.utils import StridedMemoryView


def ours(value, **placement):
    return cuwire.to_device(np.full(2, value, "f4"), **placement)


def take_freed_memory(*streams):
    return [cuwire.zeros(2, "f4", stream=stream) for stream in streams for _ in range(4)]


@pytest.fixture(params=["ours", "raw"])
def consumer(request, device):
    """A stream that cuwire can keep alive, or one that it can't."""
    if request.param == "ours":
        yield device.create_stream()
        return
    handle = cu.cuStreamCreate(1)
    yield Stream.from_handle(handle)
    cu.cuStreamDestroy(handle)


def export(array, stream):
    return StridedMemoryView.from_dlpack(array, int(stream.handle))


@pytest.mark.parametrize("part", [np.s_[:], np.s_[1:]])
def test_a_copy_waits_for_the_consumer(add, consumer, part):
    x = ours(1)
    view = export(x[part], consumer)
    for total in (3, 5):
        add(view.ptr, 2, consumer)
        assert x.to_numpy()[part][0] == total


def test_a_launch_waits_for_the_consumer_and_that_for_the_launch(add, copy, consumer, stream):
    x, seen_by_us, seen_by_them = ours(1), ours(0), ours(0)
    view = export(x, consumer)
    add(view.ptr, 2, consumer)
    copy(x, seen_by_us, stream, slow=False)
    add(x, 4, stream)
    copy(view.ptr, seen_by_them, consumer, slow=False)
    assert (seen_by_them.to_numpy()[0], seen_by_us.to_numpy()[0]) == (7, 3)


def test_a_graphs_launch_is_ordered_with_the_consumer_too(add, copy, consumer, device, stream):
    x, seen, builder = ours(1), ours(0), device.create_graph_builder().begin_building()
    add(x, 2, builder)
    graph = builder.end_building().complete()
    graph.launch(stream)
    view = export(x, consumer)
    graph.launch(stream)
    copy(view.ptr, seen, consumer, slow=False)
    assert seen.to_numpy()[0] == 5


@pytest.mark.parametrize("kind", ["array", "buffer", "slice"])
def test_the_free_waits_for_the_consumer(add, copy, consumer, device, stream, kind):
    memory, seen = ours(0, stream=stream) if kind == "array" else device.allocate(8, stream=stream), ours(0)
    if kind != "array":
        memory.fill(0, stream=stream)
    add(memory, 3, stream)
    stream.sync()
    view = export(memory[:4] if kind == "slice" else memory, consumer)
    copy(view.ptr, seen, consumer)
    del memory, view
    take_freed_memory(stream)
    stream.sync()
    assert seen.to_numpy()[0] == 3


def test_the_array_interface_names_the_legacy_stream_for_good(add, stream):
    x = ours(0)
    address = x.__cuda_array_interface__["data"][0]
    add(x, 1, stream)
    stream.sync()
    add(address, 2)
    assert x.to_numpy()[0] == 3


def test_a_librarys_current_stream_counts_whichever_it_named(add, copy, device, make_current):
    x, seen, side = ours(0), ours(0), device.create_stream()
    address = x.__cuda_array_interface__["data"][0]
    make_current(side.handle)
    add(address, 2, side)
    assert x.to_numpy()[0] == 2
    add(x, 1)
    copy(address, seen, side, slow=False)
    assert seen.to_numpy()[0] == 3
    make_current(0)  # `side` may go before the arrays


def test_the_consumers_stream_may_be_destroyed_first(add):
    x, handle = ours(1), cu.cuStreamCreate(1)
    view = StridedMemoryView.from_dlpack(x, int(handle))
    add(view.ptr, 2, Stream.from_handle(handle))
    cu.cuStreamDestroy(handle)
    add(x, 1, slow=False)
    del view
    assert x.to_numpy()[0] == 4


def test_an_export_that_has_ended_costs_one_more_wait(add, device, stream, calls):
    x = ours(0, stream=stream)
    export(x, device.create_stream())
    add(x, 1, stream, slow=False)
    calls()
    add(x, 1, stream, slow=False)
    assert calls() == [("launch", int(stream.handle))]


def test_many_exports_to_one_stream_cost_as_one(add, device, stream, calls, no_library):
    x, side = ours(0, stream=stream), device.create_stream()
    views = [export(x[1:], side) for _ in range(50)]
    add(x, 1, stream, slow=False)
    calls()
    add(x, 1, stream, slow=False)
    assert [call for call, _ in calls()] == ["record", "wait", "launch", "record", "wait"]
    del views


def test_a_cupy_that_cannot_start_does_not_stop_a_launch(add, make_current):
    def refuse(device):
        raise RuntimeError("cudaErrorInsufficientDriver")

    x = ours(0)
    sys.modules["torch.cuda"].get_current_stream = refuse  # the stand-in of both libraries
    make_current(0)
    add(x, 2, slow=False)
    assert x.to_numpy()[0] == 2


@pytest.mark.parametrize("is_foreign", [False, True])
def test_a_views_export_is_ordered_as_its_arrays_is(add, copy, consumer, stream, is_foreign):
    x, seen = ours(1), ours(0)
    address = x.__cuda_array_interface__["data"][0] if is_foreign else None

    class Foreign:
        @property
        def __cuda_array_interface__(self):
            return {
                "version": 3,
                "shape": (2,),
                "typestr": "<f4",
                "data": (address, False),
                "stream": int(stream.handle),
            }

    view = StridedMemoryView.from_any_interface(Foreign() if is_foreign else x, stream)
    stream.sync(), seen.to_numpy()
    add(view, 2, stream)
    copy(export(view, consumer).ptr, seen, consumer, slow=False)
    assert seen.to_numpy()[0] == 3
    stream.sync()
