from cpython.ref cimport PyObject
from libc.stdint cimport uint16_t, uint64_t

from cuwire._native.origins cimport Origin, is_lost, refuse_lost
from cuwire._native.sections cimport Section, begin_section, end_section

cdef extern from "pthread.h":
    ctypedef struct pthread_mutex_t:
        pass

cdef enum:
    ANY_DEVICE = -1  # memory that every device can reach
    UNKNOWN_DEVICE = -2  # the driver must be asked
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2  # this and the legacy stream depend on the current context


cdef class Closable:
    cdef readonly bint _closed
    cdef int generation, holds
    cdef bint is_due
    cdef pthread_mutex_t mutex  # see turns.pyx
    cdef unsigned long turn_holder
    cdef unsigned int turn_depth, turns_taken
    cdef Origin origin

    cdef int release(self) except -1
    cdef int free_now(self) except -1
    cdef int refuse_closed(self) except -1
    cdef int free_late(self) except -1
    cdef bint is_inherited(self) noexcept


cdef class Hold:
    cdef readonly Closable resource


cdef class Anchor:
    cdef readonly object held


cdef class Queue:
    cdef uint64_t handle
    cdef readonly uint64_t context
    cdef Origin origin
    cdef readonly int device
    cdef readonly bint durable
    cdef readonly object owner


cdef class StreamBase:
    cdef public Queue _queue
    cdef object __weakref__


cdef class BufferBase(Closable):
    cdef public uint64_t _pointer, _size
    cdef public int _device
    cdef public Queue _queue
    cdef public object _after


cdef class ArrayBase:
    cdef readonly BufferBase _buffer
    cdef readonly uint64_t _pointer
    cdef readonly uint16_t _element
    cdef object __weakref__


cdef Queue make_queue(uint64_t handle, Origin origin, int device, bint durable, object owner)


cdef inline int check_queue(Queue queue) except -1:
    return refuse_lost("the stream") if is_lost(&queue.origin) else 0


# These two take a Closable as a plain pointer, which keeps Cython from counting references to a kernel's arguments.

cdef inline bint hold_if_open(PyObject* resource) noexcept:
    cdef Section section
    begin_section(&section, resource)
    cdef bint is_open = not (<Closable>resource)._closed
    (<Closable>resource).holds += is_open
    end_section(&section)
    return is_open


cdef inline int drop_hold(PyObject* resource) except -1:
    cdef Section section
    begin_section(&section, resource)
    (<Closable>resource).holds -= 1
    cdef bint is_last = (<Closable>resource).is_due and not (<Closable>resource).holds
    end_section(&section)
    return (<Closable>resource).free_late() if is_last else 0


cdef inline int begin_call(Closable resource) except -1:
    """Until end_call(), another thread's close() can't free it under the driver."""
    if not resource._closed and is_lost(&resource.origin):
        refuse_lost(f"the {type(resource).__name__}")
    return 0 if hold_if_open(<PyObject*>resource) else resource.refuse_closed()


cdef inline int end_call(Closable resource) except -1:
    return drop_hold(<PyObject*>resource)


cdef inline Queue known_queue(object stream):
    """None for another library's stream, one that is closed, and a borrowed one that has not been used."""
    if not isinstance(stream, StreamBase):
        return None
    cdef Section section
    begin_section(&section, <PyObject*>stream)
    try:
        return (<StreamBase>stream)._queue
    finally:
        end_section(&section)
