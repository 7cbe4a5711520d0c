"""The everyday calls of core's streams and events."""

cimport cython

from cuwire._native.contexts cimport bound_to, enter, keeper_of, leave, queue_of
from cuwire._native.driver cimport NOT_READY, check, cu, error_for, hooks, need_driver
from cuwire._native.handover cimport sweep
from cuwire._native.objects cimport blank_instance
from cuwire._native.origins cimport origin_in
from cuwire._native.resources cimport (
    PER_THREAD_STREAM, Anchor, Queue, StreamBase, begin_call, check_queue, end_call, make_queue,
)

cdef enum:
    INVALID_HANDLE = 400

ctypedef int (*OnHandle)(Word) noexcept nogil


cdef inline int call_in(Word context, OnHandle function, Word handle, const char* name) except -1:
    cdef bint pushed = enter(context)
    cdef int status
    try:
        with nogil:
            status = function(handle)
        return check(status, name)
    finally:
        leave(pushed)


cdef inline int begin_use(EventBase event) except -1:
    need_driver()
    return begin_call(event)


cdef class EventBase(Closable):
    @classmethod
    def _create(cls, Word context, int device, unsigned int flags=DISABLE_TIMING):
        return create_event(cls, origin_in(context), device, flags)

    def _free(self):
        if self._handle:  # a subclass's __init__ makes an object with none
            call_in(self._context, cu.cuEventDestroy, self._handle, "cuEventDestroy")
        self._keeper = None

    @property
    def is_done(self):
        """Whether the work before the last record has finished."""
        cdef int status
        begin_use(self)
        try:
            with nogil:
                status = cu.cuEventQuery(self._handle)
            return status != NOT_READY and check(status, "cuEventQuery") == 0
        finally:
            end_call(self)

    def sync(self):
        """Waits until the work before the last record has finished."""
        begin_use(self)
        try:
            call_in(0, cu.cuEventSynchronize, self._handle, "cuEventSynchronize")
        finally:
            end_call(self)

    def __sub__(self, start):
        if not isinstance(start, EventBase):
            return NotImplemented
        begin_use(<EventBase>start)
        try:
            begin_call(self)
            try:
                return elapsed(<EventBase>start, self)
            finally:
                end_call(self)
        finally:
            end_call(<EventBase>start)


cdef object elapsed(EventBase start, EventBase end):
    cdef float milliseconds = 0
    cdef int status
    if (start._flags | end._flags) & DISABLE_TIMING:
        raise RuntimeError("to be subtracted, both events need EventOptions(timing_enabled=True)")
    with nogil:
        status = cu.cuEventElapsedTime(&milliseconds, start._handle, end._handle)
    if status == 0:
        return milliseconds
    error = error_for(status, "cuEventElapsedTime")
    if status == INVALID_HANDLE:
        raise RuntimeError("to be subtracted, both events must have been recorded, on one device") from error
    if status == NOT_READY:
        raise RuntimeError("an event has not completed yet: call sync() on the later one first") from error
    raise error


cdef unsigned int flags_for(object options) except? 99:
    return DISABLE_TIMING if options is None else hooks.event_flags(options)


cdef EventBase create_event(object cls, Origin origin, int device, unsigned int flags):
    cdef Word handle = 0, context = origin.context
    cdef bint pushed = enter(context)
    cdef int status
    cdef EventBase event
    try:
        with nogil:
            status = cu.cuEventCreate(&handle, flags)
        check(status, "cuEventCreate")
        event = <EventBase>blank_instance(cls, EventBase, ())
        event._handle, event._context, event._device, event._flags = handle, context, device, flags
        event.origin, event._keeper = origin, keeper_of(context)
        return event
    finally:
        leave(pushed)


cdef class OwnedStream(Closable):
    """Destroys a stream once neither its Stream nor any memory to be freed on it needs it."""

    cdef Word handle
    cdef object keeper

    def _free(self):
        call_in(self.origin.context, cu.cuStreamDestroy, self.handle, "cuStreamDestroy")


