from collections.abc import Mapping
from typing import Any, TypeVar

from cuwire.core import Buffer, Event, EventOptions, MemoryResource, Stream, StreamOptions
from cuwire.core._protocols import IsStreamType

_Device = TypeVar("_Device", bound=DeviceBase)

def set_class(cls: type[_Device]) -> dict[int, _Device]: ...

class DeviceBase:
    _id: int
    _memory_resource: MemoryResource | None
    def create_stream(
        self, obj: IsStreamType | None = None, options: StreamOptions | Mapping[str, Any] | None = None
    ) -> Stream: ...
    def create_event(self, options: EventOptions | Mapping[str, Any] | None = None) -> Event: ...
    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer: ...
    def sync(self) -> None: ...
