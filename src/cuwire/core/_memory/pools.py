"""The pools of device memory and of page-locked host memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self, SupportsIndex, SupportsInt

from cuwire._engine.values import truncated
from cuwire._ownership.contexts import ambient_context, context_for, entered, relaxed_capture_mode
from cuwire._ownership.devices import device_number
from cuwire._ownership.driver import device_count
from cuwire._ownership.streams import Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.locations import ON_HOST, ON_NUMA_NODE, PINNED, READ_WRITE, access_for, nearest_node, on_device
from cuwire.core._memory.peers import PeerAccessibleBySetProxy
from cuwire.core._memory.shared_pool import SharedPool
from cuwire.core._option_classes import DeviceMemoryResourceOptions, PinnedMemoryResourceOptions
from cuwire.core._options import as_options
from cuwire.core._upward import device_object


class DeviceMemoryResource(SharedPool):
    """Device memory: from the device's current pool, or with options from a new one."""

    is_host_accessible = False
    _is_plain_device_memory = True

    def __init__(
        self, device_id: SupportsIndex, options: DeviceMemoryResourceOptions | Mapping[str, Any] | None = None
    ) -> None:
        self._home = device_number(device_id)
        with relaxed_capture_mode(context_for(self._home)):
            if options is None:
                self._borrow(cu.cuDeviceGetMemPool(self._home))
            else:
                chosen = as_options(DeviceMemoryResourceOptions, options)
                self._create_pinned(on_device(self._home), chosen.ipc_enabled, chosen.max_size)
                self.peer_accessible_by.clear()  # a new pool must not have the peers of one whose handle it reuses

    @classmethod
    def from_allocation_handle(cls, device_id: SupportsIndex, alloc_handle: SupportsInt) -> Self:
        """Maps another process's pool, given its allocation_handle or a file descriptor, which stays the caller's."""
        return cls._map(alloc_handle, device_number(device_id))

    def _set_place(self, place: int) -> None:
        self._home = place

    def _how_to_map(self) -> tuple[Any, ...]:
        return _map_device_pool, device_object(self._home).uuid

    @property
    def peer_accessible_by(self) -> PeerAccessibleBySetProxy:
        """The other devices that can reach all of its buffers, as a set that can be changed."""
        return PeerAccessibleBySetProxy(self)

    @peer_accessible_by.setter
    def peer_accessible_by(self, devices: Iterable[SupportsIndex]) -> None:
        self.peer_accessible_by._replace(devices)

    @property
    def device_id(self) -> int:
        return self._home


class PinnedMemoryResource(SharedPool):
    """Page-locked host memory: from the host's current pool, or with options from a new one."""

    is_host_accessible = True
    device_id = -1
    _numa_id: int

    def __init__(self, options: PinnedMemoryResourceOptions | Mapping[str, Any] | None = None) -> None:
        chosen = as_options(PinnedMemoryResourceOptions, options)
        if chosen.numa_id is not None and chosen.numa_id < 0:
            raise ValueError(f"numa_id must be at least 0, got {chosen.numa_id}")
        self._set_place(-1 if chosen.numa_id is None else truncated("numa_id", chosen.numa_id))
        with relaxed_capture_mode(ambient_context()):
            properties = device_object(int(cu.cuCtxGetDevice())).properties
            if self._numa_id < 0 and (chosen.ipc_enabled or not properties.host_memory_pools_supported):
                self._numa_id = nearest_node()  # sharing, and CUDA 12, need a node
            location = driver.CUmemLocation(type=ON_HOST if self._numa_id < 0 else ON_NUMA_NODE)
            location.id = max(self._numa_id, 0)
            if options is None and self._numa_id < 0:
                self._borrow(cu.cuMemGetMemPool(location, PINNED))
            else:
                self._create_pinned(location, chosen.ipc_enabled, chosen.max_size)

    @classmethod
    def from_allocation_handle(cls, alloc_handle: SupportsInt) -> Self:
        """Maps another process's pool, given its allocation_handle or a file descriptor, which stays the caller's."""
        return cls._map(alloc_handle, nearest_node())

    def _set_place(self, place: int) -> None:
        self._numa_id = place
        self._readers: set[int] = set()

    def _how_to_map(self) -> tuple[Any, ...]:
        return _map_pinned_pool, self._numa_id

    def _prepare(self, queue: Queue) -> int:
        if queue.device not in self._readers:
            with self._in_use() as handle, entered(queue.context):
                cu.cuMemPoolSetAccess(handle, [access_for(queue.device, READ_WRITE)], 1)
            self._readers.add(queue.device)
        return queue.device

    @property
    def numa_id(self) -> int:
        """-1 where the system chooses the node."""
        return self._numa_id


def _map_device_pool(device_uuid: str, handle: SupportsInt) -> DeviceMemoryResource:
    """Processes may number the devices differently."""
    for number in range(device_count()):
        if device_object(number).uuid == device_uuid:
            return DeviceMemoryResource._map(handle, number)
    raise RuntimeError(f"the pool is on the device {device_uuid}, which CUDA_VISIBLE_DEVICES hides from this process")


def _map_pinned_pool(node: int, handle: SupportsInt) -> PinnedMemoryResource:
    return PinnedMemoryResource._map(handle, node)
