"""Streams in their contexts, and putting work on one after work on another."""

from collections.abc import Sequence

from cuwire._native.resources import Anchor, BufferBase, Queue
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import _lookup, _thread_exit
from cuwire.core._event import Event


def default_queue(handle: int = 0) -> Queue:
    """A default stream that follows the current context."""
    handle = handle or DRIVER_SYMBOLS.stream
    return Queue(handle, 0, -1, handle == LEGACY_STREAM)


def foreign_queue(handle: int, owner: object = None) -> Queue:
    """A stream that we did not make. The driver says where it is."""
    if handle <= PER_THREAD_STREAM:
        return default_queue(handle)
    _lookup.initialize()
    context = int(cu.cuStreamGetCtx(handle))
    return Queue(handle, context, _lookup.device_of(context), False, (owner, _lookup.keeper_of(context)))


def bound(queue: Queue, device: int | None = None) -> Queue:
    """Ties a default stream to the context that it means now: on `device`, if one is given."""
    if queue.context:
        return queue
    context = _lookup.ambient_context() if device is None else _lookup.context_for(device)
    if queue.handle == PER_THREAD_STREAM:
        _thread_exit.prepare(context)
    device = _lookup.device_of(context) if device is None else device
    return Queue(queue.handle, context, device, queue.durable, _lookup.keeper_of(context))


def is_same(first: Queue, second: Queue) -> bool:
    return first.handle == second.handle and first.context == second.context


def capture_of(queue: Queue) -> int:
    """The number of the capture that the stream is in, or 0."""
    if queue.handle == LEGACY_STREAM:  # never captured, and asking is an error while a blocking stream is
        return 0
    with _lookup.entered(queue.context):
        if not cu.cuStreamIsCapturing(queue.handle):
            return 0
        return int(cu.cuStreamGetCaptureInfo(queue.handle)[1]) or -1


def mark(queue: Queue) -> Event:
    """An event after the work that is on the stream now."""
    event = Event._create(queue.context, queue.device)
    with _lookup.entered(queue.context):
        cu.cuEventRecord(event._handle, queue.handle)
    return event


def wait(queue: Queue, event: Event) -> None:
    with _lookup.entered(queue.context):
        cu.cuStreamWaitEvent(queue.handle, event._open_handle(), 0)


def synchronize(queue: Queue) -> None:
    with _lookup.entered(queue.context):
        cu.cuStreamSynchronize(queue.handle)


def wait_for_earlier_use(queue: Queue, after: Anchor) -> None:
    earlier: Event | Queue = after.held
    if isinstance(earlier, Event):
        wait(queue, earlier)
    elif not is_same(earlier, queue) and not capture_of(earlier):
        wait(queue, mark(earlier))


def begin_use(buffer: BufferBase, queue: Queue) -> None:
    """Puts the stream's next work after the last use of a DeviceArray's buffer, unless a capture divides them."""
    last, after = buffer._queue, buffer._after
    if after is not None and not capture_of(queue):
        wait_for_earlier_use(queue, after)
        if isinstance(after.held, Event):  # then `last` only says where to free it
            return
    if last is not None and not is_same(last, queue) and capture_of(last) == capture_of(queue):
        wait(queue, mark(last))


def end_use(buffers: Sequence[BufferBase], queue: Queue) -> None:
    """Remembers the stream; or an event on it, if it is on another device or may be gone when we need it."""
    after = None
    for buffer in buffers:
        last = buffer._queue or queue
        if queue.durable and queue.device == last.device:
            owed = None
            if (buffer._after is not None or not is_same(last, queue)) and capture_of(queue):
                # The capture could not wait for the use before it, so the next use outside one must, and the free.
                owed = buffer._after or (None if capture_of(last) else Anchor(last))
            buffer._queue, buffer._after = queue, owed
        elif not capture_of(queue):
            buffer._after = after = after or Anchor(mark(queue))
            buffer._queue = Queue(LEGACY_STREAM, last.context, last.device, True, _lookup.keeper_of(last.context))
