"""A Buffer's free follows its uses on every stream, though those are not ordered among themselves."""

import ctypes
import threading
import weakref

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire.bindings.checked import driver as cu
from cuwire.core.utils import StridedMemoryView, copy_batch
from leaks.census import Census

THREE = np.float32(3)


@pytest.fixture(params=["ours", "raw", "legacy", "per thread"])
def other(request, device):
    handle = cu.cuStreamCreate(1)
    yield {
        "ours": device.create_stream(),
        "raw": core.Stream.from_handle(handle),
        "legacy": core.LEGACY_DEFAULT_STREAM,
        "per thread": core.PER_THREAD_DEFAULT_STREAM,
    }[request.param]
    cu.cuStreamDestroy(handle)


def view_of(buffer):
    return StridedMemoryView.from_buffer(buffer, (1,), dtype="f4")


@pytest.mark.parametrize("use", ["launch", "slice", "view", "copy", "batch", "view copy"])
def test_a_buffer_that_is_dropped_outlasts_its_use_on_another_stream(add, copy, device, stream, other, use):
    source, target = (device.allocate(4, stream=stream) for _ in range(2))
    source.fill(THREE, stream=stream)
    stream.sync()
    add(cuwire.zeros(1, "f4"), 0, other)  # which holds the stream up
    {
        "launch": lambda source: copy(source, target, other),
        "slice": lambda source: copy(source[:4], target, other),
        "view": lambda source: copy(view_of(source), target, other),
        "copy": lambda source: target.copy_from(source, stream=other),
        "batch": lambda source: copy_batch(other, [source], [target]),
        "view copy": lambda source: view_of(target).copy_from(view_of(source), other),
    }[use](source)
    del source
    for _ in range(4):
        device.allocate(4, stream=stream).fill(0, stream=stream)
    stream.sync()
    other.sync()
    cu.cuMemcpyDtoH(seen := np.empty(1, "f4"), target.handle, 4)
    assert seen == 3


def test_a_raw_stream_may_be_destroyed_before_the_free(copy, device, stream):
    source, seen, handle = device.allocate(4, stream=stream), cuwire.zeros(1, "f4"), cu.cuStreamCreate(1)
    source.fill(THREE, stream=stream)
    stream.sync()
    copy(source, seen, core.Stream.from_handle(handle))
    cu.cuStreamDestroy(handle)
    source.close()
    device.allocate(4, stream=stream).fill(0, stream=stream)
    stream.sync()
    assert seen.to_numpy() == 3


def test_uses_on_two_streams_run_side_by_side(add, device, stream, calls):
    buffer, other = device.allocate(8, stream=stream), device.create_stream()
    buffer.fill(0, stream=stream)
    stream.sync()
    calls()
    for each in (stream, other, stream):
        add(buffer, 1, each, slow=False)
    assert [call for call, _ in calls()] == ["launch"] * 3


def test_the_owner_of_wrapped_memory_is_kept_until_the_work_is_done(add, stream):
    pinned, gate = core.LegacyPinnedMemoryResource().allocate(4), threading.Event()
    owner = (ctypes.c_float * 1).from_address(pinned.handle)
    owner[0], alive = 0, weakref.ref(owner)
    core.host_launch(stream, lambda: gate.wait(10))
    add(core.Buffer.from_handle(pinned.handle, 4, owner=owner), 1, stream, slow=False)
    del owner
    was_kept = alive() is not None
    gate.set()
    stream.sync()
    assert (was_kept, alive()) == (True, None)


@pytest.mark.parametrize("borrow", [False, True])
def test_a_buffer_does_not_gather_the_streams_that_have_used_it(device, stream, borrow):
    buffer = device.allocate(4, stream=stream)
    with Census() as census:
        for _ in range(20):
            passing = device.create_stream()
            buffer.fill(0, stream=core.Stream.from_handle(passing.handle) if borrow else passing)
            passing.sync()
            passing.close()
        assert census.alive()["stream"] + census.alive()["event"] <= 1


def test_drops_during_a_capture_take_linear_time(device, stream):
    count = 200
    old = [cuwire.empty(4, stream=stream) for _ in range(count)]
    with Census() as census:
        with stream.create_graph_builder().begin_building() as builder:
            while old:
                old.pop()
                cuwire.empty(4, stream=builder)
            builder.end_building()
        stream.sync()
    assert census.calls["cuStreamIsCapturing"] < 10 * count
    assert census.calls["cuMemFreeAsync"] >= 2 * count
