from collections.abc import Callable, Sequence
from typing import Any

from cuwire._native.arrays import Use
from cuwire._native.resources import BufferBase, Queue
from cuwire._native.streams import EventBase, StreamCalls

class Hooks:
    address_of: Callable[[str], int]
    default_stream: Callable[[], int]
    device_count: Callable[[], int]
    driver_error: Callable[[str, int], Exception]
    primary_context: Callable[[int], int]
    prepare_thread: Callable[[int], None]
    as_queue: Callable[[object], Queue]
    event_flags: Callable[[Any], int]
    event_class: type[EventBase]
    stream_class: type[StreamCalls]
    checked_size: Callable[[Any], int]
    fill_pattern: Callable[[Any], bytes]
    end_use: Callable[[Sequence[BufferBase], Queue], None]
    note_use: Callable[[Sequence[BufferBase], Queue], None]
    keep_for_capture: Callable[..., None]
    keep_for_graph: Callable[[Queue, object, Sequence[object], list[Use]], None]
    lost_error: Callable[[str], Exception]
    sweep: Callable[[], None]
    has_backlog: bool
    warn_unfreed: Callable[[object, Exception], None]

HOOKS: Hooks

def bind() -> int: ...
