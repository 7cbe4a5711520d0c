from cpython.ref cimport PyObject


cdef struct Ticket:
    Ticket* next
    PyObject* lent


cdef void give_back(Ticket* ticket) noexcept nogil
cdef void set_in_host_function(bint is_inside) noexcept nogil
