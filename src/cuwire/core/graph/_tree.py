"""What is known about a graph and the graphs inside it, which all of their Python objects share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from cuwire._ownership.closing import Resource
from cuwire._ownership.contexts import ContextRef, ambient_context, current_context, lost_error, relaxed_capture_mode
from cuwire.bindings import driver
from cuwire.bindings.checked import FunctionNotFoundError
from cuwire.bindings.checked import driver as cu
from cuwire.core.graph._ledger import Ledger

if TYPE_CHECKING:
    from cuwire.core.graph._condition import GraphCondition
    from cuwire.core.graph._node import GraphNode
    from cuwire.core.typing import GraphConditionalType

Type = driver.CUgraphNodeType


def listed(query: Callable[..., tuple[Any, ...]], handle: int, column: int = 0) -> list[int]:
    """The nodes from a query that must first be asked for their number."""
    count = query(handle)[-1]
    return [int(node) for node in query(handle, count)[column]] if count else []


def id_from(query: Callable[[int], int], handle: int) -> int:
    try:
        return query(handle)
    except FunctionNotFoundError as error:
        raise NotImplementedError("the IDs of graphs and nodes need a driver for CUDA 13.1 or later") from error


class Scope:
    """One graph. Its handle is 0 once the driver has destroyed it."""

    def __init__(self, handle: int) -> None:
        self.handle, self.is_being_captured = handle, False
        self.nodes: WeakValueDictionary[int, GraphNode] = WeakValueDictionary()
        self.contexts: dict[int, ContextRef] = {}  # of the nodes that we added
        self.conditionals: dict[int, tuple[GraphCondition, GraphConditionalType]] = {}
        self.inner: dict[int, list[Scope]] = {}

    def inside(self, node: int) -> list[Scope]:
        """A child graph, or a conditional node's bodies."""
        if node not in self.inner and cu.cuGraphNodeGetType(node) == Type.CU_GRAPH_NODE_TYPE_GRAPH:
            self.inner[node] = [Scope(int(cu.cuGraphChildGraphNodeGetGraph(node)))]
        return self.inner.get(node, [])

    def keys_inside(self, node: int) -> Iterator[int]:
        """The handles of all the graphs and nodes inside a node."""
        for scope in self.inside(node):
            yield from scope.all_keys()

    def all_keys(self) -> Iterator[int]:
        yield self.handle
        for node in listed(cu.cuGraphGetNodes, self.handle):
            yield node
            yield from self.keys_inside(node)

    def is_captured_inside(self, node: int) -> bool:
        scopes = self.inner.get(node, [])
        return any(scope.is_being_captured or any(map(scope.is_captured_inside, scope.inner)) for scope in scopes)

    def forget_inside(self, node: int) -> None:
        for scope in self.inner.pop(node, []):
            scope.invalidate()

    def forget(self, node: int) -> None:
        self.forget_inside(node)
        self.contexts.pop(node, None)
        self.conditionals.pop(node, None)
        if (wrapper := self.nodes.pop(node, None)) is not None:
            wrapper._handle = 0

    def invalidate(self) -> None:
        self.handle = 0
        for node in {*self.nodes, *self.inner}:
            self.forget(node)


class Tree(Resource):
    """Owns an outermost graph, and so all inside it. While a capture is making that graph, the capture owns it."""

    __slots__ = ("contexts", "identity", "is_owner", "ledger", "made_in", "top")

    def __init__(self, handle: int, is_owner: bool) -> None:
        self.top, self.is_owner = Scope(handle), is_owner
        self.contexts: list[ContextRef] = []
        self.ledger, self.identity, self.made_in = Ledger(), object(), current_context()

    @property
    def _is_lost(self) -> bool:
        """A graph ends with the context that it was made in, and its nodes with theirs."""
        return any(each is not None and each.is_lost for each in (self.made_in, *self.contexts))

    def check_not_lost(self) -> None:
        if self._is_lost:
            raise lost_error("the graph")

    def use(self, context: ContextRef) -> None:
        if context not in self.contexts:
            self.contexts.append(context)
            self.ledger.add(self.top.handle, [context])

    @property
    def context(self) -> ContextRef:
        """That of its capture, or of its first node."""
        return self.contexts[0] if self.contexts else ambient_context()

    def abandon(self) -> None:
        """For a graph that the driver has destroyed, in whole or in part."""
        self.is_owner = False
        self.top.invalidate()
        self.ledger, self.contexts, self.made_in = Ledger(), [], None

    def _free(self) -> None:
        """While a capture adds to the graph, this is left for that capture's end to call again."""
        if not (hasattr(self, "made_in") and self.is_owner) or self._is_lost:  # Ctrl-C may have stopped __init__()
            return
        top = self.top
        if top.handle and not (top.is_being_captured or any(map(top.is_captured_inside, top.inner))):
            handle, top.handle = top.handle, 0
            with relaxed_capture_mode():
                cu.cuGraphDestroy(handle)

    def inherit(self, clone: Scope, ledger: Ledger, original: Scope) -> None:
        """Makes a child graph hold what the graph that it was cloned from holds."""
        if original.handle in ledger.entries:
            self.ledger.put(clone.handle, ledger.entries[original.handle])
        for node in listed(cu.cuGraphGetNodes, original.handle):
            twin = int(cu.cuGraphNodeFindInClone(node, clone.handle))
            self.ledger.put(twin, ledger.entries.get(node, {}))
            if node in original.contexts:
                clone.contexts[twin] = original.contexts[node]
            for inner_clone, inner in zip(clone.inside(twin), original.inside(node), strict=True):
                self.inherit(inner_clone, ledger, inner)
