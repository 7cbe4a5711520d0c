"""CUDA graphs: captured from streams or built node by node, then instantiated and launched as one."""

from cuwire.core.graph._builder import GraphBuilder
from cuwire.core.graph._condition import GraphCondition
from cuwire.core.graph._definition import GraphDefinition
from cuwire.core.graph._executable import Graph
from cuwire.core.graph._executable_nodes import (
    ExecutableChildGraphNode,
    ExecutableEventRecordNode,
    ExecutableEventWaitNode,
    ExecutableGraphNode,
    ExecutableHostCallbackNode,
    ExecutableKernelNode,
    ExecutableMemcpyNode,
    ExecutableMemsetNode,
)
from cuwire.core.graph._kernel_node import KernelNode
from cuwire.core.graph._memory_nodes import AllocNode, FreeNode, MemcpyNode, MemsetNode
from cuwire.core.graph._node import GraphNode
from cuwire.core.graph._options import GraphCompleteOptions, GraphDebugPrintOptions
from cuwire.core.graph._order_nodes import (
    ChildGraphNode,
    ConditionalNode,
    EmptyNode,
    EventRecordNode,
    EventWaitNode,
    HostCallbackNode,
    IfElseNode,
    IfNode,
    SwitchNode,
    WhileNode,
)

__all__ = [
    "AllocNode",
    "ChildGraphNode",
    "ConditionalNode",
    "EmptyNode",
    "EventRecordNode",
    "EventWaitNode",
    "ExecutableChildGraphNode",
    "ExecutableEventRecordNode",
    "ExecutableEventWaitNode",
    "ExecutableGraphNode",
    "ExecutableHostCallbackNode",
    "ExecutableKernelNode",
    "ExecutableMemcpyNode",
    "ExecutableMemsetNode",
    "FreeNode",
    "Graph",
    "GraphBuilder",
    "GraphCompleteOptions",
    "GraphCondition",
    "GraphDebugPrintOptions",
    "GraphDefinition",
    "GraphNode",
    "HostCallbackNode",
    "IfElseNode",
    "IfNode",
    "KernelNode",
    "MemcpyNode",
    "MemsetNode",
    "SwitchNode",
    "WhileNode",
]
