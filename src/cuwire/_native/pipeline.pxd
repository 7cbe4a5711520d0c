from libc.stdint cimport uint64_t

from cuwire._native.resources cimport Queue


cdef int copy_memory(Queue queue, uint64_t device, object array, bint upward) except -1
