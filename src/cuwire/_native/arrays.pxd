from cpython.ref cimport PyObject
from libc.stdint cimport uint16_t, uint64_t

from cuwire._native.dlpack cimport ExchangeAPI

cdef enum Source:
    BUFFER  # a core.Buffer: its user orders the work
    OWN_ARRAY  # a DeviceArray: it remembers its last stream
    LIBRARY  # its library has a current stream, `stream`
    FOREIGN  # any pending work is on `stream`, or there is none if that is 0; the kernel must keep it alive


# Memory that a kernel is given.
cdef struct Memory:
    uint64_t pointer
    uint64_t stream
    int device
    uint16_t element
    bint contiguous
    bint readonly
    Source source
    int position
    PyObject* value  # borrowed


# The current stream of the last library asked during one launch.
cdef struct StreamCache:
    PyObject* reader
    int device
    uint64_t stream


cdef class Use:
    cdef Memory memory
    cdef readonly object owner


cdef class Reader:
    cdef int read(self, object value, Memory* memory, StreamCache* cache) except -1


cdef Use wrap(Memory* memory)
