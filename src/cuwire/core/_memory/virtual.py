"""Memory whose addresses are reserved apart from it, so that a buffer can grow without a copy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, SupportsIndex

from cuwire._ownership.closing import Hold
from cuwire._ownership.contexts import context_for, relaxed_capture_mode, wait_for_context
from cuwire._ownership.deferred import sweep
from cuwire._ownership.devices import device_number
from cuwire._ownership.streams import Queue, as_queue, bound, capture_of, default_queue, synchronize
from cuwire.bindings import driver
from cuwire.bindings._symbols import PER_THREAD_STREAM
from cuwire.core._device import Device
from cuwire.core._memory import mappings
from cuwire.core._memory.buffer import Buffer, MemoryResource, checked_size
from cuwire.core._memory.buffer_base import UNKNOWN
from cuwire.core._memory.locations import ON_DEVICE, POSIX_FILE_DESCRIPTOR
from cuwire.core._memory.shortage import explaining
from cuwire.core._memory.virtual_options import FABRIC, Plan, VirtualMemoryResourceOptions
from cuwire.core._options import as_options, expect
from cuwire.core.typing import DevicePointerType, IsStreamType

if TYPE_CHECKING:
    from cuwire.core._interop.ipc import IPCBufferDescriptor

Options = VirtualMemoryResourceOptions | Mapping[str, Any] | None


class VirtualMemoryBuffer(Buffer):
    """Its free blocks until the work on its stream has finished, as unmapping can't be queued."""

    __slots__ = ()


class VirtualMemoryResource(MemoryResource):
    """Memory of a device or of the host. Sizes are rounded up to the granularity, which is usually 2 MiB."""

    _is_plain_device_memory: bool
    _outlives_contexts = True

    def __init__(self, device_id: SupportsIndex | None, config: Options = None) -> None:
        self._config = as_options(VirtualMemoryResourceOptions, config)
        self._number = device_number(device_id)
        self._plan = Plan(self._config, self._number)
        self._is_plain_device_memory = self._plan.place[0] == ON_DEVICE

    @contextmanager
    def _changing_mappings(self) -> Iterator[None]:
        with mappings.lock, relaxed_capture_mode(context_for(self._number)):
            yield

    def _queue(self, stream: IsStreamType | None) -> Queue:
        return bound(default_queue() if stream is None else as_queue(stream), self._number)

    def _buffer(self, address: int, size: int, queue: Queue | None) -> VirtualMemoryBuffer:
        reach = self._number if self._is_plain_device_memory else UNKNOWN
        return VirtualMemoryBuffer._wrap(address, size, self, queue, reach)

    def _extend(self, address: int, size: int, wanted: int, plan: Plan, queue: Queue | None) -> VirtualMemoryBuffer:
        extra = plan.rounded(max(checked_size(wanted) - size, 0))
        sweep()
        with self._changing_mappings(), explaining(extra, self.device_id):
            address = mappings.extend(address, size, extra, plan)
        return self._buffer(address, size + extra, queue)

    def allocate(self, size: int, *, stream: IsStreamType | None = None) -> VirtualMemoryBuffer:
        """The memory is ready at once. Its free waits for `stream`; with none or a default one, for all streams."""
        return self._extend(0, 0, size, self._plan, self._queue(stream))

    def modify_allocation(self, buf: Buffer, new_size: int, config: Options = None) -> VirtualMemoryBuffer:
        """A new buffer that starts with the very memory of `buf`, which stays open. It is never smaller.

        It has the same address if the addresses that follow are free. `config` is for the memory that is added.
        """
        expect(buf, VirtualMemoryBuffer, "buf")
        if buf._open_resource() is not self:
            raise TypeError("buf was not allocated by this VirtualMemoryResource")
        plan = self._plan if config is None else Plan(as_options(VirtualMemoryResourceOptions, config), self._number)
        if plan.place != self._plan.place:
            raise ValueError("config's location_type and numa_id must be the resource's: a buffer is in one place")
        if plan.handle_type != self._plan.handle_type:
            raise ValueError(f"config.handle_type must be the resource's, which is {self._config.handle_type}")
        with Hold(buf):
            return self._extend(buf._pointer, buf._size, new_size, plan, buf._last_use.home)

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType | None = None) -> None:
        """Waits as allocate() says, and unmaps what no other buffer has."""
        address, size, queue = int(driver.CUdeviceptr(ptr)), checked_size(size), self._queue(stream)
        if not address:
            return
        if capture_of(queue):
            raise RuntimeError("virtual memory can't be deallocated on a stream that is being captured")
        if queue.handle > PER_THREAD_STREAM:
            synchronize(queue)
        else:
            wait_for_context(queue.context)
        with self._changing_mappings():
            mappings.release(address, size)

    def _check_shared(self) -> None:
        if not self.is_ipc_enabled:
            raise RuntimeError("the memory resource is not IPC-enabled: it needs device memory, and a handle_type")

    def _export(self, pointer: int, size: int) -> IPCBufferDescriptor:
        from cuwire.core._memory.virtual_descriptor import export

        self._check_shared()
        with self._changing_mappings():
            return export(pointer, size, self._plan)

    def _import(self, descriptor: IPCBufferDescriptor, stream: IsStreamType) -> Buffer:
        from cuwire.core._memory.virtual_descriptor import VirtualMemoryDescriptor, map_descriptor

        if not isinstance(descriptor, VirtualMemoryDescriptor):
            raise TypeError("the descriptor is of a pool's buffer, so that pool must import it")
        self._check_shared()
        queue = bound(as_queue(stream), self._number)
        with self._changing_mappings():
            return self._buffer(map_descriptor(descriptor, self._plan), sum(descriptor.sizes), queue)

    def _is_imported(self, pointer: int, size: int) -> bool:
        return {mapping.physical.is_imported for mapping in mappings.covering(pointer, size)} == {True}

    @property
    def config(self) -> VirtualMemoryResourceOptions:
        return self._config

    @property
    def is_device_accessible(self) -> bool:
        return self._is_plain_device_memory

    @property
    def device(self) -> Device | None:
        """None for host memory."""
        return Device(self._number) if self._is_plain_device_memory else None

    @property
    def device_id(self) -> int:
        return self._number if self._is_plain_device_memory else -1

    @property
    def is_host_accessible(self) -> bool:
        return not self._is_plain_device_memory

    @property
    def is_ipc_enabled(self) -> bool:
        return self._is_plain_device_memory and self._plan.handle_type in (POSIX_FILE_DESCRIPTOR, FABRIC)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._number, self._config)

    def __repr__(self) -> str:
        return f"<VirtualMemoryResource device={self.device}>"
