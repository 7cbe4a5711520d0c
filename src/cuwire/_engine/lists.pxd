cimport cython

from cuwire._engine.values cimport Block, CType, IntegerType

cdef extern from "string.h":
    size_t strnlen(const char* text, size_t limit)


cdef class Items(Block):
    cdef Py_ssize_t length
    cdef ListType field_type


@cython.final
cdef class ListType(CType):
    cdef str name, count_name
    cdef CType element
    cdef IntegerType count_type
    cdef Py_ssize_t count_delta, fixed_count
    cdef bint is_output

    cdef Py_ssize_t count(self, char* at) noexcept
    cdef int check_null(self, char* at) except -1
    cdef int check_count(self, char* at, Py_ssize_t length) except -1


cdef int check_kept_lists(Block block) except -1
cdef tuple as_items(object value)
cdef int store_items(CType element, tuple values, char* first, Block keeper) except -1
cdef Items pack_items(CType element, tuple values)
cdef list load_items(CType element, char* first, Py_ssize_t length, Block owner)


cdef inline str decode_text(const char* at, size_t room):
    return at[:strnlen(at, room)].decode("utf-8", "replace")
