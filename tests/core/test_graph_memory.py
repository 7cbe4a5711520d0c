"""Graphs with arrays, views, slices and each kind of memory."""

import threading

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from support.api import compile_code, core
from support.graphs import comes_true, ints, kernels, one, pinned, run


@pytest.fixture
def builder(device):
    kernels()
    made = device.create_graph_builder().begin_building()
    yield made
    made.close()


def node_types(builder):
    return sorted(type(node).__name__ for node in builder.graph_definition.nodes())


def view_of(buffer):
    return core.utils.StridedMemoryView.from_buffer(buffer, (1,), dtype=np.dtype("int32"))


def delay(stream):
    """So that a GPU shows work that is out of order, as the simulator always does."""
    core.host_launch(stream, lambda: threading.Event().wait(0.05))


KINDS = {
    "slice": lambda stream: stream.device.allocate(16, stream=stream)[4:8],
    "managed": lambda stream: core.ManagedMemoryResource().allocate(4, stream=stream),
    "virtual": lambda stream: core.VirtualMemoryResource(0).allocate(4, stream=stream),
    "variable": lambda stream: compile_code("__device__ int x;").get_global("x"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_memory_outlasts_its_buffer(device, stream, kind):
    memory, out, definition = KINDS[kind](stream), pinned(0), core.graph.GraphDefinition()
    definition.memset(memory, 0, 4).launch(one(), kernels().add, view_of(memory), 3).memcpy(out, memory, 4)
    graph = definition.instantiate()
    memory.close()
    del memory, definition
    run(graph, stream)
    assert ints(out)[0] == 3


def test_an_update_stays_within_the_buffers_that_it_keeps(device, stream):
    memory, definition = device.allocate(16, stream=stream), core.graph.GraphDefinition()
    fill, copy = definition.memset(memory[:4], 0, 4), definition.memcpy(memory[8:], memory[:4], 4)
    for change in (lambda: fill.update(width=5), lambda: fill.update(value=b"12"), lambda: copy.update(size=5)):
        with pytest.raises(ValueError, match="which has 4"):
            change()
    fill.update(dst=memory.handle)
    fill.update(width=16)
    assert (fill.width, copy.size) == (16, 4)


@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize("is_the_graphs", [False, True])
def test_an_array_is_read_after_each_launch(builder, stream, is_the_graphs, is_view):
    x = cuwire.empty(1, "int32", stream=builder if is_the_graphs else None)
    given = core.utils.StridedMemoryView.from_dlpack(x, -1) if is_view else x
    zeros = cuwire.zeros(1, "int32", stream=builder)
    kernels().copy[1, 1, builder](given, zeros)
    kernels().add[1, 1, builder](given, 5)
    del zeros
    graph = builder.end_building().complete({"auto_free_on_launch": True})
    for _ in range(2):
        delay(stream)
        graph.launch(stream)
        assert x.to_numpy() == [5]
        x.copy_from([0])


def test_a_graphs_arrays_are_freed_after_a_forks_work(builder, stream):
    out, early, fork = pinned(0), cuwire.zeros(1, "int32", stream=builder), builder.split(2)[1]
    late = cuwire.zeros(1, "int32", stream=fork)
    kernels().add[1, 1, fork](early, 4)
    kernels().copy[1, 1, fork](out, early)
    builder.join(builder, fork)
    del late
    del early
    graph = builder.end_building().complete()
    run(graph, stream)
    run(graph, stream)  # which needs both to have been freed
    assert ints(out)[0] == 4


def test_a_free_before_the_join_follows_the_forks_use(builder):
    x, fork = cuwire.zeros(1, "int32", stream=builder), builder.split(2)[1]
    kernels().add[1, 1, fork](x, 1)
    del x
    nodes = builder.join(builder, fork).end_building().graph_definition.nodes()
    (free,) = (node for node in nodes if isinstance(node, core.graph.FreeNode))
    assert [type(node) for node in free.pred] == [core.graph.KernelNode]


def test_forks_stay_side_by_side_with_arrays_of_the_captured_stream(stream):
    add, arrays = kernels().add, [cuwire.zeros(1, "int32", stream=stream) for _ in range(2)]
    with stream.create_graph_builder() as builder:
        for array, fork in zip(arrays, forks := builder.begin_building().split(2), strict=True):
            add[1, 1, fork](array, 1)
        assert builder.join(*forks).end_building().graph_definition.edges() == set()


def test_an_array_is_used_elsewhere_while_its_stream_is_captured(device, stream):
    x, add = cuwire.zeros(1, "int32", stream=stream), kernels().add
    delay(stream)
    add[1, 1, stream](x, 2)
    with stream.create_graph_builder() as builder:
        builder.begin_building()
        for copy in (x.to_numpy, lambda: x.copy_from([1], stream=builder)):
            with pytest.raises(RuntimeError, match="being captured"):
                copy()
        assert x.to_numpy(stream=device.create_stream()) == [2]
        assert builder.is_building


def test_a_view_of_a_graphs_memory_does_not_put_off_its_free(builder, device, stream):
    out, memory = pinned(0), core.GraphMemoryResource(device).allocate(4, stream=builder)
    memory.fill(0, stream=builder)
    core.launch(builder, one(), kernels().add, view_of(memory), 6)
    view_of(memory).copy_to(view_of(out), stream=builder)
    del memory
    run(builder.end_building().complete(), stream)
    assert ints(out)[0] == 6
    assert "FreeNode" in node_types(builder)


@pytest.mark.both
def test_a_nodes_allocation_as_a_buffer(device, stream):
    out, node = pinned(0), core.graph.GraphDefinition().allocate(4, memory_type=None)
    memory = core.Buffer.from_handle(node.dptr, 4)
    node.memset(memory, 0, 4).launch(one(), kernels().add, memory, 8).memcpy(out, memory, 4).deallocate(node.dptr)
    run(node.graph.instantiate(), stream)
    assert ints(out)[0] == 8


def users_resource(allocate, deallocate):
    members = {"is_device_accessible": True, "is_host_accessible": False, "device_id": 0}
    return type("Users", (core.MemoryResource,), {"allocate": allocate, "deallocate": deallocate, **members})()


@pytest.mark.both
def test_a_users_resource_allocates_and_frees_in_a_capture(builder):
    resource = users_resource(
        lambda self, size, *, stream: core.Buffer.from_handle(
            int(cu.cuMemAllocAsync(size, stream.__cuda_stream__()[1])), size, mr=self
        ),
        lambda self, ptr, size, *, stream: cu.cuMemFreeAsync(int(ptr), stream.__cuda_stream__()[1]),
    )
    memory = resource.allocate(4, stream=builder)
    memory.fill(0, stream=builder)
    memory.close(builder)
    assert node_types(builder.end_building()) == ["AllocNode", "FreeNode", "MemsetNode"]


def test_existing_memory_that_a_users_resource_gives_out_in_a_capture_is_held(builder):
    arena, freed = pinned(0), []
    resource = users_resource(
        lambda self, size, *, stream: core.Buffer.from_handle(arena.handle, size, mr=self, stream=stream),
        lambda self, ptr, size, *, stream: freed.append(size),
    )
    resource.allocate(4, stream=builder).fill(0, stream=builder)
    graph = builder.end_building().complete()
    builder.close()
    assert freed == []
    graph.close()
    assert comes_true(lambda: freed == [4])


def test_a_drop_does_not_spoil_the_capture_of_a_blocking_stream(device):
    freed = []
    resource = users_resource(None, lambda self, ptr, size, *, stream: freed.append(stream.sync()))
    memory = core.Buffer.from_handle(pinned(0).handle, 4, mr=resource, stream=core.LEGACY_DEFAULT_STREAM)
    with device.create_stream(options={"nonblocking": False}).create_graph_builder() as builder:
        builder.begin_building()
        del memory
        device.create_stream().sync()
        assert (builder.is_building, freed) == (True, [])
    device.sync()
    assert len(freed) == 1
