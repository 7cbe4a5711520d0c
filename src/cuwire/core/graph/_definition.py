from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex

from cuwire._ownership.contexts import ensure_context
from cuwire._ownership.devices import require_driver
from cuwire._ownership.driver import initialize
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._kernel import Kernel
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._options import as_options, expect
from cuwire.core.graph import _kernel_node, _memory_nodes, _order_nodes, _params
from cuwire.core.graph._adding import Adding
from cuwire.core.graph._condition import GraphCondition
from cuwire.core.graph._executable import Graph
from cuwire.core.graph._node import GraphNode
from cuwire.core.graph._options import GraphCompleteOptions, GraphDebugPrintOptions
from cuwire.core.graph._params import Spec
from cuwire.core.graph._tree import Scope, Tree, id_from, listed
from cuwire.core.typing import GraphConditionalType

ASSIGN_DEFAULT = 1
CLASSES: dict[str, type[GraphNode]] = {
    "KERNEL": _kernel_node.KernelNode,
    "MEMCPY": _memory_nodes.MemcpyNode,
    "MEMSET": _memory_nodes.MemsetNode,
    "MEM_ALLOC": _memory_nodes.AllocNode,
    "MEM_FREE": _memory_nodes.FreeNode,
    "HOST": _order_nodes.HostCallbackNode,
    "GRAPH": _order_nodes.ChildGraphNode,
    "EMPTY": _order_nodes.EmptyNode,
    "WAIT_EVENT": _order_nodes.EventWaitNode,
    "EVENT_RECORD": _order_nodes.EventRecordNode,
    "CONDITIONAL": _order_nodes.ConditionalNode,
}
CONDITIONAL_CLASSES: dict[str, type[GraphNode]] = {
    GraphConditionalType.IF: _order_nodes.IfNode,
    GraphConditionalType.WHILE: _order_nodes.WhileNode,
    GraphConditionalType.SWITCH: _order_nodes.SwitchNode,
}


