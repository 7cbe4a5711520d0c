"""Tells whether a context has been reset or destroyed, which any library may do, and of which nobody is told.

Its handles then point at freed memory, on which the driver crashes, and its addresses go to new allocations.
"""

from cuwire._native.driver cimport hooks, need_driver
from cuwire._native.raising cimport RAISED, take_raised

cdef extern from "pthread.h":
    int pthread_atfork(void (*prepare)() noexcept, void (*parent)() noexcept, void (*child)() noexcept)

cdef enum:
    INVALID_CONTEXT = 201
    CONTEXT_IS_DESTROYED = 709


cdef int no_context(Word context, Word* answer) noexcept nogil:
    return CONTEXT_IS_DESTROYED


cdef void lose_all() noexcept:
    """In a forked child, the driver's calls on the parent's streams and events may crash, or pass as if all is well."""
    if cu.is_bound:
        cu.cuCtxGetId = no_context


pthread_atfork(NULL, NULL, lose_all)


def is_forked():
    """Whether this is the child of a process that had started the driver."""
    return cu.cuCtxGetId == no_context


cdef bint shows_loss(int status) except -1:
    """Any other failure is left for the caller's own call to report."""
    if status == RAISED:
        raise take_raised()
    return status in (INVALID_CONTEXT, CONTEXT_IS_DESTROYED)


cdef Origin origin_in(Word context) except *:
    """For new work. A primary context that was reset stays current, and is started again here."""
    cdef Origin origin = Origin(context, 0)
    cdef int device = 0
    if context:
        need_driver()
        if shows_loss(cu.cuCtxGetId(context, &origin.id)):
            if cu.cuCtxGetDevice(&device) == 0 and hooks.primary_context(device) == context:
                shows_loss(cu.cuCtxGetId(context, &origin.id))
    return origin


cdef int refuse_lost(str what) except -1:
    raise hooks.lost_error(what)
