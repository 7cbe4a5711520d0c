# Part of streams.pyx: events, with which one stream waits for another.

from cuwire._engine.objects cimport blank_instance
from cuwire._ownership.closing cimport hold_on
from cuwire._ownership.driver cimport NOT_READY, error_for

from cuwire._ownership.contexts import relaxed_capture_mode

cdef enum:
    INVALID_HANDLE = 400


cdef class EventBase(Closable):
    @classmethod
    def _create(cls, ContextRef context not None, unsigned int flags=DISABLE_TIMING):
        return create_event(cls, context, flags)

    def _free(self):
        if self._handle:  # a subclass's __init__ makes an object with none
            call_in(self._context.handle, cu.cuEventDestroy, self._handle, "cuEventDestroy")

    @property
    def is_done(self):
        """Whether the work before the last record has finished."""
        cdef int status = query(self)
        return status != NOT_READY and check(status, "cuEventQuery") == 0

    def _has_passed(self):
        """The same, at any time. After a failure or a reset, no work is left to wait for."""
        cdef int status = 0
        if is_lost(self._context):
            return True
        with relaxed_capture_mode():
            status = query(self)
        check_raised(status)
        return status != NOT_READY

    def sync(self):
        """Waits until the work before the last record has finished."""
        need_driver()
        begin_call(self)
        try:
            call_in(0, cu.cuEventSynchronize, self._handle, "cuEventSynchronize")
        finally:
            end_call(self)

    def __sub__(self, start):
        if not isinstance(start, EventBase):
            return NotImplemented
        need_driver()
        with hold_on(start), hold_on(self):
            return elapsed(<EventBase>start, self)


cdef inline int query(EventBase event) except -1:
    cdef int status
    need_driver()
    begin_call(event)
    with nogil:
        status = cu.cuEventQuery(event._handle)
    end_call(event)
    return status


cdef object elapsed(EventBase start, EventBase end):
    cdef float milliseconds = 0
    cdef int status
    if (start._flags | end._flags) & DISABLE_TIMING:
        raise RuntimeError("to be subtracted, both events need EventOptions(timing_enabled=True)")
    with nogil:
        status = cu.cuEventElapsedTime(&milliseconds, start._handle, end._handle)
    if status == 0:
        return milliseconds
    error = error_for("cuEventElapsedTime", status)
    if status == INVALID_HANDLE:
        raise RuntimeError("to be subtracted, both events must have been recorded, on one device") from error
    if status == NOT_READY:
        raise RuntimeError("an event has not completed yet: call sync() on the later one first") from error
    raise error


cdef EventBase create_event(object cls, ContextRef context, unsigned int flags):
    cdef Word handle = 0
    cdef bint pushed = enter(context.handle)
    cdef int status
    cdef EventBase event
    try:
        with nogil:
            status = cu.cuEventCreate(&handle, flags)
        check(status, "cuEventCreate")
        event = <EventBase>blank_instance(cls, EventBase, ())
        event._handle, event._context, event._flags = handle, context, flags
        return event
    finally:
        leave(pushed)


cpdef EventBase mark(Queue queue, unsigned int flags=DISABLE_TIMING):
    """An event after the work that is on the stream now."""
    check_queue(queue)
    event = create_event(EventBase, queue.context, flags)
    record_or_wait(queue, event, queue.context.handle, True)
    return event


cpdef int wait(Queue queue, EventBase event) except -1:
    check_queue(queue)
    return record_or_wait(queue, event, queue.context.handle, False)
