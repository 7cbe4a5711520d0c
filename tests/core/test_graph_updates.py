"""Executable graphs: launching and updating them, and their memory."""

import threading

import numpy as np
import pytest

import cuwire
from support.api import core
from support.graphs import ints, kernels, one, pinned, run

both = pytest.mark.both
pytestmark = pytest.mark.usefixtures("device")


def appending(x, *digits):
    definition = site = core.graph.GraphDefinition()
    for digit in digits:
        site = site.launch(one(), kernels().append, x, digit)
    return definition


@both
def test_a_whole_graph_is_updated(device, stream):
    x = pinned(0)
    graph = appending(x, 1, 2).instantiate(core.graph.GraphCompleteOptions(upload_stream=stream))
    graph.launch(stream)
    graph.update(appending(x, 3, 4))
    graph.launch(stream)
    builder = device.create_graph_builder().begin_building()
    for digit in (5, 6):
        core.launch(builder, one(), kernels().append, x, digit)
    with pytest.raises(ValueError, match="finished"):
        graph.update(builder)
    graph.update(builder.end_building())
    run(graph, stream)
    assert ints(x)[0] == 123456


@both
def test_a_refused_update_says_why_and_changes_nothing(stream):
    x, other = pinned(0), core.graph.GraphDefinition()
    graph = appending(x, 1).instantiate()
    other.memset(x, 0, 4)
    for source, reason in [(appending(x, 2, 3), "topology changed"), (other, "type.* changed")]:
        with pytest.raises(Exception, match=f"Graph update failed.*{reason}"):
            graph.update(source)
    with pytest.raises(TypeError):
        graph.update(3)
    run(graph, stream)
    assert ints(x)[0] == 1


@both
def test_a_graph_inside_another_serves_only_an_executables_node(stream):
    x, definition = pinned(0), core.graph.GraphDefinition()
    first = definition.embed(appending(x, 1))
    inner, graph = first.embed(appending(x, 2)).child_graph, definition.instantiate()
    for copy in (first.update, definition.embed, appending(x, 3).instantiate().update):
        with pytest.raises(core.CUDAError, match=r"NOT_SUPPORTED|INVALID_VALUE"):
            copy(inner)
    graph[first].update(inner)
    run(graph, stream)
    assert ints(x)[0] == 22


@both
def test_a_closed_graph(stream):
    definition = appending(x := pinned(0), 1)
    graph, (node,) = definition.instantiate(), definition.nodes()
    run(graph, stream)
    for not_a_stream in (None, 3):
        with pytest.raises(TypeError):
            graph.launch(not_a_stream)
    assert int(graph.handle)
    graph.launch(stream)
    graph.close()
    graph.close()
    assert (graph.is_closed, int(graph.handle)) == (True, 0)
    uses = (graph.launch, stream), (graph.upload, stream), (graph.update, definition), (graph.__getitem__, node)
    for use, *args in uses:
        with pytest.raises(RuntimeError, match="closed"):
            use(*args)
    stream.sync()
    assert ints(x)[0] == 11


def test_a_launch_is_ordered_with_the_other_uses_of_its_arrays(device, stream):
    x, y, other = cuwire.zeros(1, "int32"), cuwire.zeros(1, "int32"), device.create_stream()
    definition = appending(x, 1)
    graph, (node,) = definition.instantiate(), definition.nodes()
    for digit in (2, 3):
        graph.launch(stream)
        graph.launch(stream)
        kernels().append[1, 1, other](x, digit)
    graph.launch(stream)
    graph[node].update(config=one(), kernel=kernels().append, args=(y, 4))
    graph.launch(stream)
    assert (y.to_numpy(), x.to_numpy()) == ([4], [1121131])


def test_a_view_of_a_closed_graph():
    node = core.graph.GraphDefinition().launch(one(), kernels().nothing)
    with node.graph.instantiate() as graph:
        view = graph[node]
    with pytest.raises(RuntimeError, match="closed"):
        view.disable()


def test_a_launch_on_any_stream_from_any_thread(stream):
    class Foreign:
        __cuda_stream__ = stream.__cuda_stream__

    graph = appending(x := pinned(0), 1).instantiate()
    for each in (stream, Foreign(), core.LEGACY_DEFAULT_STREAM, stream):
        (thread := threading.Thread(target=graph.launch, args=[each])).start()
        thread.join()
    stream.sync()
    assert ints(x)[0] == 1111
    stream.close()
    with pytest.raises(RuntimeError, match="closed"):
        graph.launch(stream)


