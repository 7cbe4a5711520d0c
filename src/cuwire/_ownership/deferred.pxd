from cpython.ref cimport PyObject


cdef struct Ticket:
    Ticket* next
    PyObject* lent
    bint is_action  # a sweep calls it


cdef void give_back(Ticket* ticket) noexcept nogil
cdef void set_in_host_function(bint is_inside) noexcept nogil
cdef bint must_defer() noexcept
cpdef int defer(object thing, object until=*, object lane=*, bint is_action=*) except -1
cpdef int sweep() except -1
