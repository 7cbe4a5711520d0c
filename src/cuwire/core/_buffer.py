"""Buffers, and the interface of the resources that they come from."""

from __future__ import annotations

import operator
import sys
from typing import Any, SupportsIndex

from cuwire._native import dlpack
from cuwire._native.resources import UNKNOWN, BufferBase, Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core import _elements, _export, _keep_alive, _lookup, _queues
from cuwire.core._pointers import pointer_facts
from cuwire.core._resource import Resource, refuse_construction, warn_unfreed
from cuwire.core._stream import Stream, as_queue
from cuwire.core.typing import DevicePointerType, IsStreamType
from cuwire.pathfinder import DynamicLibNotFoundError


class MemoryResource:
    """Allocates and frees memory. A subclass's allocate() returns Buffer.from_handle(pointer, size, mr=self)."""

    _is_plain_device_memory = False  # true of our own resources whose memory is on one device

    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer:
        raise self._missing("allocate")

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType) -> None:
        raise self._missing("deallocate")

    @property
    def is_device_accessible(self) -> bool:
        raise self._missing("is_device_accessible")

    @property
    def is_host_accessible(self) -> bool:
        raise self._missing("is_host_accessible")

    @property
    def is_managed(self) -> bool:
        return False

    @property
    def device_id(self) -> int:
        """-1 for host memory."""
        raise self._missing("device_id")

    def _missing(self, name: str) -> TypeError:
        return TypeError(f"{type(self).__name__}.{name} must be implemented by a subclass of MemoryResource")


def checked_size(size: SupportsIndex) -> int:
    if not hasattr(size, "__index__"):
        raise TypeError(f"size must be a whole number of bytes, got {type(size).__name__}")
    number = operator.index(size)
    if not 0 <= number < 1 << 64:
        raise OverflowError(f"size must be from 0 to 2**64 - 1 bytes, got {number}")
    return number


