"""Memory resources whose calls block, as they are not stream-ordered."""

from cuwire._ownership.contexts import ContextRef, ambient_context, context_for, entered, relaxed_capture_mode, root_of
from cuwire._ownership.streams import as_queue, bound, synchronize
from cuwire.bindings import driver
from cuwire.bindings._symbols import PER_THREAD_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.buffer import Buffer, MemoryResource, checked_size
from cuwire.core._memory.buffer_base import ANYWHERE
from cuwire.core._memory.shortage import explaining
from cuwire.core._protocols import DevicePointerType, IsStreamType
from cuwire.core._stream import default_stream


class _Unpooled(MemoryResource):
    is_device_accessible = True

    def _allocate(self, size: int) -> int:
        raise NotImplementedError

    def _free(self, pointer: int) -> None:
        raise NotImplementedError

    def _context(self) -> ContextRef:
        return ambient_context() if self.device_id < 0 else context_for(self.device_id)

    def allocate(self, size: int, *, stream: IsStreamType | None = None) -> Buffer:
        """The memory is ready at once. Its free waits for `stream`."""
        size, context = checked_size(size), self._context()
        with relaxed_capture_mode(context), explaining(size, self.device_id):
            queue = bound(as_queue(default_stream() if stream is None else stream))
            pointer = self._allocate(size) if size else 0
        buffer = Buffer._wrap(pointer, size, self, queue, ANYWHERE if self.device_id < 0 else self.device_id)
        buffer._context = root_of(context)
        return buffer

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType | None = None) -> None:
        # The free itself waits for the default streams.
        if stream is not None and (queue := as_queue(stream)).handle > PER_THREAD_STREAM:
            synchronize(queue)
        if pointer := int(driver.CUdeviceptr(ptr)):
            with entered(self._context()):
                self._free(pointer)

    @property
    def is_host_accessible(self) -> bool:
        return self.device_id < 0


class LegacyPinnedMemoryResource(_Unpooled):
    """Page-locked host memory that every device can reach."""

    device_id = -1
    _is_plain_device_memory = False

    def _allocate(self, size: int) -> int:
        return cu.cuMemHostAlloc(size, driver.CU_MEMHOSTALLOC_PORTABLE)

    def _free(self, pointer: int) -> None:
        cu.cuMemFreeHost(pointer)


class SynchronousMemoryResource(_Unpooled):
    """Device memory, for a device without pools."""

    _is_plain_device_memory = True

    def __init__(self, device: int) -> None:
        self._device = device

    def _allocate(self, size: int) -> int:
        return int(cu.cuMemAlloc(size))

    def _free(self, pointer: int) -> None:
        cu.cuMemFree(pointer)

    @property
    def device_id(self) -> int:
        return self._device
