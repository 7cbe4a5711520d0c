from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, overload
from weakref import WeakKeyDictionary

from cuwire._ownership.closing import Anchor, Hold, NoConstructor, Resource
from cuwire._ownership.contexts import current_context, entered, relaxed_capture_mode
from cuwire._ownership.deferred import defer, sweep
from cuwire._ownership.host_calls import HostCall
from cuwire._ownership.ordering import LastUse, keep_if_captured, ordered
from cuwire._ownership.streams import EventBase, as_queue, bound, capture_of
from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.shortage import explaining
from cuwire.core._options import expect
from cuwire.core.graph import _executable_base, _executable_nodes
from cuwire.core.graph._ledger import Roles, all_in, uses_in
from cuwire.core.graph._node import GraphNode
from cuwire.core.graph._options import GraphCompleteOptions
from cuwire.core.graph._tree import id_from
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from cuwire.core import graph as g

Holds = TypeVar("Holds")

NOT_INSTANTIATED = {  # by CUgraphInstantiateResult
    2: "its edges form a cycle, or its structure is otherwise not valid",
    3: "a node is of a type that a conditional node's body, or a graph for device_launch, can't have",
    4: "its nodes are in several contexts, which a conditional node's body, or a graph for device_launch, can't be",
    5: "a condition was created that no conditional node uses",
}
NOT_UPDATED = {  # by CUgraphExecUpdateResult
    2: "the topology changed: the nodes and edges must be the same, and added in the same order",
    3: "the type of a node changed",
    4: "the function of a kernel node changed",
    5: "a node's parameters changed in a way that needs a new executable",
    6: "a node is of a type, or has a setting, that can't be updated",
    7: "the function of a kernel node changed in a way that needs a new executable",
    8: "a node's attributes changed in a way that needs a new executable",
}


class _StandIn:
    """Takes a host function's place behind the anchor.

    The function may refer to the Graph, as a method of its owner does, and the garbage collector must see that cycle.
    """


@dataclass
class _Needs:
    holds: dict[int, Roles]
    done: EventBase | None = None  # after the last launch, and so after all: they never overlap


