from collections.abc import Mapping
from typing import Any, Self

from cuwire.core import Buffer, Event, EventOptions, MemoryResource, Stream, StreamOptions
from cuwire.core._protocols import IsStreamType

class DeviceBase:
    _id: int
    _memory_resource: MemoryResource | None
    @classmethod
    def _construct_natively(cls) -> dict[int, Self]: ...
    def create_stream(
        self, obj: IsStreamType | None = None, options: StreamOptions | Mapping[str, Any] | None = None
    ) -> Stream: ...
    def create_event(self, options: EventOptions | Mapping[str, Any] | None = None) -> Event: ...
    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer: ...
    def sync(self) -> None: ...
