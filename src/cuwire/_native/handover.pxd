from cpython.ref cimport PyObject


cdef struct Ticket:
    Ticket* next
    PyObject* lent
    bint is_action  # a sweep calls it


cdef void give_back(Ticket* ticket) noexcept nogil
cdef void set_in_host_function(bint is_inside) noexcept nogil
cdef bint must_postpone() noexcept
cdef int postpone(object action) except -1
cpdef int sweep() except -1
