"""The memory that the driver hands out, and what it knows of each piece."""

from __future__ import annotations

import ctypes
import itertools
import mmap
import struct
from collections import deque
from collections.abc import Container
from enum import Enum

import numpy as np

from cuwire.sim._driver import pages
from cuwire.sim._driver.pages import PAGE, SharedFile
from cuwire.sim._driver.places import MEMORY_BYTES, Context, Device
from cuwire.sim._driver.state import Failure, Handled, need
from cuwire.sim._memory import GAP, AddressSpace, Allocation

# Kernels see memory come and go in stream order. The host sees that when it makes the call.
space, _known = AddressSpace(), AddressSpace()
_retired: deque[mmap.mmap] = deque(maxlen=1024)  # kept, so that their addresses aren't given to anything else
EXTENT = struct.Struct("q")  # on the page before a shared pool's block: its size, until it is freed


class Use(Enum):
    DEVICE = "device memory"
    POOL = "memory from a pool"
    GRAPH = "a graph's memory"
    PINNED = "pinned host memory"
    REGISTERED = "registered host memory"
    MANAGED = "managed memory"
    VIRTUAL = "virtual memory"
    OPENED = "another process's memory"


class Pool(Handled):
    if_null = "INVALID_VALUE"

    def __init__(
        self, place: tuple[int, int], device: Device | None, max_size: int = 0, is_managed: bool = False
    ) -> None:
        super().__init__()
        self.is_managed = is_managed
        self.is_exported = self.is_imported = False
        self.opens = 1  # each import of a pool needs a destroy of its own
        self.file: SharedFile | None = None  # where its blocks lie, if other processes can share it
        self.place, self.device, self.max_size = place, device, max_size  # a pool of host memory has no device
        self.readers = {device.ordinal} if device and not is_managed else set()
        self.used = self.reserved = self.used_high = self.reserved_high = 0
        self.settings = {
            "REUSE_FOLLOW_EVENT_DEPENDENCIES": 1,
            "REUSE_ALLOW_OPPORTUNISTIC": 1,
            "REUSE_ALLOW_INTERNAL_DEPENDENCIES": 1,
            "RELEASE_THRESHOLD": 0,
        }

    def take(self, size: int) -> None:
        self.used += size
        self.reserved = max(self.reserved, self.used)
        self.used_high, self.reserved_high = max(self.used_high, self.used), max(self.reserved_high, self.reserved)

    def trim(self, keep: int) -> None:
        self.reserved = max(self.used, min(self.reserved, keep))


class Block(Allocation):
    """It has an address from the start, but the host knows it only after claim(), and kernels only after map()."""

    _ids = itertools.count(1)
    is_mapped = is_imported = False
    shared: tuple[SharedFile, int] | None = None  # the file that has its bytes, and where

    def __init__(
        self,
        use: Use,
        size: int,
        device: Device,
        reach: Container[int] | None,
        *,
        context: Context | None = None,
        pool: Pool | None = None,
        address: int = 0,
        flags: int = 0,
    ) -> None:
        on_host = use in (Use.PINNED, Use.REGISTERED, Use.MANAGED) or (pool is not None and pool.device is None)
        need(size <= MEMORY_BYTES, "OUT_OF_MEMORY")
        self.mapping = _map_pages(size) if on_host and not address else None
        if self.mapping is not None:
            address = _inside(self.mapping)
        super().__init__(address or space.reserve(size), size, use.value, reach, on_host)
        self.use, self.device, self.context, self.pool, self.flags = use, device, context, pool, flags
        self.id, self.is_claimed = next(self._ids), False
        self.hints: dict[str, list[int]] = {}  # of managed memory: a value for each page
        self.syncs_memops = use is Use.MANAGED

    @property
    def is_charged(self) -> bool:
        """Whether it counts against the device's memory."""
        return not self.on_host and not self.is_imported

    def share(self, file: SharedFile, offset: int) -> None:
        """Its bytes become the file's. Other processes' writes can't be seen, so all count as written."""
        self.mapping = _map_pages(self.size) if self.mapping is None else self.mapping
        file.map_at(_inside(self.mapping), self.size, offset)
        self.shared, self.is_written = (file, offset), True
        self.data = np.frombuffer(self.mapping, np.uint8, self.size, GAP)

    def keep_marks(self) -> None:
        if self.shared is None:
            super().keep_marks()

    def through(self, end: int) -> Block:
        """What a copy uses that starts here and ends at `end`."""
        return self

    def claim(self) -> None:
        if self.is_charged:
            need(self.device.used_bytes + self.size <= MEMORY_BYTES, "OUT_OF_MEMORY")
            self.device.used_bytes += self.size
        if self.pool:
            self.pool.take(self.size)
        if self.context:
            self.context.cleanups[self] = self.free
        self.is_claimed = True
        _known.add(self)

    def release(self) -> None:
        self.is_claimed = False
        _known.free(self)
        if self.is_charged:
            self.device.used_bytes -= self.size
        if self.pool:
            self.pool.used -= self.size
        if self.context:
            self.context.cleanups.pop(self, None)

    def map(self) -> None:
        if not self.is_mapped:  # a graph's next launch may overtake a free on another stream
            self.is_mapped = True
            space.add(self)

    def unmap(self) -> None:
        if not self.is_mapped:
            return
        self.is_mapped = False
        space.free(self)
        if self.pool:
            self.pool.trim(self.pool.settings["RELEASE_THRESHOLD"])
        if self.mapping is not None:
            self._unshare(self.mapping)
            self.mapping.madvise(mmap.MADV_DONTNEED)
            _retired.append(self.mapping)
        elif not self.on_host:  # a graph's block comes back at the next launch, unwritten
            self.is_written = False
            vars(self).pop("data", None)
            vars(self).pop("written", None)

    def _unshare(self, mapping: mmap.mmap) -> None:
        if self.shared is not None:
            (file, offset), self.shared = self.shared, None
            pages.blank(_inside(mapping), self.size, pages.READ_WRITE)
            if self.pool and not self.is_imported:
                file.erase(offset - PAGE, PAGE + self.size)
            self.pool = None  # and with the last of them goes a destroyed pool's file

    def allocate(self) -> int:
        self.claim()
        self.map()
        return self.base

    def free(self) -> None:
        self.release()
        self.unmap()


def _map_pages(size: int) -> mmap.mmap:
    """With a gap on each side, so that a kernel's stray access can't land in other memory that it may use."""
    try:
        return mmap.mmap(-1, size + 2 * GAP, mmap.MAP_PRIVATE)
    except OSError:
        raise Failure("OUT_OF_MEMORY") from None


def _inside(mapping: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping)) + GAP


graph_blocks = AddressSpace()  # work can be added for these before any launch has allocated them


def locate(address: int, size: int = 0) -> Allocation | None:
    """A block, or a module's variable. None is ordinary host memory, or no memory at all. A copy gives its size."""
    if found := _known.find(address):
        return found.through(address + size) if size and isinstance(found, Block) else found
    found = space.find(address)
    return None if isinstance(found, Block) else found


def block_at(address: int, *uses: Use) -> Block:
    """The block that starts at the address, for a call that frees."""
    found = _known.find(address)
    if not isinstance(found, Block) or found.base != address or found.use not in uses:
        raise Failure("INVALID_VALUE")
    return found


def overlapping(address: int, size: int) -> Allocation | None:
    return _known.overlapping(address, size)


def graph_block_at(address: int) -> Block:
    found = graph_blocks.find(address)
    if not isinstance(found, Block) or found.base != address:
        raise Failure("INVALID_VALUE")
    return found
