"""Memory that a graph allocates each time that it runs."""

from __future__ import annotations

from typing import ClassVar, Self, SupportsIndex

from cuwire._ownership.contexts import context_for, entered, relaxed_capture_mode
from cuwire._ownership.devices import device_number
from cuwire._ownership.streams import Queue, as_queue, bound, capture_of
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._attribute import Attribute, Settable, shown
from cuwire.core._memory.buffer import Buffer, MemoryResource, checked_size
from cuwire.core._memory.shortage import explaining
from cuwire.core.typing import DevicePointerType, IsStreamType


class GraphMemoryResourceAttributes:
    """The memory that all graphs have on a device, in bytes. A high-water mark can be reset, by setting it to 0."""

    __slots__ = ("_device",)
    __repr__ = shown
    reserved_mem_current = Attribute(int)
    reserved_mem_high = Settable(int)
    used_mem_current = Attribute(int)
    used_mem_high = Settable(int)

    def __init__(self, device: int) -> None:
        self._device = device

    def _read(self, name: str) -> int:
        with relaxed_capture_mode():
            return int(cu.cuDeviceGetGraphMemAttribute(self._device, _attribute(name)))

    def _write(self, name: str, value: int) -> None:
        if value != 0:
            raise AttributeError(f"{name} can only be reset, to 0; got {value!r}")
        with relaxed_capture_mode():
            cu.cuDeviceSetGraphMemAttribute(self._device, _attribute(name), 0)


def _attribute(name: str) -> driver.CUgraphMem_attribute:
    return driver.CUgraphMem_attribute["CU_GRAPH_MEM_ATTR_" + name.upper()]


class GraphMemoryResource(MemoryResource):
    """Allocates during a capture. There is one for each device.

    Close a buffer during the capture and the graph frees it; otherwise it outlasts the launch.
    """

    is_host_accessible = False
    is_device_accessible = True
    _is_plain_device_memory = True
    _made: ClassVar[dict[tuple[type, int], GraphMemoryResource]] = {}
    _device: int

    def __new__(cls, device_id: SupportsIndex) -> Self:
        self = super().__new__(cls)
        self._device = device_number(device_id)
        return cls._made.setdefault((cls, self._device), self)  # type: ignore[return-value]

    def _queue(self, stream: IsStreamType) -> Queue:
        return bound(as_queue(stream), self._device)

    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer:
        """Adds an allocation to the graph that the stream is being captured into."""
        size, queue = checked_size(size), self._queue(stream)
        if not capture_of(queue):
            raise RuntimeError("a GraphMemoryResource allocates only during a capture: call begin_building() first")
        if queue.device != self._device:
            raise ValueError(f"the resource is for device {self._device}, but the stream is on device {queue.device}")
        with entered(queue.context), explaining(size, self._device):
            pointer = int(cu.cuMemAllocAsync(size, queue.handle)) if size else 0
        buffer = Buffer._wrap(pointer, size, self, queue, self._device)
        buffer._last_use.is_graph_memory = True
        return buffer

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: IsStreamType) -> None:
        """Frees in the stream's order, inside the graph or after its launch."""
        queue = self._queue(stream)
        if int(driver.CUdeviceptr(ptr)):
            with entered(queue.context):
                cu.cuMemFreeAsync(ptr, queue.handle)  # type: ignore[arg-type]

    def trim(self) -> None:
        """Gives back to the system the memory that no graph is using."""
        with relaxed_capture_mode(context_for(self._device)):
            cu.cuDeviceGraphMemTrim(self._device)

    def close(self) -> None:
        """Does nothing: the driver owns the memory."""

    @property
    def attributes(self) -> GraphMemoryResourceAttributes:
        return GraphMemoryResourceAttributes(self._device)

    @property
    def device_id(self) -> int:
        return self._device

    def __reduce__(self) -> tuple[type[GraphMemoryResource], tuple[int]]:
        return type(self), (self._device,)
