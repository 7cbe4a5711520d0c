from libc.stdint cimport uint64_t


cdef int follow(uint64_t producer, uint64_t consumer, int device) except -1
