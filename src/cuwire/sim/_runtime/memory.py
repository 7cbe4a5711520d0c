"""Allocations, copies and fills."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from cuwire.bindings import driver, runtime
from cuwire.sim._driver import queues
from cuwire.sim._driver.api.copies import DEVICE, HOST, UNIFIED
from cuwire.sim._driver.calls import implementation_of as of_driver
from cuwire.sim._driver.places import current, device_at
from cuwire.sim._driver.state import need, refuse
from cuwire.sim._runtime.calls import RuntimeFailure, api, forward, implement, primary_context

DIRECTIONS = (HOST, HOST), (DEVICE, HOST), (HOST, DEVICE), (DEVICE, DEVICE), (UNIFIED, UNIFIED)  # targets and sources
COPIES = "cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD", "cuMemcpy"
MEMORY_TYPE, DEVICE_POINTER, HOST_POINTER, IS_MANAGED, ORDINAL = 2, 3, 4, 8, 9
MANAGED = 3

forward(
    """MemGetInfo MemAdvise MemPrefetchAsync MemRangeGetAttribute StreamAttachMemAsync
    IpcGetMemHandle IpcOpenMemHandle IpcCloseMemHandle DeviceGetDefaultMemPool DeviceGetMemPool DeviceSetMemPool
    MemPoolCreate MemPoolDestroy MemPoolGetAccess MemPoolSetAccess MemPoolGetAttribute MemPoolSetAttribute
    MemPoolTrimTo""",
    MallocAsync="MemAllocAsync",
    MallocFromPoolAsync="MemAllocFromPoolAsync",
    FreeAsync="MemFreeAsync",
    HostRegister="MemHostRegister",
    HostUnregister="MemHostUnregister",
    HostGetDevicePointer="MemHostGetDevicePointer",
    HostGetFlags="MemHostGetFlags",
    Memset="MemsetD8",
    MemsetAsync="MemsetD8Async",
    Memset2D="MemsetD2D8",
    Memset2DAsync="MemsetD2D8Async",
)


def _unless_zero(function: Callable[..., int | None], first: int, *rest: int) -> int | None:
    """The runtime allocates nothing, and frees null, without complaint."""
    if first:
        return function(first, *rest)
    current()
    queues.check_safe()
    return 0


for _name, _twin in {
    "Malloc": "MemAlloc",
    "MallocHost": "MemAllocHost",
    "HostAlloc": "MemHostAlloc",
    "MallocManaged": "MemAllocManaged",
    "Free": "MemFree",
    "FreeHost": "MemFreeHost",
}.items():
    implement(f"cuda{_name}", partial(_unless_zero, of_driver(f"cu{_twin}")))


@api
def cudaMallocPitch(width: int, height: int) -> tuple[int, int]:
    return of_driver("cuMemAllocPitch")(width, height, 4) if width and height else (0, 0)


@api
def cudaMalloc3D(extent: runtime.cudaExtent) -> runtime.cudaPitchedPtr:
    address, pitch = cudaMallocPitch(extent.width, extent.height * extent.depth)
    return runtime.cudaPitchedPtr(ptr=address, pitch=pitch, xsize=extent.width, ysize=extent.height)


@api
def cudaPointerGetAttributes(address: int) -> runtime.cudaPointerAttributes:
    names = [MEMORY_TYPE, IS_MANAGED, ORDINAL, DEVICE_POINTER, HOST_POINTER]
    kind, is_managed, ordinal, on_device, on_host = of_driver("cuPointerGetAttributes")(len(names), names, address)
    kind = MANAGED if is_managed else kind
    return runtime.cudaPointerAttributes(type=kind, device=ordinal, devicePointer=on_device, hostPointer=on_host)


def _direction(kind: int) -> int:
    if kind not in range(len(DIRECTIONS)):
        raise RuntimeFailure("InvalidMemcpyDirection")
    return kind


def described(params: runtime.cudaMemcpy3DParms) -> driver.CUDA_MEMCPY3D:
    if int(params.srcArray) or int(params.dstArray):
        refuse("a copy of a CUDA array through the runtime")
    extent = params.extent
    made = driver.CUDA_MEMCPY3D(WidthInBytes=extent.width, Height=extent.height, Depth=extent.depth)
    for side, kind in zip(("dst", "src"), DIRECTIONS[_direction(params.kind)], strict=True):
        memory, start = getattr(params, f"{side}Ptr"), getattr(params, f"{side}Pos")
        is_narrow = start.x + extent.width > memory.pitch and extent.height * extent.depth > 1
        if is_narrow or (extent.depth > 1 and start.y + extent.height > memory.ysize):
            raise RuntimeFailure("InvalidPitchValue")
        fields = {"MemoryType": kind, "Host" if kind == HOST else "Device": memory.ptr, "Pitch": memory.pitch}
        for name, value in (fields | {"Height": memory.ysize, "XInBytes": start.x, "Y": start.y, "Z": start.z}).items():
            setattr(made, side + name, value)
    return made


def rows(target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int, kind: int) -> Any:
    params = runtime.cudaMemcpy3DParms(extent=runtime.cudaExtent(width=width, height=height, depth=1))
    params.kind = runtime.cudaMemcpyKind(_direction(kind))
    params.dstPtr = runtime.cudaPitchedPtr(ptr=target, pitch=target_pitch)
    params.srcPtr = runtime.cudaPitchedPtr(ptr=source, pitch=source_pitch)
    return params


def _copy(suffix: str, target: int, source: int, size: int, kind: int, *stream: int) -> None:
    of_driver(COPIES[_direction(kind) if size else 0] + suffix)(target, source, size, *stream)


def _copy_3d(suffix: str, params: runtime.cudaMemcpy3DParms, *stream: int) -> None:
    of_driver("cuMemcpy3D" + suffix)(described(params), *stream)


def _copy_2d(suffix: str, *arguments: int) -> None:
    _copy_3d(suffix, rows(*arguments[:7]), *arguments[7:])


def _copy_peer(suffix: str, target: int, to: int, source: int, from_: int, size: int, *stream: int) -> None:
    first, second = (primary_context(device_at(ordinal)).handle for ordinal in (to, from_))
    of_driver("cuMemcpyPeer" + suffix)(target, first, source, second, size, *stream)


def _fill_3d(suffix: str, memory: runtime.cudaPitchedPtr, value: int, extent: runtime.cudaExtent, *stream: int) -> None:
    need(extent.depth < 2 or extent.height <= memory.ysize)
    for layer in range(extent.depth):
        start = memory.ptr + layer * memory.ysize * memory.pitch
        of_driver("cuMemsetD2D8" + suffix)(start, memory.pitch, value & 0xFF, extent.width, extent.height, *stream)


# The asynchronous form of each has the stream as one more argument.
for _suffix in ("", "Async"):
    implement(f"cudaMemcpy{_suffix}", partial(_copy, _suffix))
    implement(f"cudaMemcpy2D{_suffix}", partial(_copy_2d, _suffix))
    implement(f"cudaMemcpy3D{_suffix}", partial(_copy_3d, _suffix))
    implement(f"cudaMemcpyPeer{_suffix}", partial(_copy_peer, _suffix))
    implement(f"cudaMemset3D{_suffix}", partial(_fill_3d, _suffix))
