"""Instantiating, updating and launching graphs."""

from __future__ import annotations

from cuwire.bindings import driver
from cuwire.sim._driver import queues, user_objects
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.graph import AUTO_FREE, Executable, Graph, Node, Plan
from cuwire.sim._driver.operations import Allocating, Freeing
from cuwire.sim._driver.places import current
from cuwire.sim._driver.queues import stream_at
from cuwire.sim._driver.state import Failure, need, refuse

UPLOAD, DEVICE_LAUNCH, KNOWN_FLAGS = 2, 4, 15
SUCCEEDED, FAILED = 0, 1  # CUgraphInstantiateResult


def _instantiate(handle: int, flags: int) -> int:
    current()
    queues.check_safe()
    graph = Graph.find(handle)
    need(flags <= KNOWN_FLAGS)
    if flags & DEVICE_LAUNCH:
        refuse("launching a graph from a kernel")
    if graph.has_memory and graph.executable is not None:
        need(graph.executable.is_destroyed, "NOT_SUPPORTED")
    graph.executable = Executable(graph, flags & AUTO_FREE)  # the others only tune a GPU
    return graph.executable.handle


@api
def cuGraphInstantiate(handle: int, flags: int) -> int:
    need(not flags & UPLOAD)
    return _instantiate(handle, flags)


@api
def cuGraphInstantiateWithParams(handle: int, params: driver.CUDA_GRAPH_INSTANTIATE_PARAMS) -> int:
    params.result_out, params.hErrNode_out = FAILED, 0
    executable = _instantiate(handle, int(params.flags))
    params.result_out = SUCCEEDED
    return executable


@api
def cuGraphExecDestroy(handle: int) -> None:
    queues.check_safe()
    executable = Executable.find(handle)
    executable.is_destroyed = True
    executable.forget()
    user_objects.release(executable.references)


@api
def cuGraphExecGetFlags(handle: int) -> int:
    return Executable.find(handle).flags


@api
def cuGraphExecGetId(handle: int) -> int:
    return Executable.find(handle).id


@api
def cuGraphUpload(handle: int, stream: int) -> None:
    """There is nowhere to upload to."""
    stream_at(stream).check_not_captured()
    Executable.find(handle)


@api
def cuGraphLaunch(handle: int, stream_handle: int) -> None:
    stream, executable = stream_at(stream_handle), Executable.find(handle)
    stream.check_not_captured()
    stream.submit(executable)


def _shape(plan: Plan) -> list[object]:
    """Two graphs correspond node by node, in the order that the nodes were added."""
    numbers = {node: number for number, node in enumerate(plan.operations)}
    return [
        (
            _shape(operation) if isinstance(operation, Plan) else operation.node_type,
            [numbers[n] for n in plan.after[node]],
        )
        for node, operation in plan.operations.items()
    ]


@api
def cuGraphExecUpdate(handle: int, graph_handle: int) -> driver.CUgraphExecUpdateResultInfo:
    executable, graph = Executable.find(handle), Graph.find(graph_handle)
    new = Plan(graph)
    if _shape(new) != _shape(executable.plan):
        raise Failure("GRAPH_EXEC_UPDATE_FAILURE")
    executable.plan.operations = dict(zip(executable.plan.operations, new.operations.values(), strict=True))
    executable.allocated, executable.freed = graph.blocks(Allocating), graph.blocks(Freeing)
    replaced, executable.references = executable.references, user_objects.retained(graph.all_references())
    user_objects.release(replaced)
    return driver.CUgraphExecUpdateResultInfo()


def _switchable(handle: int, node_handle: int) -> tuple[Plan, Node]:
    plan, node = Executable.find(handle).plan, Node.find(node_handle)
    need(node in plan.operations and node.operation.node_type in ("KERNEL", "MEMCPY", "MEMSET"))
    return plan, node


@api
def cuGraphNodeSetEnabled(handle: int, node_handle: int, is_enabled: int) -> None:
    plan, node = _switchable(handle, node_handle)
    (plan.disabled.discard if is_enabled else plan.disabled.add)(node)


@api
def cuGraphNodeGetEnabled(handle: int, node_handle: int) -> int:
    plan, node = _switchable(handle, node_handle)
    return int(node not in plan.disabled)
