"""Copies with options, and batches of them."""

import ctypes
import dataclasses

import pytest

from cuwire.bindings.checked import driver as cu
from support.api import core
from support.memory import holding, read

PARTS = [b"a", b"bcd", b"efghijkl"]


@pytest.fixture
def pairs(stream):
    return [holding(part, stream) for part in PARTS], [holding(bytes(len(part)), stream) for part in PARTS]


@pytest.fixture
def old_driver(monkeypatch):
    monkeypatch.setattr(cu, "cuDriverGetVersion", lambda: 12090)
    monkeypatch.setattr(cu, "cuMemcpyBatchAsync", None)


@pytest.mark.both
def test_options_are_checked_and_frozen():
    options = core.utils.CopyOptions("any", overlap_mode="prefer_overlap_with_compute")
    assert options.src_access_order is core.utils.MemcpySrcAccessOrder.ANY
    assert options.overlap_mode is core.utils.MemcpyOverlapMode.PREFER_OVERLAP_WITH_COMPUTE
    assert {core.utils.CopyOptions(), core.utils.CopyOptions("stream")} == {core.utils.CopyOptions()}
    for name in ("src_access_order", "overlap_mode"):
        with pytest.raises(ValueError, match=f"invalid {name}"):
            core.utils.CopyOptions(**{name: "soon"})
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.overlap_mode = "default"


@pytest.mark.both
def test_a_copy_with_options(device, stream):
    options = core.utils.CopyOptions("any", device, core.Host(), "prefer_overlap_with_compute")
    source, target = holding(b"abcd", stream), device.allocate(4, stream=stream)
    target.copy_from(source.copy_to(stream=stream, options=options), stream=stream, options=core.utils.CopyOptions())
    assert read(target, stream) == b"abcd"
    with pytest.raises(TypeError, match="CopyOptions"):
        source.copy_to(target, stream=stream, options=3)


def test_each_copys_options_reach_the_driver(device, stream, pairs, monkeypatch):
    seen, copy = [], cu.cuMemcpyBatchAsync
    monkeypatch.setattr(cu, "cuMemcpyBatchAsync", lambda *given: (seen.extend(given[4:6]), copy(*given)))
    first = core.utils.CopyOptions(src_location_hint=core.Host(), dst_location_hint=device)
    last = core.utils.CopyOptions("any", None, core.Host(0), "prefer_overlap_with_compute")
    core.utils.copy_batch(stream, *pairs, options=[first, first, last])
    fields = [(each.srcAccessOrder, each.srcLocHint.type, each.dstLocHint.type, each.flags) for each in seen[0]]
    assert (fields, seen[1]) == ([(1, 2, 1, 0), (3, 0, 3, 1)], [0, 2])
    assert [read(each, stream) for each in pairs[1]] == PARTS


@pytest.mark.parametrize("way", ["batch", "legacy stream", "old driver"])
def test_a_source_that_is_read_during_the_call_can_be_changed_after_it(request, device, stream, way):
    if way == "old driver":
        request.getfixturevalue("old_driver")
    source, target = core.LegacyPinnedMemoryResource().allocate(4), holding(b"....", stream)
    ctypes.memmove(source.handle, b"abcd", 4)
    stream = core.LEGACY_DEFAULT_STREAM if way == "legacy stream" else stream
    target.copy_from(source, stream=stream, options={"src_access_order": "during_api_call"})
    ctypes.memset(source.handle, 0, 4)
    assert read(target, stream) == b"abcd"


@pytest.mark.both
@pytest.mark.parametrize("orders", [None, "any", ["stream", "during_api_call", "any"]])
def test_a_batch(stream, pairs, orders):
    make = core.utils.CopyOptions
    options = orders and (make(orders) if isinstance(orders, str) else list(map(make, orders)))
    core.utils.copy_batch(stream, *pairs, options=options)
    assert [read(each, stream) for each in pairs[1]] == PARTS


@pytest.mark.both
def test_a_bad_batch_copies_nothing(stream, pairs):
    sources, targets = pairs
    closed = holding(b"12345678", stream)
    closed.close()
    options = core.utils.CopyOptions()
    for error, arguments, keywords in [
        (ValueError, ([], []), {}),
        (TypeError, (sources[0], targets[0]), {}),
        (TypeError, (sources, [*targets[:2], 3]), {}),
        (ValueError, (sources, targets[:2]), {}),
        (ValueError, (sources, [targets[0], targets[2], targets[1]]), {}),
        (RuntimeError, (sources, [*targets[:2], closed]), {}),
        (ValueError, pairs, {"options": [options]}),
        (TypeError, pairs, {"options": [options, options, None]}),
        (TypeError, pairs, {"options": 3}),
        (TypeError, pairs, {"options": core.utils.CopyOptions(src_location_hint=0)}),
    ]:
        with pytest.raises(error):
            core.utils.copy_batch(stream, *arguments, **keywords)
    assert read(targets[0], stream) == b"\0"


def test_empty_buffers_in_a_batch_are_passed_over(stream, pairs):
    sources, targets = pairs
    core.utils.copy_batch(stream, [sources[0][:0]], [targets[0][:0]])
    core.utils.copy_batch(stream, [sources[0][:0], sources[1]], [targets[0][:0], targets[1]])
    assert [read(each, stream) for each in targets[:2]] == [b"\0", b"bcd"]


@pytest.mark.usefixtures("old_driver")
def test_a_batch_on_a_driver_without_them(stream, pairs):
    core.utils.copy_batch(stream, *pairs)
    assert [read(each, stream) for each in pairs[1]] == PARTS


def test_a_batch_can_be_captured(device, stream, pairs):
    builder = device.create_graph_builder().begin_building()
    with pytest.raises(TypeError, match="runs later"):
        core.utils.copy_batch(builder, *pairs, options=core.utils.CopyOptions("during_api_call"))
    core.utils.copy_batch(builder, *pairs)
    graph = builder.end_building().complete()
    pairs[0].clear()
    graph.launch(stream)
    assert [read(each, stream) for each in pairs[1]] == PARTS


@pytest.mark.both
@pytest.mark.two_devices
def test_a_copy_between_peers_can_be_captured(device, stream, monkeypatch):
    pool = core.DeviceMemoryResource(1, {})
    pool.peer_accessible_by = [0]
    source, target = holding(b"abcd", stream, pool), holding(b"....", stream)
    monkeypatch.setattr(cu, "cuMemcpyPeerAsync", None)
    builder = device.create_graph_builder().begin_building()
    target.copy_from(source, stream=builder)
    builder.end_building().complete().launch(stream)
    assert read(target, stream) == b"abcd"


@pytest.mark.two_devices
def test_wrapped_memory_between_devices_that_are_not_peers(stream):
    source, target = holding(b"abcd", core.Device(1).create_stream()), holding(b"....", stream)
    target.copy_from(core.Buffer.from_handle(source.handle, 4), stream=stream)
    assert read(target, stream) == b"abcd"


@pytest.mark.two_devices
def test_a_batch_between_devices_that_are_not_peers(stream):
    other = core.Device(1).create_stream()
    target = core.Device(1).allocate(4, stream=other)
    other.sync()
    core.utils.copy_batch(other, [source := holding(b"abcd", stream)], [target])
    assert read(target, other) == read(source, stream)
