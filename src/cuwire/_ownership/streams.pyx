"""Streams in their contexts, whoever made them."""

cimport cython

from cuwire._ownership.contexts cimport context_for, current, dict_size, primary_context, ref_at
from cuwire._ownership.driver cimport PER_THREAD_STREAM, check_raised, need_driver

from _weakref import ref

from cuwire._ownership.thread_exit import prepare
from cuwire.bindings._catalogue import DRIVER_SYMBOLS


cdef extern from *:
    """
    static unsigned long threads;
    static __thread unsigned long serial;
    /* Unlike a thread's ID, this is never given out again. */
    #define thread_serial() (serial ? serial : (serial = __sync_add_and_fetch(&threads, 1)))
    """
    Word thread_serial()

cdef enum:
    CAPTURE_IMPLICIT = 906

cdef dict own_queues = {}  # weak references to those whose handles have been given out


@cython.final
@cython.freelist(8)
cdef class Queue:
    """A stream in a context. Holding one holds its `owner`, which keeps a stream of ours from being destroyed.

    It is durable if its handle is sure to mean the same stream later and on any thread. Other libraries may destroy
    theirs at any time, so one that is not durable may be used only during the call that was given it.
    """

    @property
    def handle(self):
        """Python has no other way to the handle, and so never gives the driver a stale one."""
        check_queue(self)
        return self.handle

    @property
    def is_bound(self):
        return self.context is not None

    @property
    def device(self):
        return self.context.device

    @property
    def is_lost(self):
        return is_lost(self.context)


cdef inline Queue new_queue(Word handle, ContextRef context, object owner):
    cdef Queue queue = Queue.__new__(Queue)
    queue.handle, queue.context, queue.owner = handle, context, owner
    return queue


cpdef Queue default_queue(Word handle=0):
    """A default stream that follows the current context."""
    return new_queue(handle or DRIVER_SYMBOLS.stream, None, None)


cdef Queue legacy_queue(ContextRef context):
    queue = new_queue(LEGACY_STREAM, context, None)
    queue.is_durable, queue.key = True, <uintptr_t><PyObject*>context
    return queue


def bound(Queue queue not None, device=None):
    """Ties a default stream to the context that it means now: on `device`, if one is given."""
    return bound_to(queue, -1 if device is None else device)


cdef Queue bind_default(Queue queue, int device):
    context = current() if device < 0 else context_for(device)
    if context is None:
        context = primary_context(0)
    if queue.handle == LEGACY_STREAM:
        return legacy_queue(context)
    prepare(context)
    queue = new_queue(PER_THREAD_STREAM, context, None)
    queue.thread = thread_serial()
    return queue


def as_queue(stream):
    """Of any library's stream, or of a GraphBuilder."""
    return queue_of(stream)


cdef Queue open_queue(object stream):
    cdef Queue queue = known_queue(stream)
    if not isinstance(stream, StreamBase):
        queue = foreign_queue(handle_of(stream), stream)
    elif queue is None:
        with hold_on(stream):
            queue = stream._queue or foreign_queue(stream._handle, stream._foreign)
            stream._queue = queue
    check_queue(queue)
    return queue


cdef class OwnedStream(Closable):
    """Destroys a stream once neither its Stream nor any memory that has been used on it needs it."""

    cdef Word handle

    def _free(self):
        if own_queues:
            own_queues.pop(self.handle, None)
        call_in(self._context.handle, cu.cuStreamDestroy, self.handle, "cuStreamDestroy")


cpdef Queue create_queue(ContextRef context, unsigned int flags, int priority):
    cdef Word handle = 0
    cdef bint pushed = enter(context.handle)
    cdef int status
    cdef OwnedStream owned
    try:
        with nogil:
            status = cu.cuStreamCreateWithPriority(&handle, flags, priority)
        check(status, "cuStreamCreateWithPriority")
        owned = OwnedStream.__new__(OwnedStream)
        owned.handle, owned._context = handle, context
    finally:
        leave(pushed)
    queue = new_queue(handle, context, Anchor.__new__(Anchor, owned))
    queue.is_durable, queue.is_private, queue.key = True, True, <uintptr_t><PyObject*>queue
    return queue


cdef class StreamBase(Closable):
    """What is taken where a stream is: a Stream or a GraphBuilder. `_queue` is None until a borrowed one is used."""

    def _give_out(self):
        """The handle, or 0 once closed. Other code may then capture the stream, or name it to an export."""
        queue = known_queue(self)
        if queue is not None and queue.key and queue.handle != LEGACY_STREAM:
            queue.is_private, own_queues[queue.handle] = False, ref(queue)
        return 0 if self._closed else self._handle

    def _free(self):
        abandon(self)
        with cython.critical_section(self):
            self._queue = self._foreign = None

    def __del__(self):
        abandon(self)


cdef inline void abandon(StreamBase stream) noexcept:
    if stream.is_creator and stream._queue is not None:
        stream._queue.is_abandoned = True


cdef int64_t ask_capture(Queue queue) except? -3:
    cdef int status, state = 0
    cdef Word number = 0, graph
    cdef const Word* nodes
    cdef const void* edges
    cdef size_t count
    cdef bint pushed = queue.handle <= PER_THREAD_STREAM and queue.context is not None and enter(queue.context.handle)
    with nogil:
        status = cu.cuStreamIsCapturing(queue.handle, &state)
        if status == 0 and state:
            status = cu.cuStreamGetCaptureInfo(queue.handle, &state, &number, &graph, &nodes, &edges, &count)
    leave(pushed)
    if status == CAPTURE_IMPLICIT:
        return IN_THE_WAY
    check_raised(status)
    return 0 if status or not state else number or BROKEN


cpdef int64_t capture_of(Queue queue) except? -3:
    """The number of the capture that the stream is in, or 0. The legacy stream is never in one."""
    check_queue(queue)
    return ask_capture(queue) if may_be_captured(queue) else 0


cdef bint is_taken_by_capture(Queue queue) except -1:
    """Whether work on it now would go into a graph, or spoil one: the legacy stream waits for blocking streams."""
    return not queue.is_private and not is_lost(queue.context) and ask_capture(queue) != 0


cpdef int synchronize(Queue queue) except -1:
    check_queue(queue)
    return call_in(queue.context.handle, cu.cuStreamSynchronize, queue.handle, "cuStreamSynchronize")


def is_this_threads(Queue queue not None):
    """False for another thread's per-thread default stream, whose handle names a different one here."""
    return queue.thread in (0, thread_serial())


include "events.pxi"
include "foreign_streams.pxi"
