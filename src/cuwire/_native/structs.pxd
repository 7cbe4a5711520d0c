from cuwire._native.values cimport Block, CType, IntegerType


cdef class StructType(CType):
    cdef readonly object cls
    cdef object family
    cdef dict fields
    cdef list lists, ones

    cdef Struct create(self)
    cdef Struct accept(self, object value)
    cdef int adopt_lists(self, Struct value) except -1


cdef class Struct(Block):
    pass


cdef class Items(Block):
    cdef Py_ssize_t length
    cdef ListType field_type


cdef class ListType(CType):
    cdef str name, count_name
    cdef CType element
    cdef IntegerType count_type
    cdef Py_ssize_t count_delta, fixed_count
    cdef bint is_output

    cdef Py_ssize_t count(self, char* at) noexcept


cdef list as_list(object value)
cdef Items pack_items(CType element, list values)
