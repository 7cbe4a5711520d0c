"""A pool of managed memory, which moves to whichever processor uses it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cuwire._ownership.contexts import ambient_context, relaxed_capture_mode
from cuwire._ownership.devices import device_number, require_driver
from cuwire._ownership.streams import Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.buffer_base import ANYWHERE
from cuwire.core._memory.locations import MANAGED, ON_DEVICE, ON_HOST, ON_NUMA_NODE, nearest_node
from cuwire.core._memory.managed_buffer import ManagedBuffer
from cuwire.core._memory.pool import Pool
from cuwire.core._options import as_options
from cuwire.core._upward import device_object
from cuwire.core.typing import IsStreamType, ManagedMemoryLocationType

Preference = tuple[ManagedMemoryLocationType, int | None]
DEVICE, HOST, HOST_NUMA = ManagedMemoryLocationType


@dataclass
class ManagedMemoryResourceOptions:
    preferred_location: int | None = None  # a device or a NUMA node; without a type, -1 is the host
    preferred_location_type: ManagedMemoryLocationType | str | None = None


def _preference(options: ManagedMemoryResourceOptions) -> Preference | None:
    number = options.preferred_location
    if options.preferred_location_type is None:
        if number is None:
            return None
        return (HOST, None) if number == -1 else (DEVICE, device_number(number))
    kind = ManagedMemoryLocationType(options.preferred_location_type)
    if kind is HOST:
        if number is not None:
            raise ValueError(f"preferred_location must be None for the type 'host', got {number}")
        return kind, None
    if kind is HOST_NUMA and number is None:
        return kind, nearest_node()
    if number is None or number < 0:
        raise ValueError(f"preferred_location must be at least 0 for the type '{kind}', got {number}")
    return kind, device_number(number) if kind is DEVICE else number


class ManagedMemoryResource(Pool):
    """Managed memory: from the current pool for it, or with options from a new one."""

    is_managed = True
    is_host_accessible = True
    _buffer_class = ManagedBuffer

    def __init__(self, options: ManagedMemoryResourceOptions | Mapping[str, Any] | None = None) -> None:
        self._preference = _preference(as_options(ManagedMemoryResourceOptions, options))
        location = driver.CUmemLocation()
        if self._preference is not None:
            kind, number = self._preference
            location.type = {DEVICE: ON_DEVICE, HOST: ON_HOST, HOST_NUMA: ON_NUMA_NODE}[kind]
            location.id = number or 0
        require_driver(13000, "ManagedMemoryResource")
        with relaxed_capture_mode(ambient_context()):
            if not device_object(device_number(None)).properties.concurrent_managed_access:
                raise RuntimeError("a pool of managed memory needs concurrent_managed_access, which the device lacks")
            if options is None:
                self._handle = int(cu.cuMemGetMemPool(location, MANAGED))
            else:
                self._create(driver.CUmemPoolProps(allocType=MANAGED, location=location))

    if TYPE_CHECKING:

        def allocate(self, size: int, *, stream: IsStreamType) -> ManagedBuffer: ...

    def _prepare(self, queue: Queue) -> int:
        return ANYWHERE

    @property
    def preferred_location(self) -> Preference | None:
        """The kind of place, and the number of the device or node."""
        return self._preference

    @property
    def device_id(self) -> int:
        """The preferred device, or -1."""
        kind, number = self._preference or (None, None)
        return number if kind is DEVICE and number is not None else -1
