from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload
from weakref import ref

from cuwire._native import graph_launch
from cuwire._native.resources import Anchor, BufferBase, Hold
from cuwire._native.turns import turn_with
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core import _keep_alive, _lookup, _queues
from cuwire.core._event import Event
from cuwire.core._graph_holds import Roles, arrays_in
from cuwire.core._memory.shortage import explaining
from cuwire.core._resource import Resource, refuse_construction
from cuwire.core._stream import as_queue
from cuwire.core.graph import _executable_nodes
from cuwire.core.graph._node import GraphNode
from cuwire.core.graph._options import GraphCompleteOptions
from cuwire.core.graph._params import expect
from cuwire.core.graph._tree import id_from
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from cuwire.core import graph as g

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


@dataclass
class _Needs:
    holds: dict[int, Roles]
    keeper: object = None  # of the executable's context
    done: Event | None = None  # after the last launch, and so after all: they never overlap


class Graph(graph_launch.ExecutableBase, Resource):
    """An executable graph. It keeps alive what its nodes use, until it is closed and its launches have finished."""

    __slots__ = ("_anchor", "_context", "_is_for_device", "_weak_buffers")
    __iter__ = None  # __getitem__ takes nodes
    _anchor: Anchor
    _context: int
    _is_for_device: bool
    _weak_buffers: list[ref[BufferBase]]  # those of its DeviceArrays that a graph allocates; `_buffers` are the others

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._claim()
        refuse_construction(self, "GraphBuilder.complete() or GraphDefinition.instantiate()")

    @classmethod
    def _instantiate(cls, definition: g.GraphDefinition, options: GraphCompleteOptions) -> Graph:
        graph, tree = definition._open_handle(), definition._tree
        params = driver.CUDA_GRAPH_INSTANTIATE_PARAMS(flags=options._flags())
        if options.upload_stream is not None:
            params.hUploadStream = as_queue(options.upload_stream).handle
        context = tree.context
        _keep_alive.sweep()
        with _lookup.undisturbed(context), tree.ledger.withdrawn(), explaining(None, _lookup.device_of(context)):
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
        self._tie(context)
        self._anchor = Anchor(_Needs(tree.ledger.copy(), _lookup.keeper_of(context)))
        return self

    @property
    def _needs(self) -> _Needs:
        return self._anchor.held  # type: ignore[no-any-return]

    def _retire(self, holds: object) -> None:
        """Lets go of what only the launches so far need."""
        if self._needs.done is not None:
            self._event_context = 0  # the next launch takes a new event, or this one might never be seen done
            _keep_alive.hold_until(self._needs.done, holds)

    def close(self) -> None:
        """Destroys the executable. Its launches still run."""
        Resource.close(self)
        if self._is_lost:  # then there is no _free()
            self._anchor, self._buffers = Anchor(_Needs({})), None

    def _free(self) -> None:
        self._retire(self._needs.holds)
        with _lookup.undisturbed(0):
            cu.cuGraphExecDestroy(self._handle)
        self._anchor, self._buffers = Anchor(_Needs({})), None

    def _array_buffers(self) -> list[BufferBase]:
        buffers = self._buffers
        if buffers is None:
            found = list(arrays_in(self._needs.holds))
            self._weak_buffers = [each for each in found if isinstance(each, ref)]
            buffers = self._buffers = list({id(each): each for each in found if not isinstance(each, ref)}.values())
        alive = {id(buffer): buffer for each in self._weak_buffers if (buffer := each()) is not None}
        self._weak_buffers = list(map(ref, alive.values()))
        return [*buffers, *alive.values()]

    def _launch_slowly(self, stream: IsStreamType) -> None:
        queue = as_queue(stream)
        if not queue.context:
            queue = _queues.bound(queue, None if _lookup.current_context() else _lookup.device_of(self._context))
        buffers = self._array_buffers()
        with _lookup.entered(queue.context), turn_with(*buffers), explaining(None, queue.device):
            for buffer in buffers:
                _queues.begin_use(buffer, queue)
            cu.cuGraphLaunch(self._handle, queue.handle)
            _queues.end_use(buffers, queue)
            if self._is_for_device and _queues.capture_of(queue):  # only such a graph's launch can be captured
                _keep_alive.for_capture(queue, self)
                return
            if self._needs.done is None or self._event_context != queue.context_id:
                self._needs.done = Event._create(queue.context, queue.device)
            cu.cuEventRecord(self._needs.done._handle, queue.handle)
        is_common = not (self._is_for_device or self._weak_buffers)
        self._event, self._event_context = self._needs.done._handle, queue.context_id if is_common else 0

    def upload(self, stream: IsStreamType) -> None:
        """Sends the graph to the device without running it, so that the first launch is as fast as the rest."""
        with Hold(self), turn_with(self):
            queue = _queues.bound(as_queue(stream))
            with _lookup.entered(queue.context), explaining(None, queue.device):
                cu.cuGraphUpload(self._handle, queue.handle)

    def update(self, source: g.GraphBuilder | g.GraphDefinition) -> None:
        """Takes the parameters of a graph with the same topology, for later launches."""
        with Hold(self), turn_with(self):
            self._update(self._handle, source)

    def _update(self, handle: int, source: g.GraphBuilder | g.GraphDefinition) -> None:
        if not hasattr(source, "_finished_definition"):
            raise TypeError(f"source must be a GraphBuilder or a GraphDefinition, got {type(source).__name__}")
        definition = source._finished_definition("source")
        graph, ledger = definition._open_handle(), definition._tree.ledger
        with _lookup.undisturbed(self._context), ledger.withdrawn():
            try:
                cu.cuGraphExecUpdate(handle, graph)
            except CUDAError as error:
                if error.status == driver.CUresult.CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE:
                    error.args = (f"Graph update failed: {_why_not_updated(handle, graph)} ({error.status.name})",)
                raise
        # graph[node] goes on taking the nodes of the first graph, which don't tell us which of these they replace.
        replaced, self._needs.holds = self._needs.holds, {0: {"source": [ledger.copy()]}}
        self._event_context, self._buffers = 0, None
        self._retire(replaced)

    def _replace_holds(self, node: int, roles: Roles) -> None:
        holds = self._needs.holds
        replaced = {role: holds[node][role] for role in roles if role in holds.get(node, ())}
        holds.setdefault(node, {}).update(roles)
        if next(arrays_in([replaced, roles]), None) is not None:
            self._event_context, self._buffers = 0, None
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
        with Hold(self), turn_with(self):
            return id_from(cu.cuGraphExecGetId, self._handle)

    def __repr__(self) -> str:
        return f"<Graph handle={int(self.handle):#x}>"


def _why_not_updated(executable: int, graph: int) -> str:
    """The bindings drop the outputs of a call that fails, so this makes it again. A refused update changes nothing."""
    info = driver.CUgraphExecUpdateResultInfo()
    ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 3)(_lookup.address_of("cuGraphExecUpdate"))(
        executable, graph, info.getPtr()
    )
    reason = NOT_UPDATED.get(info.result, "the driver gives no reason")
    if int(info.errorNode):
        type_name = cu.cuGraphNodeGetType(info.errorNode).name.removeprefix("CU_GRAPH_NODE_TYPE_")
        reason += f". See the {type_name} node with the handle {int(info.errorNode):#x}"
    return reason
