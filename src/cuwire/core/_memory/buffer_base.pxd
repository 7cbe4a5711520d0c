from libc.stdint cimport uint16_t

from cuwire._ownership.closing cimport Anchor, Closable, Hold
from cuwire._ownership.driver cimport Word
from cuwire._ownership.ordering cimport LastUse
from cuwire._ownership.streams cimport Queue

cdef enum:
    ANY_DEVICE = -1  # memory that every device can reach
    UNKNOWN_DEVICE = -2  # the driver must be asked


cdef class BufferBase(Closable):
    cdef readonly Word _pointer, _size
    cdef public int _device  # one that is known to reach it
    cdef bint is_pools_own  # a pool allocated it, and no subclass has a say in its free
    cdef readonly LastUse _last_use
    cdef readonly object _resource
    cdef public object _owner
    cdef readonly Hold _whole  # for a slice, on the buffer that has the memory
    cdef public Anchor _pool  # driver 580 crashes if a pool is destroyed before the frees of its buffers

    cdef int free_on(self, Queue queue) except -1
    cdef Queue bound(self, object stream)
    cdef inline Queue queue_for_work(self, object stream)


# What a launch reads of a DeviceArray.
cdef class ArrayBase:
    cdef readonly BufferBase _buffer
    cdef readonly LastUse _last_use
    cdef readonly Word _pointer
    cdef readonly uint16_t _element  # DLPack's type code times 256, plus the bits
    cdef object __weakref__


cdef class PoolBase(Closable):
    cdef public Word _handle
    cdef public Anchor _owned  # of what destroys the pool, if that is ours to do
    cdef public int _home  # the device that its memory is on, or -1
    cdef public bint _is_mapped  # true of another process's pool
    cdef bint is_direct  # no subclass has its own allocate() or deallocate()
    cdef object buffer_class

    cdef BufferBase allocate_on(self, Word size, Queue queue)


cdef Word read_size(object size) except? 1
