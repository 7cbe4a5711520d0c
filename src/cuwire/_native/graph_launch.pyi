from cuwire._native.launch import _Stream
from cuwire._native.resources import BufferBase, Closable

class ExecutableBase(Closable):
    _handle: int
    _event: int
    _event_context: int
    _buffers: list[BufferBase] | None
    def launch(self, stream: _Stream) -> None: ...
