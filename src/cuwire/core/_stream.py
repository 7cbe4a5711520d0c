from __future__ import annotations

import operator
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

from cuwire._native.launch import set_stream_adapter
from cuwire._native.resources import Anchor, Queue, StreamBase
from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import _keep_alive, _lookup, _queues
from cuwire.core._context import Context
from cuwire.core._event import Event, EventOptions, event_flags
from cuwire.core._options import as_options
from cuwire.core._resource import Resource, raise_closed, refuse_construction
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from cuwire.core._device import Device
    from cuwire.core._partitions import DeviceResources
    from cuwire.core.graph import GraphBuilder

NON_BLOCKING = 1


@dataclass
class StreamOptions:
    nonblocking: bool = True  # does not wait for the legacy default stream, nor it for this one
    priority: int | None = None  # lower is more urgent


class _OwnedStream(Resource):
    """Destroys a stream once neither its Stream nor any memory to be freed on it needs it."""

    __slots__ = ("context", "handle", "keeper")

    def __init__(self, handle: int, context: int) -> None:
        self.handle, self.context, self.keeper = handle, context, _lookup.keeper_of(context)

    def _free(self) -> None:
        with _lookup.entered(self.context):
            cu.cuStreamDestroy(self.handle)


class Stream(StreamBase):
    """A queue of GPU work. It has no `with`: that would read as making it the current stream."""

    __slots__ = ("_closed", "_foreign", "_handle", "_is_nonblocking")
    _handle: int
    _closed: bool
    _foreign: object
    _is_nonblocking: bool | None  # known for our own streams: asking the driver would invalidate a capture

    def __init__(self, *args: object, **kwargs: object) -> None:
        refuse_construction(self, "Device.create_stream() or Stream.from_handle()")

    @classmethod
    def _wrap(cls, handle: int, queue: Queue | None, foreign: object = None) -> Stream:
        self = cls.__new__(cls)
        self._handle, self._queue, self._foreign, self._closed = handle, queue, foreign, False
        self._is_nonblocking = None
        return self

    @classmethod
    def _create(cls, context: int, device: int, given: StreamOptions | Mapping[str, Any] | None) -> Stream:
        options = as_options(StreamOptions, given)
        if not options.nonblocking and _lookup.root_of(context) != context:
            raise ValueError("a green context's streams must be nonblocking")
        with _lookup.entered(context):
            if options.priority is not None:
                check_priority(options.priority)
            flags = NON_BLOCKING if options.nonblocking else 0
            handle = int(cu.cuStreamCreateWithPriority(flags, options.priority or 0))
        self = cls._wrap(handle, Queue(handle, context, device, True, Anchor(_OwnedStream(handle, context))))
        self._is_nonblocking = bool(flags)
        return self

    @staticmethod
    def from_handle(handle: SupportsIndex) -> Stream:
        """Borrows a stream. The caller keeps it alive."""
        return Stream._wrap(int(driver.CUstream(operator.index(handle))), None)

    def _open_queue(self) -> Queue:
        queue = self._queue
        if queue is None:
            if self._closed:
                raise_closed(self)
            queue = self._queue = _queues.foreign_queue(self._handle, self._foreign)
        return queue

    def _bound_queue(self) -> Queue:
        return _queues.bound(self._open_queue())

    def close(self) -> None:
        """Lets go of the stream. Its pending work still runs. The default streams stay open."""
        if self is not LEGACY_DEFAULT_STREAM and self is not PER_THREAD_DEFAULT_STREAM:
            self._closed, self._queue, self._foreign = True, None, None

    @property
    def is_closed(self) -> bool:
        return self._closed

    @property
    def handle(self) -> driver.CUstream:
        return driver.CUstream(0 if self._closed else self._handle)

    def __cuda_stream__(self) -> tuple[int, int]:
        return (0, self._handle) if not self._closed else raise_closed(self)

    @property
    def device(self) -> Device:
        """For a default stream, that of the context which is current now."""
        return _lookup.device_object(self._bound_queue().device)

    @property
    def context(self) -> Context:
        """For a default stream, the context which is current now."""
        queue = self._bound_queue()
        return Context._wrap(queue.context, queue.device)

    @property
    def resources(self) -> DeviceResources:
        """Those of its context."""
        return self.context.resources

    @property
    def is_nonblocking(self) -> bool:
        queue = self._bound_queue()
        if self._is_nonblocking is not None:
            return self._is_nonblocking
        if _queues.capture_of(queue):
            raise RuntimeError("asking for a borrowed stream's flags would invalidate the capture that it is in")
        with _lookup.entered(queue.context):
            return bool(cu.cuStreamGetFlags(queue.handle) & NON_BLOCKING)

    @property
    def priority(self) -> int:
        queue = self._bound_queue()
        with _lookup.entered(queue.context):
            return cu.cuStreamGetPriority(queue.handle)

    def sync(self) -> None:
        """Waits until the stream's work has finished."""
        queue = self._queue or self._open_queue()
        if queue.handle > PER_THREAD_STREAM:
            cu.cuStreamSynchronize(queue.handle)
        else:
            _queues.synchronize(_queues.bound(queue))
        _keep_alive.sweep()

    def __await__(self) -> Generator[Any, None, None]:
        """Like sync(), but lets asyncio's other tasks run."""
        from cuwire.core import _awaiting

        return _awaiting.stream_done(self).__await__()

    def record(self, event: Event | None = None, options: EventOptions | Mapping[str, Any] | None = None) -> Event:
        """Records an event after the stream's work so far: the one given, or a new one with these options."""
        queue = self._queue
        if queue is None or not queue.context:
            queue = self._bound_queue()
        if event is None:
            event = Event._create(queue.context, queue.device, event_flags(options))
        elif not isinstance(event, Event):
            raise TypeError(f"record() argument 'event': expected an Event, got {type(event).__name__}")
        if queue.handle > PER_THREAD_STREAM:
            cu.cuEventRecord(event._open_handle(), queue.handle)
        else:
            with _lookup.entered(queue.context):
                cu.cuEventRecord(event._open_handle(), queue.handle)
        return event

    def wait(self, event_or_stream: Event | IsStreamType) -> None:
        """Makes the stream's later work wait for an event, or for another stream's work so far."""
        queue = self._bound_queue()
        if isinstance(event_or_stream, Event):
            _queues.wait(queue, event_or_stream)
        elif hasattr(event_or_stream, "__cuda_stream__"):
            _queues.wait(queue, _queues.mark(_queues.bound(as_queue(event_or_stream))))
        else:
            raise ValueError(f"a stream can wait for an Event or a stream, got {type(event_or_stream).__name__}")

    def create_graph_builder(self) -> GraphBuilder:
        """A builder that captures this stream."""
        from cuwire.core.graph import GraphBuilder

        self._open_queue()
        return GraphBuilder._wrap(self)

    def __eq__(self, other: object) -> bool:
        return self._handle == other._handle if isinstance(other, Stream) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._handle)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Stream belongs to this process, and can't be copied or pickled")

    def __repr__(self) -> str:
        return f"<Stream handle={int(self.handle):#x}>"