@both
def test_one_executables_nodes_are_updated(device, stream):
    x, y, seen, events = pinned(0, 0), pinned(0, 0), [], [device.create_event(), device.create_event()]
    definition = core.graph.GraphDefinition()
    fill = definition.memset(x, 0, 4)
    kernel = fill.launch(one(), kernels().add, x, 1)
    child = kernel.embed(appending(x, 2))
    copy = child.memcpy(y, x, 4)
    call = copy.callback(lambda: seen.append("old"))
    record = call.record(events[0])
    wait = record.wait(events[0])
    changed, untouched = definition.instantiate(), definition.instantiate()
    changed[fill].update(dst=x, value=np.int32(3), width=2)
    changed[kernel].update(config=one(), kernel=kernels().append, args=(x, 4))
    changed[child].update(appending(x, 5))
    changed[copy].update(dst=y, src=x, size=8)
    changed[call].update(lambda: seen.append("new"))
    changed[record].update(events[1])
    changed[wait].update(events[1])
    changed.launch(stream)
    events[1].sync()
    assert list(ints(y)) == [345, 3]
    run(untouched, stream)
    assert (ints(y)[0], seen) == (12, ["new", "old"])
    assert [type(changed[node]).__name__ for node in (fill, wait)] == [
        "ExecutableMemsetNode",
        "ExecutableEventWaitNode",
    ]
    with pytest.raises(TypeError, match="EmptyNode"):
        changed[definition.empty()]
    with pytest.raises(NotImplementedError, match="cooperative"):
        changed[kernel].update(
            config=core.LaunchConfig(grid=1, block=1, is_cooperative=True), kernel=kernels().nothing, args=()
        )
    with pytest.raises(Exception, match="CUDA_ERROR_INVALID_VALUE"):
        changed[definition.memset(x, 0, 4)].disable()


@both
@pytest.mark.parametrize("kind", ["kernel", "memset", "memcpy"])
def test_nodes_are_switched_off_and_on(stream, kind):
    x, definition = pinned(0), core.graph.GraphDefinition()
    node = {
        "kernel": lambda: definition.launch(one(), kernels().add, x, 1),
        "memset": lambda: definition.memset(x, 1, 1),
        "memcpy": lambda: definition.memcpy(x, pinned(1), 4),
    }[kind]()
    graph = definition.instantiate()
    for switch, expected in ((graph[node].disable, 0), (graph[node].enable, 1)):
        switch()
        run(graph, stream)
        assert (graph[node].is_enabled, ints(x)[0]) == (bool(expected), expected)


@both
@pytest.mark.gpu("the simulator has no launches from kernels")
def test_a_graph_for_the_device(stream):
    definition, options = appending(x := pinned(0), 1), core.graph.GraphCompleteOptions(device_launch=True)
    graph = definition.instantiate(options)
    run(graph, stream)
    run(graph, stream)
    assert ints(x)[0] == 11
    definition.callback(print)
    with pytest.raises(RuntimeError, match="device"):
        definition.instantiate(options)


@both
def test_the_graph_memory_resource(device, stream):
    resource, out = core.GraphMemoryResource(device), pinned(0)
    assert resource is core.GraphMemoryResource(0)
    facts = resource.device_id, resource.is_device_accessible, resource.is_host_accessible, resource.is_managed
    assert facts == (0, True, False, False)
    with pytest.raises(RuntimeError):
        resource.allocate(4, stream=stream)
    resource.trim()
    attributes = resource.attributes
    start = attributes.reserved_mem_current, attributes.used_mem_current
    builder = device.create_graph_builder().begin_building()
    scratch = resource.allocate(4, stream=builder)
    scratch.fill(0, stream=builder)
    core.launch(builder, one(), kernels().add, scratch, 3)
    out.copy_from(scratch, stream=builder)
    scratch.close()
    graph = builder.end_building().complete()
    run(graph, stream)
    run(graph, stream)
    assert ints(out)[0] == 3
    assert min(attributes.used_mem_high, attributes.reserved_mem_high, attributes.reserved_mem_current) >= 4
    resource.close()
    resource.trim()
    attributes.used_mem_high = attributes.reserved_mem_high = 0
    assert (attributes.reserved_mem_current, attributes.used_mem_current) == start
    assert (attributes.reserved_mem_high, attributes.used_mem_high) == start
    assert f"used_mem_high={start[1]}" in repr(attributes)
    for name, value in (("used_mem_high", 1), ("used_mem_current", 0)):
        with pytest.raises(AttributeError):
            setattr(attributes, name, value)


@both
def test_memory_that_outlasts_a_launch(device, stream):
    builder, out = device.create_graph_builder().begin_building(), pinned(0)
    result = core.GraphMemoryResource(device).allocate(4, stream=builder)
    result.fill(1, stream=builder)
    graph = builder.end_building().complete(core.graph.GraphCompleteOptions(auto_free_on_launch=True))
    run(graph, stream)
    run(graph, stream)
    out.copy_from(result, stream=stream)
    result.close(stream)
    stream.sync()
    assert ints(out)[0] == 0x01010101


@pytest.mark.two_devices
def test_a_builder_works_on_its_own_device_and_leaves_the_current_one(device):
    other = core.Device(1)
    x, builder = cuwire.zeros(1, "int32", device=other), other.create_graph_builder().begin_building()
    body = builder.if_then(builder.create_condition(1)).begin_building()
    fork = body.split(2)[1]
    kernels().add[1, 1, fork](x, 2)
    core.graph.GraphBuilder.join(body, fork).end_building()
    builder.end_building().complete().launch(other.create_stream())
    assert (x.to_numpy(), fork.is_closed, core.Device()) == ([2], True, device)


@pytest.mark.two_devices
def test_graph_memory_is_for_its_own_device(device):
    with device.create_graph_builder() as builder, pytest.raises(ValueError, match="device 1"):
        core.GraphMemoryResource(1).allocate(4, stream=builder.begin_building())
