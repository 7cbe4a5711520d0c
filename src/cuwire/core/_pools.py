"""Memory resources on the driver's stream-ordered pools."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, SupportsIndex

from cuwire._native.resources import Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAOutOfMemoryError
from cuwire.bindings.checked import driver as cu
from cuwire.core import _keep_alive, _lookup, _queues
from cuwire.core._buffer import Buffer, MemoryResource, checked_size
from cuwire.core._options import as_options
from cuwire.core._resource import Resource, raise_closed
from cuwire.core._stream import as_queue
from cuwire.core.typing import DevicePointerType, IsStreamType

ON_DEVICE, ON_HOST, ON_NUMA_NODE = 1, 2, 3  # CUmemLocationType
PINNED, POSIX_FILE_DESCRIPTOR, READ_WRITE = 1, 1, 3


@dataclass
class DeviceMemoryResourceOptions:
    ipc_enabled: bool = False
    max_size: int = 0  # in bytes; 0 leaves it to the driver


@dataclass
class PinnedMemoryResourceOptions:
    ipc_enabled: bool = False
    max_size: int = 0
    numa_id: int | None = None


class _OwnedPool(Resource):
    __slots__ = ("handle",)

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def _free(self) -> None:
        with _lookup.undisturbed(0):
            cu.cuMemPoolDestroy(self.handle)  # the driver waits for the last of its buffers


class PoolAttributes:
    """A pool's settings, and its use of memory in bytes."""

    def __init__(self, pool: _Pool) -> None:
        self._pool = pool

    def _get(self, name: str) -> int:
        attribute = driver.CUmemPool_attribute["CU_MEMPOOL_ATTR_" + name]
        return int(cu.cuMemPoolGetAttribute(self._pool._open_handle(), attribute))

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


class _Pool(MemoryResource):
    _handle = 0
    _owned: _OwnedPool | None = None
    _ipc_enabled = False

    def _create(self, location: driver.CUmemLocation, ipc_enabled: bool, max_size: int) -> None:
        handle_types = POSIX_FILE_DESCRIPTOR if ipc_enabled else 0
        props = driver.CUmemPoolProps(allocType=PINNED, handleTypes=handle_types, location=location, maxSize=max_size)
        self._handle = int(cu.cuMemPoolCreate(props))
        self._owned, self._ipc_enabled = _OwnedPool(self._handle), bool(ipc_enabled)

    def _borrow(self, handle: driver.CUmemoryPool) -> None:
        self._handle = int(handle)
        if self.attributes.release_threshold == 0:
            # Otherwise each synchronization hands the pool's memory back, and the next allocation is slow.
            threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            cu.cuMemPoolSetAttribute(handle, threshold, (1 << 64) - 1)

    def _open_handle(self) -> int:
        return self._handle or raise_closed(self)

    def _queue(self, stream: IsStreamType) -> Queue:
        return _queues.bound(as_queue(stream), self.device_id if self.device_id >= 0 else None)

    def _prepare(self, queue: Queue) -> int:
        """Readies the pool for a stream, and returns a device that can reach its memory."""
        return self.device_id

    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer:
        """The memory may be used by later work on the stream."""
        size, pool, queue = checked_size(size), self._open_handle(), self._queue(stream)
        _keep_alive.sweep()
        with _lookup.undisturbed(queue.context):
            device = self._prepare(queue)
            try:
                pointer = int(cu.cuMemAllocFromPoolAsync(size, pool, queue.handle)) if size else 0
            except CUDAOutOfMemoryError as error:
                raise CUDAOutOfMemoryError(f"{error} {self._usage(size)}", error.status) from None
        return Buffer._wrap(pointer, size, self, queue, device)

    def _usage(self, size: int) -> str:
        used, reserved = self.attributes.used_mem_current, self.attributes.reserved_mem_current
        text = f"The request was for {size:,} bytes. The pool has {used:,} in use of {reserved:,} reserved"
        if self.device_id < 0:
            return text + "."
        with _lookup.entered(_lookup.context_for(self.device_id)):
            return text + ", and device {} has {:,} free of {:,}.".format(self.device_id, *cu.cuMemGetInfo())

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType) -> None:
        queue = self._queue(stream)
        if int(driver.CUdeviceptr(ptr)):
            with _lookup.entered(queue.context):
                cu.cuMemFreeAsync(ptr, queue.handle)  # type: ignore[arg-type]

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Gives unused memory back to the system."""
        cu.cuMemPoolTrimTo(self._open_handle(), min_bytes_to_keep)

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
        return self._owned is not None

    @property
    def is_ipc_enabled(self) -> bool:
        return self._ipc_enabled

    @property
    def is_device_accessible(self) -> bool:
        return True


class DeviceMemoryResource(_Pool):
    """Device memory: from the device's current pool, or with options from a new one."""

    _is_plain_device_memory = True

    def __init__(
        self, device_id: SupportsIndex, options: DeviceMemoryResourceOptions | Mapping[str, Any] | None = None
    ) -> None:
        self._device = _lookup.device_number(device_id)
        with _lookup.undisturbed(_lookup.context_for(self._device)):
            if options is None:
                self._borrow(cu.cuDeviceGetMemPool(self._device))
            else:
                chosen = as_options(DeviceMemoryResourceOptions, options)
                location = driver.CUmemLocation(type=ON_DEVICE, id=self._device)
                self._create(location, chosen.ipc_enabled, chosen.max_size)

    @property
    def device_id(self) -> int:
        return self._device

    @property
    def is_host_accessible(self) -> bool:
        return False


class PinnedMemoryResource(_Pool):
    """Page-locked host memory: from the host's current pool, or with options from a new one."""

    def __init__(self, options: PinnedMemoryResourceOptions | Mapping[str, Any] | None = None) -> None:
        chosen = as_options(PinnedMemoryResourceOptions, options)
        if chosen.numa_id is not None and chosen.numa_id < 0:
            raise ValueError(f"numa_id must be at least 0, got {chosen.numa_id}")
        self._readers: set[int] = set()
        self._numa_id = -1 if chosen.numa_id is None else chosen.numa_id
        with _lookup.undisturbed(_lookup.ambient_context()):
            properties = _lookup.device_object(int(cu.cuCtxGetDevice())).properties
            if self._numa_id < 0 and (chosen.ipc_enabled or not properties.host_memory_pools_supported):
                self._numa_id = max(properties.host_numa_id, 0)  # sharing, and CUDA 12, need a node
            location = driver.CUmemLocation(type=ON_HOST if self._numa_id < 0 else ON_NUMA_NODE)
            location.id = max(self._numa_id, 0)
            if options is None and self._numa_id < 0:
                self._borrow(cu.cuMemGetMemPool(location, PINNED))
            else:
                self._create(location, chosen.ipc_enabled, chosen.max_size)

    def _prepare(self, queue: Queue) -> int:
        if queue.device not in self._readers:
            location = driver.CUmemLocation(type=ON_DEVICE, id=queue.device)
            cu.cuMemPoolSetAccess(self._handle, [driver.CUmemAccessDesc(location=location, flags=READ_WRITE)], 1)
            self._readers.add(queue.device)
        return queue.device

    @property
    def numa_id(self) -> int:
        """-1 where the system chooses the node."""
        return self._numa_id

    @property
    def device_id(self) -> int:
        return -1

    @property
    def is_host_accessible(self) -> bool:
        return True
