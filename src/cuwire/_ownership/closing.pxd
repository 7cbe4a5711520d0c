from cpython.ref cimport PyObject

from cuwire._engine.sections cimport Section, begin_section, end_section
from cuwire._ownership.contexts cimport ContextRef, has_ended, lost_error
from cuwire._ownership.driver cimport Word


cdef class Closable:
    cdef readonly bint _closed
    cdef bint is_due  # it is closed, and the last hold to go frees it
    cdef int holds, forks
    cdef public ContextRef _context  # that it ends with, if any

    cdef int release(self) except -1
    cdef int free_now(self) except -1
    cdef int free_late(self) except -1
    cdef int refuse_closed(self) except -1


cdef class Hold:
    cdef readonly Closable resource


cdef class Anchor:
    cdef readonly object held


cdef Hold hold_on(Closable resource)
cdef void count_quiet_calls(int change) noexcept


# These two take a Closable as a plain pointer, which keeps Cython from counting references to a kernel's arguments.
cdef inline bint hold_if_open(PyObject* resource) noexcept:
    cdef Section section
    begin_section(&section, resource)
    cdef bint is_open = not (<Closable>resource)._closed
    (<Closable>resource).holds = (<Closable>resource).holds + is_open  # += would count a reference
    end_section(&section)
    return is_open


cdef inline int drop_hold(PyObject* resource) except -1:
    cdef Section section
    begin_section(&section, resource)
    (<Closable>resource).holds = (<Closable>resource).holds - 1
    cdef bint is_last = (<Closable>resource).is_due and not (<Closable>resource).holds
    end_section(&section)
    return (<Closable>resource).free_late() if is_last else 0


cdef inline bint has_lost_context(PyObject* resource) except -1:
    cdef Word handle = 0, id = 0
    cdef Section section
    begin_section(&section, resource)
    if (<Closable>resource)._context is not None:
        handle, id = (<Closable>resource)._context.handle, (<Closable>resource)._context.id
    end_section(&section)
    return has_ended(handle, id)


cdef inline int begin_call(Closable resource) except -1:
    """Until end_call(), another thread's close() can't free it under the driver."""
    if not resource._closed and has_lost_context(<PyObject*>resource):
        raise lost_error(f"the {type(resource).__name__}")
    return 0 if hold_if_open(<PyObject*>resource) else resource.refuse_closed()


cdef inline int end_call(Closable resource) except -1:
    return drop_hold(<PyObject*>resource)
