"""Libraries and their kernels. A kernel is given by its handle: there are no host stubs that nvcc has registered."""

from __future__ import annotations

from functools import partial
from typing import Any

from cuwire.bindings import driver, runtime
from cuwire.sim._driver.calls import implementation_of as of_driver
from cuwire.sim._driver.code import Function, Kernel, function_in
from cuwire.sim._driver.places import current
from cuwire.sim._runtime.calls import RuntimeFailure, api, forward, implement

ATTRIBUTES = {
    "sharedSizeBytes": "SHARED_SIZE_BYTES",
    "constSizeBytes": "CONST_SIZE_BYTES",
    "localSizeBytes": "LOCAL_SIZE_BYTES",
    "maxThreadsPerBlock": "MAX_THREADS_PER_BLOCK",
    "numRegs": "NUM_REGS",
    "ptxVersion": "PTX_VERSION",
    "binaryVersion": "BINARY_VERSION",
    "maxDynamicSharedSizeBytes": "MAX_DYNAMIC_SHARED_SIZE_BYTES",
    "preferredShmemCarveout": "PREFERRED_SHARED_MEMORY_CARVEOUT",
    "clusterDimMustBeSet": "CLUSTER_SIZE_MUST_BE_SET",
    "requiredClusterWidth": "REQUIRED_CLUSTER_WIDTH",
    "requiredClusterHeight": "REQUIRED_CLUSTER_HEIGHT",
    "requiredClusterDepth": "REQUIRED_CLUSTER_DEPTH",
    "clusterSchedulingPolicyPreference": "CLUSTER_SCHEDULING_POLICY_PREFERENCE",
    "nonPortableClusterSizeAllowed": "NON_PORTABLE_CLUSTER_SIZE_ALLOWED",
}

forward(
    """LibraryLoadData LibraryLoadFromFile LibraryUnload LibraryGetKernel LibraryGetKernelCount LibraryEnumerateKernels
    LibraryGetGlobal LibraryGetManaged"""
)


def function_at(handle: int) -> Function:
    if not (Kernel.at(handle) or Function.at(handle)):
        raise RuntimeFailure("InvalidDeviceFunction")
    return function_in(current(), handle)


def _of_function(name: str, handle: int, *rest: int) -> Any:
    return of_driver(name)(function_at(handle).handle, *rest)


_OCCUPANCY = "OccupancyMaxActiveBlocksPerMultiprocessor"
for _name in ("FuncSetAttribute", "FuncSetCacheConfig", _OCCUPANCY, f"{_OCCUPANCY}WithFlags"):
    implement(f"cuda{_name}", partial(_of_function, f"cu{_name}"))


@api
def cudaFuncGetAttributes(handle: int) -> runtime.cudaFuncAttributes:
    function, made = function_at(handle), runtime.cudaFuncAttributes()
    for field, name in ATTRIBUTES.items():
        setattr(made, field, function.attribute(name))
    return made


def _lengths(grid: runtime.dim3, block: runtime.dim3) -> dict[str, int]:
    shapes = {"grid": grid, "block": block}
    return {f"{name}Dim{axis.upper()}": getattr(shape, axis) for name, shape in shapes.items() for axis in "xyz"}


@api
def cudaLaunchKernel(
    handle: int, grid: runtime.dim3, block: runtime.dim3, params: int, shared: int, stream: int
) -> None:
    _of_function("cuLaunchKernel", handle, *_lengths(grid, block).values(), shared, stream, params, 0)


@api
def cudaLaunchCooperativeKernel(
    handle: int, grid: runtime.dim3, block: runtime.dim3, params: int, shared: int, stream: int
) -> None:
    _of_function("cuLaunchCooperativeKernel", handle, *_lengths(grid, block).values(), shared, stream, params)


@api
def cudaLaunchKernelExC(config: runtime.cudaLaunchConfig_t, handle: int, params: int) -> None:
    made = driver.CUlaunchConfig(sharedMemBytes=config.dynamicSmemBytes, hStream=config.stream)
    for name, length in _lengths(config.gridDim, config.blockDim).items():
        setattr(made, name, length)
    made.attrs, made.numAttrs = [driver.CUlaunchAttribute(_ptr=each.getPtr()) for each in config.attrs], config.numAttrs
    of_driver("cuLaunchKernelEx")(made, function_at(handle).handle, params, 0)


def node_params(
    params: runtime.cudaKernelNodeParams | runtime.cudaKernelNodeParamsV2,
) -> driver.CUDA_KERNEL_NODE_PARAMS:
    made = driver.CUDA_KERNEL_NODE_PARAMS(func=function_at(params.func).handle, sharedMemBytes=params.sharedMemBytes)
    for name, length in _lengths(params.gridDim, params.blockDim).items():
        setattr(made, name, length)
    made.kernelParams, made.extra = params.kernelParams, params.extra
    return made
