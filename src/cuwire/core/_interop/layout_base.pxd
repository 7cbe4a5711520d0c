cdef class LayoutBase:
    cdef readonly tuple shape, strides
    cdef readonly tuple steps  # the strides, spelled out where they are None
    cdef readonly Py_ssize_t itemsize
    cdef public Py_ssize_t slice_offset

    cdef bint is_contiguous(self, int first, int direction) except -1
