cimport cython
from libc.stdint cimport int64_t

from cuwire._array.copy_calls cimport Calls

cdef enum:
    SMALL_RING = 2 << 20
    LARGE_RING = 32 << 20


@cython.final
cdef class Ring:
    cdef char* mapping
    cdef char* start
    cdef int64_t size
    cdef list home

    cdef bint map(self) noexcept nogil
    cdef bint pin(self, Calls calls) noexcept nogil
    cdef int give_back(self) except -1


cdef Ring take_ring(int64_t transfer_size)
