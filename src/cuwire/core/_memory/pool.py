"""What the memory resources on the driver's stream-ordered pools have in common."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from cuwire._native.buffers import PoolBase
from cuwire._native.resources import Hold, Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAOutOfMemoryError
from cuwire.bindings.checked import driver as cu
from cuwire.core import _lookup, _queues
from cuwire.core._memory.buffer import Buffer, MemoryResource
from cuwire.core._protocols import DevicePointerType, IsStreamType
from cuwire.core._resource import Resource, raise_closed
from cuwire.core._stream import as_queue

if TYPE_CHECKING:
    from uuid import UUID

ON_DEVICE, ON_HOST, ON_NUMA_NODE, ON_NEAREST_NODE = 1, 2, 3, 4  # CUmemLocationType
PINNED, MANAGED = 1, 2
NO_ACCESS, READ_ONLY, READ_WRITE = 0, 1, 3
POSIX_FILE_DESCRIPTOR = 1


def on_device(number: int) -> driver.CUmemLocation:
    return driver.CUmemLocation(type=ON_DEVICE, id=number)


def access_for(device: int, flags: int) -> driver.CUmemAccessDesc:
    return driver.CUmemAccessDesc(location=on_device(device), flags=flags)


def nearest_node() -> int:
    """The host's NUMA node that is closest to the current device."""
    return max(_lookup.device_object(_lookup.device_number(None)).properties.host_numa_id, 0)


class OwnedPool(Resource):
    __slots__ = ("handle",)

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def _free(self) -> None:
        with _lookup.undisturbed(0):
            cu.cuMemPoolDestroy(self.handle)


class PoolAttributes:
    """A pool's settings, and its use of memory in bytes."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def _get(self, name: str) -> int:
        attribute = driver.CUmemPool_attribute["CU_MEMPOOL_ATTR_" + name]
        with self._pool._in_use() as handle:
            return int(cu.cuMemPoolGetAttribute(handle, attribute))

    def __repr__(self) -> str:
        names = sorted(name for name in vars(PoolAttributes) if not name.startswith("_"))
        return f"PoolAttributes({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    @property
    def reuse_follow_event_dependencies(self) -> bool:
        return bool(self._get("REUSE_FOLLOW_EVENT_DEPENDENCIES"))

    @property
    def reuse_allow_opportunistic(self) -> bool:
        return bool(self._get("REUSE_ALLOW_OPPORTUNISTIC"))

    @property
    def reuse_allow_internal_dependencies(self) -> bool:
        return bool(self._get("REUSE_ALLOW_INTERNAL_DEPENDENCIES"))

    @property
    def release_threshold(self) -> int:
        return self._get("RELEASE_THRESHOLD")

    @property
    def reserved_mem_current(self) -> int:
        return self._get("RESERVED_MEM_CURRENT")

    @property
    def reserved_mem_high(self) -> int:
        return self._get("RESERVED_MEM_HIGH")

    @property
    def used_mem_current(self) -> int:
        return self._get("USED_MEM_CURRENT")

    @property
    def used_mem_high(self) -> int:
        return self._get("USED_MEM_HIGH")


class Pool(PoolBase, MemoryResource):
    _is_plain_device_memory, _outlives_contexts = False, True
    _max_size = 0
    _buffer_class: ClassVar[type[Buffer]] = Buffer

    @property
    def _has_own_calls(self) -> bool:
        """Whether it is of a user's subclass, which the native short cuts must not go past."""
        return type(self).allocate is not Pool.allocate or type(self).deallocate is not Pool.deallocate

    def _create(self, properties: driver.CUmemPoolProps) -> None:
        self._handle = int(cu.cuMemPoolCreate(properties))
        self._max_size = properties.maxSize
        self._owned = OwnedPool(self._handle)

    def _borrow(self, handle: driver.CUmemoryPool) -> None:
        self._handle = int(handle)
        if self.attributes.release_threshold == 0:
            # Otherwise each synchronization hands the pool's memory back, and the next allocation is slow.
            threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            cu.cuMemPoolSetAttribute(handle, threshold, (1 << 64) - 1)

    def _open_handle(self) -> int:
        return self._handle or raise_closed(self)

    @contextmanager
    def _in_use(self) -> Iterator[int]:
        """Gives the handle, for calls that neither disturb a capture nor are overtaken by another thread's close()."""
        try:
            hold = nullcontext() if self._owned is None else Hold(self._owned)
        except RuntimeError:
            raise_closed(self)
        with hold, _lookup.undisturbed(0):
            yield self._open_handle()

    def _hold_for_buffer(self) -> object:
        return None if self._owned is None or self._owned._closed else Hold(self._owned)

    def _queue(self, stream: IsStreamType) -> Queue:
        return _queues.bound(as_queue(stream), self._home if self._home >= 0 else None)

    def _prepare(self, queue: Queue) -> int:
        """Readies the pool for a stream, and returns a device that can reach its memory."""
        return self._home

    def _refuse(self) -> NoReturn:
        self._open_handle()
        raise TypeError("a mapped memory resource can't allocate: only the process that created the pool can")

    def _explain(self, error: CUDAOutOfMemoryError, size: int) -> CUDAOutOfMemoryError:
        from cuwire.core._memory.shortage import explained

        return explained(error, size, self.device_id, self._handle, self._max_size)

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType) -> None:
        queue = self._queue(stream)
        if pointer := int(driver.CUdeviceptr(ptr)):
            with _lookup.entered(queue.context):
                if self._is_mapped:
                    self._free_mapped(pointer, queue)
                else:
                    cu.cuMemFreeAsync(pointer, queue.handle)

    def _free_mapped(self, pointer: int, queue: Queue) -> None:
        raise NotImplementedError

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Gives unused memory back to the system."""
        with self._in_use() as handle:
            cu.cuMemPoolTrimTo(handle, min_bytes_to_keep)

    def close(self) -> None:
        """Stops allocating, and destroys the pool if it is ours. Its buffers stay valid."""
        self._handle = 0
        if self._owned is not None:
            self._owned.close()

    def __enter__(self) -> Self:
        self._open_handle()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def is_closed(self) -> bool:
        return self._handle == 0

    @property
    def handle(self) -> driver.CUmemoryPool:
        return driver.CUmemoryPool(self._handle)

    @property
    def attributes(self) -> PoolAttributes:
        return PoolAttributes(self)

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

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} belongs to this process, and can't be copied or pickled")

    @property
    def is_device_accessible(self) -> bool:
        return True
