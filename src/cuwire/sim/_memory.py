"""The address space that all simulated devices share."""

from __future__ import annotations

import bisect
import ctypes
import threading
from collections import deque
from collections.abc import Collection, Container
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# No process has host memory here, so the host can't read device memory by mistake. Addresses are never reused.
DEVICE_BASE = 0xC000_0000_0000
GAP = 1 << 20
POISON = 0xFF  # NaN as any float, and -1 as any integer
FREES_REMEMBERED = 4096
WORD = 4  # spare bytes after each array: an atomic on the last byte uses the whole word


class Allocation:
    """A range of addresses with its bytes: the simulator's own or, with `on_host`, those at that host address."""

    read_only: Collection[int] = ()  # the devices that may not write to it

    def __init__(self, base: int, size: int, label: str, reach: Container[int] | None, on_host: bool) -> None:
        self.base, self.size, self.on_host = base, size, on_host
        self.label = label  # for messages, such as "device memory" or "the variable table"
        self.reach = reach  # the devices whose kernels may use it, or None for all
        self.is_written = on_host  # true once every byte is; the host's own writes can't be seen

    @cached_property
    def data(self) -> Bytes:
        if self.on_host:
            return host_bytes(self.base, self.size)
        return np.full(self.size + WORD, POISON, np.uint8)[: self.size]

    @cached_property
    def written(self) -> Bytes:
        """1 for each byte that something wrote. It means nothing once `is_written` is true."""
        return np.zeros(self.size + WORD, np.uint8)[: self.size]

    def is_reachable_from(self, device: int) -> bool:
        return self.reach is None or device in self.reach

    @property
    def is_writable(self) -> bool:
        """By a copy or a fill."""
        return True

    def mark_written(self, offset: int, size: int) -> None:
        if size == self.size:
            self.is_written = True
            if (marks := vars(self).pop("written", None)) is not None:
                marks[:] = 1  # a kernel on another thread may be using them
        elif not self.is_written:
            self.written[offset : offset + size] = 1

    def notice_if_written(self) -> None:
        if not self.is_written and "written" in vars(self) and self.written.view(np.bool_).all():
            self.is_written = True
            vars(self).pop("written", None)

    def keep_marks(self) -> None:
        """Before some bytes are marked as unwritten."""
        if self.is_written:
            self.is_written, self.written[:] = False, 1

    def copy_marks(self, offset: int, source: Allocation, source_offset: int, size: int) -> None:
        """After a copy: what nothing wrote in the source counts as unwritten here too."""
        if source.is_written or self.on_host:
            self.mark_written(offset, size)
            return
        self.keep_marks()
        self.written[offset : offset + size] = source.written[source_offset : source_offset + size]


def host_bytes(address: int, size: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


class AddressSpace:
    """Threads may change it while another runs a kernel."""

    def __init__(self) -> None:
        self._live: list[Allocation] = []  # by address
        self._freed: deque[Allocation] = deque(maxlen=FREES_REMEMBERED)
        self._next = DEVICE_BASE
        self.reserved = range(0)  # host addresses that are set aside for virtual memory
        self._lock = threading.RLock()

    def reserve(self, size: int) -> int:
        """An address for device memory, aligned to 1 MiB and with at least as much of a gap after it."""
        with self._lock:
            base, self._next = self._next, self._next + (size // GAP + 2) * GAP
        return base

    def allocate(self, size: int, label: str, reach: Container[int] | None) -> Allocation:
        return self.add(Allocation(self.reserve(size), size, label, reach, on_host=False))

    def add(self, allocation: Allocation) -> Allocation:
        with self._lock:
            bisect.insort(self._live, allocation, key=_base)
        return allocation

    def free(self, allocation: Allocation) -> None:
        with self._lock:
            del self._live[bisect.bisect_left(self._live, allocation.base, key=_base)]
        self._freed.append(Allocation(allocation.base, allocation.size, allocation.label, None, on_host=False))

    def find(self, address: int) -> Allocation | None:
        return self.overlapping(address, 1)

    def overlapping(self, address: int, size: int) -> Allocation | None:
        with self._lock:
            index = bisect.bisect_left(self._live, address + size, key=_base)
            found = self._live[index - 1] if index else None
        return found if found is not None and address < found.base + found.size else None

    def find_freed(self, address: int) -> Allocation | None:
        return next((old for old in reversed(self._freed.copy()) if 0 <= address - old.base < old.size), None)

    def nearest(self, address: int) -> Allocation | None:
        """The allocation that a stray address was most likely meant for."""

        def distance(allocation: Allocation) -> int:
            return max(allocation.base - address, address - allocation.base - allocation.size)

        found = min(self._live.copy(), key=distance, default=None)
        return found if found is not None and distance(found) < GAP else None

    def was_given_out(self, address: int) -> bool:
        return DEVICE_BASE <= address < self._next or address in self.reserved


def _base(allocation: Allocation) -> int:
    return allocation.base
