from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport uint32_t, uint64_t

from cuwire._engine.values cimport CType, IntegerType

cdef extern from "abi.h" nogil:
    enum:
        MAX_PARAMS
        MAX_WORDS
        MAX_FLOATS
        MAX_RETURNED
    ctypedef struct returned_struct:
        pass
    returned_struct call_for_struct(void* function, const uint64_t* words)
    uint64_t call_with_words(void* function, const uint64_t* words, int count)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)


# One call in progress. `cells`, `values` and `held` go by a parameter's position in the C prototype.
cdef struct Frame:
    uint64_t words[MAX_WORDS + MAX_FLOATS]  # what the function receives
    uint64_t cells[MAX_PARAMS]  # a scalar's value, a list's address, or the place that a scalar is written to
    PyObject* values[MAX_PARAMS]  # the Python arguments, borrowed
    PyObject* held[MAX_PARAMS]  # what must live until the call is over, owned
    uint32_t hidden, holds  # a bit for each of `values` that is not set, and for each of `held` that is
    int count
    Py_ssize_t used  # words of `room`
    returned_struct returned  # a result that is too large for a register
    uint64_t room[64]  # for short arrays and text


# A number that the rules give as a constant, or as the parameter at `at` if that is not negative.
cdef struct Count:
    int at
    uint64_t fixed


cdef class Param:
    cdef readonly str name
    cdef int index, word, word_count
    cdef bint is_argument, is_result, is_late, is_last, has_effect, reviews, has_default
    cdef bint is_light  # whether its result is small and can keep nothing alive, so that it may linger
    cdef object default
    # Set where the engine can do without put(): for an int or a handle going in, and for a scalar coming out.
    cdef IntegerType direct_in
    cdef CType direct_out

    cdef int put(self, Frame* frame) except -1
    cdef object get(self, Frame* frame)
    cdef int effect(self, Frame* frame, bint succeeded) except -1
    cdef bint review(self, Frame* frame, uint64_t* returned) except -1


cdef class Tagged(Param):
    cdef object types
    cdef PyObject* known[64]  # borrowed from `types`, for small tags
    cdef int tag

    cdef CType type_for(self, uint64_t tag)


cdef char* room_for(Frame* frame, int index, Py_ssize_t size, Py_ssize_t align) except NULL
cdef Py_ssize_t checked_count(uint64_t count) except -1
cdef tuple frame_values(Frame* frame)
cdef tuple frame_cells(Frame* frame)


cdef inline uint64_t count_in(Frame* frame, Count count) noexcept:
    return count.fixed if count.at < 0 else frame.cells[count.at]


cdef inline bint fits_in(Frame* frame, Py_ssize_t words) noexcept:
    return (frame.used + words) * 8 <= <Py_ssize_t>sizeof(frame.room)


cdef inline void hold(Frame* frame, int index, object keep) noexcept:
    """At most once for each parameter."""
    if keep is not None:
        Py_INCREF(keep)
        frame.held[index] = <PyObject*>keep
        frame.holds |= 1u << index


cdef inline object held_by(Frame* frame, int index):
    return <object>frame.held[index] if frame.holds >> index & 1 else None


cdef inline void drop_held(Frame* frame) noexcept:
    cdef uint32_t holds = frame.holds
    while holds:
        Py_XDECREF(frame.held[lowest_bit(holds)])
        holds &= holds - 1
