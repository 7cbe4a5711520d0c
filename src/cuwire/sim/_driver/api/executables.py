"""Instantiating, updating and launching graphs."""

from __future__ import annotations

from cuwire.bindings import driver
from cuwire.sim._driver import queues, user_objects
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.executable import AUTO_FREE, Executable, Plan, plans_in
from cuwire.sim._driver.graph import Graph, Node
from cuwire.sim._driver.launching import Launching
from cuwire.sim._driver.places import current
from cuwire.sim._driver.queues import stream_at
from cuwire.sim._driver.state import Failure, need, refuse

UPLOAD, DEVICE_LAUNCH, KNOWN_FLAGS = 2, 4, 15
SUCCEEDED, FAILED, INVALID_STRUCTURE, NOT_SUPPORTED, _, CONDITION_UNUSED = range(6)  # CUgraphInstantiateResult
TOPOLOGY_CHANGED, TYPE_CHANGED, ATTRIBUTES_CHANGED = 2, 3, 8  # CUgraphExecUpdateResult
IN_BODIES = ("KERNEL", "MEMCPY", "MEMSET", "EMPTY", "GRAPH", "CONDITIONAL")


@api
def cuGraphInstantiate(handle: int, flags: int) -> int:
    need(not flags & UPLOAD)
    return cuGraphInstantiateWithParams(handle, driver.CUDA_GRAPH_INSTANTIATE_PARAMS(flags=flags))


@api
def cuGraphInstantiateWithParams(handle: int, params: driver.CUDA_GRAPH_INSTANTIATE_PARAMS) -> int:
    def check(condition: object, result: int, status: str = "INVALID_VALUE") -> None:
        params.result_out = FAILED if condition else result
        need(condition, status)

    params.result_out, params.hErrNode_out = FAILED, 0
    current()
    queues.check_safe()
    graph, flags = Graph.find(handle), int(params.flags)
    need(flags <= KNOWN_FLAGS)
    if flags & DEVICE_LAUNCH:
        refuse("launching a graph from a kernel")
    need(not graph.is_child and not any(each.is_gone for each in graph.family()), "NOT_SUPPORTED")
    need(not graph.is_unique or graph.executable is None or graph.executable.is_destroyed, "NOT_SUPPORTED")
    for member in graph.family():
        check(all(condition.is_used for condition in member.conditions), CONDITION_UNUSED)
        inside = [node for each in member.family() for node in each.nodes] if member.is_body else []
        check(all(node.operation.node_type in IN_BODIES for node in inside), NOT_SUPPORTED)
    params.result_out = INVALID_STRUCTURE  # all that is left to go wrong is a cycle
    graph.executable = Executable(graph, flags & AUTO_FREE)  # the others only tune a GPU
    params.result_out = SUCCEEDED
    return graph.executable.handle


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


def _refusal(result: int, node: Node | None = None) -> Failure:
    info = driver.CUgraphExecUpdateResultInfo(result=result, errorNode=node.handle if node else 0)
    return Failure("GRAPH_EXEC_UPDATE_FAILURE", info)


def _check_same_shape(old: Plan, new: Plan) -> None:
    """Two graphs correspond node by node, in the order that the nodes were added."""
    if len(old.operations) != len(new.operations):
        raise _refusal(TOPOLOGY_CHANGED)
    twins = dict(zip(old.operations, new.operations, strict=True))
    for node, twin in twins.items():
        before, after = old.operations[node], new.operations[twin]
        if [twins[earlier] for earlier in old.after[node]] != new.after[twin]:
            raise _refusal(TOPOLOGY_CHANGED)
        if before.node_type != after.node_type:
            raise _refusal(TYPE_CHANGED, twin)
        if isinstance(before, Launching) and isinstance(after, Launching) and before.cooperative != after.cooperative:
            raise _refusal(ATTRIBUTES_CHANGED, twin)
        if len(plans_in(before)) != len(plans_in(after)):
            raise _refusal(TOPOLOGY_CHANGED)
        for pair in zip(plans_in(before), plans_in(after), strict=True):
            _check_same_shape(*pair)


@api
def cuGraphExecUpdate(handle: int, graph_handle: int) -> driver.CUgraphExecUpdateResultInfo:
    executable, graph = Executable.find(handle), Graph.find(graph_handle)
    need(not graph.is_child)
    new = Plan(graph)
    _check_same_shape(executable.plan, new)
    executable.plan.operations = dict(zip(executable.plan.operations, new.operations.values(), strict=True))
    executable.adopt(graph)
    return driver.CUgraphExecUpdateResultInfo()


def _switchable(handle: int, node_handle: int) -> tuple[Plan, Node]:
    executable, node = Executable.find(handle), Node.find(node_handle)
    need(node.operation.node_type in ("KERNEL", "MEMCPY", "MEMSET"))
    return executable.plan_with(node), node


@api
def cuGraphNodeSetEnabled(handle: int, node_handle: int, is_enabled: int) -> None:
    plan, node = _switchable(handle, node_handle)
    (plan.disabled.discard if is_enabled else plan.disabled.add)(node)


@api
def cuGraphNodeGetEnabled(handle: int, node_handle: int) -> int:
    plan, node = _switchable(handle, node_handle)
    return int(node not in plan.disabled)
