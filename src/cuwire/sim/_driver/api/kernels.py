"""Kernels' attributes and parameters, and launching them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache

from cuwire.bindings import driver
from cuwire.bindings._symbols import SIMULATION, HostArray
from cuwire.sim._driver import clusters, hardware, host_arrays, work
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.code import CLUSTER_AXES, Function, Kernel, Settings, function_in
from cuwire.sim._driver.launching import Launching
from cuwire.sim._driver.places import current, device_at
from cuwire.sim._driver.queues import Stream, stream_at
from cuwire.sim._driver.state import Failure, names_in, need, refuse
from cuwire.sim._errors import Triple

ATTRIBUTE_NAMES = names_in("CUfunction_attribute", "CU_FUNC_ATTRIBUTE_")
LAUNCH_ATTRIBUTE_NAMES = names_in("CUlaunchAttributeID", "CU_LAUNCH_ATTRIBUTE_")
CACHE_CONFIGS = names_in("CUfunc_cache", "")
LOADED = 1
# These launch attributes change only how fast a GPU is.
HINTS = (
    "IGNORE",
    "ACCESS_POLICY_WINDOW",
    "CLUSTER_SCHEDULING_POLICY_PREFERENCE",
    "MEM_SYNC_DOMAIN",
    "MEM_SYNC_DOMAIN_MAP",
    "NVLINK_UTIL_CENTRIC_SCHEDULING",
    "PREFERRED_CLUSTER_DIMENSION",
    "PREFERRED_SHARED_MEMORY_CARVEOUT",
    "PRIORITY",
    "PROGRAMMATIC_STREAM_SERIALIZATION",
)


def _name_of(attribute: int) -> str:
    need(attribute in ATTRIBUTE_NAMES)
    return ATTRIBUTE_NAMES[attribute]


def _setting(attribute: int, value: int, kernel: Kernel) -> Settings:
    name = _name_of(attribute)
    if name == "SHARED_MEMORY_MODE":
        refuse(f"the attribute {name}")
    if "CLUSTER" in name:
        clusters.need_support()
    compiled_in = zip(CLUSTER_AXES, kernel.info.required_cluster or (), strict=False)
    ranges = {
        "MAX_DYNAMIC_SHARED_SIZE_BYTES": range(hardware.MAX_SHARED - kernel.resources.shared_bytes + 1),
        "PREFERRED_SHARED_MEMORY_CARVEOUT": range(-1, 101),
        "CLUSTER_SCHEDULING_POLICY_PREFERENCE": range(3),
        **dict.fromkeys((*CLUSTER_AXES, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED"), range(1 << 31)),
        **{axis: range(length, length + 1) for axis, length in compiled_in},
    }
    need(value in ranges.get(name, ()))
    return {name: value}


def function_at(handle: int) -> Function:
    function = Function.find(handle)
    function.module.context.check()
    return function


@api
def cuFuncGetAttribute(attribute: int, handle: int) -> int:
    return function_at(handle).attribute(_name_of(attribute))


@api
def cuKernelGetAttribute(attribute: int, handle: int, ordinal: int) -> int:
    kernel, device = Kernel.find(handle), device_at(ordinal)
    return kernel.attribute(_name_of(attribute), device)


@api
def cuFuncSetAttribute(handle: int, attribute: int, value: int) -> None:
    function = function_at(handle)
    function.own_settings |= _setting(attribute, value, function.kernel)


@api
def cuKernelSetAttribute(attribute: int, value: int, handle: int, ordinal: int) -> None:
    kernel = Kernel.find(handle)
    kernel.settings.setdefault(device_at(ordinal), {}).update(_setting(attribute, value, kernel))


@api
def cuFuncSetCacheConfig(handle: int, config: int) -> None:
    function_in(current(), handle)
    need(config in CACHE_CONFIGS)


@api
def cuKernelSetCacheConfig(handle: int, config: int, ordinal: int) -> None:
    need(Kernel.find(handle) and device_at(ordinal) and config in CACHE_CONFIGS)


@api
def cuFuncGetName(handle: int) -> str:
    need(handle)
    return function_at(handle).kernel.name


@api
def cuKernelGetName(handle: int) -> str:
    need(handle)
    return Kernel.find(handle).name


def _param(kernel: Kernel, index: int) -> tuple[int, int]:
    need(index < len(kernel.info.params))
    return kernel.info.params[index]


@api
def cuFuncGetParamInfo(handle: int, index: int) -> tuple[int, int]:
    return _param(function_at(handle).kernel, index)


@api
def cuKernelGetParamInfo(handle: int, index: int) -> tuple[int, int]:
    return _param(Kernel.find(handle), index)


@api
def cuFuncGetParamCount(handle: int) -> int:
    return len(function_at(handle).info.params)


@api
def cuKernelGetParamCount(handle: int) -> int:
    return len(Kernel.find(handle).info.params)


@api
def cuFuncIsLoaded(handle: int) -> int:
    """A function is decoded when it is looked up."""
    function_at(handle)
    return LOADED


@api
def cuFuncLoad(handle: int) -> None:
    function_at(handle)


@cache
def _launches_block() -> bool:
    return os.environ.get("CUDA_LAUNCH_BLOCKING", "").strip() == "1"


def _launch(
    handle: int,
    grid: Triple,
    block: Triple,
    shared: int,
    queue: int,
    params: int,
    extra: int,
    cooperative: bool,
    hints: dict[str, bytes] | None = None,
    cluster: Triple = clusters.NOT_GIVEN,
) -> None:
    arrays, SIMULATION.next_launch.host_arrays = SIMULATION.next_launch.host_arrays, ()
    stream = stream_at(queue)
    try:
        function = function_in(stream.context, handle)
        need(function.module.context is stream.context, "INVALID_HANDLE")
        launching = Launching(function, grid, block, shared, params, extra, cooperative, cluster)
        launching.attributes = hints or {}
    except Failure:
        if stream.capture is not None:
            stream.capture.is_valid = False
        raise
    if arrays:
        _run_in_place(stream, launching, arrays)
    elif (done := stream.submit(launching)) is not None and _launches_block():
        work.wait(stream.context, [done])


def _run_in_place(stream: Stream, launching: Launching, arrays: Sequence[HostArray]) -> None:
    with host_arrays.mapped(arrays, launching.arguments, stream.context.device.ordinal):
        done = stream.submit(launching)
        assert done is not None  # a capture takes no host arrays
        try:
            work.wait(stream.context, [done])
        finally:  # after Ctrl-C the caller may free them
            done.action = None


@api
def cuLaunchKernel(
    handle: int, x: int, y: int, z: int, bx: int, by: int, bz: int, shared: int, stream: int, params: int, extra: int
) -> None:
    _launch(handle, (x, y, z), (bx, by, bz), shared, stream, params, extra, cooperative=False)


@api
def cuLaunchCooperativeKernel(
    handle: int, x: int, y: int, z: int, bx: int, by: int, bz: int, shared: int, stream: int, params: int
) -> None:
    _launch(handle, (x, y, z), (bx, by, bz), shared, stream, params, 0, cooperative=True)


def shape_of(config: driver.CUlaunchConfig | driver.CUDA_KERNEL_NODE_PARAMS) -> tuple[Triple, Triple, int]:
    grid = config.gridDimX, config.gridDimY, config.gridDimZ
    return grid, (config.blockDimX, config.blockDimY, config.blockDimZ), config.sharedMemBytes


def cluster_in(value: driver.CUlaunchAttributeValue) -> Triple:
    return value.clusterDim.x, value.clusterDim.y, value.clusterDim.z


def cluster_of(config: driver.CUlaunchConfig) -> Triple:
    given = [each.value for each in config.attrs if LAUNCH_ATTRIBUTE_NAMES.get(each.id) == "CLUSTER_DIMENSION"]
    return cluster_in(given[-1]) if given else clusters.NOT_GIVEN


@api
def cuLaunchKernelEx(config: driver.CUlaunchConfig, handle: int, params: int, extra: int) -> None:
    cooperative, hints = False, {}
    for attribute in config.attrs:
        need(attribute.id in LAUNCH_ATTRIBUTE_NAMES)
        name = LAUNCH_ATTRIBUTE_NAMES[attribute.id]
        if name == "COOPERATIVE":
            cooperative = bool(attribute.value.cooperative)
        elif name in HINTS:
            hints[name] = bytes(attribute.value)
        elif name != "CLUSTER_DIMENSION":
            refuse(f"the attribute CU_LAUNCH_ATTRIBUTE_{name}")
    _launch(handle, *shape_of(config), int(config.hStream), params, extra, cooperative, hints, cluster_of(config))