class GraphDefinition(Adding):
    """A graph that is built node by node. Its own methods add nodes that come after nothing."""

    __slots__ = ("_scope", "_tree")

    def __init__(self) -> None:
        initialize()
        self._tree = Tree(int(cu.cuGraphCreate(0)), is_owner=True)
        self._scope = self._tree.top

    @staticmethod
    def _wrap(tree: Tree, scope: Scope) -> GraphDefinition:
        self = GraphDefinition.__new__(GraphDefinition)
        self._tree, self._scope = tree, scope
        return self

    def _for_scope(self, scope: Scope) -> GraphDefinition:
        return self._wrap(self._tree, scope)

    def _open_handle(self) -> int:
        if not self._scope.handle:
            raise RuntimeError(
                "the GraphDefinition is no longer valid: its node was updated or destroyed, or its capture failed"
            )
        self._tree.check_not_lost()
        return self._scope.handle

    def _site(self) -> tuple[GraphDefinition, list[int]]:
        self._open_handle()
        return self, []

    def _finished_definition(self, name: str) -> GraphDefinition:
        """For what takes either this or a GraphBuilder."""
        return self

    def _member(self, node: GraphNode) -> int:
        handle = expect(node, GraphNode, "a node")._open_handle()
        if node._definition._scope is not self._scope:
            raise ValueError("the nodes of an edge must be in the same GraphDefinition")
        return handle

    def _node(self, handle: int) -> GraphNode:
        scope = self._scope
        node = scope.nodes.get(handle)
        if node is None:
            type_ = cu.cuGraphNodeGetType(handle)
            cls = CLASSES.get(type_.name.removeprefix("CU_GRAPH_NODE_TYPE_"), GraphNode)
            if handle in scope.conditionals:
                cls = CONDITIONAL_CLASSES[scope.conditionals[handle][1]]
                if cls is _order_nodes.IfNode and len(scope.inner[handle]) == 2:
                    cls = _order_nodes.IfElseNode
            node = scope.nodes.setdefault(handle, cls._wrap(self, handle, type_))
        return node

    def _insert(self, spec: Spec, after: list[int]) -> int:
        context = ensure_context()
        node = int(cu.cuGraphAddNode(self._open_handle(), after, None, len(after), spec.params))
        self._scope.contexts[node] = context
        self._tree.use(context)
        self._tree.ledger.put(node, spec.roles)
        return node

    def _insert_kernel(self, config: LaunchConfig, kernel: Kernel, args: Iterable[object], after: list[int]) -> int:
        context = ensure_context()
        spec = _params.kernel(context, config, kernel, args)
        with _kernel_node.explained(context, config, kernel):
            if config._extras:  # a graph that allocates could not get rid of a node whose attributes were refused
                _kernel_node.rehearse(spec, config)
            node = self._insert(spec, after)
            _kernel_node.set_attributes(node, config)
        return node

    def _check_child(self, child: GraphDefinition) -> None:
        expect(child, GraphDefinition, "child")._open_handle()
        if child._tree is self._tree and self._open_handle() in child._scope.all_keys():  # the driver would crash
            raise ValueError("a graph can't be embedded in itself")

    def _insert_child(self, child: GraphDefinition, after: list[int]) -> int:
        self._check_child(child)
        with child._tree.ledger.withdrawn():
            node = self._insert(_params.child(child._open_handle()), after)
        self._tree.inherit(self._scope.inside(node)[0], child._tree.ledger, child._scope)
        return node

    def _insert_conditional(
        self, condition: GraphCondition, kind: GraphConditionalType, count: SupportsIndex, after: list[int]
    ) -> int:
        if expect(condition, GraphCondition, "condition")._tree is not self._tree.identity:
            raise ValueError("the condition was made for another graph")
        if kind == GraphConditionalType.SWITCH or count != 1:
            require_driver(12080, "a conditional node with several branches")
        spec = _params.blank("CONDITIONAL")
        params = spec.params.conditional
        params.handle, params.size = condition.handle, _params.unsigned(count, "count")
        params.ctx = ensure_context().handle
        params.type = driver.CUgraphConditionalNodeType["CU_GRAPH_COND_TYPE_" + kind.name]
        node = self._insert(spec, after)
        self._scope.conditionals[node] = condition, kind
        self._scope.inner[node] = [Scope(int(body)) for body in params.phGraph_out]
        return node

    def empty(self) -> _order_nodes.EmptyNode:
        """Adds a node that does nothing."""
        return self.join()

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """A condition for one node of this graph. If there is a default, each launch starts with that."""
        default = 0 if default_value is None else _params.unsigned(default_value, "default_value")
        flags = 0 if default_value is None else ASSIGN_DEFAULT
        handle = cu.cuGraphConditionalHandleCreate(self._open_handle(), ensure_context().handle, default, flags)
        return GraphCondition._wrap(int(handle), self._tree.identity)

    def instantiate(self, options: GraphCompleteOptions | Mapping[str, Any] | None = None) -> Graph:
        """An executable of the graph as it is now."""
        return Graph._instantiate(self, as_options(GraphCompleteOptions, options))

    def debug_dot_print(
        self, path: str | os.PathLike[str], options: GraphDebugPrintOptions | Mapping[str, Any] | None = None
    ) -> None:
        """Writes the graph to a file in Graphviz's DOT language."""
        flags = as_options(GraphDebugPrintOptions, options)._flags()
        cu.cuGraphDebugDotPrint(self._open_handle(), os.fsencode(path), flags)

    def nodes(self) -> set[GraphNode]:
        """Its own nodes, without those of its child graphs and bodies."""
        return set(map(self._node, listed(cu.cuGraphGetNodes, self._open_handle())))

    def edges(self) -> set[tuple[GraphNode, GraphNode]]:
        """Each is an earlier node and a later one."""
        earlier, later = (map(self._node, listed(cu.cuGraphGetEdges, self._open_handle(), end)) for end in (0, 1))
        return set(zip(earlier, later, strict=True))

    @property
    def is_valid(self) -> bool:
        return self._scope.handle != 0 and not self._tree._is_lost

    @property
    def handle(self) -> driver.CUgraph:
        """A clone or an executable that is made from it keeps alive what the nodes use."""
        if self._scope.handle:
            self._tree.ledger.export(self._open_handle())
        return driver.CUgraph(self._scope.handle)

    @property
    def id(self) -> int:
        """The number by which profilers and DOT files know the graph."""
        return id_from(cu.cuGraphGetId, self._open_handle())

    def __eq__(self, other: object) -> bool:
        return self._scope is other._scope if isinstance(other, GraphDefinition) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._scope)

    def __repr__(self) -> str:
        return f"<GraphDefinition handle={self._scope.handle:#x}>"
