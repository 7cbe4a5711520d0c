"""The types of node. Each has a function that makes its operation from its parameters, for adding and for setting."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

from cuwire.bindings import driver
from cuwire.sim._driver import blocks
from cuwire.sim._driver.api.copies import described_copy
from cuwire.sim._driver.api.graphs import Edges, check_plain_edges
from cuwire.sim._driver.api.kernels import shape_of
from cuwire.sim._driver.api.pools import ON_DEVICE, place_of, readers_after
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.calls import api, implement, older_form
from cuwire.sim._driver.code import Function, Kernel, function_in
from cuwire.sim._driver.executable import IF, SWITCH, WHILE, Executable, frozen, plans_in
from cuwire.sim._driver.graph import Condition, Conditional, Graph, Nested, Node, graphs_in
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

TYPE_NAMES = names_in("CUgraphNodeType", "CU_GRAPH_NODE_TYPE_")
ASSIGN_DEFAULT = 1
BODIES_OFFSET = 16  # of phGraph_out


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


def _any_child(graph: int) -> Operation:
    """Only an executable's node takes a graph that is inside another."""
    return Nested.of(Graph.find(graph))


def _child(graph: int) -> Operation:
    need(not Graph.find(graph).is_child, "NOT_SUPPORTED", "The graph is inside another")
    return _any_child(graph)


def _record(event: int) -> Operation:
    need(event)
    return Recording(Event.find(event))


def _wait(event: int) -> Operation:
    need(event)
    return Waiting(Event.find(event))


def _allocation(params: Any) -> Operation:
    kind, ordinal = place_of(params.poolProps.location, params.poolProps.allocType)
    need(kind == ON_DEVICE, "NOT_SUPPORTED")
    if params.poolProps.handleTypes:
        refuse("a node that allocates shareable memory")
    need(params.bytesize)
    block = Block(Use.GRAPH, params.bytesize, device_at(ordinal), readers_after({ordinal}, ordinal, params.accessDescs))
    params.dptr = block.base
    return Allocating(block, int(params.poolProps.allocType), [each.location.id for each in params.accessDescs])


def _free(address: int) -> Operation:
    return Freeing(blocks.graph_block_at(address))


@api
def cuGraphConditionalHandleCreate(handle: int, context: int, default: int, flags: int) -> int:
    graph = Graph.find(handle)
    Context.find(context)
    need(flags in (0, ASSIGN_DEFAULT))
    graph.conditions.append(Condition(graph, default if flags else None))
    return graph.conditions[-1].handle


def _conditional(params: Any) -> Operation:
    Context.usable(params.ctx)
    condition = Condition.find(params.handle)
    need(0 < params.size <= {IF: 2, WHILE: 1, SWITCH: params.size}.get(params.type, 0) and not condition.is_used)
    operation = Conditional(condition, int(params.type), params.size)
    show_bodies(operation, params)
    return operation


def show_bodies(operation: Conditional, params: driver.CUDA_CONDITIONAL_NODE_PARAMS) -> None:
    handles = [body.handle for body in operation.bodies]
    operation.lent = operation.lent or (ctypes.c_uint64 * len(handles))(*handles)
    params.handle, params.type, params.size = operation.condition.handle, operation.kind, len(handles)
    # The bindings don't let this field be set.
    ctypes.c_uint64.from_address(params.getPtr() + BODIES_OFFSET).value = ctypes.addressof(operation.lent)


def _any_type(params: driver.CUgraphNodeParams, child: Build = _child) -> Operation:
    need(params.type in TYPE_NAMES)
    name = TYPE_NAMES[params.type]
    if name == "GRAPH" and params.graph.ownership:
        refuse("moving a child graph")
    builders: dict[str, Callable[[], Operation]] = {
        "KERNEL": lambda: _kernel(params.kernel),
        "MEMCPY": lambda: _copy(params.memcpy.copyParams, int(params.memcpy.copyCtx)),
        "MEMSET": lambda: _fill(params.memset, int(params.memset.ctx)),
        "HOST": lambda: _host(params.host),
        "GRAPH": lambda: child(int(params.graph.graph)),
        "EMPTY": Operation,
        "CONDITIONAL": lambda: _conditional(params.conditional),
        "WAIT_EVENT": lambda: _wait(int(params.eventWait.event)),
        "EVENT_RECORD": lambda: _record(int(params.eventRecord.event)),
        "MEM_ALLOC": lambda: _allocation(params.alloc),
        "MEM_FREE": lambda: _free(int(params.free.dptr)),
    }
    operation = builders[name]() if name in builders else refuse(f"a node of the type CU_GRAPH_NODE_TYPE_{name}")
    if isinstance(operation, Nested):
        params.graph.graph = operation.graph.handle
    return operation


_any_type_for_executable = partial(_any_type, child=_any_child)


def _add(build: Build, handle: int, after: list[int], count: int, *params: Any) -> int:
    graph = Graph.find(handle)
    nodes = graph.members(after)
    return graph.add(build(*params), nodes).handle


def _replacement(node: Node, build: Build, *params: Any) -> Operation:
    operation = build(*params)
    need(
        operation.node_type == node.operation.node_type
        and not isinstance(operation, Allocating | Freeing | Conditional)
    )
    if isinstance(operation, Launching) and isinstance(node.operation, Launching):
        operation.take_attributes(node.operation)
    return operation


def _set(build: Build, handle: int, *params: Any) -> None:
    node = Node.find(handle)
    replaced, node.operation = node.operation, _replacement(node, build, *params)
    for graph in graphs_in(replaced):
        graph.forget()


def _types(operation: Operation) -> list[object]:
    return [[each.node_type, _types(each)] for plan in plans_in(operation) for each in plan.operations.values()]


def _set_in_executable(build: Build, executable_handle: int, handle: int, *params: Any) -> None:
    executable, node = Executable.find(executable_handle), Node.find(handle)
    plan, operation = executable.plan_with(node), _replacement(node, build, *params)
    try:
        new = frozen(operation)
        need(_types(new) == _types(plan.operations[node]))
        plan.operations[node] = new
        executable.recount()
    finally:
        for graph in graphs_in(operation):
            graph.forget()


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
    implement(f"cuGraphExec{setter}", partial(_set_in_executable, builder if name else _any_type_for_executable))
implement("cuGraphExecChildGraphNodeSetParams", partial(_set_in_executable, _any_child))
older_form("cuGraphAddNode")(partial(_add, _any_type))


@api
def cuGraphAddNode(graph: int, after: list[int], edges: Edges, count: int, params: driver.CUgraphNodeParams) -> int:
    check_plain_edges(edges)
    return _add(_any_type, graph, after, count, params)
