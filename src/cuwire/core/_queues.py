"""Streams in their contexts, and putting work on one after work on another."""

from collections.abc import Sequence

from cuwire._native.contexts import bound as bound
from cuwire._native.driver import HOOKS
from cuwire._native.resources import Anchor, BufferBase, Queue
from cuwire._native.streams import mark as mark
from cuwire._native.streams import synchronize as synchronize
from cuwire._native.streams import wait as wait
from cuwire._native.turns import turn_with
from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import _lookup
from cuwire.core._event import Event

before_capture: dict[int, Event] = {}  # after the earlier work of each stream that a GraphBuilder is capturing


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


def _prepare_thread(context: int) -> None:
    from cuwire.core import _thread_exit  # only the per-thread default stream needs it

    _thread_exit.prepare(context)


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


def is_taken_by_capture(queue: Queue) -> bool:
    """Whether work on it now would go into a graph, or spoil one: the legacy stream waits for blocking streams."""
    if queue.is_lost:
        return False
    with _lookup.entered(queue.context):
        status, capture = driver.cuStreamIsCapturing(queue.handle)
    return bool(capture) or status == driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT


def wait_for_context(context: int) -> None:
    """Destroying an array waits for every stream. Unlike cuCtxSynchronize, it spoils nobody's capture."""
    described = driver.CUDA_ARRAY_DESCRIPTOR(Width=1, Format=driver.CUarray_format.CU_AD_FORMAT_FLOAT, NumChannels=1)
    with _lookup.undisturbed(context):
        status, array = driver.cuArrayCreate(described)
        if status:  # the device is full. Freeing page-locked memory waits too, but takes far longer
            cu.cuMemFreeHost(cu.cuMemHostAlloc(1, 0))
        else:
            cu.cuArrayDestroy(array)


def events_for_greens(context: int, device: int) -> list[Event]:
    """A primary context's wait covers its green ones, but driver 580 misses a graph launched on their streams."""
    if not _lookup.green_contexts or context != _lookup.primary_context(device):
        return []
    alive = {green: keeper for green, weak in _lookup.green_contexts.copy().items() if (keeper := weak())}
    return [Event._create(green, device) for green in alive if _lookup.device_of(green) == device]


def _follow(queue: Queue, earlier: Queue) -> None:
    """Puts a stream's next work after another's so far. That of a captured one is the work before the capture."""
    if is_same(earlier, queue):
        return
    if capture_of(earlier) == capture_of(queue):
        wait(queue, mark(earlier))
    elif not capture_of(queue) and (event := before_capture.get(earlier.handle)) and not event._is_lost:
        wait(queue, event)


def wait_for_earlier_use(queue: Queue, after: Anchor) -> None:
    earlier: Event | Queue = after.held
    if isinstance(earlier, Event):
        if not earlier._is_lost:  # or else its work ended with its context
            wait(queue, earlier)
    elif not earlier.is_lost:
        _follow(queue, earlier)


def is_graph_memory(buffer: object) -> bool:
    return isinstance(buffer, BufferBase) and bool(getattr(buffer, "_capture", 0))


def last_queue(buffer: BufferBase) -> Queue:
    """Of a DeviceArray's buffer. The collector finalizes a dead cycle in any order, so a destructor may find none."""
    if (queue := buffer._queue) is None:
        raise RuntimeError("the garbage collector has freed the DeviceArray, which was in a dead cycle of references")
    return queue


def begin_use(buffer: BufferBase, queue: Queue) -> None:
    """Puts the stream's next work after the last use of a DeviceArray's buffer, unless a capture divides them.

    The caller has a turn with the buffer, from before this until after end_use().
    """
    last, after = last_queue(buffer), buffer._after
    if isinstance(queue.owner, Queue) and not is_graph_memory(buffer) and capture_of(queue):
        return  # a GraphBuilder's, whose forks must not be chained by where their arrays were before the capture
    if after is not None and not last.is_lost and not capture_of(queue):
        wait_for_earlier_use(queue, after)
        if isinstance(after.held, Event):  # then `last` only says where to free it
            return
    _follow(queue, last)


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
        elif is_graph_memory(buffer) and capture_of(last) == capture_of(queue):  # its free must follow a fork's use
            buffer._queue = queue


def note_use(buffers: Sequence[BufferBase], queue: Queue) -> None:
    """Makes the stream the buffers' last, after their other uses, for work that is not queued within the turn."""
    with turn_with(*buffers):
        for buffer in buffers:
            begin_use(buffer, queue)
        end_use(buffers, queue)


HOOKS.prepare_thread, HOOKS.end_use, HOOKS.note_use = _prepare_thread, end_use, note_use
