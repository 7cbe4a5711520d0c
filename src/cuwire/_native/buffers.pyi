from collections.abc import Mapping
from threading import Thread
from typing import Any, Self

from cuwire._native.resources import BufferBase, Closable, Queue
from cuwire.core._memory.buffer import Buffer, MemoryResource
from cuwire.core._memory.copy_options import CopyOptions
from cuwire.core._protocols import IsStreamType

class BufferCalls(BufferBase):
    _resource: MemoryResource | None
    _owner: object
    _pool_hold: object
    _thread: Thread | None
    _capture: bool
    @classmethod
    def _wrap_existing(
        cls, pointer: int, size: int, resource: MemoryResource | None, queue: Queue | None, device: int
    ) -> Self: ...
    def set_deallocation_stream(self, stream: IsStreamType) -> None: ...
    @property
    def handle(self) -> int: ...
    @property
    def size(self) -> int: ...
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

class PoolBase:
    _handle: int
    _owned: Closable | None
    _home: int
    _is_mapped: bool
    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer: ...
