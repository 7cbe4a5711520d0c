from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint16_t, uint64_t

from cuwire.core._interop.arrays cimport Memory


# What one kernel parameter takes without Python's help.
cdef struct Slot:
    int offset
    int size
    bint takes_int
    int64_t low
    uint64_t high
    int float_size  # 4 or 8 if it takes a float
    bint takes_any_bits  # a typed scalar of its size passes unchanged
    bint takes_memory
    bint writes
    int alignment
    int element_count  # 0: any element type
    uint16_t elements[4]


# How to pass another value of the type that a parameter was last given, without looking the type up.
cdef enum Way:
    LOOK_IT_UP
    FOUR_BYTES  # copied from `offset` in the object
    EIGHT_BYTES
    AS_BUFFER
    AS_ARRAY


cdef struct Habit:
    PyObject* type  # borrowed from Plan.last_types
    Way way
    int offset


cdef class Plan:
    cdef Slot* slots
    cdef Habit* habits
    cdef int count, size, pointer_count
    cdef object fallback
    cdef list last_types, last_kinds

    cdef int pack(self, PyObject** args, Py_ssize_t count, char* packed, Memory* memories, PyObject** keep) except -1
