"""Tells whether a context has been reset or destroyed, which any library may do, and of which nobody is told.

Its handles then point at freed memory, on which the driver crashes, and its addresses go to new allocations.
"""

from cuwire._native.driver cimport hooks, need_driver
from cuwire._native.raising cimport RAISED, take_raised

cdef enum:
    INVALID_CONTEXT = 201
    CONTEXT_IS_DESTROYED = 709


cdef bint shows_loss(int status) except -1:
    """Any other failure, such as a forked child's, is left for the caller's own call to report."""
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
