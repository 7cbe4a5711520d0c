"""Graphs and their edges."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from cuwire.bindings import driver
from cuwire.sim._driver.calls import api, older_form
from cuwire.sim._driver.graph import Graph, Node
from cuwire.sim._driver.state import Failure, need, refuse

Edges = list[driver.CUgraphEdgeData]


def check_plain_edges(edges: Edges) -> None:
    if any(any(bytes(edge)) for edge in edges):
        refuse("an edge with a port or a type")


def _listed(nodes: Collection[Node], room: int) -> tuple[list[int], int]:
    """With no room, the caller is asking for the count."""
    return [node.handle for node in nodes], min(room or len(nodes), len(nodes))


@api
def cuGraphCreate(flags: int) -> int:
    need(flags == 0)
    return Graph().handle


@api
def cuGraphDestroy(handle: int) -> None:
    graph = Graph.find(handle)
    need(not graph.is_being_captured, "ILLEGAL_STATE")
    need(not graph.is_child)
    graph.forget()


@api
def cuGraphClone(handle: int) -> int:
    return Graph.find(handle).clone().handle


@api
def cuGraphGetId(handle: int) -> int:
    return Graph.find(handle).id


@api
def cuGraphNodeGetLocalId(handle: int) -> int:
    return Node.find(handle).id


@api
def cuGraphNodeGetToolsId(handle: int) -> int:
    node = Node.find(handle)
    return node.graph.id << 32 | node.id


@api
def cuGraphNodeFindInClone(original: int, clone: int) -> int:
    wanted = Node.find(original)
    for node in Graph.find(clone).nodes:
        if node.original is wanted:
            return node.handle
    raise Failure("INVALID_VALUE")


@api
def cuGraphGetNodes(handle: int, room: int) -> tuple[list[int], int]:
    return _listed(Graph.find(handle).nodes, room)


@api
def cuGraphGetRootNodes(handle: int, room: int) -> tuple[list[int], int]:
    return _listed([node for node in Graph.find(handle).nodes if not node.after], room)


@api
def cuGraphGetEdges(handle: int, room: int) -> tuple[list[int], list[int], Edges, int]:
    nodes = Graph.find(handle).nodes
    sources, count = _listed([earlier for node in nodes for earlier in node.after], room)
    return sources, [node.handle for node in nodes for _ in node.after], [], count


@api
def cuGraphNodeGetDependencies(handle: int, room: int) -> tuple[list[int], Edges, int]:
    nodes, count = _listed(Node.find(handle).after, room)
    return nodes, [], count


@api
def cuGraphNodeGetDependentNodes(handle: int, room: int) -> tuple[list[int], Edges, int]:
    node = Node.find(handle)
    nodes, count = _listed(sorted(node.dependents, key=lambda later: later.id), room)
    return nodes, [], count


def _without_edge_data(query: Callable[[int, int], tuple[Any, ...]], handle: int, room: int) -> tuple[Any, ...]:
    *nodes, _, count = query(handle, room)
    return *nodes, count


for _query in cuGraphGetEdges, cuGraphNodeGetDependencies, cuGraphNodeGetDependentNodes:
    older_form(_query.__name__)(partial(_without_edge_data, _query))


@api
def cuGraphNodeGetContainingGraph(handle: int) -> int:
    return Node.find(handle).graph.handle


def _pairs(graph: Graph, sources: list[int], targets: list[int]) -> list[list[Node]]:
    pairs = list(zip(sources, targets, strict=True))
    need(len(set(pairs)) == len(pairs))
    return [graph.members(pair) for pair in pairs]


@api
def cuGraphAddDependencies(handle: int, sources: list[int], targets: list[int], edges: Edges, count: int) -> None:
    check_plain_edges(edges)
    add_edges(handle, sources, targets, count)


@older_form("cuGraphAddDependencies")
def add_edges(handle: int, sources: list[int], targets: list[int], count: int) -> None:
    pairs = _pairs(Graph.find(handle), sources, targets)
    need(not any(source in target.after for source, target in pairs))
    for source, target in pairs:
        target.add_edge_from(source)


@api
def cuGraphRemoveDependencies(handle: int, sources: list[int], targets: list[int], edges: Edges, count: int) -> None:
    check_plain_edges(edges)
    remove_edges(handle, sources, targets, count)


@older_form("cuGraphRemoveDependencies")
def remove_edges(handle: int, sources: list[int], targets: list[int], count: int) -> None:
    graph = Graph.find(handle)
    pairs = _pairs(graph, sources, targets)
    need(not graph.has_memory, "NOT_SUPPORTED")
    need(all(source in target.after for source, target in pairs))
    for source, target in pairs:
        target.remove_edge_from(source)


@api
def cuGraphDestroyNode(handle: int) -> None:
    node = Node.find(handle)
    need(not node.graph.has_memory, "NOT_SUPPORTED")
    need(not node.graph.is_being_captured, "ILLEGAL_STATE")
    node.destroy()