class Buffer(BufferBase, Resource):
    """A range of memory. It goes back to its resource in stream order, on the stream that allocated it."""

    __slots__ = ("_capture", "_exports", "_owner", "_resource", "_unfreed")
    _resource: MemoryResource | None
    _owner: object
    _capture: int  # the stream capture that allocated it, or 0
    _exports: set[int]
    _unfreed: list[tuple[MemoryResource | None, int, int, object]]

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._claim()
        refuse_construction(self, "a MemoryResource or Buffer.from_handle()")

    @classmethod
    def _wrap(cls, pointer: int, size: int, mr: MemoryResource | None, queue: Queue | None, device: int) -> Buffer:
        """`device` is one that is known to reach the memory, ANYWHERE or UNKNOWN."""
        self = cls.__new__(cls)
        self._pointer, self._size, self._resource, self._queue, self._device = pointer, size, mr, queue, device
        self._owner, self._exports, self._unfreed = None, set(), []
        self._capture = _queues.capture_of(queue) if queue is not None and queue.context else 0
        return self

    @staticmethod
    def from_handle(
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
        queue = None if mr is None else _queues.default_queue() if stream is None else as_queue(stream)
        if queue is not None and _has_context():
            queue = _queues.bound(queue)
        buffer = Buffer._wrap(int(driver.CUdeviceptr(ptr)), checked_size(size), mr, queue, UNKNOWN)
        buffer._owner = owner
        return buffer

    def close(self, stream: IsStreamType | None = None) -> None:
        """Frees the memory after the work on `stream`. What a DLPack consumer holds is freed when it lets go."""
        if stream is not None and not self._closed:
            self.set_deallocation_stream(stream)
        Resource.close(self)

    def _hold(self) -> object:
        self._check_open()
        return _Export(self)

    def set_deallocation_stream(self, stream: IsStreamType) -> None:
        self._check_open()
        self._queue = self._bound(stream)

    def _free(self) -> None:
        self._unfreed.append((self._resource, self._pointer, self._size, self._owner))
        self._resource, self._owner, self._pointer, self._size = None, None, 0, 0
        self._free_unless_exported()

    def _free_unless_exported(self) -> None:
        if self._exports:
            return
        try:
            resource, pointer, size, _owner = self._unfreed.pop()
        except IndexError:  # still open, or another thread has it
            return
        queue, after = self._queue, self._after
        if queue is not None and queue.context and _queues.capture_of(queue) not in (0, self._capture):
            # A graph can free only what it allocated.
            self._unfreed.append((resource, pointer, size, _owner))
            _keep_alive.after_capture(queue, self._free_quietly)
            return
        self._queue, self._after = None, None
        if resource is None or queue is None:
            return
        stream = Stream._wrap(queue.handle, queue)
        if not queue.context:
            resource.deallocate(pointer, size, stream=stream)
            return
        with _lookup.undisturbed(queue.context):
            if after is not None:
                _queues.wait_for_earlier_use(queue, after)
            resource.deallocate(pointer, size, stream=stream)

    def _free_quietly(self) -> None:
        try:
            self._free_unless_exported()
        except Exception as error:
            warn_unfreed(self, error)

    def _bound(self, stream: IsStreamType) -> Queue:
        """A default stream means that of the buffer's own device."""
        own = self._queue
        return _queues.bound(as_queue(stream), own.device if own is not None and own.context else None)

    def copy_to(self, dst: Buffer | None = None, *, stream: IsStreamType) -> Buffer:
        """Copies to a buffer of the same size, or to a new one from the same resource, and returns that."""
        self._check_open()
        if dst is None:
            if self._resource is None:
                raise ValueError("a destination buffer must be provided: this one has no memory_resource")
            dst = self._resource.allocate(self._size, stream=stream)
        elif not isinstance(dst, Buffer):
            raise TypeError(f"copy_to() argument 'dst': expected a Buffer, got {type(dst).__name__}")
        dst.copy_from(self, stream=stream)
        return dst

    def copy_from(self, src: Buffer, *, stream: IsStreamType) -> None:
        """Copies from a buffer of the same size."""
        if not isinstance(src, Buffer):
            raise TypeError(f"copy_from() argument 'src': expected a Buffer, got {type(src).__name__}")
        self._check_open()
        src._check_open()
        if src._size != self._size:
            raise ValueError(f"buffer sizes mismatch: src has {src._size} bytes and dst has {self._size}")
        homes = [each.device_id for each in (self._resource, src._resource) if each and each._is_plain_device_memory]
        queue = self._bound(stream)
        with _lookup.entered(queue.context):
            if len(homes) == 2 and homes[0] != homes[1]:
                # Only this call can stage a pool's memory between devices without peer access.
                to, from_ = map(_lookup.context_for, homes)
                cu.cuMemcpyPeerAsync(self._pointer, to, src._pointer, from_, self._size, queue.handle)
            else:
                cu.cuMemcpyAsync(self._pointer, src._pointer, self._size, queue.handle)

    def fill(self, value: Any, *, stream: IsStreamType) -> None:
        """Repeats a byte given as an int, or a pattern of 1, 2 or 4 bytes such as a NumPy scalar."""
        self._check_open()
        if isinstance(value, int) and not 0 <= value < 256:
            raise OverflowError(f"an int fills bytes, so it must be from 0 to 255, got {value}")
        pattern = bytes([value]) if isinstance(value, int) else memoryview(value).tobytes()
        width = len(pattern)
        if width not in (1, 2, 4):
            raise ValueError(f"value must be 1, 2, or 4 bytes, got {width}")
        if self._size % width:
            raise ValueError(f"buffer size ({self._size}) must be divisible by {width}")
        queue = self._bound(stream)
        with _lookup.entered(queue.context):
            fill = getattr(cu, f"cuMemsetD{8 * width}Async")
            fill(self._pointer, int.from_bytes(pattern, "little"), self._size // width, queue.handle)

    @property
    def handle(self) -> int:
        """The address."""
        return self._pointer

    @property
    def size(self) -> int:
        return self._size

    @property
    def memory_resource(self) -> MemoryResource | None:
        return self._resource

    @property
    def owner(self) -> object:
        return self._owner

    @property
    def device_id(self) -> int:
        """-1 for host memory."""
        self._check_open()
        return pointer_facts(self._pointer).device if self._resource is None else self._resource.device_id

    @property
    def is_device_accessible(self) -> bool:
        self._check_open()
        return pointer_facts(self._pointer).is_known if self._resource is None else self._resource.is_device_accessible

    @property
    def is_host_accessible(self) -> bool:
        self._check_open()
        return (self._resource or pointer_facts(self._pointer)).is_host_accessible

    @property
    def is_managed(self) -> bool:
        self._check_open()
        return (self._resource or pointer_facts(self._pointer)).is_managed

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.is_managed:
            return _export.CUDA_MANAGED, 0
        if not self.is_host_accessible:
            return _export.CUDA, self.device_id
        return _export.CUDA_HOST if self.is_device_accessible else _export.CPU, 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Exports the bytes as int8. A Buffer doesn't know who is using it, so `stream` orders nothing."""
        device = _export.check_request(self.__dlpack_device__(), dl_device, copy)
        versioned = _export.wants_version(max_version)
        return dlpack.export(_Export(self), self._pointer, device, _elements.INT | 8, (self._size,), versioned)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Buffer):
            return NotImplemented
        return self._pointer == other._pointer and self._size == other._size

    def __hash__(self) -> int:
        return hash((self._pointer, self._size))

    def __repr__(self) -> str:
        return f"<Buffer ptr={self._pointer:#x} size={self._size}>"


class _Export:
    """A hold on a buffer, such as a DLPack consumer's or a graph's, which puts off the free of a close()."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        buffer._exports.add(id(self))

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        self.buffer._exports.discard(id(self))
        if not is_finalizing():
            self.buffer._free_quietly()


def _has_context() -> bool:
    """A resource of host memory must work on a machine without a GPU."""
    try:
        return _lookup.current_context() != 0
    except (DynamicLibNotFoundError, CUDAError):
        return False
