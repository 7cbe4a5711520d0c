"""The address space that all simulated devices share."""

from __future__ import annotations

import bisect
import ctypes
import threading
from collections import deque
from collections.abc import Container
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# No process has host memory here, so the host can't read device memory by mistake. Addresses are never reused.
DEVICE_BASE = 0xC000_0000_0000
GAP = 1 << 20
POISON = 0xFF  # NaN as any float, and -1 as any integer
FREES_REMEMBERED = 4096


class Allocation:
    """A range of addresses with its bytes: the simulator's own or, with `on_host`, those at that host address."""

    def __init__(self, base: int, size: int, label: str, reach: Container[int] | None, on_host: bool) -> None:
        self.base, self.size, self.on_host = base, size, on_host
        self.label = label  # for messages, such as "device memory" or "the variable table"
        self.reach = reach  # the devices whose kernels may use it, or None for all
        self.is_written = on_host  # true once every byte is; the host's own writes can't be seen

    @cached_property
    def data(self) -> Bytes:
        if self.on_host:
            return host_bytes(self.base, self.size)
        return np.full(self.size, POISON, np.uint8)

    @cached_property
    def written(self) -> Bytes:
        """1 for each byte that something wrote. It means nothing once `is_written` is true."""
        return np.zeros(self.size, np.uint8)

    def mark_written(self, offset: int, size: int) -> None:
        if size == self.size:
            self.is_written = True
            self.__dict__.pop("written", None)
        elif not self.is_written:
            self.written[offset : offset + size] = 1

    def copy_marks(self, offset: int, source: Allocation, source_offset: int, size: int) -> None:
        """After a copy: what nothing wrote in the source counts as unwritten here too."""
        if source.is_written or self.on_host:
            self.mark_written(offset, size)
            return
        if self.is_written:
            self.is_written, self.written = False, np.ones(self.size, np.uint8)
        self.written[offset : offset + size] = source.written[source_offset : source_offset + size]


def host_bytes(address: int, size: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


class AddressSpace:
    """Threads may change it while another runs a kernel: a change replaces the list that look-ups read."""

    def __init__(self) -> None:
        self._live: list[Allocation] = []  # by address
        self._freed: deque[Allocation] = deque(maxlen=FREES_REMEMBERED)
        self._next = DEVICE_BASE
        self._changing = threading.RLock()

    def reserve(self, size: int) -> int:
        """An address for device memory, aligned to 1 MiB and with at least as much of a gap after it."""
        with self._changing:
            base, self._next = self._next, self._next + (size // GAP + 2) * GAP
        return base

    def allocate(self, size: int, label: str, reach: Container[int] | None) -> Allocation:
        return self.add(Allocation(self.reserve(size), size, label, reach, on_host=False))

    def adopt(self, address: int, size: int, label: str, reach: Container[int] | None = None) -> Allocation:
        """Lets kernels use host memory, which the caller keeps alive until free()."""
        return self.add(Allocation(address, size, label, reach, on_host=True))

    def add(self, allocation: Allocation) -> Allocation:
        with self._changing:
            live = self._live.copy()
            bisect.insort(live, allocation, key=_base)
            self._live = live
        return allocation

    def free(self, allocation: Allocation) -> None:
        with self._changing:
            live = self._live.copy()
            del live[bisect.bisect_left(live, allocation.base, key=_base)]
            self._live = live
        self._freed.append(Allocation(allocation.base, allocation.size, allocation.label, None, on_host=False))

    def find(self, address: int) -> Allocation | None:
        live = self._live
        index = bisect.bisect_right(live, address, key=_base) - 1
        return live[index] if index >= 0 and address < live[index].base + live[index].size else None

    def overlapping(self, address: int, size: int) -> Allocation | None:
        live = self._live
        index = bisect.bisect_left(live, address + size, key=_base) - 1
        return live[index] if index >= 0 and address < live[index].base + live[index].size else None

    def find_freed(self, address: int) -> Allocation | None:
        return next((old for old in reversed(self._freed.copy()) if 0 <= address - old.base < old.size), None)

    def nearest(self, address: int) -> Allocation | None:
        """The allocation that a stray address was most likely meant for."""

        def distance(allocation: Allocation) -> int:
            return max(allocation.base - address, address - allocation.base - allocation.size)

        found = min(self._live, key=distance, default=None)
        return found if found is not None and distance(found) < GAP else None

    def was_given_out(self, address: int) -> bool:
        return DEVICE_BASE <= address < self._next


def _base(allocation: Allocation) -> int:
    return allocation.base
