from libc.stdint cimport uint64_t

from cuwire._ownership.streams cimport Queue


cdef int copy_memory(Queue queue, uint64_t device, object array, bint upward) except -1
