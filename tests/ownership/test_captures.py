"""Work that is given no stream joins the capture that it belongs to, or raises. It never runs once in silence."""

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from cuwire.core.utils import StridedMemoryView
from support.arrays import Exchanged
from support.racing import race


def replay(graph, times, stream=0):
    executable = cu.cuGraphInstantiate(graph, 0)
    for _ in range(times):
        cu.cuGraphLaunch(executable, stream)
    cu.cuGraphExecDestroy(executable), cu.cuGraphDestroy(graph)


@pytest.mark.parametrize("kind", ["array", "buffer", "theirs"])
@pytest.mark.parametrize("begun_by", ["builder", "other code"])
def test_a_launch_with_no_stream_on_what_is_being_captured_raises(add, device, stream, kind, begun_by):
    array = cuwire.zeros(2, "f4")
    memory = {"array": array, "buffer": array._buffer[:], "theirs": Exchanged(array)}[kind]
    device.sync()
    builder = stream.create_graph_builder()
    builder.begin_building() if begun_by == "builder" else cu.cuStreamBeginCapture(stream.handle, 2)
    add(memory, 1, stream, slow=False)
    try:
        with pytest.raises(RuntimeError, match="would run once"):
            add(memory[1:] if kind == "array" else memory, 10)
    finally:
        builder.end_building() if begun_by == "builder" else cu.cuGraphDestroy(cu.cuStreamEndCapture(stream.handle))
    add(memory, 2)
    device.sync()
    assert array.to_numpy().tolist() == [2, 0]


def test_copies_with_no_stream_raise_too(add, device):
    x, y = cuwire.zeros(1, "f4"), cuwire.zeros(1, "f4")
    with device.create_graph_builder().begin_building() as builder:
        add(x, 1, builder)
        views = [StridedMemoryView.from_dlpack(each, -1) for each in (x, y)]
        for work in (
            lambda: x.copy_from(y),
            lambda: y.copy_from(x),
            lambda: x.copy_from(np.ones(1, "f4")),
            lambda: views[0].copy_to(views[1]),
        ):
            with pytest.raises(RuntimeError, match="would run once"):
                work()


def test_other_arrays_streams_and_threads_go_on_during_a_capture(add, device, stream):
    x, y = cuwire.zeros(1, "f4"), cuwire.zeros(1, "f4")
    builder = device.create_graph_builder().begin_building()
    add(x, 100, builder)
    add(y, 1)
    add(x, 2, stream)
    race(lambda _: add(x, 4), 1)
    builder.end_building().complete().launch(stream)
    assert (x.to_numpy(), y.to_numpy()) == (106, 1)


def test_work_with_no_stream_joins_a_librarys_capture(add, device, stream, make_current):
    total, last = cuwire.zeros(1, "f4"), cuwire.zeros(1, "f4")
    device.sync()
    make_current(stream.handle)
    cu.cuStreamBeginCapture(stream.handle, 0)
    try:
        scratch = cuwire.zeros(1, "f4")
        add(scratch, 5, slow=False)
        last.copy_from(scratch)
        add(total, 1)
        del scratch
    finally:
        graph = cu.cuStreamEndCapture(stream.handle)
        make_current(0)
    assert total.to_numpy() == 0
    replay(graph, 3)
    assert (total.to_numpy(), last.to_numpy()) == (3, 5)


@pytest.mark.parametrize("replayed_on", ["the default stream", "the captured one"])
def test_an_array_is_ordered_with_the_replays_of_other_codes_graph(add, device, stream, replayed_on):
    x = cuwire.zeros(1, "f4", stream=(side := device.create_stream()))
    side.sync()
    cu.cuStreamBeginCapture(stream.handle, 0)
    add(x, 1, stream)
    graph = cu.cuStreamEndCapture(stream.handle)
    add(x, 10, side)
    replay(graph, 2, stream.handle if replayed_on == "the captured one" else 0)
    assert x.to_numpy() == 12


def test_a_use_waits_for_what_a_captured_stream_was_given_before(add, device, stream):
    x = cuwire.zeros(1, "f4", stream=stream)
    add(x, 3, stream)
    cu.cuStreamBeginCapture(stream.handle, 0)
    try:
        seen = x.to_numpy(stream=device.create_stream())
    finally:
        cu.cuGraphDestroy(cu.cuStreamEndCapture(stream.handle))
    assert seen == 3
