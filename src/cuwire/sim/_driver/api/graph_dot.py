"""A graph in the DOT language. Whatever the flags, a node shows its number, its type and a kernel's name."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from cuwire.sim._driver.calls import api
from cuwire.sim._driver.graph import Graph, Node
from cuwire.sim._driver.launching import Launching
from cuwire.sim._driver.state import Failure


def _name(node: Node) -> str:
    return f'"graph_{node.graph.id}_node_{node.id}"'


def _lines(graph: Graph) -> Iterator[str]:
    yield "digraph dot {"
    for member in graph.family():
        yield f'subgraph cluster_{member.id} {{\nlabel="graph_{member.id}" graph[style="dashed"];'
        for node in member.nodes:
            operation = node.operation
            title = operation.function.kernel.name if isinstance(operation, Launching) else operation.node_type
            yield f'{_name(node)}[label="{node.id}\n{title}\n"];'
        yield from (f"{_name(earlier)} -> {_name(node)};" for node in member.nodes for earlier in node.after)
        yield "}"
    yield "}\n"


@api
def cuGraphDebugDotPrint(handle: int, path: str, flags: int) -> None:
    try:
        Path(path).write_text("\n".join(_lines(Graph.find(handle))))
    except OSError:
        raise Failure("OPERATING_SYSTEM") from None
