"""How much of a kernel fits on a device at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from cuwire._engine.values import truncated
from cuwire._ownership.contexts import ambient_context, relaxed_capture_mode
from cuwire._ownership.streams import as_queue, bound
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._protocols import IsStreamType

if TYPE_CHECKING:
    from cuwire.core._kernel import Kernel


class MaxPotentialBlockSizeOccupancyResult(NamedTuple):
    min_grid_size: int
    max_block_size: int


class KernelOccupancy:
    """Answers for the current context, within the kernel's attributes as they are now."""

    __slots__ = ("__weakref__", "_kernel")

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def max_active_blocks_per_multiprocessor(self, block_size: int, dynamic_shared_memory_size: int) -> int:
        """How many blocks of so many threads and bytes a multiprocessor runs at once."""
        threads = truncated("block_size", block_size)
        shared = truncated("dynamic_shared_memory_size", dynamic_shared_memory_size)
        with relaxed_capture_mode(ambient_context()):
            return cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(self._kernel._function(), threads, shared)

    def available_dynamic_shared_memory_per_block(self, num_blocks_per_multiprocessor: int, block_size: int) -> int:
        """The most bytes that a block can have, if so many blocks are to share a multiprocessor."""
        blocks = truncated("num_blocks_per_multiprocessor", num_blocks_per_multiprocessor)
        threads = truncated("block_size", block_size)
        with relaxed_capture_mode(ambient_context()):
            return cu.cuOccupancyAvailableDynamicSMemPerBlock(self._kernel._function(), blocks, threads)

    def max_potential_block_size(
        self, dynamic_shared_memory_needed: SupportsIndex | driver.CUoccupancyB2DSize, block_size_limit: int
    ) -> MaxPotentialBlockSizeOccupancyResult:
        """The block size of the highest occupancy, and the smallest grid that fills the device. A limit of 0 is none.

        The shared memory is a number of bytes, or a C function from the block size to that.
        """
        needed, function, size = dynamic_shared_memory_needed, 0, 0
        if isinstance(needed, driver.CUoccupancyB2DSize):
            function = needed.getPtr() if needed._is_view else int(needed)  # cuda.core takes `_ptr` for the function
        else:
            size = truncated("dynamic_shared_memory_needed, if not a CUoccupancyB2DSize,", needed)
        limit = truncated("block_size_limit", block_size_limit)
        with relaxed_capture_mode(ambient_context()):
            found = cu.cuOccupancyMaxPotentialBlockSize(self._kernel._function(), function, size, limit)
        return MaxPotentialBlockSizeOccupancyResult(*found)

    def max_active_clusters(self, config: LaunchConfig, *, stream: IsStreamType) -> int:
        """How many clusters of that configuration the device runs at once."""
        return self._ask(cu.cuOccupancyMaxActiveClusters, config, stream)

    def max_potential_cluster_size(self, config: LaunchConfig, *, stream: IsStreamType) -> int:
        """The most blocks that a cluster of that configuration can have."""
        return self._ask(cu.cuOccupancyMaxPotentialClusterSize, config, stream)

    def _ask(
        self, call: Callable[[driver.CUfunction, driver.CUlaunchConfig], int], config: LaunchConfig, stream: object
    ) -> int:
        if not isinstance(config, LaunchConfig):
            raise TypeError(f"config must be a LaunchConfig, got {type(config).__name__}")
        queue = bound(as_queue(stream))
        with relaxed_capture_mode(queue.context):
            return call(self._kernel._function(), config._for_driver(queue.handle))
