from collections.abc import Mapping
from typing import Any, Final, Self

from cuwire._ownership.closing import Anchor, Closable, Hold
from cuwire._ownership.ordering import LastUse
from cuwire._ownership.streams import Queue
from cuwire.core._memory.buffer import Buffer, MemoryResource
from cuwire.core._memory.copy_options import CopyOptions
from cuwire.core._protocols import IsStreamType

ANYWHERE: int
UNKNOWN: int

class BufferBase(Closable):
    _pointer: int
    _size: int
    _device: int
    _last_use: LastUse
    _resource: MemoryResource | None
    _owner: object
    _whole: Hold | None
    _pool: Anchor | None
    @classmethod
    def _wrap(
        cls, pointer: int, size: int, resource: MemoryResource | None, queue: Queue | None, device: int
    ) -> Self: ...
    def _slice(self, cls: type[Buffer], start: int, size: int) -> Buffer: ...
    def set_deallocation_stream(self, stream: IsStreamType) -> None: ...
    handle: Final[int]
    size: Final[int]
    def close(self, stream: IsStreamType | None = None) -> None: ...
    def _bound(self, stream: IsStreamType) -> Queue: ...
    def copy_to(
        self, dst: Buffer | None = None, *, stream: IsStreamType, options: CopyOptions | Mapping[str, Any] | None = None
    ) -> Buffer: ...
    def copy_from(
        self, src: Buffer, *, stream: IsStreamType, options: CopyOptions | Mapping[str, Any] | None = None
    ) -> None: ...
    def _copy(self, src: Buffer, queue: Queue) -> None: ...
    def fill(self, value: Any, *, stream: IsStreamType) -> None: ...

class ArrayBase:
    _buffer: BufferBase
    _last_use: LastUse
    _pointer: int
    _element: int

class PoolBase(Closable):
    _handle: int
    _owned: Anchor | None
    _home: int
    _is_mapped: bool
    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer: ...
