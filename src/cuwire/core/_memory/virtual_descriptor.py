"""What one process gives another to share virtual memory."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Self, SupportsInt

from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop.ipc import IPCAllocationHandle, IPCBufferDescriptor, bytes_of, from_bytes
from cuwire.core._memory import mappings
from cuwire.core._memory.mappings import Physical
from cuwire.core._memory.memory_resource import checked_size
from cuwire.core._memory.virtual_options import FABRIC, HANDLE_TYPES, Plan
from cuwire.core.typing import VirtualMemoryHandleType

Handle = IPCAllocationHandle | bytes
PART = struct.Struct("<Q64s")  # an allocation's size, and its fabric handle if it has one


class VirtualMemoryDescriptor(IPCBufferDescriptor):
    """A handle for each of a buffer's allocations. Files keep their memory alive, and need multiprocessing."""

    __slots__ = ("_files",)
    _files: tuple[IPCAllocationHandle, ...]

    @classmethod
    def _of(cls, handles: Sequence[Handle], sizes: Sequence[int], size: int) -> Self:
        fabric = [handle if isinstance(handle, bytes) else b"" for handle in handles]
        self = cls._describe(b"".join(map(PART.pack, sizes, fabric)), size)
        self._files = tuple(handle for handle in handles if not isinstance(handle, bytes))
        return self

    @classmethod
    def from_fds(cls, fds: Iterable[SupportsInt], sizes: Iterable[int], *, size: int | None = None) -> Self:
        """For file descriptors that came some other way. They stay the caller's."""
        given, lengths = list(fds), list(map(checked_size, sizes))
        if len(given) != len(lengths) or not all(lengths):
            raise ValueError(f"each of the {len(given)} file descriptors needs a size above 0, got {lengths}")
        size = sum(lengths) if size is None else checked_size(size)
        if size > sum(lengths):
            raise ValueError(f"size is {size}, and the allocations have only {sum(lengths)} bytes")
        return cls._of([IPCAllocationHandle._duplicate(each) for each in given], lengths, size)

    def _parts(self) -> list[tuple[int, bytes]]:
        return list(PART.iter_unpack(self._open()[1]))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for size, _ in self._parts())

    @property
    def handles(self) -> tuple[Handle, ...]:
        return self._files or tuple(fabric for _, fabric in self._parts())

    @property
    def fds(self) -> tuple[int, ...]:
        """They stay open while this descriptor lives."""
        return tuple(map(int, self._files))

    @property
    def handle_type(self) -> VirtualMemoryHandleType:
        is_fabric = any(any(fabric) for _, fabric in self._parts())
        return VirtualMemoryHandleType.FABRIC if is_fabric else VirtualMemoryHandleType.POSIX_FD

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._sealed, self._files, self.size)


def _restore(sealed: bytes, files: tuple[IPCAllocationHandle, ...], size: int) -> VirtualMemoryDescriptor:
    descriptor = VirtualMemoryDescriptor._init(sealed, size)
    descriptor._files = files
    return descriptor


def export(address: int, size: int, plan: Plan) -> VirtualMemoryDescriptor:
    parts = [mapping.physical for mapping in mappings.covering(address, size)]
    if size and not parts:
        raise RuntimeError("only what a VirtualMemoryResource allocated can be shared through it")
    if any(part.is_imported for part in parts):
        raise RuntimeError("imported virtual memory can't be exported again: pass on the descriptor that it came with")
    adopt: Any = bytes_of if plan.handle_type == FABRIC else IPCAllocationHandle._adopt
    handles = [adopt(cu.cuMemExportToShareableHandle(part.handle, plan.handle_type, 0)) for part in parts]
    return VirtualMemoryDescriptor._of(handles, [part.size for part in parts], size)


def map_descriptor(descriptor: VirtualMemoryDescriptor, plan: Plan) -> int:
    sizes, handles = descriptor.sizes, descriptor.handles
    if not sizes:
        return 0
    if HANDLE_TYPES[descriptor.handle_type] != plan.handle_type:
        raise ValueError(f"the descriptor needs a resource with handle_type='{descriptor.handle_type}'")
    if plan.handle_type != FABRIC and len(descriptor._files) != len(sizes):
        raise ValueError(
            f"the IPC descriptor is damaged: it has {len(descriptor._files)} handles for {len(sizes)} sizes"
        )
    with ExitStack() as stack:
        parts = [stack.enter_context(_import(handle, size, plan)) for handle, size in zip(handles, sizes, strict=True)]
        for part in parts:
            location = cu.cuMemGetAllocationPropertiesFromHandle(part.handle).location
            if (location.type, location.id) != plan.place:
                raise ValueError(f"the memory is on device {location.id}, and the resource on device {plan.place[1]}")
        try:
            return mappings.map_anywhere(parts, plan)
        except CUDAError as error:
            raise type(error)(f"{error} The sizes {sizes} must be those of the allocations.", error.status) from None


def _import(handle: Handle, size: int, plan: Plan) -> Physical:
    if isinstance(handle, bytes):
        fabric = from_bytes(driver.CUmemFabricHandle, handle)
        imported = cu.cuMemImportFromShareableHandle(fabric.getPtr(), FABRIC)
    else:
        handle._check_open()
        imported = cu.cuMemImportFromShareableHandle(handle.handle, plan.handle_type)
    return Physical(imported, size, plan, is_imported=True)
