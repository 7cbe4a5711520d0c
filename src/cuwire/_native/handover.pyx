"""Takes objects back from the driver's threads, which may not call CUDA and may outlive the interpreter.

lend() gives a ticket for an object. The C function at GIVE_BACK takes a ticket, on any thread and without the GIL.
sweep() then drops the object, on a thread of the program's.
"""

from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

from cuwire._native.driver cimport hooks

cdef extern from *:
    "static __thread int in_host_function, in_driver;"
    int in_host_function, in_driver
    bint swap "__sync_bool_compare_and_swap"(Ticket** cell, Ticket* expected, Ticket* new) noexcept nogil
    Ticket* take_all "__sync_lock_test_and_set"(Ticket** cell, Ticket* new) noexcept nogil

cdef Ticket* returned = NULL


cdef void give_back(Ticket* ticket) noexcept nogil:
    ticket.next = returned
    while not swap(&returned, ticket.next, ticket):
        ticket.next = returned


GIVE_BACK = <uintptr_t>give_back


cdef void set_in_host_function(bint is_inside) noexcept nogil:
    global in_host_function
    in_host_function = is_inside


def set_in_driver(bint is_inside):
    """For a driver in Python. Without the GIL, a destructor can start between any two of its steps."""
    global in_driver
    in_driver = is_inside


cdef bint must_postpone() noexcept:
    """Whether the driver can't take a call from this thread now."""
    return in_host_function or in_driver


def lend(lent):
    cdef Ticket* ticket = <Ticket*>malloc(sizeof(Ticket))
    if ticket == NULL:
        raise MemoryError()
    Py_INCREF(lent)
    ticket.lent, ticket.is_action = <PyObject*>lent, False
    return <uintptr_t>ticket


def cancel(uintptr_t ticket):
    """Gives back a ticket that the driver did not take."""
    give_back(<Ticket*>ticket)


cdef int postpone(object action) except -1:
    """Has the next sweep() call it. A destructor would not do: without the GIL, that runs on the object's thread."""
    cdef Ticket* ticket = <Ticket*><uintptr_t>lend(action)
    ticket.is_action = True
    give_back(ticket)
    return 0


cpdef int sweep() except -1:
    """Drops what has come back. Then core looks at what else it has waiting, if anything."""
    cdef Ticket* ticket
    cdef Ticket taken
    # Nothing can be freed in a host function, so there all would come straight back.
    if (returned == NULL and not hooks.has_backlog) or must_postpone():
        return 0
    while returned != NULL:
        ticket = take_all(&returned, NULL)  # to take just one, we would read a ticket that another sweep may free
        try:
            while ticket != NULL:
                taken = ticket[0]
                free(ticket)
                ticket = taken.next
                try:
                    if taken.is_action:
                        (<object>taken.lent)()
                finally:
                    Py_XDECREF(taken.lent)
        finally:
            while ticket != NULL:  # after Ctrl-C, the rest are the next sweep's
                taken = ticket[0]
                give_back(ticket)
                ticket = taken.next
    if hooks.has_backlog:
        hooks.sweep()
    return 0
