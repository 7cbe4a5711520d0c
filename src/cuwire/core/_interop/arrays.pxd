from cpython.ref cimport PyObject
from libc.stdint cimport uint16_t, uint64_t

from cuwire._ownership.ordering cimport LastUse
from cuwire._engine.dlpack cimport ExchangeAPI, Tensor

cdef enum Source:
    BUFFER  # a Buffer, a texture or a surface, which another thread could close
    OWN_ARRAY  # a DeviceArray
    LIBRARY  # its library has a current stream, `stream`, in whose order it is freed
    LIBRARY_HOST  # the same for pinned or managed memory, but it must be kept until the kernel is done
    FOREIGN  # any pending work is on `stream`, or there is none if that is 0. It must be kept too


# Memory that a kernel is given.
cdef struct Memory:
    uint64_t pointer
    PyObject* value  # borrowed, as is the next
    PyObject* last_use  # null unless the memory is ours
    uint64_t stream
    int stream_device  # which tells whose default stream is meant
    int device
    Source source
    uint16_t position
    uint16_t element
    char contiguous
    char readonly


# The current stream of the last library asked during one launch.
cdef struct StreamCache:
    PyObject* reader
    int device
    uint64_t stream


cdef class Use:
    cdef Memory memory
    cdef readonly object owner
    cdef LastUse last_use
    cdef public bytes by_value  # what the kernel gets in place of the address, as for a tensor map


cdef class Reader:
    cdef int read(self, object value, Memory* memory, StreamCache* cache) except -1
    cdef int element_in(self, object value) except -1
    cdef object geometry_of(self, object value)


cdef Use wrap(Memory* memory)
cdef int describe_tensor(ExchangeAPI* api, object value, Tensor* tensor) except -1
