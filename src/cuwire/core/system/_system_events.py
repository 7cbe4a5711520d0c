"""Devices coming and going."""

from collections.abc import Iterable
from dataclasses import dataclass

from cuwire.bindings import nvml
from cuwire.core.system._codes import SYSTEM_EVENT_TYPE
from cuwire.core.system._device import Device
from cuwire.core.system._event_set import EventSet
from cuwire.core.system.typing import SystemEventType


@dataclass(frozen=True, slots=True)
class SystemEvent:
    """`gpu_id` is a PCI address: 16 bits of domain, 8 of bus and 8 of device."""

    event_type: SystemEventType
    gpu_id: int

    @property
    def device(self) -> Device:
        """The device that is at that address now. There is none while it is unbound."""
        domain, bus, device = self.gpu_id >> 16, self.gpu_id >> 8 & 0xFF, self.gpu_id & 0xFF
        return Device(pci_bus_id=f"{domain:08X}:{bus:02X}:{device:02X}.0")


class SystemEvents(tuple[SystemEvent, ...]):
    """The events that one wait gave."""

    __slots__ = ()


class RegisteredSystemEvents(EventSet):
    """Collects events, from register_events() until it is closed or dropped."""

    __slots__ = ()

    def __init__(self, events: SystemEventType | str | Iterable[SystemEventType | str]) -> None:
        super().__init__(nvml.system_event_set_free)
        mask = SYSTEM_EVENT_TYPE.encode_mask(events)
        self._open(nvml.system_event_set_create, lambda event_set: nvml.system_register_events(mask, event_set))

    def wait(self, timeout_ms: int = 0, buffer_size: int = 1) -> SystemEvents:
        """The next events, `buffer_size` at most. Raises system.TimeoutError if none comes in time."""
        if buffer_size < 1:
            raise ValueError(f"buffer_size must be at least 1, got {buffer_size}")

        def next_events(handle: int, timeout_ms: int) -> SystemEvents:
            found = nvml.system_event_set_wait(handle, timeout_ms, buffer_size)
            return SystemEvents(SystemEvent(SYSTEM_EVENT_TYPE.decode(each.event_type), each.gpu_id) for each in found)

        return self._wait(next_events, timeout_ms)


def register_events(events: SystemEventType | str | Iterable[SystemEventType | str]) -> RegisteredSystemEvents:
    """Starts collecting these kinds of event."""
    return RegisteredSystemEvents(events)
