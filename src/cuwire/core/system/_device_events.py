"""What happens to one device: errors, and changes of clocks or state."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cuwire.bindings import nvml
from cuwire.core.system._codes import EVENT_TYPE
from cuwire.core.system._event_set import EventSet
from cuwire.core.system.typing import EventType

if TYPE_CHECKING:
    from cuwire.core.system._device import Device


@dataclass(frozen=True, slots=True)
class EventData:
    """One event. Only an Xid error has data and instance IDs."""

    device: Device
    event_type: EventType
    _data: int = field(repr=False)
    _gpu_instance: int = field(repr=False)
    _compute_instance: int = field(repr=False)

    @property
    def event_data(self) -> int:
        """The Xid error's number."""
        return self._of_xid("event_data", self._data)

    @property
    def gpu_instance_id(self) -> int:
        """0xFFFFFFFF if the error is not one instance's."""
        return self._of_xid("gpu_instance_id", self._gpu_instance)

    @property
    def compute_instance_id(self) -> int:
        """0xFFFFFFFF if the error is not one instance's."""
        return self._of_xid("compute_instance_id", self._compute_instance)

    def _of_xid(self, name: str, value: int) -> int:
        if self.event_type != EventType.XID_CRITICAL_ERROR:
            raise ValueError(f"only an xid_critical_error event has {name}, and this is a {self.event_type} event")
        return value


class DeviceEvents(EventSet):
    """Collects a device's events, from Device.register_events() until it is closed or dropped."""

    __slots__ = ("_device",)

    def __init__(self, device: Device, events: EventType | str | Iterable[EventType | str]) -> None:
        super().__init__(nvml.event_set_free)
        self._device = device
        mask, handle = EVENT_TYPE.encode_mask(events), device._handle
        self._open(nvml.event_set_create, lambda event_set: nvml.device_register_events(handle, mask, event_set))

    def wait(self, timeout_ms: int = 0) -> EventData:
        """The next event. Raises system.TimeoutError if none comes in time; with a timeout of 0, if none is waiting."""
        return self._wait(self._next, timeout_ms)

    def _next(self, handle: int, timeout_ms: int) -> EventData:
        event = nvml.event_set_wait_v2(handle, timeout_ms)
        device, kind = self._device._wrap(event.device_), EVENT_TYPE.decode(event.event_type)
        return EventData(device, kind, event.event_data, event.gpu_instance_id, event.compute_instance_id)
