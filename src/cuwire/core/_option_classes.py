"""The options of contexts, events, streams and pools. Dataclasses are slow to import and to make, so they are apart."""

from __future__ import annotations

from dataclasses import dataclass

from cuwire.core._protocols import DeviceResourcesType


@dataclass
class ContextOptions:
    resources: DeviceResourcesType


@dataclass
class EventOptions:
    timing_enabled: bool | None = False
    blocking_sync: bool | None = False  # sync() sleeps instead of spinning
    ipc_enabled: bool | None = False


@dataclass
class StreamOptions:
    nonblocking: bool = True  # does not wait for the legacy default stream, nor it for this one
    priority: int | None = None  # lower is more urgent


@dataclass
class DeviceMemoryResourceOptions:
    ipc_enabled: bool = False
    max_size: int = 0  # in bytes; 0 leaves it to the driver


@dataclass
class PinnedMemoryResourceOptions:
    ipc_enabled: bool = False
    max_size: int = 0
    numa_id: int | None = None
