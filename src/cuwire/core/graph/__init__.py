"""CUDA graphs: captured from streams or built node by node, then instantiated and launched as one."""

from cuwire._names import publish as _publish
from cuwire.core.graph._builder import GraphBuilder as GraphBuilder
from cuwire.core.graph._condition import GraphCondition as GraphCondition
from cuwire.core.graph._definition import GraphDefinition as GraphDefinition
from cuwire.core.graph._executable import Graph as Graph
from cuwire.core.graph._executable_nodes import ExecutableChildGraphNode as ExecutableChildGraphNode
from cuwire.core.graph._executable_nodes import ExecutableEventRecordNode as ExecutableEventRecordNode
from cuwire.core.graph._executable_nodes import ExecutableEventWaitNode as ExecutableEventWaitNode
from cuwire.core.graph._executable_nodes import ExecutableGraphNode as ExecutableGraphNode
from cuwire.core.graph._executable_nodes import ExecutableHostCallbackNode as ExecutableHostCallbackNode
from cuwire.core.graph._executable_nodes import ExecutableKernelNode as ExecutableKernelNode
from cuwire.core.graph._executable_nodes import ExecutableMemcpyNode as ExecutableMemcpyNode
from cuwire.core.graph._executable_nodes import ExecutableMemsetNode as ExecutableMemsetNode
from cuwire.core.graph._kernel_node import KernelNode as KernelNode
from cuwire.core.graph._memory_nodes import AllocNode as AllocNode
from cuwire.core.graph._memory_nodes import FreeNode as FreeNode
from cuwire.core.graph._memory_nodes import MemcpyNode as MemcpyNode
from cuwire.core.graph._memory_nodes import MemsetNode as MemsetNode
from cuwire.core.graph._node import GraphNode as GraphNode
from cuwire.core.graph._options import GraphCompleteOptions as GraphCompleteOptions
from cuwire.core.graph._options import GraphDebugPrintOptions as GraphDebugPrintOptions
from cuwire.core.graph._order_nodes import ChildGraphNode as ChildGraphNode
from cuwire.core.graph._order_nodes import ConditionalNode as ConditionalNode
from cuwire.core.graph._order_nodes import EmptyNode as EmptyNode
from cuwire.core.graph._order_nodes import EventRecordNode as EventRecordNode
from cuwire.core.graph._order_nodes import EventWaitNode as EventWaitNode
from cuwire.core.graph._order_nodes import HostCallbackNode as HostCallbackNode
from cuwire.core.graph._order_nodes import IfElseNode as IfElseNode
from cuwire.core.graph._order_nodes import IfNode as IfNode
from cuwire.core.graph._order_nodes import SwitchNode as SwitchNode
from cuwire.core.graph._order_nodes import WhileNode as WhileNode

_publish(globals())
