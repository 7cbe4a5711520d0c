"""What must wait before it is let go of. sweep() looks at it all, and syncs and allocations call that.

The driver's threads may not call CUDA, and may outlive the interpreter. So they return objects through an inbox that
needs no GIL: lend() gives a ticket for one, and the C function at GIVE_BACK takes that.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

from cuwire._engine.objects cimport is_finalizing

import gc
from collections import deque


cdef extern from *:
    "static __thread int in_host_function, in_driver;"
    int in_host_function, in_driver
    bint swap "__sync_bool_compare_and_swap"(Ticket** cell, Ticket* expected, Ticket* new) noexcept nogil
    Ticket* take_all "__sync_lock_test_and_set"(Ticket** cell, Ticket* new) noexcept nogil


cdef Ticket* inbox = NULL
cdef dict lanes = {}
cdef object append = deque.append, popleft = deque.popleft, main_thread = None


cdef void give_back(Ticket* ticket) noexcept nogil:
    ticket.next = inbox
    while not swap(&inbox, ticket.next, ticket):
        ticket.next = inbox


GIVE_BACK = <uintptr_t>give_back


cdef Ticket* ticket_for(object lent, bint is_action) except NULL:
    cdef Ticket* ticket = <Ticket*>malloc(sizeof(Ticket))
    if ticket == NULL:
        raise MemoryError()
    Py_INCREF(lent)
    ticket.lent, ticket.is_action = <PyObject*>lent, is_action
    return ticket


def lend(lent, call):
    """Makes a call that gives the driver a ticket for `lent`. Once that is given back, a sweep drops the object."""
    cdef Ticket* ticket = ticket_for(lent, False)
    try:
        return call(<uintptr_t>ticket)
    except Exception:
        give_back(ticket)
        raise


cdef void set_in_host_function(bint is_inside) noexcept nogil:
    global in_host_function
    in_host_function = is_inside


def set_in_driver(bint is_inside):
    """For a driver in Python. Without the GIL, a destructor can start between any two of its steps."""
    global in_driver
    in_driver = is_inside


cdef bint must_defer() noexcept:
    """Whether the driver can't take a call from this thread now."""
    return in_host_function or in_driver


cpdef int defer(object thing, object until=None, object lane=None, bint is_action=False) except -1:
    """Keeps `thing` until a sweep finds `until()` true, or else until the next sweep. An action is then called.

    The conditions of one `lane` must come true in order, as events on one stream do: a sweep asks only its first.
    """
    if until is None:
        give_back(ticket_for(thing, is_action))
        return 0
    entry, empty = (until, thing, is_action), deque()
    with cython.critical_section(lanes):
        append(lanes.setdefault(lane, empty), entry)
    return 0


cpdef int sweep() except -1:
    if (inbox == NULL and not lanes) or must_defer():
        return 0
    empty_inbox()
    for lane in lanes.copy():
        while advance(lane):
            pass
    return empty_inbox()


cdef bint advance(object lane) except -1:
    """Lets go of the lane's first entry, if its time has come."""
    with cython.critical_section(lanes):
        entries = lanes.get(lane)
        if not entries:
            return False
        entry = entries[0]
    until, thing, is_action = entry
    if not until():
        return False
    with cython.critical_section(lanes):
        if not entries or entries[0] is not entry:  # another sweep has taken it
            return True
        popleft(entries)
        if not entries:
            del lanes[lane]
    if is_action:
        thing()
    return True


cdef int empty_inbox() except -1:
    cdef Ticket* ticket
    cdef Ticket taken
    while inbox != NULL:
        ticket = take_all(&inbox, NULL)  # to take just one, we would read a ticket that another sweep may free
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
    return 0


def sweep_at_collections():
    """So that things go even if the program makes no more calls of ours."""
    global main_thread
    if main_thread is None:
        from threading import main_thread as found

        main_thread = found
        gc.callbacks.append(sweep_on_main_thread)


def sweep_on_main_thread(phase, info):
    """Another thread may be the driver's, inside another library's host function, where nothing can be freed."""
    if phase == "start" and not is_finalizing() and PyThread_get_thread_ident() == main_thread().ident:
        sweep()
