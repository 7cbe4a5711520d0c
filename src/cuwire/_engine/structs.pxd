cimport cython

from cuwire._engine.values cimport Block, CType


@cython.final
cdef class StructType(CType):
    cdef readonly object cls
    cdef object family
    cdef readonly dict fields
    cdef list lists, ones
    cdef dict members

    cdef bint is_plain(self)
    cdef Struct create(self)
    cdef Struct start(self, Struct value)
    cdef Struct accept(self, object value)
    cdef int adopt_lists(self, Struct value) except -1


cdef class Struct(Block):
    pass
