from __future__ import annotations

import operator
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

from cuwire import core
from cuwire._native.driver import HOOKS
from cuwire._native.resources import Queue, StreamBase
from cuwire._native.streams import StreamCalls
from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import _lookup, _queues
from cuwire.core._context import Context
from cuwire.core._options import as_options
from cuwire.core._resource import lost_error, raise_closed, refuse_construction

if TYPE_CHECKING:
    from cuwire.core._device import Device
    from cuwire.core._partitions import DeviceResources
    from cuwire.core.graph import GraphBuilder

NON_BLOCKING = 1


class Stream(StreamCalls):
    """A queue of GPU work. It has no `with`: that would read as making it the current stream."""

    __slots__ = ()

    def __init__(self, *args: object, **kwargs: object) -> None:
        refuse_construction(self, "Device.create_stream() or Stream.from_handle()")

    @classmethod
    def _wrap(cls, handle: int, queue: Queue | None, foreign: object = None) -> Stream:
        self = cls.__new__(cls)
        self._handle, self._queue, self._foreign = handle, queue, foreign
        return self

    @classmethod
    def _create(cls, context: int, device: int, given: core.StreamOptions | Mapping[str, Any] | None) -> Stream:
        options = as_options(core.StreamOptions, given)
        if not options.nonblocking and _lookup.root_of(context) != context:
            raise ValueError("a green context's streams must be nonblocking")
        if options.priority is not None:
            with _lookup.entered(context):
                check_priority(options.priority)
        return cls._create_with(context, device, NON_BLOCKING if options.nonblocking else 0, options.priority or 0)

    @staticmethod
    def from_handle(handle: SupportsIndex) -> Stream:
        """Borrows a stream. The caller keeps it alive."""
        return Stream._wrap(int(driver.CUstream(operator.index(handle))), None)

    def _open_queue(self) -> Queue:
        foreign, queue = self._foreign, self._queue
        if queue is None and not self._closed:
            queue = self._queue = _queues.foreign_queue(self._handle, foreign)
        if queue is None or self._closed:
            self._queue = None  # another thread may have closed it while the driver was asked
            raise_closed(self)
        return queue

    def _bound_queue(self) -> Queue:
        return _queues.bound(self._open_queue())

    @property
    def is_closed(self) -> bool:
        return self._closed

    @property
    def handle(self) -> driver.CUstream:
        return driver.CUstream(0 if self._closed else self._handle)

    def __cuda_stream__(self) -> tuple[int, int]:
        if self._closed:
            raise_closed(self)
        if (queue := self._queue) is not None and queue.is_lost:
            raise lost_error("the stream")
        return 0, self._handle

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

    def __await__(self) -> Generator[Any, None, None]:
        """Like sync(), but lets asyncio's other tasks run."""
        from cuwire.core import _awaiting

        return _awaiting.stream_done(self).__await__()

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
        queue = stream._open_queue()
        if queue.is_lost:
            raise lost_error("the stream")
        return queue
    return _queues.foreign_queue(handle_of(stream), stream)


def default_stream() -> Stream:
    return LEGACY_DEFAULT_STREAM if DRIVER_SYMBOLS.stream == LEGACY_STREAM else PER_THREAD_DEFAULT_STREAM


LEGACY_DEFAULT_STREAM = Stream._wrap(LEGACY_STREAM, _queues.default_queue(LEGACY_STREAM))
PER_THREAD_DEFAULT_STREAM = Stream._wrap(PER_THREAD_STREAM, _queues.default_queue(PER_THREAD_STREAM))
LEGACY_DEFAULT_STREAM._is_built_in = PER_THREAD_DEFAULT_STREAM._is_built_in = True

HOOKS.as_queue, HOOKS.stream_class = as_queue, Stream
