"""Buffers of managed memory, with advice about where it should be."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from cuwire._ownership.closing import Hold
from cuwire._ownership.contexts import ambient_context, relaxed_capture_mode
from cuwire._ownership.devices import has_driver
from cuwire._ownership.driver import device_count
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._device import Device
from cuwire.core._host import Host, location_of, place_at
from cuwire.core._memory import batches
from cuwire.core._memory.buffer import Buffer, MemoryResource
from cuwire.core._memory.live_set import LiveSet
from cuwire.core._memory.pointers import pointer_facts
from cuwire.core.typing import DevicePointerType, IsStreamType

CPU, NOWHERE = -1, -2  # among the driver's device numbers


class ManagedBuffer(Buffer):
    """Advice and prefetches apply to whole pages. A slice is a ManagedBuffer too, so they can be about a part."""

    @classmethod
    def _plain_class(cls) -> type[Buffer]:
        return cls

    if TYPE_CHECKING:

        @classmethod
        def from_handle(
            cls,
            ptr: DevicePointerType,
            size: int,
            mr: MemoryResource | None = None,
            owner: object | None = None,
            *,
            stream: IsStreamType | None = None,
        ) -> ManagedBuffer: ...

        def __getitem__(self, part: slice) -> ManagedBuffer: ...

    def prefetch(self, location: Device | Host, *, stream: IsStreamType) -> None:
        """Moves the memory there, in stream order."""
        batches.prefetch("prefetch", stream, [self], location)

    def discard(self, *, stream: IsStreamType) -> None:
        """Gives up the contents, so that they are never moved. They are undefined until written."""
        batches.discard("discard", stream, [self])

    def discard_prefetch(self, location: Device | Host, *, stream: IsStreamType) -> None:
        """Like discard(), and readies the memory there."""
        batches.discard_prefetch("discard_prefetch", stream, [self], location)

    def _ask(self, name: str, room: int = 4) -> Any:
        attribute = driver.CUmem_range_attribute["CU_MEM_RANGE_ATTRIBUTE_" + name]
        with Hold(self), relaxed_capture_mode(ambient_context()):
            return cu.cuMemRangeGetAttribute(room, attribute, self._pointer, self._size)

    def _ask_place(self, name: str) -> Device | Host | None:
        if has_driver(13000):
            return place_at(int(self._ask(name + "_TYPE")), self._ask(name + "_ID"))
        return _processor(self._ask(name))

    def _advise(self, name: str, is_set: bool, place: Device | Host | None = None) -> None:
        self._check_open()
        advice = driver.CUmem_advise[f"CU_MEM_ADVISE_{'SET' if is_set else 'UNSET'}_{name}"]
        location = location_of(Host() if place is None else place)
        if not (self.is_managed or pointer_facts(self._pointer).is_managed):
            raise ValueError("advice requires managed memory, such as a ManagedMemoryResource's")
        try:
            with Hold(self), relaxed_capture_mode(ambient_context()):
                cu.cuMemAdvise(self._pointer, self._size, advice, location)
        except CUDAError as error:
            if error.status != driver.CUresult.CUDA_ERROR_NOT_SUPPORTED:
                raise
            remedy = (
                "This driver takes no advice about a pool's memory: wrap that of cuMemAllocManaged with from_handle()."
            )
            raise CUDAError(f"{error} {remedy}", error.status) from None

    @property
    def read_mostly(self) -> bool:
        """Whether each processor that reads it gets a copy of its own."""
        return bool(self._ask("READ_MOSTLY"))

    @read_mostly.setter
    def read_mostly(self, value: bool) -> None:
        self._advise("READ_MOSTLY", bool(value))

    @property
    def preferred_location(self) -> Device | Host | None:
        """None if there is none, or the pages differ."""
        return self._ask_place("PREFERRED_LOCATION")

    @preferred_location.setter
    def preferred_location(self, place: Device | Host | None) -> None:
        self._advise("PREFERRED_LOCATION", place is not None, place)

    @property
    def last_prefetch_location(self) -> Device | Host | None:
        """Where the last prefetch was asked to move it. None if there was none, or the pages differ."""
        return self._ask_place("LAST_PREFETCH_LOCATION")

    @property
    def accessed_by(self) -> AccessedBySetProxy:
        """The processors that keep it mapped wherever it is, as a set that can be changed."""
        self._check_open()
        return AccessedBySetProxy(self)

    @accessed_by.setter
    def accessed_by(self, places: Iterable[Device | Host]) -> None:
        self.accessed_by._replace(places)


def _processor(number: int) -> Device | Host | None:
    return None if number == NOWHERE else Host() if number == CPU else Device(number)


class AccessedBySetProxy(LiveSet[Device | Host]):
    """A set of Devices and Host()."""

    def __init__(self, buffer: ManagedBuffer) -> None:
        self._buffer = buffer

    def _members(self) -> list[Device | Host]:
        numbers = self._buffer._ask("ACCESSED_BY", 4 * (device_count() + 1))
        return [place for place in map(_processor, numbers) if place is not None]

    def _member(self, value: Any) -> Device | Host:
        if not isinstance(value, Device | Host):
            raise TypeError(f"accessed_by holds Devices and Host(), got {type(value).__name__}")
        if isinstance(value, Host) and value is not Host():
            raise ValueError(f"accessed_by can name the host only as a whole, Host(), got {value}")
        return value

    def _change(self, added: set[Device | Host], removed: set[Device | Host]) -> None:
        for place in added | removed:
            self._buffer._advise("ACCESSED_BY", place in added, place)
