from libc.stdint cimport uint64_t


cdef struct Shape:
    unsigned int grid[3]
    unsigned int block[3]
    unsigned int shared_bytes


# CUlaunchConfig
cdef struct Extended:
    Shape shape
    uint64_t stream
    void* attributes
    unsigned int attribute_count


cdef class Accepted:
    cdef Extended config
    cdef unsigned int cluster[3]
    cdef uint64_t context_id
    cdef object owner, extras


cdef class LaunchConfigBase:
    cdef Shape shape
    cdef public dict _extras
    cdef public Accepted _accepted


cdef int read_dimensions(object value, unsigned int* out, str what) except -1
cdef unsigned int read_shared_bytes(object value, str what) except? 1
