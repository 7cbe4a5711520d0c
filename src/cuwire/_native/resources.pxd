from libc.stdint cimport uint16_t, uint64_t

cdef enum:
    ANY_DEVICE = -1  # memory that every device can reach
    UNKNOWN_DEVICE = -2  # the driver must be asked
    LEGACY_STREAM = 1


cdef class Closable:
    cdef readonly bint _closed
    cdef int generation, holds
    cdef bint is_due
    cdef object __weakref__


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
