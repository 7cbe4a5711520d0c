from cpython.ref cimport PyObject


cdef struct Ticket:
    Ticket* next
    PyObject* lent


cdef void give_back(Ticket* ticket) noexcept nogil
cdef void set_in_host_function(bint is_inside) noexcept nogil
cpdef bint is_in_host_function() noexcept
cpdef int postpone(object dropped) except -1
cpdef int sweep() except -1