def check_priority(priority: SupportsIndex) -> None:
    least, greatest = cu.cuCtxGetStreamPriorityRange()
    if not greatest <= operator.index(priority) <= least:
        raise ValueError(f"priority={priority} is out of range [{greatest}, {least}]")


def handle_of(stream: object) -> int:
    """Follows the __cuda_stream__ protocol, whose first form was an attribute."""
    if stream is None:
        raise TypeError("a stream is required; for the default stream, pass Device().default_stream")
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is None and (handle := _handle_before_protocol(stream)) is not None:
        return handle
    if protocol is None:
        hint = "; wrap a raw handle with Stream.from_handle()" if isinstance(stream, int) else ""
        raise TypeError(f"expected a stream (an object with __cuda_stream__), got {type(stream).__name__}{hint}")
    answer = protocol() if callable(protocol) else protocol
    if not isinstance(answer, tuple | list) or len(answer) != 2 or answer[0] != 0:
        raise RuntimeError(f"{type(stream).__name__}.__cuda_stream__ must give (0, handle), got {answer!r}")
    return int(driver.CUstream(answer[1]))


def _handle_before_protocol(stream: object) -> int | None:
    """For versions of PyTorch and CuPy whose streams lack __cuda_stream__."""
    attribute = {"torch.cuda.streams": "cuda_stream", "cupy.cuda.stream": "ptr"}.get(type(stream).__module__)
    return getattr(stream, attribute, None) if attribute and type(stream).__name__.endswith("Stream") else None


def as_queue(stream: object) -> Queue:
    if isinstance(stream, StreamBase):  # a Stream or a GraphBuilder
        return stream._open_queue()
    return _queues.foreign_queue(handle_of(stream), stream)


def default_stream() -> Stream:
    return LEGACY_DEFAULT_STREAM if DRIVER_SYMBOLS.stream == LEGACY_STREAM else PER_THREAD_DEFAULT_STREAM


LEGACY_DEFAULT_STREAM = Stream._wrap(LEGACY_STREAM, _queues.default_queue(LEGACY_STREAM))
PER_THREAD_DEFAULT_STREAM = Stream._wrap(PER_THREAD_STREAM, _queues.default_queue(PER_THREAD_STREAM))

set_stream_adapter(as_queue)
