cdef struct Shape:
    unsigned int grid[3]
    unsigned int block[3]
    unsigned int shared_bytes


cdef class LaunchConfigBase:
    cdef Shape shape
    cdef public dict _extras


cdef int read_dimensions(object value, unsigned int* out, str what) except -1
cdef unsigned int read_shared_bytes(object value, str what) except? 1