class Graph(_executable_base.ExecutableBase, Resource, NoConstructor):
    """An executable graph. It keeps alive what its nodes use, until it is closed and its launches have finished."""

    __slots__ = ("_anchor", "_calls", "_is_for_device")
    __iter__ = None  # __getitem__ takes nodes
    _anchor: Anchor
    _calls: WeakKeyDictionary[_StandIn, HostCall] | None
    _is_for_device: bool
    _made_by = "GraphBuilder.complete() or GraphDefinition.instantiate()"

    @classmethod
    def _instantiate(cls, definition: g.GraphDefinition, options: GraphCompleteOptions) -> Graph:
        graph, tree = definition._open_handle(), definition._tree
        params = driver.CUDA_GRAPH_INSTANTIATE_PARAMS(flags=options._flags())
        if options.upload_stream is not None:
            params.hUploadStream = as_queue(options.upload_stream).handle
        context = tree.context
        sweep()
        with relaxed_capture_mode(context), tree.ledger.withdrawn(), explaining(None, context.device):
            try:
                handle = int(cu.cuGraphInstantiateWithParams(graph, params))
            except CUDAError as error:
                if params.result_out in NOT_INSTANTIATED:
                    raise RuntimeError(
                        f"the graph can't be instantiated: {NOT_INSTANTIATED[params.result_out]}"
                    ) from error
                if error.status == driver.CUresult.CUDA_ERROR_NOT_SUPPORTED:
                    error.args = (
                        f"{error} A graph inside another has no executable of its own, and one with allocations or "
                        "conditional nodes has one at a time.",
                    )
                raise
        self = cls.__new__(cls)
        self._handle, self._context, self._is_for_device = handle, context, bool(options.device_launch)
        self._calls = None
        self._anchor = Anchor(_Needs(self._without_calls(tree.ledger.copy())))
        return self

    def _without_calls(self, holds: Holds) -> Holds:
        """The same, with its host functions moved to _calls."""
        if HostCall not in map(type, all_in(holds)):
            return holds
        calls = self._calls = self._calls or WeakKeyDictionary()

        def copy(held: Any) -> Any:
            if type(held) is HostCall:
                calls[stand_in := _StandIn()] = held
                return stand_in
            if type(held) is dict:
                return {key: copy(each) for key, each in held.items()}
            return list(map(copy, held)) if type(held) is list else held

        return copy(holds)  # type: ignore[no-any-return]

    @property
    def _needs(self) -> _Needs:
        return self._anchor.held  # type: ignore[no-any-return]

    def _retire(self, holds: object) -> None:
        """Lets go of what only the launches so far need."""
        if (done := self._needs.done) is not None:
            self._event_context = None  # the next launch takes a new event, or this one might never be seen done
            if not done._has_passed():
                defer(holds, done._has_passed, done._handle)

    def close(self) -> None:
        """Destroys the executable. Its launches still run."""
        Resource.close(self)
        if self._is_lost:  # then there is no _free()
            self._anchor, self._uses, self._event_context = Anchor(_Needs({})), None, None

    def _free(self) -> None:
        self._retire(self._needs.holds)
        with relaxed_capture_mode():
            cu.cuGraphExecDestroy(self._handle)
        self._anchor, self._uses, self._event_context = Anchor(_Needs({})), None, None

    def _array_uses(self) -> list[LastUse]:
        if self._uses is None:
            self._uses = list(uses_in(self._needs.holds))
        return self._uses

    def _launch_slowly(self, stream: IsStreamType) -> None:
        queue = bound(as_queue(stream), None if current_context() else self._context.device)
        uses = self._array_uses()
        done = self._needs.done if self._event_context is queue.context else EventBase._create(queue.context)
        with ordered(queue, *uses), explaining(None, queue.device):
            if self._is_for_device and capture_of(queue):  # only such a graph's launch can be captured
                keep_if_captured(queue, False, captured=[self])
                cu.cuGraphLaunch(self._handle, queue.handle)
            elif self._calls:  # only a launch that is in flight hides them from the collector
                done, self._event_context = EventBase._create(queue.context), None
                sweep()
                try:
                    self._launch_and_record(queue, done, self._needs)
                finally:
                    defer(list(self._calls.values()), done._has_passed, self._handle)
            else:
                self._launch_and_record(queue, done, self._needs)
                self._event_context = None if self._is_for_device else queue.context

    def upload(self, stream: IsStreamType) -> None:
        """Sends the graph to the device without running it, so that the first launch is as fast as the rest."""
        with Hold(self), self._lock:
            queue = bound(as_queue(stream))
            with entered(queue.context), explaining(None, queue.device):
                cu.cuGraphUpload(self._handle, queue.handle)

    def update(self, source: g.GraphBuilder | g.GraphDefinition) -> None:
        """Takes the parameters of a graph with the same topology, for later launches."""
        with Hold(self), self._lock:
            self._update(self._handle, source)

    def _update(self, handle: int, source: g.GraphBuilder | g.GraphDefinition) -> None:
        if not hasattr(source, "_finished_definition"):
            raise TypeError(f"source must be a GraphBuilder or a GraphDefinition, got {type(source).__name__}")
        definition = source._finished_definition("source")
        graph, ledger = definition._open_handle(), definition._tree.ledger
        with relaxed_capture_mode(self._context), ledger.withdrawn():
            try:
                cu.cuGraphExecUpdate(handle, graph)
            except CUDAError as error:
                if error.status == driver.CUresult.CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE:
                    error.args = (f"Graph update failed: {_why_not_updated(handle, graph)} ({error.status.name})",)
                raise
        # graph[node] goes on taking the nodes of the first graph, which don't tell us which of these they replace.
        replaced, self._needs.holds = self._needs.holds, {0: {"source": [self._without_calls(ledger.copy())]}}
        self._event_context, self._uses = None, None
        self._retire(replaced)

    def _replace_holds(self, node: int, roles: Roles) -> None:
        holds = self._needs.holds
        replaced = {role: holds[node][role] for role in roles if role in holds.get(node, ())}
        holds.setdefault(node, {}).update(self._without_calls(roles))
        if self._calls or uses_in([replaced, roles]):
            self._event_context, self._uses = None, None
        if replaced:
            self._retire(replaced)

    @overload
    def __getitem__(self, node: g.KernelNode) -> g.ExecutableKernelNode: ...
    @overload
    def __getitem__(self, node: g.MemcpyNode) -> g.ExecutableMemcpyNode: ...
    @overload
    def __getitem__(self, node: g.MemsetNode) -> g.ExecutableMemsetNode: ...
    @overload
    def __getitem__(self, node: g.HostCallbackNode) -> g.ExecutableHostCallbackNode: ...
    @overload
    def __getitem__(self, node: g.ChildGraphNode) -> g.ExecutableChildGraphNode: ...
    @overload
    def __getitem__(self, node: g.EventRecordNode) -> g.ExecutableEventRecordNode: ...
    @overload
    def __getitem__(self, node: g.EventWaitNode) -> g.ExecutableEventWaitNode: ...
    @overload
    def __getitem__(self, node: GraphNode) -> g.ExecutableGraphNode: ...
    def __getitem__(self, node: GraphNode) -> Any:
        """This executable's copy of a node of the graph that it was made from."""
        self._check_open()
        return _executable_nodes.view_of(self, expect(node, GraphNode, "node"))

    @property
    def handle(self) -> driver.CUgraphExec:
        """Code that launches this must wait for its launches before the Graph is updated, closed or dropped."""
        return driver.CUgraphExec(0 if self._closed else self._handle)

    @property
    def id(self) -> int:
        """The number by which profilers know the executable."""
        with Hold(self), self._lock:
            return id_from(cu.cuGraphExecGetId, self._handle)

    def __repr__(self) -> str:
        return f"<Graph handle={int(self.handle):#x}>"


def _why_not_updated(executable: int, graph: int) -> str:
    """The bindings drop the outputs of a call that fails, so this makes it again. A refused update changes nothing."""
    info = driver.CUgraphExecUpdateResultInfo()
    ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 3)(DRIVER.address_of("cuGraphExecUpdate"))(
        executable, graph, info.getPtr()
    )
    reason = NOT_UPDATED.get(info.result, "the driver gives no reason")
    if int(info.errorNode):
        type_name = cu.cuGraphNodeGetType(info.errorNode).name.removeprefix("CU_GRAPH_NODE_TYPE_")
        reason += f". See the {type_name} node with the handle {int(info.errorNode):#x}"
    return reason
