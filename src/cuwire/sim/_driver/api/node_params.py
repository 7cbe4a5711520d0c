"""Reading nodes' parameters, and kernel nodes' attributes."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from cuwire.bindings import driver
from cuwire.sim._driver import clusters
from cuwire.sim._driver.api.copies import UNIFIED
from cuwire.sim._driver.api.kernels import LAUNCH_ATTRIBUTE_NAMES, cluster_in
from cuwire.sim._driver.api.nodes import TYPE_NAMES, show_bodies
from cuwire.sim._driver.api.pools import ON_DEVICE
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.graph import Conditional, Nested, Node
from cuwire.sim._driver.launching import Launching
from cuwire.sim._driver.operations import (
    Allocating,
    Copying,
    Filling,
    Freeing,
    HostFunction,
    Operation,
    Recording,
    Waiting,
)
from cuwire.sim._driver.state import Failure, need

Kind = TypeVar("Kind", bound=Operation)

TYPE_NUMBERS = {name: number for number, name in TYPE_NAMES.items()}
NODE_ATTRIBUTES = (
    "ACCESS_POLICY_WINDOW",
    "CLUSTER_DIMENSION",
    "CLUSTER_SCHEDULING_POLICY_PREFERENCE",
    "COOPERATIVE",
    "MEM_SYNC_DOMAIN",
    "MEM_SYNC_DOMAIN_MAP",
    "PREFERRED_SHARED_MEMORY_CARVEOUT",
    "PRIORITY",
)


@api
def cuGraphNodeGetType(handle: int) -> int:
    return TYPE_NUMBERS[Node.find(handle).operation.node_type]


def _operation(handle: int, kind: type[Kind]) -> Kind:
    operation = Node.find(handle).operation
    if not isinstance(operation, kind):
        raise Failure("INVALID_VALUE")
    return operation


@api
def cuGraphKernelNodeGetParams(handle: int) -> driver.CUDA_KERNEL_NODE_PARAMS:
    launch = _operation(handle, Launching)
    params = driver.CUDA_KERNEL_NODE_PARAMS(func=launch.function.handle, kernelParams=launch.pointers())
    params.gridDimX, params.gridDimY, params.gridDimZ = launch.grid
    params.blockDimX, params.blockDimY, params.blockDimZ = launch.block
    params.sharedMemBytes = launch.shared
    params.kern, params.ctx = launch.function.kernel.handle, launch.function.module.context.handle
    return params


@api
def cuGraphMemcpyNodeGetParams(handle: int) -> driver.CUDA_MEMCPY3D:
    operation = _operation(handle, Copying)
    if operation.params is not None:
        return operation.params
    params = driver.CUDA_MEMCPY3D()
    params.WidthInBytes, params.Height, params.Depth = operation.copy.target.extent
    for side, region in (("dst", operation.copy.target), ("src", operation.copy.source)):
        rows = region.slice_pitch // (region.pitch or 1)
        for field, value in {
            "MemoryType": UNIFIED,
            "Device": region.address,
            "Pitch": region.pitch,
            "Height": rows,
        }.items():
            setattr(params, side + field, value)
    return params


@api
def cuGraphMemsetNodeGetParams(handle: int) -> driver.CUDA_MEMSET_NODE_PARAMS:
    fill = _operation(handle, Filling).fill
    target, size, value = fill.target, len(fill.pattern), int.from_bytes(fill.pattern, "little")
    params = driver.CUDA_MEMSET_NODE_PARAMS(dst=target.address, pitch=target.pitch, value=value, elementSize=size)
    params.width, params.height = target.extent[0] // size, target.extent[1]
    return params


@api
def cuGraphHostNodeGetParams(handle: int) -> driver.CUDA_HOST_NODE_PARAMS:
    operation = _operation(handle, HostFunction)
    return driver.CUDA_HOST_NODE_PARAMS(fn=operation.function, userData=operation.data)


@api
def cuGraphChildGraphNodeGetGraph(handle: int) -> int:
    return _operation(handle, Nested).graph.handle


@api
def cuGraphEventRecordNodeGetEvent(handle: int) -> int:
    return _operation(handle, Recording).event.handle


@api
def cuGraphEventWaitNodeGetEvent(handle: int) -> int:
    return _operation(handle, Waiting).event.handle


@api
def cuGraphMemAllocNodeGetParams(handle: int) -> driver.CUDA_MEM_ALLOC_NODE_PARAMS:
    operation = _operation(handle, Allocating)
    block = operation.block
    location = driver.CUmemLocation(type=ON_DEVICE, id=block.device.ordinal)
    properties = driver.CUmemPoolProps(allocType=operation.allocation_type, location=location)
    params = driver.CUDA_MEM_ALLOC_NODE_PARAMS(poolProps=properties, bytesize=block.size, dptr=block.base)
    places = [driver.CUmemLocation(type=ON_DEVICE, id=peer) for peer in operation.peers]
    params.accessDescs = [
        driver.CUmemAccessDesc(location=place, flags=driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        for place in places
    ]
    params.accessDescCount, Node.find(handle).lent = len(places), params
    return params


@api
def cuGraphMemFreeNodeGetParams(handle: int) -> int:
    return _operation(handle, Freeing).block.base


def _overlay(target: Any, source: Any) -> None:
    """The newer form of each struct begins with the older."""
    memoryview(target)[: len(bytes(source))] = bytes(source)


@api
def cuGraphNodeGetParams(handle: int) -> driver.CUgraphNodeParams:
    node, params = Node.find(handle), driver.CUgraphNodeParams(type=cuGraphNodeGetType(handle))
    readers: dict[str, Callable[[], None]] = {
        "KERNEL": lambda: _overlay(params.kernel, cuGraphKernelNodeGetParams(handle)),
        "MEMCPY": lambda: _overlay(params.memcpy.copyParams, cuGraphMemcpyNodeGetParams(handle)),
        "MEMSET": lambda: _overlay(params.memset, cuGraphMemsetNodeGetParams(handle)),
        "HOST": lambda: _overlay(params.host, cuGraphHostNodeGetParams(handle)),
        "MEM_ALLOC": lambda: _overlay(params.alloc, cuGraphMemAllocNodeGetParams(handle)),
        "GRAPH": lambda: setattr(params.graph, "graph", cuGraphChildGraphNodeGetGraph(handle)),
        "WAIT_EVENT": lambda: setattr(params.eventWait, "event", cuGraphEventWaitNodeGetEvent(handle)),
        "EVENT_RECORD": lambda: setattr(params.eventRecord, "event", cuGraphEventRecordNodeGetEvent(handle)),
        "MEM_FREE": lambda: setattr(params.free, "dptr", cuGraphMemFreeNodeGetParams(handle)),
    }
    if isinstance(node.operation, Conditional):
        show_bodies(node.operation, params.conditional)
    elif node.operation.node_type in readers:
        readers[node.operation.node_type]()
    if isinstance(node.operation, Copying):
        params.memcpy.copyCtx = node.context
    elif isinstance(node.operation, Filling):
        params.memset.ctx = node.context
    return params


def _attribute_name(attribute: int) -> str:
    need(LAUNCH_ATTRIBUTE_NAMES.get(attribute) in NODE_ATTRIBUTES)
    return LAUNCH_ATTRIBUTE_NAMES[attribute]


@api
def cuGraphKernelNodeGetAttribute(handle: int, attribute: int) -> driver.CUkernelNodeAttrValue:
    launch, name, value = _operation(handle, Launching), _attribute_name(attribute), driver.CUkernelNodeAttrValue()
    _overlay(value, launch.attributes.get(name, b""))
    if name == "COOPERATIVE":
        value.cooperative = launch.cooperative
    if name == "CLUSTER_DIMENSION":
        value.clusterDim.x, value.clusterDim.y, value.clusterDim.z = launch.cluster or clusters.NOT_GIVEN
    return value


@api
def cuGraphKernelNodeSetAttribute(handle: int, attribute: int, value: driver.CUkernelNodeAttrValue) -> None:
    launch, name = copy.copy(_operation(handle, Launching)), _attribute_name(attribute)  # executables have the old one
    if name == "CLUSTER_DIMENSION":
        launch.cluster = clusters.shape_for(launch.function, launch.grid, cluster_in(value))
    if name == "COOPERATIVE":
        launch.cooperative = bool(value.cooperative)
        launch.check_resident()
    launch.attributes = launch.attributes | {name: bytes(value)}
    Node.find(handle).operation = launch


@api
def cuGraphKernelNodeCopyAttributes(target: int, source: int) -> None:
    launch = copy.copy(_operation(target, Launching))
    launch.take_attributes(_operation(source, Launching))
    Node.find(target).operation = launch
