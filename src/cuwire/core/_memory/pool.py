"""What the memory resources on the driver's stream-ordered pools have in common."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from cuwire._ownership.closing import Anchor, ClosedAfterBlock, Hold, Resource
from cuwire._ownership.contexts import entered, relaxed_capture_mode
from cuwire._ownership.streams import Queue, as_queue, bound
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAOutOfMemoryError
from cuwire.bindings.checked import driver as cu
from cuwire.core._attribute import Attribute, shown
from cuwire.core._memory.buffer import Buffer, MemoryResource, checked_size
from cuwire.core._memory.buffer_base import PoolBase
from cuwire.core._protocols import DevicePointerType, IsStreamType

if TYPE_CHECKING:
    from uuid import UUID


class OwnedPool(Resource):
    __slots__ = ("handle",)

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def _free(self) -> None:
        with relaxed_capture_mode():
            cu.cuMemPoolDestroy(self.handle)


class PoolAttributes:
    """A pool's settings, and its use of memory in bytes. The pool stays for as long as this does."""

    __slots__ = ("__weakref__", "_handle", "_owned")
    __repr__ = shown
    release_threshold = Attribute(int)
    reserved_mem_current = Attribute(int)
    reserved_mem_high = Attribute(int)
    reuse_allow_internal_dependencies = Attribute(bool)
    reuse_allow_opportunistic = Attribute(bool)
    reuse_follow_event_dependencies = Attribute(bool)
    used_mem_current = Attribute(int)
    used_mem_high = Attribute(int)

    def __init__(self, handle: int, owned: Anchor | None) -> None:
        self._handle, self._owned = handle, owned

    def _read(self, name: str) -> int:
        attribute = driver.CUmemPool_attribute["CU_MEMPOOL_ATTR_" + name.upper()]
        with relaxed_capture_mode():
            return int(cu.cuMemPoolGetAttribute(self._handle, attribute))


class Pool(ClosedAfterBlock, PoolBase, MemoryResource):
    is_device_accessible = True
    _is_plain_device_memory, _outlives_contexts = False, True
    _max_size = 0
    _attributes: PoolAttributes | None = None
    _buffer_class: ClassVar[type[Buffer]] = Buffer

    @property
    def _has_own_calls(self) -> bool:
        """Whether it is of a user's subclass, which the native short cuts must not go past."""
        return type(self).allocate is not Pool.allocate or type(self).deallocate is not Pool.deallocate

    def _create(self, properties: driver.CUmemPoolProps) -> None:
        self._handle = int(cu.cuMemPoolCreate(properties))
        self._max_size = properties.maxSize
        self._owned = Anchor(OwnedPool(self._handle))

    def _borrow(self, handle: driver.CUmemoryPool) -> None:
        self._handle = int(handle)
        if self.attributes.release_threshold == 0:
            # Otherwise each synchronization hands the pool's memory back, and the next allocation is slow.
            threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            cu.cuMemPoolSetAttribute(handle, threshold, (1 << 64) - 1)

    @contextmanager
    def _in_use(self) -> Iterator[int]:
        """Gives the handle, for calls that neither disturb a capture nor are overtaken by another thread's close()."""
        with Hold(self), relaxed_capture_mode():
            yield self._handle

    def _needed_by_buffers(self) -> Anchor | None:
        return self._owned

    def _queue(self, stream: IsStreamType) -> Queue:
        return bound(as_queue(stream), self._home if self._home >= 0 else None)

    def _prepare(self, queue: Queue) -> int:
        """Readies the pool for a stream, and returns a device that can reach its memory."""
        return self._home

    def _explain(self, error: CUDAOutOfMemoryError, size: int) -> CUDAOutOfMemoryError:
        from cuwire.core._memory.shortage import explained

        return explained(error, size, self.device_id, self._handle, self._max_size)

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType) -> None:
        queue = self._queue(stream)
        if pointer := int(driver.CUdeviceptr(ptr)):
            with entered(queue.context):
                if self._is_mapped:
                    self._free_mapped(pointer, queue)
                else:
                    cu.cuMemFreeAsync(pointer, queue.handle)

    def _free_mapped(self, pointer: int, queue: Queue) -> None:
        raise NotImplementedError

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Gives unused memory back to the system."""
        with self._in_use() as handle:
            cu.cuMemPoolTrimTo(handle, checked_size(min_bytes_to_keep))

    def close(self) -> None:
        """Stops allocating, and destroys the pool if it is ours. Its buffers stay valid."""
        super().close()

    def _free(self) -> None:
        self._owned = self._attributes = None

    @property
    def handle(self) -> driver.CUmemoryPool:
        return driver.CUmemoryPool(0 if self._closed else self._handle)

    @property
    def attributes(self) -> PoolAttributes:
        with Hold(self):
            if self._attributes is None:
                self._attributes = PoolAttributes(self._handle, self._owned)
            return self._attributes

    @property
    def is_handle_owned(self) -> bool:
        return self._owned is not None and not self.is_closed

    @property
    def is_ipc_enabled(self) -> bool:
        return False

    @property
    def is_mapped(self) -> bool:
        """Whether it is another process's pool."""
        return self._is_mapped and not self.is_closed

    @property
    def uuid(self) -> UUID | None:
        """What names a shared pool in every process."""
        return None
