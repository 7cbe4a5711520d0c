from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from cuwire._native.values cimport CType, IntegerType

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


# One call in progress. All but `words` go by a parameter's position in the C prototype.
cdef struct Frame:
    uint64_t words[MAX_WORDS + MAX_FLOATS]  # what the function receives
    uint64_t cells[MAX_PARAMS]  # each scalar's value, or the place that a scalar output is written to
    PyObject* values[MAX_PARAMS]  # the Python arguments, borrowed
    PyObject* held[MAX_PARAMS]  # what must live until the call is over, owned
    returned_struct returned  # a result that is too large for a register
    int count
    bint holds


cdef class Param:
    cdef readonly str name
    cdef int index, word, word_count
    cdef bint is_argument, is_result, is_late, has_effect, reviews, has_default
    cdef object default
    # Set where the engine can do without put(): for an int or a handle going in, and for a scalar coming out.
    cdef IntegerType direct_in
    cdef CType direct_out

    cdef int put(self, Frame* frame) except -1
    cdef object get(self, Frame* frame)
    cdef int effect(self, Frame* frame, bint succeeded) except -1
    cdef bint review(self, Frame* frame, uint64_t* returned) except -1
