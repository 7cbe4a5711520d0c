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
        self.graph, self.operation, self.after, self.id = graph, operation, after, next(graph.node_ids)
        self.context = current_handle()
        self.lent: object = None  # what its parameters, as last read, point to
        self.original: Node | None = None  # what it is a clone of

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
        self.nodes: list[Node] = []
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
            need(operation.block not in self.blocks(Freeing))
        if isinstance(operation, Conditional):
            need(self in operation.condition.graph.family())
            operation.condition.is_used = True
        if isinstance(operation, Allocating):
            blocks.graph_blocks.add(operation.block)
        self.nodes.append(Node(self, operation, after))
        return self.nodes[-1]

    def blocks(self, kind: type[Allocating | Freeing]) -> list[Block]:
        return [node.operation.block for node in self.nodes if isinstance(node.operation, kind)]

    @property
    def has_memory(self) -> bool:
        return bool(self.blocks(Allocating) or self.blocks(Freeing))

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
            twin.after, twin.original = [twins[earlier] for earlier in node.after], node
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
