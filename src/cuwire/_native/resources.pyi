from typing import Any

ANYWHERE: int
UNKNOWN: int

def is_in_destructor() -> bool: ...

class Closable:
    @property
    def _closed(self) -> bool: ...
    @property
    def _is_lost(self) -> bool: ...
    def _claim(self) -> None: ...
    def _tie(self, context: int) -> None: ...
    def _tie_like(self, other: Closable) -> None: ...
    def _free_quietly(self) -> None: ...
    def close(self) -> None: ...
    def __del__(self) -> None: ...

class Hold:
    @property
    def resource(self) -> Any: ...
    def __init__(self, resource: Closable) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

class Anchor:
    held: Any
    def __init__(self, held: object) -> None: ...

class Queue:
    handle: int
    context: int
    device: int
    durable: bool
    context_id: int
    is_lost: bool
    owner: object
    def __init__(self, handle: int, context: int, device: int, durable: bool, owner: object = None) -> None: ...

class StreamBase:
    _queue: Queue | None
    def _open_queue(self) -> Queue: ...  # a subclass's

class BufferBase(Closable):
    _pointer: int
    _size: int
    _device: int
    _queue: Queue | None
    _after: Anchor | None

class ArrayBase:
    _buffer: BufferBase
    _pointer: int
    _element: int
