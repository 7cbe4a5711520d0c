from libc.stdint cimport uint16_t, uint64_t

cdef enum:
    ANY_DEVICE = -1  # memory that every device can reach
    UNKNOWN_DEVICE = -2  # the driver must be asked
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2  # this and the legacy stream depend on the current context


cdef class Closable:
    cdef readonly bint _closed
    cdef int generation, holds
    cdef bint is_due
    cdef object __weakref__

    cdef int release(self) except -1
    cdef int on_close(self) except -1
    cdef int refuse_closed(self) except -1
    cdef int free_late(self) except -1


cdef class Hold:
    cdef readonly Closable resource


cdef class Anchor:
    cdef readonly object held


cdef class Queue:
    cdef readonly uint64_t handle, context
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


cdef Queue make_queue(uint64_t handle, uint64_t context, int device, bint durable, object owner)


cdef inline int begin_call(Closable resource) except -1:
    """Until end_call(), another thread's close() can't free it under the driver."""
    if resource._closed:
        resource.refuse_closed()
    resource.holds += 1
    return 0


cdef inline int end_call(Closable resource) except -1:
    resource.holds -= 1
    return resource.free_late() if resource.is_due and not resource.holds else 0