cdef class StreamCalls(StreamBase):
    """A subclass provides _open_queue(). `_queue` is None too until a borrowed one is used."""

    cdef public Word _handle
    cdef public bint _closed, _is_built_in
    cdef public object _foreign
    cdef public object _is_nonblocking  # known for our own streams: asking the driver would invalidate a capture

    @classmethod
    def _create_with(cls, Word context, int device, unsigned int flags, int priority):
        return create_stream(cls, origin_in(context), device, flags, priority)

    def close(self):
        """Lets go of the stream. Its pending work still runs. The default streams stay open."""
        if not self._is_built_in:
            with cython.critical_section(self):
                self._closed = True
                self._queue = self._foreign = None

    def sync(self):
        """Waits until the stream's work has finished."""
        cdef Queue queue = bound_to(queue_of(self), -1)
        call_in(context_needed(queue), cu.cuStreamSynchronize, queue.handle, "cuStreamSynchronize")
        sweep()

    def record(self, event=None, options=None):
        """Records an event after the stream's work so far: the one given, or a new one with these options."""
        cdef Queue queue = bound_to(queue_of(self), -1)
        if event is None:
            event = create_event(hooks.event_class, queue.origin, queue.device, flags_for(options))
        elif not isinstance(event, EventBase):
            raise TypeError(f"record() argument 'event': expected an Event, got {type(event).__name__}")
        record_or_wait(queue, <EventBase>event, context_needed(queue), True)
        return event

    def wait(self, event_or_stream):
        """Makes the stream's later work wait for an event, or for another stream's work so far."""
        cdef Queue queue = bound_to(queue_of(self), -1)
        if isinstance(event_or_stream, EventBase):
            event = event_or_stream
        elif isinstance(event_or_stream, StreamBase) or hasattr(event_or_stream, "__cuda_stream__"):
            event = mark(bound_to(queue_of(event_or_stream), -1))
        else:
            raise ValueError(f"a stream can wait for an Event or a stream, got {type(event_or_stream).__name__}")
        record_or_wait(queue, <EventBase>event, queue.context, False)


cdef inline Word context_needed(Queue queue) noexcept:
    """Only a default stream's meaning depends on the current context."""
    return queue.context if queue.handle <= PER_THREAD_STREAM else 0


cdef inline int record_or_wait(Queue queue, EventBase event, Word context, bint is_record) except -1:
    cdef bint pushed = False
    cdef int status
    begin_call(event)
    try:
        pushed = enter(context)
        with nogil:
            if is_record:
                status = cu.cuEventRecord(event._handle, queue.handle)
            else:
                status = cu.cuStreamWaitEvent(queue.handle, event._handle, 0)
        return check(status, <const char*>"cuEventRecord" if is_record else <const char*>"cuStreamWaitEvent")
    finally:
        end_call(event)
        leave(pushed)


cpdef EventBase mark(Queue queue, unsigned int flags=DISABLE_TIMING):
    """An event after the work that is on the stream now."""
    check_queue(queue)
    cdef EventBase event = create_event(hooks.event_class, queue.origin, queue.device, flags)
    record_or_wait(queue, event, queue.context, True)
    return event


def wait(Queue queue not None, EventBase event not None):
    check_queue(queue)
    record_or_wait(queue, event, queue.context, False)


def synchronize(Queue queue not None):
    check_queue(queue)
    call_in(queue.context, cu.cuStreamSynchronize, queue.handle, "cuStreamSynchronize")


cdef object create_stream(object cls, Origin origin, int device, unsigned int flags, int priority):
    cdef Word handle = 0, context = origin.context
    cdef bint pushed = enter(context)
    cdef int status
    cdef OwnedStream owned
    try:
        with nogil:
            status = cu.cuStreamCreateWithPriority(&handle, flags, priority)
        check(status, "cuStreamCreateWithPriority")
        owned = OwnedStream.__new__(OwnedStream)
        owned.handle, owned.origin, owned.keeper = handle, origin, keeper_of(context)
    finally:
        leave(pushed)
    cdef StreamCalls stream = <StreamCalls>blank_instance(cls, StreamCalls, ())
    stream._handle, stream._is_nonblocking = handle, flags == NON_BLOCKING
    stream._queue = make_queue(handle, origin, device, True, Anchor.__new__(Anchor, owned))
    return stream
