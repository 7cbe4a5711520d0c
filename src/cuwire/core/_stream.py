from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, SupportsIndex

from cuwire import core
from cuwire._engine.values import truncated
from cuwire._ownership.closing import NoConstructor
from cuwire._ownership.contexts import ContextRef, entered, lost_error, root_of
from cuwire._ownership.streams import Queue, as_queue, bound, capture_of, default_queue
from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core._context import Context
from cuwire.core._options import as_options
from cuwire.core._stream_base import StreamCalls
from cuwire.core._upward import device_object, graph_builder_class

if TYPE_CHECKING:
    from cuwire.core._device import Device
    from cuwire.core._partitions import DeviceResources
    from cuwire.core.graph import GraphBuilder

NON_BLOCKING = 1


class Stream(StreamCalls, NoConstructor):
    """A queue of GPU work. It has no `with`: that would read as making it the current stream."""

    __slots__ = ()
    _made_by = "Device.create_stream() or Stream.from_handle()"

    @classmethod
    def _borrow(cls, handle: int, foreign: object = None) -> Stream:
        self = cls.__new__(cls)
        self._handle, self._foreign = handle, foreign
        return self

    @classmethod
    def _create(cls, context: ContextRef, given: core.StreamOptions | Mapping[str, Any] | None) -> Stream:
        from cuwire.core._option_classes import StreamOptions

        options = as_options(StreamOptions, given)
        if not options.nonblocking and root_of(context) is not context:
            raise ValueError("a green context's streams must be nonblocking")
        if priority := truncated("priority", options.priority or 0):
            with entered(context):
                check_priority(priority)
        return cls._create_with(context, NON_BLOCKING if options.nonblocking else 0, priority)

    @staticmethod
    def from_handle(handle: SupportsIndex) -> Stream:
        """Borrows a stream. The caller keeps it alive."""
        return Stream._borrow(int(driver.CUstream(truncated("a stream's handle", handle))))

    def _bound_queue(self) -> Queue:
        return bound(as_queue(self))

    @property
    def handle(self) -> driver.CUstream:
        return driver.CUstream(self._give_out())

    def __cuda_stream__(self) -> tuple[int, int]:
        self._check_open()
        if (queue := self._queue) is not None and queue.is_lost:
            raise lost_error("the stream")
        return 0, self._give_out()

    @property
    def device(self) -> Device:
        """For a default stream, that of the context which is current now."""
        return device_object(self._bound_queue().device)

    @property
    def context(self) -> Context:
        """For a default stream, the context which is current now."""
        return Context._wrap(self._bound_queue().context)

    @property
    def resources(self) -> DeviceResources:
        """Those of its context."""
        return self.context.resources

    @property
    def is_nonblocking(self) -> bool:
        queue = self._bound_queue()
        if self._is_nonblocking is not None:
            return self._is_nonblocking
        if capture_of(queue):
            raise RuntimeError("asking for a borrowed stream's flags would invalidate the capture that it is in")
        with entered(queue.context):
            return bool(cu.cuStreamGetFlags(queue.handle) & NON_BLOCKING)

    @property
    def priority(self) -> int:
        queue = self._bound_queue()
        with entered(queue.context):
            return cu.cuStreamGetPriority(queue.handle)

    def __await__(self) -> Generator[Any, None, None]:
        """Like sync(), but lets asyncio's other tasks run."""
        from cuwire._ownership import awaiting

        return awaiting.stream_done(self).__await__()

    def create_graph_builder(self) -> GraphBuilder:
        """A builder that captures this stream."""
        return graph_builder_class()._wrap(self)

    def __eq__(self, other: object) -> bool:
        return self._handle == other._handle if isinstance(other, Stream) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._handle)

    def __repr__(self) -> str:
        return f"<Stream handle={int(self.handle):#x}>"


def check_priority(priority: int) -> None:
    least, greatest = cu.cuCtxGetStreamPriorityRange()
    if not greatest <= priority <= least:
        raise ValueError(f"priority={priority} is out of range [{greatest}, {least}]")


def default_stream() -> Stream:
    return LEGACY_DEFAULT_STREAM if DRIVER_SYMBOLS.stream == LEGACY_STREAM else PER_THREAD_DEFAULT_STREAM


LEGACY_DEFAULT_STREAM = Stream._of(default_queue(LEGACY_STREAM))
PER_THREAD_DEFAULT_STREAM = Stream._of(default_queue(PER_THREAD_STREAM))
LEGACY_DEFAULT_STREAM._is_built_in = PER_THREAD_DEFAULT_STREAM._is_built_in = True
