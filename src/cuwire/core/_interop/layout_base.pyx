"""The part of a view's layout that clients read at each launch. The rest is in Python."""

cimport cython
from cpython.number cimport PyNumber_Index


cpdef tuple integers(str name, given):
    try:
        return tuple([PyNumber_Index(number) for number in given])
    except TypeError:
        raise TypeError(f"{name} must be a tuple of integers, got {given!r}") from None


cdef class LayoutBase:
    @cython.overflowcheck(True)
    def __init__(self, shape, strides, Py_ssize_t itemsize, bint divide_strides=False):
        """With `divide_strides`, the strides are given in bytes."""
        cdef Py_ssize_t length, stride, step = 1
        cdef tuple lengths = integers("shape", shape), given = None if strides is None else integers("strides", strides)
        cdef list dense = []
        if itemsize <= 0:
            raise ValueError(f"itemsize must be positive, got {itemsize}")
        for length in reversed(lengths):
            if length < 0:
                raise ValueError(f"shape can't have a negative length, got {lengths}")
            dense.append(step)
            step *= length
        if given is not None and len(given) != len(lengths):
            raise ValueError(f"strides must have one entry for each axis of the shape {lengths}, got {given}")
        if given is not None and divide_strides:
            for stride in given:
                if stride % itemsize:
                    raise ValueError(f"strides must be divisible by itemsize ({itemsize}), got {given}")
            given = tuple([stride // itemsize for stride in given])
        dense = dense[::-1] if step else [0] * len(dense)
        self.shape, self.strides, self.itemsize = lengths, given, itemsize
        self.steps = tuple(dense) if given is None else given

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def volume(self):
        cdef Py_ssize_t length, volume = 1
        for length in self.shape:
            volume *= length
        return volume

    @property
    def strides_in_bytes(self):
        return None if self.strides is None else tuple([stride * self.itemsize for stride in self.strides])

    cdef bint is_contiguous(self, int first, int direction) except -1:
        """Going from the axis that is to be the fastest."""
        cdef Py_ssize_t length, expected = 1
        cdef int count
        cdef bint matches = True
        for count in range(len(self.shape)):
            length = self.shape[first + count * direction]
            matches &= length == 1 or <Py_ssize_t>self.steps[first + count * direction] == expected
            expected *= length
        return matches or expected == 0

    @property
    def is_contiguous_c(self):
        return self.is_contiguous(len(self.shape) - 1, -1)

    @property
    def is_contiguous_f(self):
        return self.is_contiguous(0, 1)

    @property
    def is_contiguous_any(self):
        """In some order of the axes."""
        cdef Py_ssize_t length, stride, expected = 1
        if self.is_contiguous(len(self.shape) - 1, -1):
            return True
        for stride, length in sorted(zip(self.steps, self.shape)):
            if length != 1 and stride != expected:
                return False
            expected *= length
        return True
