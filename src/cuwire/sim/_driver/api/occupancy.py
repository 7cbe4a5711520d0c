"""How many blocks fit a multiprocessor, and how many clusters the device."""

from __future__ import annotations

import ctypes
import math

from cuwire.bindings import driver
from cuwire.sim._driver import clusters, hardware, state
from cuwire.sim._driver.api.kernels import cluster_of, shape_of
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.code import Function, function_in
from cuwire.sim._driver.places import current
from cuwire.sim._driver.state import need
from cuwire.sim._driver.version import VERSION
from cuwire.sim._ptx import WARP

SHARED_FOR_BLOCK = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)


def _function_at(handle: int) -> Function:
    return function_in(current(), handle) if VERSION >= 12050 else Function.find(handle)


@api
def cuOccupancyMaxActiveBlocksPerMultiprocessor(handle: int, threads: int, shared: int) -> int:
    return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(handle, threads, shared, 0)


@api
def cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(handle: int, threads: int, shared: int, flags: int) -> int:
    function = _function_at(handle)
    need(threads > 0 and flags in (0, 1))
    return function.resident_blocks(threads, shared)


@api
def cuOccupancyMaxPotentialBlockSize(handle: int, callback: int, shared: int, limit: int) -> tuple[int, int]:
    return cuOccupancyMaxPotentialBlockSizeWithFlags(handle, callback, shared, limit, 0)


@api
def cuOccupancyMaxPotentialBlockSizeWithFlags(
    handle: int, callback: int, shared: int, limit: int, flags: int
) -> tuple[int, int]:
    function = _function_at(handle)
    need(limit >= 0 and flags in (0, 1))
    largest = min(limit or hardware.MAX_THREADS, function.attribute("MAX_THREADS_PER_BLOCK"))
    sizes = [largest, *reversed(range(WARP, largest, WARP))]
    needs = state.unlocked(lambda: {size: SHARED_FOR_BLOCK(callback)(size) if callback else shared for size in sizes})
    best = max(sizes, key=lambda threads: threads * function.resident_blocks(threads, needs[threads]))
    blocks = function.resident_blocks(best, needs[best])
    return blocks * hardware.MULTIPROCESSORS, best if blocks else 0


@api
def cuOccupancyAvailableDynamicSMemPerBlock(handle: int, blocks: int, threads: int) -> int:
    function = _function_at(handle)
    need(blocks > 0 and threads > 0 and blocks <= function.resident_blocks(threads, 0))
    each = hardware.CARD.shared_bytes // blocks  # as the real driver does, it counts none of that as reserved
    left = each - each % hardware.SHARED_UNIT - function.kernel.resources.shared_bytes
    return min(left, function.attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES"))


def _blocks_for_clusters(function: Function, config: driver.CUlaunchConfig) -> int:
    clusters.need_support()
    _, block, shared = shape_of(config)
    need(all(block))
    return hardware.MULTIPROCESSORS * function.resident_blocks(math.prod(block), shared)


@api
def cuOccupancyMaxActiveClusters(handle: int, config: driver.CUlaunchConfig) -> int:
    function = _function_at(handle)
    blocks = _blocks_for_clusters(function, config)
    shape = clusters.shape_for(function, shape_of(config)[0], cluster_of(config))
    return blocks // math.prod(shape) if shape else 0


@api
def cuOccupancyMaxPotentialClusterSize(handle: int, config: driver.CUlaunchConfig) -> int:
    function = _function_at(handle)
    required = function.info.required_cluster
    return min(_blocks_for_clusters(function, config), math.prod(required) if required else clusters.largest(function))
