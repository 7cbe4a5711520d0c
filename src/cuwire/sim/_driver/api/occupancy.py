"""How many blocks fit a multiprocessor. Threads and shared memory count; registers are not known before ptxas."""

from __future__ import annotations

import ctypes

from cuwire.sim._driver import hardware, state
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.code import Function, function_in
from cuwire.sim._driver.places import current
from cuwire.sim._driver.state import need
from cuwire.sim._driver.version import VERSION
from cuwire.sim._ptx import WARP

SHARED_FOR_BLOCK = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)


def _function_at(handle: int) -> Function:
    return function_in(current(), handle) if VERSION >= 12050 else Function.find(handle)


def _resident(function: Function, threads: int, shared: int) -> int:
    if threads > hardware.MAX_THREADS or shared > function.settings["MAX_DYNAMIC_SHARED_SIZE_BYTES"]:
        return 0
    return hardware.resident_blocks(threads, function.info.shared_bytes + shared)


@api
def cuOccupancyMaxActiveBlocksPerMultiprocessor(handle: int, threads: int, shared: int) -> int:
    return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(handle, threads, shared, 0)


@api
def cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(handle: int, threads: int, shared: int, flags: int) -> int:
    function = _function_at(handle)
    need(threads > 0 and flags in (0, 1))
    return _resident(function, threads, shared)


@api
def cuOccupancyMaxPotentialBlockSize(handle: int, callback: int, shared: int, limit: int) -> tuple[int, int]:
    return cuOccupancyMaxPotentialBlockSizeWithFlags(handle, callback, shared, limit, 0)


@api
def cuOccupancyMaxPotentialBlockSizeWithFlags(
    handle: int, callback: int, shared: int, limit: int, flags: int
) -> tuple[int, int]:
    function = _function_at(handle)
    need(limit >= 0 and flags in (0, 1))
    largest = min(limit or hardware.MAX_THREADS, function.settings["MAX_THREADS_PER_BLOCK"])
    sizes = [largest, *reversed(range(WARP, largest, WARP))]
    needs = state.unlocked(lambda: {size: SHARED_FOR_BLOCK(callback)(size) if callback else shared for size in sizes})
    best = max(sizes, key=lambda threads: threads * _resident(function, threads, needs[threads]))
    blocks = _resident(function, best, needs[best])
    return blocks * hardware.MULTIPROCESSORS, best if blocks else 0


@api
def cuOccupancyAvailableDynamicSMemPerBlock(handle: int, blocks: int, threads: int) -> int:
    function = _function_at(handle)
    need(blocks > 0 and threads > 0 and blocks <= _resident(function, threads, 0))
    each = (hardware.MAX_SHARED + hardware.RESERVED_SHARED) // blocks // 128 * 128 - hardware.RESERVED_SHARED
    return min(each - function.info.shared_bytes, function.settings["MAX_DYNAMIC_SHARED_SIZE_BYTES"])
