"""What one process gives another to share a pool, a buffer or an event.

The driver trusts such bytes, so ours carry a format version and a checksum. Damage is reported at the import and not
while unpickling, which would kill a worker that could have handled it.
"""

from __future__ import annotations

import copy
import ctypes
import os
import struct
import zlib
from multiprocessing import reduction, resource_sharer
from typing import Any, Self, SupportsIndex, SupportsInt, TypeVar
from uuid import UUID

from cuwire._ownership.closing import NoConstructor, Resource
from cuwire.bindings import driver

Opaque = TypeVar("Opaque", driver.CUmemPoolPtrExportData, driver.CUipcEventHandle, driver.CUmemFabricHandle)
FORMAT = 1
OPAQUE_SIZE = 64
MAX_SIZE = 16 << 20  # virtual memory takes 72 bytes for each allocation
SEAL = struct.Struct("<BI")  # the format, and the checksum
OFFSET = struct.Struct("<Q")


def bytes_of(opaque: Any) -> bytes:
    return ctypes.string_at(opaque.getPtr(), OPAQUE_SIZE)


def from_bytes(cls: type[Opaque], content: bytes) -> Opaque:
    opaque = cls()
    ctypes.memmove(opaque.getPtr(), content[:OPAQUE_SIZE], min(len(content), OPAQUE_SIZE))
    return opaque


def _seal(content: bytes, detail: object) -> bytes:
    return SEAL.pack(FORMAT, zlib.crc32(content + repr(detail).encode())) + content


def _unseal(sealed: bytes, detail: object) -> bytes:
    is_plausible = isinstance(sealed, bytes) and len(sealed) <= MAX_SIZE and isinstance(detail, int)
    if not is_plausible or _seal(sealed[SEAL.size :], detail) != sealed:
        raise ValueError("the IPC descriptor is truncated or damaged, or is from another version of cuwire")
    return sealed[SEAL.size :]


class _Descriptor(NoConstructor):
    __slots__ = ("_detail", "_sealed")
    _sealed: bytes
    _detail: int  # a fact about what it names, which the checksum covers too

    @classmethod
    def _init(cls, sealed: bytes, detail: int) -> Self:
        self = cls.__new__(cls)
        self._sealed, self._detail = sealed, detail
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self._init, (self._sealed, self._detail)

    def __eq__(self, other: object) -> bool:
        return self.__reduce__() == other.__reduce__() if isinstance(other, _Descriptor) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._sealed)


class IPCEventDescriptor(_Descriptor):
    """Names an event for as long as its process keeps it open. It can be pickled."""

    __slots__ = ()
    _made_by = "Event.ipc_descriptor"

    @classmethod
    def _describe(cls, handle: driver.CUipcEventHandle, is_blocking: bool) -> Self:
        return cls._init(_seal(bytes_of(handle), is_blocking), is_blocking)

    def _open(self) -> tuple[driver.CUipcEventHandle, bool]:
        return from_bytes(driver.CUipcEventHandle, _unseal(self._sealed, self._detail)), bool(self._detail)


class IPCBufferDescriptor(_Descriptor):
    """Names a pool's buffer, or a slice of one, for as long as its process keeps it open. It can be pickled."""

    __slots__ = ()
    _made_by = "Buffer.ipc_descriptor"

    @classmethod
    def _describe(cls, content: bytes, size: int, offset: int = 0) -> Self:
        """`content` is about the whole buffer, of which this is `size` bytes at `offset`."""
        return cls._init(_seal(OFFSET.pack(offset) + content, size), size)

    def _open(self) -> tuple[int, bytes]:
        """The offset and the content."""
        content = _unseal(self._sealed, self._detail)
        return OFFSET.unpack_from(content)[0], content[OFFSET.size :]

    def _part(self, offset: int, size: int) -> Self:
        part = copy.copy(self)
        part._sealed, part._detail = _seal(OFFSET.pack(offset) + self._open()[1], size), size
        return part

    @property
    def size(self) -> int:
        return self._detail


class IPCAllocationHandle(Resource, NoConstructor):
    """A file descriptor for a pool or for virtual memory. multiprocessing can send it, and plain pickle can't."""

    __slots__ = ("_descriptor", "_is_of_host", "_uuid")
    _descriptor: int
    _uuid: UUID | None
    _is_of_host: bool | None  # a bare file descriptor doesn't say
    _made_by = "a memory resource's allocation_handle"

    @classmethod
    def _adopt(cls, descriptor: int, uuid: UUID | None = None, is_of_host: bool | None = None) -> Self:
        os.set_inheritable(descriptor, False)
        self = cls.__new__(cls)
        self._descriptor, self._uuid, self._is_of_host = descriptor, uuid, is_of_host
        return self

    @classmethod
    def _duplicate(cls, given: SupportsInt | SupportsIndex) -> Self:
        if not isinstance(given, IPCAllocationHandle):
            return cls._adopt(os.dup(int(given)))
        given._check_open()
        return cls._adopt(os.dup(given._descriptor), given._uuid, given._is_of_host)

    def _free(self) -> None:
        os.close(self._descriptor)

    @property
    def handle(self) -> int:
        """-1 once closed."""
        return -1 if self._closed else self._descriptor

    @property
    def uuid(self) -> UUID | None:
        """Its pool's."""
        return self._uuid

    def __int__(self) -> int:
        if self._closed:
            raise ValueError("the IPCAllocationHandle is closed")
        return self._descriptor


def _send_handle(handle: IPCAllocationHandle) -> tuple[Any, ...]:
    handle._check_open()
    # A new process inherits its arguments' descriptors only after they were pickled, by when virtual memory's are gone.
    courier = resource_sharer.DupFd if handle.uuid is None else reduction.DupFd
    return _receive_handle, (courier(handle.handle), handle.uuid, handle._is_of_host)


def _receive_handle(courier: Any, uuid: UUID | None, is_of_host: bool | None) -> IPCAllocationHandle:
    return IPCAllocationHandle._adopt(courier.detach(), uuid, is_of_host)


reduction.register(IPCAllocationHandle, _send_handle)
