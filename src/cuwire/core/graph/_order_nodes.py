"""The nodes that order work, call the host, or have graphs inside them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from cuwire.bindings._callbacks import is_c_function
from cuwire.bindings.checked import driver as cu
from cuwire.core._event import DISABLE_TIMING, Event
from cuwire.core.graph import _params
from cuwire.core.graph._condition import GraphCondition
from cuwire.core.graph._node import GraphNode
from cuwire.core.typing import GraphConditionalType

if TYPE_CHECKING:
    from cuwire.core.graph._definition import GraphDefinition


class EmptyNode(GraphNode):
    """Does nothing but order other nodes."""

    __slots__ = ()


class _BorrowedEvent(Event):
    """A node's event. Closing it leaves the node's alone."""

    __slots__ = ("_holds",)
    _holds: object

    def _free(self) -> None:
        self._holds = None


class _EventNode(GraphNode):
    __slots__ = ("_event",)
    _type_name: ClassVar[str]
    _query: ClassVar[str]

    def _read(self) -> None:
        self._event = int(getattr(cu, self._query)(self._handle))

    @property
    def event(self) -> Event:
        self._open_handle()
        if (original := self._held("event")) is not None:
            event = _BorrowedEvent._wrap(self._event, original._context, original._flags)
        else:  # the driver can't be asked
            event = _BorrowedEvent._wrap(self._event, self._context, DISABLE_TIMING)
        event._holds = self._definition._tree.ledger.entries.get(self._handle, {}).copy()
        return event

    def update(self, event: Event) -> None:
        """Changes the event, for executables that are made or updated later."""
        self._set(_params.event(self._type_name, event))

    def _details(self) -> str:
        return f" event={self._event:#x}"


class EventRecordNode(_EventNode):
    """Records an event."""

    __slots__ = ()
    _type_name, _query = "EVENT_RECORD", "cuGraphEventRecordNodeGetEvent"


class EventWaitNode(_EventNode):
    """Waits for an event."""

    __slots__ = ()
    _type_name, _query = "WAIT_EVENT", "cuGraphEventWaitNodeGetEvent"


class HostCallbackNode(GraphNode):
    """Calls a function on the host."""

    __slots__ = ()

    @property
    def callback(self) -> Callable[..., object] | None:  # type: ignore[override]
        """None for a C function. This hides the method, so add a next one with `node.join().callback(fn)`."""
        call = self._held("call")
        return None if call is None or is_c_function(call.target) else call.target

    def update(self, fn: Callable[..., object], *, user_data: Any = None) -> None:
        """Changes the function, for executables that are made or updated later."""
        self._set(_params.host(fn, user_data))

    def _details(self) -> str:
        return "" if self.callback is None else f" callback={getattr(self.callback, '__name__', '?')}"


class _Nesting(GraphNode):
    __slots__ = ("_graphs",)

    def _read(self) -> None:
        self._graphs = tuple(map(self._definition._for_scope, self._definition._scope.inside(self._handle)))


class ChildGraphNode(_Nesting):
    """Runs a copy of another graph."""

    __slots__ = ()

    @property
    def child_graph(self) -> GraphDefinition:
        """The node's own copy, which can be changed. It is valid until the node is updated or destroyed."""
        return self._graphs[0]

    def update(self, child: GraphDefinition) -> None:
        """Replaces the graph with a copy of another."""
        handle, definition = self._open_handle(), self._definition
        scope, tree = definition._scope, definition._tree
        definition._check_child(child)
        keys = list(scope.keys_inside(handle))
        if child._open_handle() in keys:
            raise ValueError("a node can't be updated from its own child_graph, which the update destroys")
        with child._tree.ledger.withdrawn():
            cu.cuGraphNodeSetParams(handle, _params.child(child._open_handle()).params)
            scope.forget_inside(handle)
            tree.ledger.drop(keys)
        tree.inherit(scope.inside(handle)[0], child._tree.ledger, child._scope)
        self._read()

    def _details(self) -> str:
        return f" child={self.child_graph._scope.handle:#x}"


class ConditionalNode(_Nesting):
    """One that other code added is of this very class, and shows no condition and no branches."""

    __slots__ = ("_condition", "_kind")
    _condition: GraphCondition | None
    _kind: GraphConditionalType | None

    def _read(self) -> None:
        super()._read()
        self._condition, self._kind = self._definition._scope.conditionals.get(self._handle, (None, None))

    @property
    def condition(self) -> GraphCondition | None:
        return self._condition

    @property
    def cond_type(self) -> GraphConditionalType | None:
        return self._kind

    @property
    def branches(self) -> tuple[GraphDefinition, ...]:
        return self._graphs

    def _details(self) -> str:
        return "" if self._condition is None else f" condition={self._condition.handle:#x}"


class IfNode(ConditionalNode):
    """Runs `then` if the condition is not zero."""

    __slots__ = ()

    @property
    def then(self) -> GraphDefinition:
        return self._graphs[0]


class IfElseNode(ConditionalNode):
    """Runs `then` if the condition is not zero, and otherwise `else_`."""

    __slots__ = ()

    @property
    def then(self) -> GraphDefinition:
        return self._graphs[0]

    @property
    def else_(self) -> GraphDefinition:
        return self._graphs[1]


class WhileNode(ConditionalNode):
    """Runs `body` for as long as the condition is not zero."""

    __slots__ = ()

    @property
    def body(self) -> GraphDefinition:
        return self._graphs[0]


class SwitchNode(ConditionalNode):
    """Runs the branch whose index is the condition's value, if there is one."""

    __slots__ = ()
