"""What all nodes have, and their edges."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableSet
from typing import TYPE_CHECKING, Any, Self

from cuwire._ownership.closing import NoConstructor
from cuwire._ownership.contexts import ContextRef, entered
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core.graph._adding import Adding
from cuwire.core.graph._params import Spec
from cuwire.core.graph._tree import id_from

if TYPE_CHECKING:
    from cuwire.core.graph._definition import GraphDefinition


class GraphNode(Adding, NoConstructor):
    """A step of a GraphDefinition, which it keeps alive. There is one object for each node."""

    __slots__ = ("_definition", "_handle", "_type")
    _definition: GraphDefinition
    _handle: int  # 0 once destroyed
    _type: driver.CUgraphNodeType
    _made_by = "the methods of a GraphDefinition or of another node"

    @classmethod
    def _wrap(cls, definition: GraphDefinition, handle: int, type_: driver.CUgraphNodeType) -> Self:
        self = cls.__new__(cls)
        self._definition, self._handle, self._type = definition, handle, type_
        self._read()
        return self

    def _read(self) -> None:
        """Fetches the parameters, which can then be looked at even after the node is destroyed."""

    def _open_handle(self) -> int:
        if not self._handle:
            raise RuntimeError(f"the {type(self).__name__} has been destroyed")
        self._definition._tree.check_not_lost()
        return self._handle

    def _site(self) -> tuple[GraphDefinition, list[int]]:
        return self._definition, [self._open_handle()]

    @property
    def _context(self) -> ContextRef:
        definition = self._definition
        return definition._scope.contexts.get(self._handle) or definition._tree.context

    def _held(self, role: str) -> Any:
        """The first of what the node holds in a role, or None if other code made the node."""
        return next(iter(self._definition._tree.ledger.entries.get(self._handle, {}).get(role, ())), None)

    def _set(self, spec: Spec) -> None:
        with entered(self._context):
            cu.cuGraphNodeSetParams(self._open_handle(), spec.params)
        self._definition._tree.ledger.put(self._handle, spec.roles)
        self._read()

    def destroy(self) -> None:
        """Removes the node and its edges, and lets go of what it held. Calling it again does nothing."""
        if self.is_valid:
            handle = self._handle
            scope = self._definition._scope
            if scope.is_captured_inside(handle):  # the driver would go on capturing into freed memory
                raise RuntimeError("a body of the node is still building: call its end_building() first")
            keys = [handle, *scope.keys_inside(handle)]
            cu.cuGraphDestroyNode(handle)
            scope.forget(handle)
            self._definition._tree.ledger.drop(keys)

    @property
    def is_valid(self) -> bool:
        """False once it or its graph has been destroyed."""
        return self._handle != 0 and not self._definition._tree._is_lost

    @property
    def handle(self) -> driver.CUgraphNode | None:
        return driver.CUgraphNode(self._handle) if self._handle else None

    @property
    def type(self) -> driver.CUgraphNodeType | None:
        return self._type if self._handle else None

    @property
    def graph(self) -> GraphDefinition:
        return self._definition

    @property
    def local_id(self) -> int:
        """The node's number within its graph, as in a DOT file."""
        return id_from(cu.cuGraphNodeGetLocalId, self._open_handle())

    @property
    def tools_id(self) -> int:
        """The number by which profilers know the node."""
        return id_from(cu.cuGraphNodeGetToolsId, self._open_handle())

    @property
    def pred(self) -> Neighbours:
        """The nodes that this one comes right after. Changing the set changes the graph."""
        return Neighbours(self, are_later=False)

    @pred.setter
    def pred(self, nodes: Iterable[GraphNode]) -> None:
        self.pred._replace(nodes)

    @property
    def succ(self) -> Neighbours:
        """The nodes that come right after this one. Changing the set changes the graph."""
        return Neighbours(self, are_later=True)

    @succ.setter
    def succ(self, nodes: Iterable[GraphNode]) -> None:
        self.succ._replace(nodes)

    def _details(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} handle={self._handle:#x}{self._details()}>"


class Neighbours(MutableSet[GraphNode]):
    """A live view of the edges on one side of a node."""

    __slots__ = ("_are_later", "_node")

    def __init__(self, node: GraphNode, are_later: bool) -> None:
        self._node, self._are_later = node, are_later

    @classmethod
    def _from_iterable(cls, nodes: Iterable[Any]) -> set[Any]:
        return set(nodes)

    def _edges(self) -> dict[int, driver.CUgraphEdgeData]:
        query = cu.cuGraphNodeGetDependentNodes if self._are_later else cu.cuGraphNodeGetDependencies
        handle = self._node._handle and self._node._open_handle()
        nodes, edges, _ = query(handle, count) if handle and (count := query(handle)[-1]) else ([], [], 0)
        return dict(zip(map(int, nodes), edges, strict=True))

    def _change(self, call: Any, others: list[int], edges: list[driver.CUgraphEdgeData] | None) -> None:
        if others:
            own = [self._node._open_handle()] * len(others)
            ends = (own, others) if self._are_later else (others, own)
            call(self._node._definition._open_handle(), *ends, edges, len(others))

    def _members(self, nodes: Iterable[GraphNode]) -> list[int]:
        self._node._open_handle()
        return list(dict.fromkeys(map(self._node._definition._member, nodes)))

    def _link(self, others: list[int]) -> None:
        present = self._edges()
        self._change(cu.cuGraphAddDependencies, [other for other in others if other not in present], None)

    def _unlink(self, others: Iterable[int]) -> None:
        present = self._edges()
        gone = [other for other in others if other in present]
        self._change(cu.cuGraphRemoveDependencies, gone, [present[other] for other in gone])

    def _replace(self, nodes: Iterable[GraphNode]) -> None:
        wanted = self._members(nodes)
        self._link(wanted)
        self._unlink(self._edges().keys() - set(wanted))

    def add(self, value: GraphNode) -> None:
        self._link(self._members([value]))

    def update(self, *others: Iterable[GraphNode] | GraphNode) -> None:
        """Adds all of the nodes, or none."""
        groups = [[each] if isinstance(each, GraphNode) else each for each in others]
        self._link(self._members(node for group in groups for node in group))

    def discard(self, value: GraphNode) -> None:
        if isinstance(value, GraphNode):
            self._unlink([value._handle])

    def clear(self) -> None:
        self._unlink(self._edges())

    def __contains__(self, value: object) -> bool:
        return isinstance(value, GraphNode) and value._handle in self._edges()

    def __iter__(self) -> Iterator[GraphNode]:
        return iter([self._node._definition._node(handle) for handle in self._edges()])

    def __len__(self) -> int:
        return len(self._edges())

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}"
