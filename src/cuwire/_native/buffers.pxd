from cuwire._native.driver cimport Word, hooks
from cuwire._native.resources cimport BufferBase, Closable, Queue
from cuwire._native.values cimport read_int
from libc.stdint cimport int64_t


cdef class BufferCalls(BufferBase):
    cdef public object _resource
    cdef public object _owner  # for a slice, a Whole
    cdef public object _pool_hold  # driver 580 crashes if a pool is destroyed before the frees of its buffers
    cdef public object _thread  # whose per-thread default stream it was given
    cdef public bint _capture  # whether a stream capture allocated it

    cdef int free_on(self, Queue queue) except -1
    cdef Queue bound(self, object stream)


cdef class PoolBase:
    cdef public Word _handle
    cdef public Closable _owned  # what destroys the pool, if that is ours to do
    cdef public int _home  # the device that its memory is on, or -1
    cdef public bint _is_mapped  # true of another process's pool
    cdef bint is_direct  # no subclass has its own allocate() or deallocate()
    cdef object buffer_class

    cdef BufferCalls allocate_on(self, Word size, Queue queue)


cdef inline Word read_size(object size) except? 1:
    cdef int64_t number = 0
    if type(size) is int and read_int(size, &number) and number >= 0:
        return number
    return hooks.checked_size(size)
