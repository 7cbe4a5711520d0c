"""The memory that kernels get from malloc()."""

from __future__ import annotations

from functools import cache

from cuwire.sim._memory import AddressSpace, Allocation


class Heap:
    def __init__(self, memory: AddressSpace, device: int) -> None:
        self._memory, self._device, self._used = memory, device, 0
        self._allocations: dict[int, Allocation] = {}

    def allocate(self, size: int, limit: int) -> int:
        """0 if there is no room."""
        if not size or self._used + size > limit:
            return 0
        allocation = self._memory.allocate(size, "memory from malloc()", (self._device,))
        self._allocations[allocation.base] = allocation
        self._used += size
        return allocation.base

    def free(self, address: int) -> bool:
        allocation = self._allocations.pop(address, None)
        if allocation is not None:
            self._memory.free(allocation)
            self._used -= allocation.size
        return allocation is not None


@cache
def heap_of(memory: AddressSpace, device: int) -> Heap:
    """One for each device: a module may free what another allocated."""
    return Heap(memory, device)
