cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uintptr_t

from cuwire._engine.sections cimport Section, begin_section, end_section
from cuwire._ownership.closing cimport Anchor, Closable, begin_call, end_call, hold_if_open
from cuwire._ownership.contexts cimport ContextRef, enter, has_ended, is_lost, leave, lost_error
from cuwire._ownership.driver cimport LEGACY_STREAM, Word, check, cu

cdef enum:
    NON_BLOCKING = 1
    DISABLE_TIMING = 2

cdef enum:
    BROKEN = -1  # in place of a capture's number: it has been invalidated
    IN_THE_WAY = -2  # the legacy stream would have to wait for a stream that is being captured

ctypedef int (*OnHandle)(Word) noexcept nogil


@cython.final
cdef class Queue:
    cdef Word handle
    cdef readonly ContextRef context  # None for a default stream that follows the current context
    cdef bint is_durable
    cdef bint is_abandoned  # no Stream stands for it any more
    cdef bint is_private  # ours, and never captured, made to wait or given out: it can't be in a capture
    cdef uintptr_t key  # not 0 for a stream of ours or a legacy one, and then no other stream's
    cdef Word id  # the driver's, once it has been asked
    cdef Word thread  # whose per-thread default stream it is
    cdef object owner
    cdef Anchor event  # if it stands only for the stream's work up to this event
    cdef Queue progress  # such a Queue for this one
    cdef object __weakref__


cdef class StreamBase(Closable):
    cdef public Queue _queue
    cdef public Word _handle
    cdef public object _foreign
    cdef bint is_creator
    cdef object __weakref__


cdef class EventBase(Closable):
    cdef public Word _handle
    cdef public unsigned int _flags


cdef Queue legacy_queue(ContextRef context)
cdef Queue bind_default(Queue queue, int device)
cdef Queue open_queue(object stream)
cpdef Queue foreign_queue(Word handle, object owner=*)
cpdef Queue default_queue(Word handle=*)
cpdef Queue create_queue(ContextRef context, unsigned int flags, int priority)
cpdef int64_t capture_of(Queue queue) except? -3
cdef bint is_taken_by_capture(Queue queue) except -1
cdef EventBase create_event(object cls, ContextRef context, unsigned int flags)
cpdef EventBase mark(Queue queue, unsigned int flags=*)
cpdef int wait(Queue queue, EventBase event) except -1
cpdef int synchronize(Queue queue) except -1
cpdef Word torch_stream(int device) except? 1
cdef Word cupy_stream(int device) except? 1
cdef Word capturing_library_stream(int device) except? 1
cpdef Queue named_queue(Word handle, int device, bint is_permanent=*)


cdef inline int check_queue(Queue queue) except -1:
    if queue.context is not None and has_ended(queue.context.handle, queue.context.id):
        raise lost_error("the stream")
    return 0


cdef inline bint may_be_captured(Queue queue) noexcept:
    """The legacy stream never is, and asking about it is an error while a blocking stream is."""
    return not queue.is_private and queue.handle != LEGACY_STREAM


cdef inline bint is_same(Queue first, Queue second) noexcept:
    """Of two streams that both exist now. A destroyed one's handle may be given out again at once."""
    return first.handle == second.handle and first.context is second.context and first.thread == second.thread


cdef inline Queue known_queue(object stream):
    """None for another library's stream, one that is closed, and a borrowed one that has not been used."""
    if not isinstance(stream, StreamBase) or (<StreamBase>stream)._closed:
        return None
    cdef Section section
    begin_section(&section, <PyObject*>stream)
    try:
        return (<StreamBase>stream)._queue
    finally:
        end_section(&section)


cdef inline Queue find_queue(object stream, bint binds, int device):
    """The usual stream is found with no Queue in a local: Python 3.12 stalls on a count that has just been raised."""
    cdef Word handle = 0, id = 0
    cdef Section section
    if isinstance(stream, StreamBase) and not (<StreamBase>stream)._closed:
        begin_section(&section, <PyObject*>stream)
        if (<StreamBase>stream)._queue is not None and (<StreamBase>stream)._queue.context is not None:
            handle, id = (<StreamBase>stream)._queue.context.handle, (<StreamBase>stream)._queue.context.id
        end_section(&section)
    if handle and not has_ended(handle, id):
        begin_section(&section, <PyObject*>stream)
        try:
            if (<StreamBase>stream)._queue is not None:  # or another thread has just closed it
                return (<StreamBase>stream)._queue
        finally:
            end_section(&section)
    return bound_to(open_queue(stream), device) if binds else open_queue(stream)


cdef inline Queue queue_of(object stream):
    return find_queue(stream, False, -1)


cdef inline Queue bound_to(Queue queue, int device):
    """See bound(). Without a device, give -1."""
    return queue if queue.context is not None else bind_default(queue, device)


cdef inline Queue bound_queue_of(object stream, int device):
    return find_queue(stream, True, device)


cdef inline int call_in(Word context, OnHandle function, Word handle, const char* name) except -1:
    cdef bint pushed = enter(context)
    cdef int status
    try:
        with nogil:
            status = function(handle)
        return check(status, name)
    finally:
        leave(pushed)


cdef inline int record_or_wait(Queue queue, EventBase event, Word context, bint is_record) except -1:
    """The caller has checked that the stream's context is not lost, which mostly answers for the event's too."""
    cdef bint pushed = False
    cdef int status
    if not is_record:  # a wait can draw it into a capture
        queue.is_private = False
    if event._context is not queue.context or not hold_if_open(<PyObject*>event):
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
