"""Graphs, as they are built."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cuwire.sim._driver import blocks, user_objects
from cuwire.sim._driver.blocks import Block
from cuwire.sim._driver.operations import Allocating, Freeing, Operation
from cuwire.sim._driver.places import current_handle
from cuwire.sim._driver.state import Handled, need, refuse
from cuwire.sim._driver.user_objects import References, retained
from cuwire.sim._ptx.running.builtins import conditions

if TYPE_CHECKING:
    from cuwire.sim._driver.executable import Executable

ids = itertools.count(1)  # of graphs and executables


class Node(Handled):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, graph: Graph, operation: Operation, after: list[Node]) -> None:
        super().__init__()
        self.graph, self.operation, self.id = graph, operation, next(graph.node_ids)
        self.after: dict[Node, None] = {}  # what it depends on, in the order of their edges
        self.dependents: set[Node] = set()
        for earlier in after:
            self.add_edge_from(earlier)
        self.context = current_handle()
        self.lent: object = None  # what its parameters, as last read, point to
        self.original: Node | None = None  # what it is a clone of

    def add_edge_from(self, earlier: Node) -> None:
        self.after[earlier] = None
        earlier.dependents.add(self)

    def remove_edge_from(self, earlier: Node) -> None:
        del self.after[earlier]
        earlier.dependents.remove(self)

    def destroy(self) -> None:
        del self.graph.nodes[self]
        for earlier in list(self.after):
            self.remove_edge_from(earlier)
        for later in list(self.dependents):
            later.remove_edge_from(self)
        self.forget()

    def forget(self) -> None:
        super().forget()
        if isinstance(self.operation, Conditional):
            self.operation.condition.is_used = False
        for graph in graphs_in(self.operation):
            graph.forget()


class Graph(Handled):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self) -> None:
        super().__init__()
        self.id, self.node_ids = next(ids), itertools.count()
        self.nodes: dict[Node, None] = {}  # oldest first
        self.allocated: dict[Block, None] = {}  # by its nodes, none of which can then be destroyed
        self.freed: dict[Block, None] = {}
        self.is_child = self.is_body = self.is_being_captured = self.is_gone = False
        self.executable: Executable | None = None  # the latest
        self.references = References()
        self.conditions: list[Condition] = []

    def members(self, handles: Sequence[int]) -> list[Node]:
        nodes = [Node.find(handle) for handle in handles]
        need(all(node.graph is self for node in nodes) and len(set(nodes)) == len(nodes))
        return nodes

    def add(self, operation: Operation, after: list[Node]) -> Node:
        if isinstance(operation, Freeing):
            need(operation.block not in self.freed)
            self.freed[operation.block] = None
        if isinstance(operation, Conditional):
            need(self in operation.condition.graph.family())
            operation.condition.is_used = True
        if isinstance(operation, Allocating):
            blocks.graph_blocks.add(operation.block)
            self.allocated[operation.block] = None
        self.nodes[node := Node(self, operation, after)] = None
        return node

    @property
    def has_memory(self) -> bool:
        return bool(self.allocated or self.freed)

    @property
    def is_unique(self) -> bool:
        """Whether it can have no clone, and only one executable at a time."""
        return self.has_memory or any(isinstance(node.operation, Conditional) for node in self.nodes)

    def family(self) -> Iterator[Graph]:
        """This graph and all those inside it."""
        yield self
        for node in self.nodes:
            for graph in graphs_in(node.operation):
                yield from graph.family()

    def clone(self) -> Graph:
        need(not self.is_unique, "NOT_SUPPORTED")
        clone = Graph()
        clone.references = retained(self.references)
        twins = {node: clone.add(node.operation, []) for node in self.nodes}
        for node, twin in twins.items():
            twin.original = node
            for earlier in node.after:
                twin.add_edge_from(twins[earlier])
            if isinstance(node.operation, Nested):
                twin.operation = Nested.of(node.operation.graph)
        return clone

    def forget(self) -> None:
        if self.is_gone:
            refuse("destroying a graph after the capture of a conditional node's body failed, which crashes a driver,")
        super().forget()
        self.is_gone = True
        user_objects.release(self.references)
        for member in (*self.nodes, *self.conditions):
            member.forget()


class Condition(Handled):
    """A number that kernels set, and that one conditional node reads."""

    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, graph: Graph, default: int | None) -> None:
        super().__init__()
        self.graph, self.default, self.is_used = graph, default, False
        conditions[self.handle] = 0


@dataclass
class Nested(Operation):
    node_type = "GRAPH"
    graph: Graph

    @classmethod
    def of(cls, graph: Graph) -> Nested:
        child = graph.clone()
        child.is_child = True
        return cls(child)


class Conditional(Operation):
    node_type = "CONDITIONAL"

    def __init__(self, condition: Condition, kind: int, count: int) -> None:
        self.condition, self.kind, self.bodies = condition, kind, [Graph() for _ in range(count)]
        for body in self.bodies:
            body.is_child = body.is_body = True
        self.lent: ctypes.Array[ctypes.c_uint64] | None = None  # the bodies' handles, for the program to read


def graphs_in(operation: Operation) -> list[Graph]:
    if isinstance(operation, Conditional):
        return operation.bodies
    return [operation.graph] if isinstance(operation, Nested) else []
