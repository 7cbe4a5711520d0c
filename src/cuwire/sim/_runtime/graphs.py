"""Graphs. Only the nodes of kernels, copies and fills are described otherwise than to the driver."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

from cuwire.bindings import driver, runtime
from cuwire.sim._driver.api.nodes import BODIES_OFFSET
from cuwire.sim._driver.calls import implementation_of as of_driver
from cuwire.sim._driver.places import current
from cuwire.sim._runtime import kernels, memory
from cuwire.sim._runtime.calls import api, forward, implement

forward(
    """GraphCreate GraphClone GraphDestroy GraphDebugDotPrint GraphGetNodes GraphGetRootNodes GraphGetEdges
    GraphAddDependencies GraphRemoveDependencies GraphDestroyNode GraphNodeFindInClone GraphNodeGetType
    GraphNodeGetDependencies GraphNodeGetDependentNodes GraphNodeGetEnabled GraphNodeSetEnabled
    GraphAddEmptyNode GraphAddChildGraphNode GraphChildGraphNodeGetGraph GraphAddEventRecordNode GraphAddEventWaitNode
    GraphAddHostNode GraphHostNodeGetParams GraphHostNodeSetParams GraphMemsetNodeGetParams
    GraphAddMemAllocNode GraphAddMemFreeNode GraphInstantiate GraphUpload GraphLaunch
    GraphExecUpdate GraphExecGetFlags GraphExecDestroy GraphExecHostNodeSetParams GraphExecChildGraphNodeSetParams
    UserObjectCreate UserObjectRetain UserObjectRelease GraphRetainUserObject GraphReleaseUserObject""",
    GraphInstantiateWithFlags="GraphInstantiate",
)


def _fill(params: runtime.cudaMemsetParams) -> driver.CUDA_MEMSET_NODE_PARAMS:
    return driver.CUDA_MEMSET_NODE_PARAMS(_ptr=params.getPtr())


def _row(target: int, source: int, size: int, kind: int) -> driver.CUDA_MEMCPY3D:
    return memory.described(memory.rows(target, size, source, size, size, 1, kind))


@api
def cudaGraphAddNode(
    graph: int, after: list[int], edges: list[Any], count: int, params: runtime.cudaGraphNodeParams
) -> Any:
    kind, made = params.type.name.removeprefix("cudaGraphNodeType"), driver.CUgraphNodeParams()
    if kind == "Kernel":
        return of_driver("cuGraphAddKernelNode")(graph, after, count, kernels.node_params(params.kernel))
    if kind == "Memcpy":
        copy = memory.described(params.memcpy.copyParams)
        return of_driver("cuGraphAddMemcpyNode")(graph, after, count, copy, current().handle)
    memoryview(made)[:] = bytes(params)
    if kind in ("Memset", "Conditional"):
        getattr(made, kind.lower()).ctx = current().handle
    node = of_driver("cuGraphAddNode")(graph, after, edges, count, made)
    if kind == "MemAlloc":
        params.alloc.dptr = int(made.alloc.dptr)
    elif kind == "Conditional":
        ctypes.memmove(params.conditional.getPtr(), made.conditional.getPtr(), BODIES_OFFSET + 8)
    return node


@api
def cudaGraphConditionalHandleCreate(graph: int, default: int, flags: int) -> Any:
    return of_driver("cuGraphConditionalHandleCreate")(graph, current().handle, default, flags)


def _converting(name: str, convert: Callable[..., Any], count: int, takes_context: bool, *arguments: Any) -> Any:
    """The last `count` arguments describe the node."""
    return of_driver(name)(*arguments[:-count], convert(*arguments[-count:]), *[current().handle] * takes_context)


for _kind, _suffix, _convert, _count in (
    ("Kernel", "", kernels.node_params, 1),
    ("Memcpy", "", memory.described, 1),
    ("Memcpy", "1D", _row, 4),
    ("Memset", "", _fill, 1),
):
    for _name in (f"GraphAdd{_kind}Node", f"GraphExec{_kind}NodeSetParams", f"Graph{_kind}NodeSetParams"):
        _takes_context = _kind != "Kernel" and not _name.startswith(f"Graph{_kind}")
        implement(f"cuda{_name}{_suffix}", partial(_converting, f"cu{_name}", _convert, _count, _takes_context))
