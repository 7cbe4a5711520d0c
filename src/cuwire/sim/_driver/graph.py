"""Graphs, as they are built and as they are launched."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from cuwire.sim._driver import blocks, user_objects
from cuwire.sim._driver.blocks import Block
from cuwire.sim._driver.operations import After, Allocating, Freeing, Operation
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import Failure, Handled, need
from cuwire.sim._driver.user_objects import References, retained
from cuwire.sim._driver.work import Kind, Work

AUTO_FREE = 1

_ids = itertools.count(1)


class Node(Handled):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, graph: Graph, operation: Operation, after: list[Node]) -> None:
        super().__init__()
        self.graph, self.operation, self.after = graph, operation, after
        self.original: Node | None = None  # what it is a clone of


class Graph(Handled):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self) -> None:
        super().__init__()
        self.id = next(_ids)
        self.nodes: list[Node] = []
        self.is_child = self.is_being_captured = False
        self.executable: Executable | None = None  # the latest
        self.references = References()

    def members(self, handles: Sequence[int]) -> list[Node]:
        nodes = [Node.find(handle) for handle in handles]
        need(all(node.graph is self for node in nodes) and len(set(nodes)) == len(nodes))
        return nodes

    def add(self, operation: Operation, after: list[Node]) -> Node:
        if isinstance(operation, Freeing):
            need(operation.block not in self.blocks(Freeing))
        if isinstance(operation, Allocating):
            blocks.graph_blocks.add(operation.block)
        self.nodes.append(Node(self, operation, after))
        return self.nodes[-1]

    def blocks(self, kind: type[Allocating | Freeing]) -> list[Block]:
        return [node.operation.block for node in self.nodes if isinstance(node.operation, kind)]

    @property
    def has_memory(self) -> bool:
        return bool(self.blocks(Allocating) or self.blocks(Freeing))

    def clone(self) -> Graph:
        need(not self.has_memory, "NOT_SUPPORTED")
        clone = Graph()
        clone.references = retained(self.references)
        twins = {node: clone.add(node.operation, []) for node in self.nodes}
        for node, twin in twins.items():
            twin.after, twin.original = [twins[earlier] for earlier in node.after], node
            if isinstance(node.operation, Nested):
                twin.operation = Nested.of(node.operation.graph)
        return clone

    def all_references(self) -> References:
        nested = (node.operation.graph for node in self.nodes if isinstance(node.operation, Nested))
        return sum((graph.all_references() for graph in nested), self.references.copy())

    def forget(self) -> None:
        super().forget()
        user_objects.release(self.references)
        for node in self.nodes:
            node.forget()
            if isinstance(node.operation, Nested):
                node.operation.graph.forget()


@dataclass
class Nested(Operation):
    node_type = "GRAPH"
    graph: Graph

    @classmethod
    def of(cls, graph: Graph) -> Nested:
        child = graph.clone()
        child.is_child = True
        return cls(child)


class Plan(Operation):
    """A graph as it was at one time, ready to be scheduled."""

    node_type = "GRAPH"

    def __init__(self, graph: Graph) -> None:
        self.after = {node: list(node.after) for node in graph.nodes}
        self.operations = {node: frozen(node.operation) for node in graph.nodes}
        self.disabled: set[Node] = set()
        try:
            self.order = list(graphlib.TopologicalSorter(self.after).static_order())
        except graphlib.CycleError:
            raise Failure("INVALID_VALUE") from None

    def schedule(self, context: Context, after: After) -> Work:
        scheduled: dict[Node, Work] = {}
        for node in self.order:
            operation = Operation() if node in self.disabled else self.operations[node]
            scheduled[node] = operation.schedule(context, [scheduled[earlier] for earlier in self.after[node]] or after)
        return Work(context, [*after, *scheduled.values()], Kind.MARKER)


def frozen(operation: Operation) -> Operation:
    return Plan(operation.graph) if isinstance(operation, Nested) else operation


class Executable(Handled, Operation):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, graph: Graph, flags: int) -> None:
        self.plan, self.flags, self.id = Plan(graph), flags, next(_ids)
        self.allocated, self.freed = graph.blocks(Allocating), graph.blocks(Freeing)
        self.references = retained(graph.all_references())
        self.is_destroyed = False
        self.last: Work | None = None
        super().__init__()

    def schedule(self, context: Context, after: After) -> Work:
        leftovers = [block for block in self.allocated if block.is_claimed]
        need(not leftovers or self.flags & AUTO_FREE)
        need(all(block.is_claimed or block in self.allocated for block in self.freed))
        after = [*after, self.last]  # launches of one graph never overlap
        for block in leftovers:
            after = [Freeing(block).schedule(context, after)]
        done = partial(user_objects.release, retained(self.references))
        self.last = Work(context, [self.plan.schedule(context, after)], Kind.MARKER, done)
        return self.last
