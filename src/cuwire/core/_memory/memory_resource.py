"""The interface of the resources that buffers come from."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, SupportsIndex

from cuwire._engine.values import truncated
from cuwire._ownership.closing import Anchor
from cuwire.core._protocols import DevicePointerType, IsStreamType

if TYPE_CHECKING:
    from cuwire.core._interop.ipc import IPCBufferDescriptor
    from cuwire.core._memory.buffer import Buffer


class MemoryResource:
    """Allocates and frees memory. A subclass's allocate() returns Buffer.from_handle(pointer, size, mr=self)."""

    _is_plain_device_memory: bool | None = None  # whether its memory is on one device: our own resources say
    _outlives_contexts = False  # whether its memory is still there, and still to be freed, after a reset

    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer:
        """A buffer of `size` bytes, which is ready for work that is queued on the stream from now on."""
        raise self._missing("allocate")

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType) -> None:
        """Frees after the stream's earlier work. A buffer calls this itself, when it is closed or dropped."""
        raise self._missing("deallocate")

    @property
    def is_device_accessible(self) -> bool:
        """Whether a kernel can use its memory."""
        raise self._missing("is_device_accessible")

    @property
    def is_host_accessible(self) -> bool:
        """Whether the host can read and write its memory."""
        raise self._missing("is_host_accessible")

    @property
    def is_managed(self) -> bool:
        """Whether the driver moves its memory to the processor that uses it."""
        return False

    @property
    def device_id(self) -> int:
        """-1 for host memory."""
        raise self._missing("device_id")

    def _export(self, pointer: int, size: int) -> IPCBufferDescriptor:
        """Describes a whole buffer to other processes."""
        raise RuntimeError(f"the memory resource is not IPC-enabled: a {type(self).__name__} can't share its memory")

    def _import(self, descriptor: IPCBufferDescriptor, stream: IsStreamType) -> Buffer:
        """Maps the whole of the buffer that the descriptor is about."""
        raise TypeError(f"a {type(self).__name__} can't import memory: use a resource of the kind that exported it")

    def _needed_by_buffers(self) -> Anchor | None:
        """What must outlast the free of a buffer that Buffer.from_handle() made."""
        return None

    def _is_imported(self, pointer: int, size: int) -> bool:
        return False

    def _missing(self, name: str) -> TypeError:
        return TypeError(f"{type(self).__name__}.{name} must be implemented by a subclass of MemoryResource")


def checked_size(size: SupportsIndex | float) -> int:
    number = truncated("size", size)
    if not 0 <= number < 1 << 64:
        raise OverflowError(f"size must be from 0 to 2**64 - 1 bytes, got {number}")
    return number


def fill_pattern(value: Any) -> bytes:
    if isinstance(value, int) and not 0 <= value < 256:
        raise OverflowError(f"an int fills bytes, so it must be from 0 to 255, got {value}")
    pattern = bytes([value]) if isinstance(value, int) else memoryview(value).tobytes()
    if len(pattern) not in (1, 2, 4):
        raise ValueError(f"value must be 1, 2, or 4 bytes, got {len(pattern)}")
    return pattern


def is_for_host_alone(resource: MemoryResource) -> bool:
    with suppress(TypeError):  # the resource doesn't say
        return not resource.is_device_accessible
    return False
