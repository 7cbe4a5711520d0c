"""Which thread each lane is, and the special registers that say so."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from cuwire.sim._errors import Triple
from cuwire.sim._ptx.values import Array, uniform

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine

WARP = 32


def unravel(number: int, shape: Triple) -> Triple:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


class Threads:
    """A number of blocks of one shape. Batches of the same size share one."""

    def __init__(self, shape: Triple, blocks: int) -> None:
        self.shape, self.blocks, self.per_block = shape, blocks, prod(shape)
        self.warps_per_block = -(-self.per_block // WARP)
        self.count, self.warps = blocks * self.per_block, blocks * self.warps_per_block
        self.lanes = np.arange(self.count)
        self._coordinates: dict[int, Array] = {}

    def _each_block(self, values: Array) -> Array:
        return np.tile(values, self.blocks)

    @cached_property
    def block_of(self) -> Array:
        return np.arange(self.blocks).repeat(self.per_block)

    @cached_property
    def warp_of(self) -> Array:
        return self.block_of * self.warps_per_block + self._each_block(np.arange(self.per_block) // WARP)

    @cached_property
    def place_of(self) -> Array:
        """Within its warp."""
        return self._each_block(np.arange(self.per_block, dtype=np.uint32) % WARP)

    @cached_property
    def bit_of(self) -> Array:
        return np.uint32(1) << self.place_of

    def masks(self, lanes: Array) -> Array:
        """For each warp, a bit for each of these lanes that is in it."""
        return np.bincount(self.warp_of.take(lanes), self.bit_of.take(lanes), self.warps).astype(np.uint32)

    def coordinate(self, axis: int) -> Array:
        if axis not in self._coordinates:
            within = np.arange(self.per_block, dtype=np.uint32) // prod(self.shape[:axis]) % self.shape[axis]
            self._coordinates[axis] = within[:1] if self.shape[axis] == 1 else self._each_block(within)
        return self._coordinates[axis]


def _block_coordinate(machine: Machine, axis: int) -> Array:
    grid, threads = machine.launch.grid, machine.threads
    values = ((np.arange(threads.blocks) + machine.first_block) // prod(grid[:axis]) % grid[axis]).astype(np.uint32)
    return values[:1] if (values == values[0]).all() else values.repeat(threads.per_block)


def _for_axis(axis: int) -> dict[str, Callable[[Machine], Array]]:
    name = "xyz"[axis]
    return {
        f"%tid.{name}": lambda m: m.threads.coordinate(axis),
        f"%ntid.{name}": lambda m: uniform(m.launch.block[axis], "u32"),
        f"%ctaid.{name}": lambda m: _block_coordinate(m, axis),
        f"%nctaid.{name}": lambda m: uniform(m.launch.grid[axis], "u32"),
    }


# Each gives a value for every lane of the batch. A clock ticks once a nanosecond.
SPECIAL_REGISTERS: dict[str, Callable[[Machine], Array]] = {
    **_for_axis(0),
    **_for_axis(1),
    **_for_axis(2),
    "%laneid": lambda m: m.threads.place_of,
    "%warpid": lambda m: m.threads.warp_of % m.threads.warps_per_block,
    "%nwarpid": lambda m: uniform(64),
    "%smid": lambda m: (m.threads.block_of + m.first_block) % m.launch.multiprocessors,
    "%nsmid": lambda m: uniform(m.launch.multiprocessors),
    "%lanemask_eq": lambda m: m.threads.bit_of,
    "%lanemask_lt": lambda m: m.threads.bit_of - 1,
    "%lanemask_le": lambda m: m.threads.bit_of * 2 - 1,
    "%lanemask_ge": lambda m: ~(m.threads.bit_of - 1),
    "%lanemask_gt": lambda m: ~(m.threads.bit_of * 2 - 1),
    "%clock": lambda m: uniform(time.perf_counter_ns(), "u32"),
    "%clock_hi": lambda m: uniform(time.perf_counter_ns() >> 32),
    "%clock64": lambda m: uniform(time.perf_counter_ns()),
    "%globaltimer": lambda m: uniform(time.time_ns()),
    "%globaltimer_lo": lambda m: uniform(time.time_ns(), "u32"),
    "%globaltimer_hi": lambda m: uniform(time.time_ns() >> 32),
    "%dynamic_smem_size": lambda m: uniform(m.launch.shared_bytes),
    "%total_smem_size": lambda m: uniform(m.launch.shared_bytes + m.kernel.shared_bytes),
    # Cooperative groups keep the state of grid.sync() at this address, and that of tiles of several warps at the next.
    "%envreg1": lambda m: uniform(m.workspace >> 32),
    "%envreg2": lambda m: uniform(m.workspace, "u32"),
    "%reserved_smem_offset_1": lambda m: uniform(m.regions.reserved_shared()),
}
