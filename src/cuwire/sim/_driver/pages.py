"""Memory that can be mapped at several addresses, and in several processes."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import weakref
from collections.abc import Sequence
from contextlib import suppress

from cuwire.sim._driver.state import Failure, need

PAGE = mmap.PAGESIZE
NO_ACCESS, READ_ONLY, READ_WRITE = 0, 1, 3  # the same to mmap() and to the driver
MAP_FIXED, MAP_NORESERVE = 0x10, 0x4000
CLOSE_ON_EXEC = 1
PUNCH_HOLE = 3  # and keep the file's size
HEADER = struct.Struct("16s16s4q")  # what kind of thing the file is, a token, and facts about it
KINDS = (b"allocation", b"event", b"memory", b"pool")
NAME = struct.Struct("16s3q24x")  # the token, a process, its descriptor, and an offset

# Python's own mmap can't choose the address, and holds a descriptor for each mapping.
_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_long
_libc.mmap.argtypes = [ctypes.c_ulong, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.fallocate.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_long, ctypes.c_long]


def _map(address: int, size: int, access: int, flags: int, descriptor: int = -1, offset: int = 0) -> int:
    mapped: int = _libc.mmap(address, size, access, flags | (MAP_FIXED if address else 0), descriptor, offset)
    need(mapped != -1, "OUT_OF_MEMORY")
    return mapped


def blank(address: int, size: int, access: int = NO_ACCESS) -> int:
    """Replaces what is at the address with private zeros. Address 0 finds a free range."""
    return _map(address, size, access, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)


def whole_pages(size: int) -> int:
    return size + -size % PAGE


class SharedFile:
    """A file in memory, whose pages take room once they are touched. Its first page describes it."""

    def __init__(self, descriptor: int, kind: str) -> None:
        self.descriptor, self.end = descriptor, PAGE
        weakref.finalize(self, os.close, descriptor).atexit = False
        header = b""
        with suppress(OSError):
            header = os.pread(descriptor, HEADER.size, 0)
        found, self.token, *self.facts = HEADER.unpack(header.ljust(HEADER.size))
        need(found.rstrip(b"\0") == kind.encode(), "NOT_SUPPORTED" if found.rstrip(b"\0") in KINDS else "UNKNOWN")

    @classmethod
    def create(cls, kind: str, facts: Sequence[int] = (0, 0, 0, 0)) -> SharedFile:
        # conda-forge's Python has no os.memfd_create.
        descriptor = _libc.memfd_create(f"cuwire simulated {kind}".encode(), CLOSE_ON_EXEC)
        need(descriptor >= 0, "OUT_OF_MEMORY")
        os.write(descriptor, HEADER.pack(kind.encode(), os.urandom(16), *facts))
        return cls(descriptor, kind)

    @classmethod
    def from_descriptor(cls, descriptor: int, kind: str) -> SharedFile:
        try:
            return cls(os.dup(descriptor), kind)
        except (OSError, OverflowError):
            raise Failure("UNKNOWN") from None

    @classmethod
    def from_name(cls, name: bytes, kind: str, status: str = "INVALID_VALUE") -> tuple[SharedFile, int]:
        """It is there for as long as the process that named it has it open."""
        token, process, descriptor, offset = NAME.unpack(name)
        need(process != os.getpid(), "INVALID_CONTEXT")
        path = f"/proc/{process}/fd/{descriptor}"
        try:
            need(os.readlink(path).startswith("/memfd:cuwire"), status)  # a damaged name opens nothing else
            file = cls(os.open(path, os.O_RDWR), kind)
        except OSError:
            raise Failure(status) from None
        need(file.token == token and offset >= PAGE, status)
        return file, offset

    def name(self, offset: int) -> bytes:
        """For a handle that is plain bytes, and so can't carry a descriptor."""
        return NAME.pack(self.token, os.getpid(), self.descriptor, offset)

    def grow(self, size: int) -> int:
        """The offset of new pages. Only the process that created the file may add to it."""
        offset, self.end = self.end, self.end + whole_pages(size)
        os.ftruncate(self.descriptor, self.end)
        return offset

    def erase(self, offset: int, size: int) -> None:
        _libc.fallocate(self.descriptor, PUNCH_HOLE, offset, whole_pages(size))

    def map_at(self, address: int, size: int, offset: int, access: int = READ_WRITE) -> None:
        _map(address, size, access, mmap.MAP_SHARED, self.descriptor, offset)

    def read(self, layout: struct.Struct, offset: int) -> tuple[int, ...]:
        return layout.unpack(os.pread(self.descriptor, layout.size, offset).ljust(layout.size, b"\0"))

    def write(self, layout: struct.Struct, offset: int, *values: int) -> None:
        os.pwrite(self.descriptor, layout.pack(*values), offset)
