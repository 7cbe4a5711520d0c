"""Buffers: ranges of memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cuwire._ownership.closing import Hold, NoConstructor, Resource
from cuwire._ownership.contexts import context_for, current_context, entered, lost_error
from cuwire._ownership.driver import device_count
from cuwire._ownership.ordering import is_any_capture_known, ordered
from cuwire._ownership.streams import Queue, as_queue, bound, capture_of, default_queue
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop import elements, export
from cuwire.core._memory.buffer_base import UNKNOWN, BufferBase
from cuwire.core._memory.memory_resource import MemoryResource, checked_size, fill_pattern, is_for_host_alone
from cuwire.core._memory.pointers import PointerFacts, pointer_facts
from cuwire.core._protocols import DevicePointerType, IsStreamType
from cuwire.core._stream import default_stream

if TYPE_CHECKING:
    from cuwire.core._interop.ipc import IPCBufferDescriptor
    from cuwire.core._memory.copy_options import CopyOptions

__all__ = ["Buffer", "MemoryResource", "checked_size", "fill_pattern"]


class Buffer(BufferBase, Resource, export.Exportable, NoConstructor):
    """A range of memory. It goes back to its resource on the stream that allocated it, after the work that uses it."""

    __slots__ = ()
    __iter__ = None  # which slicing would otherwise switch on
    _made_by = "a MemoryResource or Buffer.from_handle()"

    @classmethod
    def _plain_class(cls) -> type[Buffer]:
        """The class of slices, and of what from_handle() makes: one that needs no state of its own."""
        return Buffer

    @classmethod
    def from_handle(
        cls,
        ptr: DevicePointerType,
        size: int,
        mr: MemoryResource | None = None,
        owner: object | None = None,
        *,
        stream: IsStreamType | None = None,
    ) -> Buffer:
        """Wraps existing memory: `mr` frees it, on `stream`; or `owner` is kept alive for it; or neither."""
        if mr is not None and owner is not None:
            raise ValueError("owner and memory resource cannot be both specified")
        if mr is not None and not isinstance(mr, MemoryResource):
            raise TypeError(f"mr must be a MemoryResource, got {type(mr).__name__}")
        if mr is None and stream is not None:
            raise ValueError("stream is where mr frees the memory, so it needs an mr")
        queue = None if mr is None else default_queue() if stream is None else as_queue(stream)
        if queue is not None and _has_context():
            queue = bound(queue)
        pointer = int(driver.CUdeviceptr(ptr))
        buffer = cls._plain_class()._wrap(pointer, checked_size(size), mr, queue, UNKNOWN)
        buffer._owner = owner
        if mr is not None and queue is not None:  # its stream doesn't tell: it may be captured, or not have been given
            buffer._last_use.is_graph_memory = _is_allocated_by_capture(pointer, mr, queue)
            buffer._pool = mr._needed_by_buffers()
        return buffer

    @staticmethod
    def from_ipc_descriptor(mr: MemoryResource, ipc_descriptor: IPCBufferDescriptor, *, stream: IsStreamType) -> Buffer:
        """Maps another process's buffer, through the resource that it came from. It is unmapped on `stream`."""
        from cuwire.core._interop.ipc import IPCBufferDescriptor

        if not isinstance(mr, MemoryResource):
            raise TypeError(f"mr must be a MemoryResource, got {type(mr).__name__}")
        if not isinstance(ipc_descriptor, IPCBufferDescriptor):
            raise TypeError(f"expected a buffer's ipc_descriptor, got {type(ipc_descriptor).__name__}")
        offset, _ = ipc_descriptor._open()
        whole = mr._import(ipc_descriptor, stream)
        return whole if whole.size == ipc_descriptor.size else whole[offset : offset + ipc_descriptor.size]

    @property
    def ipc_descriptor(self) -> IPCBufferDescriptor:
        """What another process gives to from_ipc_descriptor()."""
        with Hold(self):
            if self._resource is None:
                raise RuntimeError("a buffer without an IPC-enabled memory resource can't be shared")
            whole = self._outermost
            return self._resource._export(whole._pointer, whole._size)._part(self._pointer - whole._pointer, self._size)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.memory_resource, self.ipc_descriptor)

    def __getitem__(self, part: slice) -> Buffer:
        """The bytes from start to stop. Their memory stays while the slice is open, even if this is closed."""
        if not isinstance(part, slice):
            raise TypeError(f"a Buffer takes a slice of bytes, such as [8:16], got {type(part).__name__}")
        start, stop, step = part.indices(self._size)
        if step != 1:
            raise ValueError(f"a slice of a Buffer is contiguous, so its step must be 1, got {step}")
        return self._slice(self._plain_class(), start, max(stop - start, 0))

    @property
    def _outermost(self) -> Buffer:
        """The buffer that this is a slice of, or else this one."""
        whole = self._whole
        return self if whole is None else whole.resource

    def _check_memory(self) -> None:
        """For a view, which keeps the memory of a closed buffer but not that of a context that was reset."""
        if self._is_lost:
            raise lost_error("the viewed Buffer")

    def _open_resource(self) -> MemoryResource | None:
        resource = self._resource  # first, as another thread's close() clears it
        self._check_open()
        return resource

    def _new_like(self, stream: IsStreamType) -> Buffer:
        if (resource := self._open_resource()) is None:
            raise ValueError("a destination buffer must be provided: this one has no memory_resource")
        made = resource.allocate(self._size, stream=stream)
        return made[: self._size] if made.size > self._size else made  # a resource may round up

    def _copy_with_options(self, src: Buffer, queue: Queue, options: CopyOptions | Mapping[str, Any]) -> None:
        from cuwire.core._memory.copy_options import copy_with_options

        copy_with_options(queue, [src], [self], [options])

    def _home(self) -> int:
        """The device that has the memory, or -1 if that is no one device or doesn't matter."""
        if self._resource is not None and self._resource._is_plain_device_memory is not None:
            return self._resource.device_id if self._resource._is_plain_device_memory else -1
        if device_count() == 1 or (facts := pointer_facts(self._pointer)).is_host_accessible:
            return -1
        return facts.device

    def _is_peer_copy(self, src: Buffer) -> bool:
        target, source = self._home(), src._home()
        return target != source and min(target, source) >= 0

    def _copy_across(self, src: Buffer, queue: Queue) -> bool:
        """Only this call can stage a pool's memory between devices without peer access. It can't be captured."""
        with entered(queue.context):
            if not self._is_peer_copy(src) or capture_of(queue):
                return False
            to, from_ = context_for(self._home()), context_for(src._home())
        with ordered(queue, self, src):
            cu.cuMemcpyPeerAsync(self._pointer, to.handle, src._pointer, from_.handle, self._size, queue.handle)
        return True

    @property
    def memory_resource(self) -> MemoryResource | None:
        return None if self._closed else self._resource

    @property
    def owner(self) -> object:
        return None if self._closed else self._outermost._owner

    def _facts(self) -> MemoryResource | PointerFacts:
        resource = self._open_resource()
        return pointer_facts(self._pointer) if resource is None else resource

    @property
    def device_id(self) -> int:
        """-1 for host memory."""
        resource = self._open_resource()
        return pointer_facts(self._pointer).device if resource is None else resource.device_id

    @property
    def is_device_accessible(self) -> bool:
        resource = self._open_resource()
        return pointer_facts(self._pointer).is_known if resource is None else resource.is_device_accessible

    @property
    def is_host_accessible(self) -> bool:
        return self._facts().is_host_accessible

    @property
    def is_managed(self) -> bool:
        resource = self._open_resource()
        if resource is not None and (resource.is_managed or resource._is_plain_device_memory is not None):
            return resource.is_managed
        # A user's resource need not know, and one over cuMemAllocManaged seldom says.
        needs_no_gpu = resource is not None and is_for_host_alone(resource) and not _has_context()
        return not needs_no_gpu and pointer_facts(self._pointer).is_managed

    @property
    def is_mapped(self) -> bool:
        """Whether it was imported from another process."""
        resource, whole = self.memory_resource, self._outermost
        return resource is not None and resource._is_imported(whole._pointer, whole._size)

    def __dlpack_device__(self) -> tuple[int, int]:
        on_host, on_device = self.is_host_accessible, self.is_device_accessible
        if on_host and on_device:
            return export.CUDA_MANAGED if self.is_managed else export.CUDA_HOST, 0
        if not (on_host or on_device):
            raise BufferError("neither the host nor a device can reach the buffer's memory, as its resource says")
        return (export.CPU, 0) if on_host else (export.CUDA, self.device_id)

    def _to_capsule(self, stream: int | None, device: tuple[int, int], versioned: bool) -> object:
        """Exports the bytes as int8. Its free follows the work on `stream`; any other order is the caller's."""
        from cuwire.core._interop import dlpack

        owner = export.lent(Hold(self), self, stream, device)
        return dlpack.export(owner, self._pointer, device, elements.INT | 8, (self._size,), versioned)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Buffer):
            return NotImplemented
        return self.handle == other.handle and self.size == other.size

    def __hash__(self) -> int:
        return hash((self.handle, self.size))

    def __repr__(self) -> str:
        return f"<Buffer ptr={self.handle:#x} size={self.size}{' is_mapped=True' * self.is_mapped}>"


def _received(resource: MemoryResource, descriptor: IPCBufferDescriptor) -> Buffer:
    return Buffer.from_ipc_descriptor(resource, descriptor, stream=default_stream())


def _has_context() -> bool:
    """A resource of host memory must work on a machine without a GPU."""
    from cuwire.pathfinder import DynamicLibNotFoundError

    try:
        return current_context() is not None
    except (DynamicLibNotFoundError, CUDAError):
        return False


def _is_allocated_by_capture(pointer: int, resource: MemoryResource, queue: Queue) -> bool:
    """For memory that a user's resource has just allocated. A graph's is unknown to the driver until its launch."""
    if not (pointer and queue.is_bound and (is_any_capture_known() or capture_of(queue))):
        return False
    return not is_for_host_alone(resource) and not pointer_facts(pointer).is_known
