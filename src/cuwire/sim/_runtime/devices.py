"""Choosing a device, and what it says of itself."""

from __future__ import annotations

import re
from typing import Any

from cuwire.bindings import runtime
from cuwire.sim._driver import hardware
from cuwire.sim._driver.api import contexts, devices
from cuwire.sim._driver.places import MAP_HOST, device_at
from cuwire.sim._driver.state import need
from cuwire.sim._runtime.calls import api, api_without_context, current_device, forward, primary_context, thread

DEVICE_FLAGS = 0x1F
FLAGS_ARE_GIVEN = 1
# The attributes behind the properties whose names don't tell. The others match, but for case and underscores.
ATTRIBUTES = {
    "major": "COMPUTE_CAPABILITY_MAJOR",
    "minor": "COMPUTE_CAPABILITY_MINOR",
    "sharedMemPerBlock": "MAX_SHARED_MEMORY_PER_BLOCK",
    "sharedMemPerBlockOptin": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "sharedMemPerMultiprocessor": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "reservedSharedMemPerBlock": "RESERVED_SHARED_MEMORY_PER_BLOCK",
    "regsPerBlock": "MAX_REGISTERS_PER_BLOCK",
    "regsPerMultiprocessor": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "memPitch": "MAX_PITCH",
    "totalConstMem": "TOTAL_CONSTANT_MEMORY",
    "memoryBusWidth": "GLOBAL_MEMORY_BUS_WIDTH",
    "memoryPoolSupportedHandleTypes": "MEMPOOL_SUPPORTED_HANDLE_TYPES",
    "deviceNumaId": "NUMA_ID",
    "maxThreadsDim": "MAX_BLOCK_DIM_[XYZ]",
    "maxGridSize": "MAX_GRID_DIM_[XYZ]",
    **{
        f"max{kind}{rank}{variant}": f"MAXIMUM_{kind.upper()}{rank}{words}_(WIDTH|HEIGHT|DEPTH|PITCH)"
        for kind in ("Texture", "Surface")
        for rank in ("1D", "2D", "3D")
        for variant, words in (("", ""), ("Mipmap", "_MIPMAPPED"), ("Linear", "_LINEAR"))
    },
}

forward(
    """DriverGetVersion DeviceGetAttribute DeviceGetPCIBusId DeviceGetByPCIBusId DeviceCanAccessPeer
    DeviceGetP2PAttribute""",
    needs_context=False,
    GetDeviceCount="DeviceGetCount",
)
forward(
    "ProfilerStart ProfilerStop",
    DeviceSynchronize="CtxSynchronize",
    DeviceGetLimit="CtxGetLimit",
    DeviceSetLimit="CtxSetLimit",
    DeviceGetCacheConfig="CtxGetCacheConfig",
    DeviceSetCacheConfig="CtxSetCacheConfig",
    DeviceGetStreamPriorityRange="CtxGetStreamPriorityRange",
)


@api_without_context
def cudaGetDevice() -> int:
    return current_device().ordinal


@api_without_context
def cudaSetDevice(ordinal: int) -> None:
    contexts.cuCtxSetCurrent(primary_context(device_at(ordinal)).handle)
    thread.ordinal = ordinal


def _set_flags(ordinal: int, flags: int) -> None:
    need(not flags & ~DEVICE_FLAGS)
    contexts.cuDevicePrimaryCtxSetFlags(ordinal, flags & ~MAP_HOST)


@api_without_context
def cudaInitDevice(ordinal: int, device_flags: int, flags: int) -> None:
    device = device_at(ordinal)
    need(flags in (0, FLAGS_ARE_GIVEN))
    if flags:
        _set_flags(ordinal, device_flags)
    primary_context(device)


@api
def cudaSetDeviceFlags(flags: int) -> None:
    _set_flags(current_device().ordinal, flags)


@api_without_context
def cudaGetDeviceFlags() -> int:
    return current_device().primary_flags | MAP_HOST


@api_without_context
def cudaDeviceReset() -> None:
    contexts.cuDevicePrimaryCtxReset(current_device().ordinal)


@api
def cudaDeviceEnablePeerAccess(ordinal: int, flags: int) -> None:
    contexts.cuCtxEnablePeerAccess(primary_context(device_at(ordinal)).handle, flags)


@api
def cudaDeviceDisablePeerAccess(ordinal: int) -> None:
    contexts.cuCtxDisablePeerAccess(primary_context(device_at(ordinal)).handle)


@api_without_context
def cudaGetDeviceProperties(ordinal: int) -> Any:
    made, device = runtime.cudaDeviceProp(), device_at(ordinal)
    for field in dir(made):
        pattern = ATTRIBUTES.get(field) or "_?".join(map(re.escape, field.upper()))
        if values := [value for name, value in hardware.ATTRIBUTES.items() if re.fullmatch(pattern, name)]:
            setattr(made, field, values if len(values) > 1 else values[0])
    made.name, made.pciBusID = devices.cuDeviceGetName(1, ordinal).encode(), device.slot + 1
    made.uuid.bytes, made.totalGlobalMem = device.uuid.bytes, devices.cuDeviceTotalMem(ordinal)
    return made
