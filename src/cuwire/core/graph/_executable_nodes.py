"""An executable's copies of nodes. An update gives all of a node's parameters, and holds for later launches."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from cuwire._ownership.closing import Hold, NoConstructor
from cuwire._ownership.contexts import entered
from cuwire.bindings.checked import driver as cu
from cuwire.core.graph import _kernel_node, _memory_nodes, _order_nodes, _params
from cuwire.core.graph._node import GraphNode
from cuwire.core.graph._params import Memory, Spec

if TYPE_CHECKING:
    from cuwire.core import Event, Kernel, LaunchConfig
    from cuwire.core.graph import Graph, GraphDefinition


class ExecutableGraphNode(NoConstructor):
    """One executable's copy of a node, from `graph[node]`. Changing it leaves the definition as it is."""

    __slots__ = ("__weakref__", "_graph", "_node")
    _graph: Graph
    _node: GraphNode
    _made_by = "graph[node]"

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """With the two handles, while no other thread launches, changes or destroys the executable."""
        node = self._node._open_handle()
        with Hold(self._graph), self._graph._lock:
            return function(self._graph._handle, node, *arguments)

    def _set(self, spec: Spec) -> None:
        self._call(self._apply, spec)

    def _apply(self, executable: int, node: int, spec: Spec) -> None:
        with entered(self._node._context):
            cu.cuGraphExecNodeSetParams(executable, node, spec.params)
            self._graph._replace_holds(node, spec.roles)

    def __reduce__(self) -> NoReturn:
        self._node.__reduce__()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} graph={int(self._graph.handle):#x} node={self._node._handle:#x}>"


class _Switchable(ExecutableGraphNode):
    __slots__ = ()

    @property
    def is_enabled(self) -> bool:
        return bool(self._call(cu.cuGraphNodeGetEnabled))

    def enable(self) -> None:
        """Undoes disable()."""
        self._call(cu.cuGraphNodeSetEnabled, 1)

    def disable(self) -> None:
        """Makes the node do nothing. It keeps its parameters, and still orders the others."""
        self._call(cu.cuGraphNodeSetEnabled, 0)


class ExecutableKernelNode(_Switchable):
    """A launch in an executable."""

    __slots__ = ()
    _node: _kernel_node.KernelNode

    def update(self, *, config: LaunchConfig, kernel: Kernel, args: Iterable[object]) -> None:
        """The cluster and is_cooperative must be the node's, and the node's priority stays."""
        self._node._open_handle()
        self._graph._check_open()
        context, own = self._node._context, self._node.config
        spec = _params.kernel(context, config, kernel, tuple(args))
        if (config.cluster, config.is_cooperative) != (own.cluster, own.is_cooperative):
            raise NotImplementedError("the driver can't change `cluster` or `is_cooperative` in an executable")
        with _kernel_node.explained(context, config, kernel):
            self._set(spec)


class ExecutableMemsetNode(_Switchable):
    """A fill in an executable."""

    __slots__ = ()

    def update(self, *, dst: Memory, value: Any, width: int, height: int = 1, pitch: int = 0) -> None:
        """Replaces all of the parameters, for later launches."""
        self._set(_params.memset(self._node._context, dst, value, width, height, pitch, None))


class ExecutableMemcpyNode(_Switchable):
    """A copy in an executable."""

    __slots__ = ()

    def update(self, *, dst: Memory, src: Memory, size: int) -> None:
        """Replaces both ends and the size, for later launches."""
        self._set(_params.memcpy(self._node._context, dst, src, size, None, None))


class ExecutableHostCallbackNode(ExecutableGraphNode):
    """A host function in an executable."""

    __slots__ = ()

    def update(self, fn: Callable[..., object], *, user_data: Any = None) -> None:
        """Replaces the function, for later launches."""
        self._set(_params.host(fn, user_data))


class ExecutableChildGraphNode(ExecutableGraphNode):
    """A nested graph in an executable."""

    __slots__ = ()

    def update(self, child: GraphDefinition) -> None:
        """Takes the parameters of a graph with the same topology."""
        self._node._definition._check_child(child)
        spec, ledger = _params.child(child._open_handle()), child._tree.ledger
        spec.roles["child"] = [ledger.copy()]
        with self._graph._lock, ledger.withdrawn():  # in the order in which Graph.update() locks them
            self._set(spec)


class ExecutableEventRecordNode(ExecutableGraphNode):
    """The recording of an event in an executable."""

    __slots__ = ()

    def update(self, event: Event) -> None:
        """Later launches record this event instead."""
        self._set(_params.event("EVENT_RECORD", event))


class ExecutableEventWaitNode(ExecutableGraphNode):
    """A wait for an event in an executable."""

    __slots__ = ()

    def update(self, event: Event) -> None:
        """Later launches wait for this event instead."""
        self._set(_params.event("WAIT_EVENT", event))


VIEWS: dict[type[GraphNode], type[ExecutableGraphNode]] = {
    _kernel_node.KernelNode: ExecutableKernelNode,
    _memory_nodes.MemsetNode: ExecutableMemsetNode,
    _memory_nodes.MemcpyNode: ExecutableMemcpyNode,
    _order_nodes.HostCallbackNode: ExecutableHostCallbackNode,
    _order_nodes.ChildGraphNode: ExecutableChildGraphNode,
    _order_nodes.EventRecordNode: ExecutableEventRecordNode,
    _order_nodes.EventWaitNode: ExecutableEventWaitNode,
}


def view_of(graph: Graph, node: GraphNode) -> ExecutableGraphNode:
    node._open_handle()
    cls = VIEWS.get(type(node))
    if cls is None:
        raise TypeError(f"an executable's {type(node).__name__} can't be changed")
    view = cls.__new__(cls)
    view._graph, view._node = graph, node
    return view
