"""The types of node. Each has a function that makes its operation from its parameters, for adding and for setting."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from cuwire.bindings import driver
from cuwire.sim._driver import blocks
from cuwire.sim._driver.api.copies import UNIFIED, described_copy
from cuwire.sim._driver.api.graphs import Edges, check_plain_edges
from cuwire.sim._driver.api.kernels import shape_of
from cuwire.sim._driver.api.pools import ON_DEVICE, PINNED, place_of, readers_after
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.calls import api, implement, older_form
from cuwire.sim._driver.code import Function, Kernel, function_in
from cuwire.sim._driver.graph import Executable, Graph, Nested, Node, frozen
from cuwire.sim._driver.launching import Launching
from cuwire.sim._driver.operations import (
    Allocating,
    Copying,
    Event,
    Filling,
    Freeing,
    HostFunction,
    Operation,
    Recording,
    Waiting,
)
from cuwire.sim._driver.places import Context, device_at
from cuwire.sim._driver.state import Failure, names_in, need, refuse
from cuwire.sim._driver.transfers import make_fill

Build = Callable[..., Operation]
Kind = TypeVar("Kind", bound=Operation)

TYPE_NAMES = names_in("CUgraphNodeType", "CU_GRAPH_NODE_TYPE_")
TYPE_NUMBERS = {name: number for number, name in TYPE_NAMES.items()}


def _kernel(params: Any) -> Operation:
    if int(params.func):
        function = Function.find(params.func)
    else:
        function = function_in(Context.usable(params.ctx), Kernel.find(params.kern).handle)
    return Launching(function, *shape_of(params), params.kernelParams, params.extra, cooperative=False)


def _copy(params: driver.CUDA_MEMCPY3D, context: int = 0) -> Operation:
    Context.usable(context)
    copy = described_copy(params)
    if copy is None:
        raise Failure("INVALID_VALUE")
    kept = driver.CUDA_MEMCPY3D()
    memoryview(kept)[:] = bytes(params)
    return Copying(copy, kept)


def _fill(params: Any, context: int = 0) -> Operation:
    Context.usable(context)
    need(params.elementSize in (1, 2, 4) and params.width and params.height)
    return Filling(
        make_fill(int(params.dst), params.pitch, params.value, params.elementSize, params.width, params.height)
    )


def _host(params: Any) -> Operation:
    need(int(params.fn))
    return HostFunction(int(params.fn), params.userData)


def _child(graph: int) -> Operation:
    return Nested.of(Graph.find(graph))


def _record(event: int) -> Operation:
    need(event)
    return Recording(Event.find(event))


def _wait(event: int) -> Operation:
    need(event)
    return Waiting(Event.find(event))


def _allocation(params: Any) -> Operation:
    kind, ordinal = place_of(params.poolProps.location, params.poolProps.allocType)
    if kind != ON_DEVICE or params.poolProps.handleTypes:
        refuse("a node that allocates host memory or shareable memory")
    need(params.bytesize)
    block = Block(Use.GRAPH, params.bytesize, device_at(ordinal), readers_after({ordinal}, ordinal, params.accessDescs))
    params.dptr = block.base
    return Allocating(block)


def _free(address: int) -> Operation:
    return Freeing(blocks.graph_block_at(address))


def _any_type(params: driver.CUgraphNodeParams) -> Operation:
    need(params.type in TYPE_NAMES)
    name = TYPE_NAMES[params.type]
    if name == "GRAPH" and params.graph.ownership:
        refuse("moving a child graph")
    builders: dict[str, Callable[[], Operation]] = {
        "KERNEL": lambda: _kernel(params.kernel),
        "MEMCPY": lambda: _copy(params.memcpy.copyParams, int(params.memcpy.copyCtx)),
        "MEMSET": lambda: _fill(params.memset, int(params.memset.ctx)),
        "HOST": lambda: _host(params.host),
        "GRAPH": lambda: _child(int(params.graph.graph)),
        "EMPTY": Operation,
        "WAIT_EVENT": lambda: _wait(int(params.eventWait.event)),
        "EVENT_RECORD": lambda: _record(int(params.eventRecord.event)),
        "MEM_ALLOC": lambda: _allocation(params.alloc),
        "MEM_FREE": lambda: _free(int(params.free.dptr)),
    }
    operation = builders[name]() if name in builders else refuse(f"a node of the type CU_GRAPH_NODE_TYPE_{name}")
    if isinstance(operation, Nested):
        params.graph.graph = operation.graph.handle
    return operation


def _add(build: Build, handle: int, after: list[int], count: int, *params: Any) -> int:
    graph = Graph.find(handle)
    nodes = graph.members(after)
    return graph.add(build(*params), nodes).handle


def _replacement(node: Node, build: Build, *params: Any) -> Operation:
    operation = build(*params)
    need(operation.node_type == node.operation.node_type and not isinstance(operation, Allocating | Freeing))
    if isinstance(operation, Launching) and isinstance(node.operation, Launching):
        operation.cooperative = node.operation.cooperative  # an attribute, which parameters don't change
    return operation


def _set(build: Build, handle: int, *params: Any) -> None:
    node = Node.find(handle)
    node.operation = _replacement(node, build, *params)


def _set_in_executable(build: Build, executable: int, handle: int, *params: Any) -> None:
    plan, node = Executable.find(executable).plan, Node.find(handle)
    need(node in plan.operations)
    plan.operations[node] = frozen(_replacement(node, build, *params))


BUILDERS: dict[str, Build] = {
    "Kernel": _kernel,
    "Memcpy": _copy,
    "Memset": _fill,
    "Host": _host,
    "ChildGraph": _child,
    "Empty": Operation,
    "EventRecord": _record,
    "EventWait": _wait,
    "MemAlloc": _allocation,
    "MemFree": _free,
}
for name, builder in BUILDERS.items():
    implement(f"cuGraphAdd{name}Node", partial(_add, builder))
for name in ("Kernel", "Memcpy", "Memset", "Host", "EventRecord", "EventWait", ""):
    setter, builder = f"{name}NodeSet{'Event' if 'Event' in name else 'Params'}", BUILDERS.get(name, _any_type)
    implement(f"cuGraph{setter}", partial(_set, builder))
    implement(f"cuGraphExec{setter}", partial(_set_in_executable, builder))
implement("cuGraphExecChildGraphNodeSetParams", partial(_set_in_executable, _child))
older_form("cuGraphAddNode")(partial(_add, _any_type))


@api
def cuGraphAddNode(graph: int, after: list[int], edges: Edges, count: int, params: driver.CUgraphNodeParams) -> int:
    check_plain_edges(edges)
    return _add(_any_type, graph, after, count, params)


@api
def cuGraphNodeGetType(handle: int) -> int:
    return TYPE_NUMBERS[Node.find(handle).operation.node_type]


def _operation(handle: int, kind: type[Kind]) -> Kind:
    operation = Node.find(handle).operation
    if not isinstance(operation, kind):
        raise Failure("INVALID_VALUE")
    return operation


@api
def cuGraphKernelNodeGetParams(handle: int) -> driver.CUDA_KERNEL_NODE_PARAMS:
    launch = _operation(handle, Launching)
    params = driver.CUDA_KERNEL_NODE_PARAMS(func=launch.function.handle, kernelParams=launch.pointers())
    params.gridDimX, params.gridDimY, params.gridDimZ = launch.grid
    params.blockDimX, params.blockDimY, params.blockDimZ = launch.block
    params.sharedMemBytes = launch.shared
    return params


@api
def cuGraphMemcpyNodeGetParams(handle: int) -> driver.CUDA_MEMCPY3D:
    operation = _operation(handle, Copying)
    if operation.params is not None:
        return operation.params
    params = driver.CUDA_MEMCPY3D()
    params.WidthInBytes, params.Height, params.Depth = operation.copy.target.extent
    for side, region in (("dst", operation.copy.target), ("src", operation.copy.source)):
        rows = region.slice_pitch // (region.pitch or 1)
        for field, value in {
            "MemoryType": UNIFIED,
            "Device": region.address,
            "Pitch": region.pitch,
            "Height": rows,
        }.items():
            setattr(params, side + field, value)
    return params


@api
def cuGraphMemsetNodeGetParams(handle: int) -> driver.CUDA_MEMSET_NODE_PARAMS:
    fill = _operation(handle, Filling).fill
    target, size, value = fill.target, len(fill.pattern), int.from_bytes(fill.pattern, "little")
    params = driver.CUDA_MEMSET_NODE_PARAMS(dst=target.address, pitch=target.pitch, value=value, elementSize=size)
    params.width, params.height = target.extent[0] // size, target.extent[1]
    return params


@api
def cuGraphHostNodeGetParams(handle: int) -> driver.CUDA_HOST_NODE_PARAMS:
    operation = _operation(handle, HostFunction)
    return driver.CUDA_HOST_NODE_PARAMS(fn=operation.function, userData=operation.data)


@api
def cuGraphChildGraphNodeGetGraph(handle: int) -> int:
    return _operation(handle, Nested).graph.handle


@api
def cuGraphEventRecordNodeGetEvent(handle: int) -> int:
    return _operation(handle, Recording).event.handle


@api
def cuGraphEventWaitNodeGetEvent(handle: int) -> int:
    return _operation(handle, Waiting).event.handle


@api
def cuGraphMemAllocNodeGetParams(handle: int) -> driver.CUDA_MEM_ALLOC_NODE_PARAMS:
    block = _operation(handle, Allocating).block
    location = driver.CUmemLocation(type=ON_DEVICE, id=block.device.ordinal)
    properties = driver.CUmemPoolProps(allocType=PINNED, location=location)
    return driver.CUDA_MEM_ALLOC_NODE_PARAMS(poolProps=properties, bytesize=block.size, dptr=block.base)


@api
def cuGraphMemFreeNodeGetParams(handle: int) -> int:
    return _operation(handle, Freeing).block.base
