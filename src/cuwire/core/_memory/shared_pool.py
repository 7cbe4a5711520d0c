"""Pools that other processes can map, and the buffers that they import from them."""

from __future__ import annotations

import struct
import threading
import weakref
from collections import Counter
from typing import TYPE_CHECKING, Any, Self, SupportsInt, cast

from cuwire._ownership.closing import Anchor
from cuwire._ownership.contexts import entered, relaxed_capture_mode
from cuwire._ownership.streams import EventBase, Queue, mark, wait
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.buffer import Buffer, checked_size
from cuwire.core._memory.locations import PINNED, POSIX_FILE_DESCRIPTOR
from cuwire.core._memory.pointers import pointer_facts
from cuwire.core._memory.pool import OwnedPool, Pool
from cuwire.core._protocols import IsStreamType
from cuwire.core._stream import default_stream

if TYPE_CHECKING:
    from uuid import UUID

    from cuwire.core._interop.ipc import IPCAllocationHandle, IPCBufferDescriptor

EXPORT = struct.Struct("<64sQ")  # the driver's data, and the buffer's size

# The driver gives a buffer that is imported again the same address, and one free ends both. So we count.
_lock = threading.RLock()
_open_pools: Counter[int] = Counter()
_undestroyed_pools: Counter[int] = Counter()
_imports: dict[int, _Import] = {}
_registry: weakref.WeakValueDictionary[UUID, SharedPool] = weakref.WeakValueDictionary()


class _Import:
    def __init__(self, content: bytes, pool: object) -> None:
        self.content, self.count = content, 0
        self.pool = pool  # an imported pool can't be destroyed before its buffers
        self.last_uses: list[EventBase] = []  # on the streams of those that were closed


class _ImportedPool(OwnedPool):
    """The driver counts these too, but refuses to destroy any while another has buffers. So the last destroys all."""

    __slots__ = ()

    def __init__(self, handle: int) -> None:
        super().__init__(handle)
        _open_pools[handle] += 1
        _undestroyed_pools[handle] += 1

    def _free(self) -> None:
        with _lock:
            _open_pools[self.handle] -= 1
            if not _open_pools[self.handle]:
                del _open_pools[self.handle]
                for _ in range(_undestroyed_pools.pop(self.handle)):
                    super()._free()


