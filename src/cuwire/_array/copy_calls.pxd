cimport cython
from libc.stdint cimport uint64_t

from cuwire._ownership.driver cimport Outcome
from cuwire._ownership.streams cimport Queue


@cython.final
cdef class Calls:
    cdef uint64_t stream, context
    cdef Outcome outcome
    cdef int mode
    cdef bint is_pushed, is_relaxed

    cdef bint succeeded(self, int status, const char* name) noexcept nogil
    cdef int raise_failure(self) except -1
    cdef bint enter(self) noexcept nogil
    cdef void leave(self) noexcept nogil
    cdef bint is_uncaptured(self) noexcept nogil
    cdef bint copy(self, uint64_t device, char* host, uint64_t size, bint upward) noexcept nogil
    cdef bint synchronize(self) noexcept nogil
    cdef bint is_idle(self) noexcept nogil
    cdef bint record(self, uint64_t* event) noexcept nogil
    cdef bint has_passed(self, uint64_t event) noexcept nogil
    cdef void destroy(self, uint64_t event) noexcept nogil
    cdef bint is_pinned(self, char* host, uint64_t size) noexcept nogil
    cdef bint pin(self, char* host, uint64_t size) noexcept nogil


cdef Calls calls_on(Queue queue)
