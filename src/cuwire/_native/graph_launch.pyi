from collections.abc import Callable

from cuwire._native.launch import _Stream
from cuwire._native.resources import BufferBase, Closable

def set_driver(address_of: Callable[[str], int]) -> None: ...

class ExecutableBase(Closable):
    _handle: int
    _event: int
    _event_context: int
    _buffers: list[BufferBase] | None
    def launch(self, stream: _Stream) -> None: ...