class SharedPool(Pool):
    is_host_accessible: bool
    _uuid: UUID | None = None
    _allocation_handle: IPCAllocationHandle | None = None

    def _create_pinned(self, location: driver.CUmemLocation, ipc_enabled: bool, max_size: int) -> None:
        handle_types, max_size = POSIX_FILE_DESCRIPTOR if ipc_enabled else 0, checked_size(max_size)
        self._create(
            driver.CUmemPoolProps(allocType=PINNED, handleTypes=handle_types, location=location, maxSize=max_size)
        )
        if ipc_enabled:
            from uuid import uuid4

            from cuwire.core._interop.ipc import IPCAllocationHandle

            descriptor = cu.cuMemPoolExportToShareableHandle(self._handle, POSIX_FILE_DESCRIPTOR, 0)
            self._share(IPCAllocationHandle._adopt(descriptor, uuid4(), self.is_host_accessible))

    def _share(self, handle: IPCAllocationHandle) -> None:
        from multiprocessing import reduction

        self._allocation_handle, self._uuid = handle, handle.uuid
        reduction.register(type(self), _send)

    @classmethod
    def _map(cls, given: SupportsInt, place: int) -> Self:
        """`place` is the number of the device, or of the host's node."""
        from cuwire.core._interop.ipc import IPCAllocationHandle

        handle = IPCAllocationHandle._duplicate(given)
        cls._check_kind(handle._is_of_host)
        with _lock:
            if handle.uuid is not None and (known := cls._registered(handle.uuid)) is not None:
                return known
            self = cls.__new__(cls)
            self._set_place(place)
            with relaxed_capture_mode(self._queue(default_stream()).context):
                self._handle = int(cu.cuMemPoolImportFromShareableHandle(handle.handle, POSIX_FILE_DESCRIPTOR, 0))
            self._owned, self._is_mapped = Anchor(_ImportedPool(self._handle)), True
            self._share(handle)
            return self if handle.uuid is None else self.register(handle.uuid)

    @classmethod
    def _check_kind(cls, is_of_host: bool | None) -> None:
        if is_of_host not in (None, cls.is_host_accessible):
            kind = "PinnedMemoryResource" if is_of_host else "DeviceMemoryResource"
            raise TypeError(f"the handle is of a {kind}'s pool, so a {cls.__name__} can't map it")

    def _set_place(self, place: int) -> None:
        raise NotImplementedError

    def _how_to_map(self) -> tuple[Any, ...]:
        """A function, and what it takes before the allocation handle."""
        raise NotImplementedError

    @classmethod
    def _registered(cls, uuid: UUID) -> Self | None:
        known = _registry.get(uuid)
        return None if known is None or known.is_closed else cast("Self", known)

    @classmethod
    def from_registry(cls, uuid: UUID) -> Self:
        """The resource that was registered under this UUID, as each is that multiprocessing brings to a process."""
        known = cls._registered(uuid)
        if known is None:
            raise RuntimeError(
                f"Memory resource {uuid} was not found: send it here through multiprocessing, and keep it"
            )
        return known

    def register(self, uuid: UUID) -> Self:
        """Lets from_registry(), and so unpickling, find it while it lives. Returns any that has this UUID already."""
        self._check_shared()
        with _lock:
            if (known := self._registered(uuid)) is not None:
                return known
            if self._uuid not in (None, uuid):
                raise ValueError(f"the memory resource can't be registered as {uuid}: its UUID is {self._uuid}")
            _registry[uuid] = self
            self._uuid = self.allocation_handle._uuid = uuid
        return self

    def _check_shared(self) -> None:
        self._check_open()
        if self._allocation_handle is None:
            raise RuntimeError("the memory resource is not IPC-enabled: create it with the option ipc_enabled=True")

    @property
    def allocation_handle(self) -> IPCAllocationHandle:
        """What another process gives to from_allocation_handle()."""
        self._check_shared()
        assert self._allocation_handle is not None
        return self._allocation_handle

    @property
    def uuid(self) -> UUID | None:
        return self._uuid

    @property
    def is_ipc_enabled(self) -> bool:
        return self._allocation_handle is not None

    def _free(self) -> None:
        self._allocation_handle = self._uuid = None
        super()._free()

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain pickle can't carry a file descriptor, so it only names the resource."""
        self._check_shared()
        return SharedPool.from_registry, (self._uuid,)

    def _export(self, pointer: int, size: int) -> IPCBufferDescriptor:
        from cuwire.core._interop.ipc import IPCBufferDescriptor, bytes_of

        if pointer in _imports:  # the driver exports only from the pool's own process
            return IPCBufferDescriptor._describe(_imports[pointer].content, size)
        self._check_shared()
        data = bytes_of(cu.cuMemPoolExportPointer(pointer)) if size else b""
        return IPCBufferDescriptor._describe(EXPORT.pack(data, size), size)

    def _import(self, descriptor: IPCBufferDescriptor, stream: IsStreamType) -> Buffer:
        from cuwire.core._interop.ipc import IPCBufferDescriptor, from_bytes

        if type(descriptor) is not IPCBufferDescriptor:
            raise TypeError("the descriptor is of virtual memory, so a VirtualMemoryResource must import it")
        self._check_shared()
        queue, (_, content) = self._queue(stream), descriptor._open()
        (data, size), pointer = EXPORT.unpack(content), 0
        with self._in_use(), _lock, entered(queue.context):
            device = self._prepare(queue)
            if size:
                pointer = self._import_pointer(from_bytes(driver.CUmemPoolPtrExportData, data))
                _imports.setdefault(pointer, _Import(content, self._owned)).count += 1
        buffer = Buffer._wrap(pointer, size, self, queue, device)
        if self.allocation_handle._is_of_host is None and (facts := pointer_facts(pointer)).is_known:
            self._check_kind(facts.is_host_accessible)
        return buffer

    def _import_pointer(self, data: driver.CUmemPoolPtrExportData) -> int:
        try:
            return int(cu.cuMemPoolImportPointer(self._handle, data))
        except CUDAError as error:
            cause = "The buffer must be of this pool, and still open in the process that allocated it."
            if not self._is_mapped:
                cause = "This process created the pool, so it has the buffer already."
            raise type(error)(f"{error} {cause}", error.status) from None

    def _is_imported(self, pointer: int, size: int) -> bool:
        return self._is_mapped

    def _free_mapped(self, pointer: int, queue: Queue) -> None:
        with _lock:
            entry = _imports.get(pointer)
            if entry is not None:
                entry.last_uses.append(mark(queue))
                while entry.last_uses and entry.last_uses[0]._has_passed():
                    del entry.last_uses[0]
                entry.count -= 1
                if entry.count:
                    return
                for last_use in _imports.pop(pointer).last_uses:
                    wait(queue, last_use)
            cu.cuMemFreeAsync(pointer, queue.handle)


def _send(pool: SharedPool) -> tuple[Any, ...]:
    function, *arguments = pool._how_to_map()
    return function, (*arguments, pool.allocation_handle)
