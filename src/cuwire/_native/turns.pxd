cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from cuwire._native.resources cimport BufferBase, Closable, Queue
from cuwire._native.sections cimport Section, begin_section, end_section


cdef int begin_turn(Closable resource) except -1
cdef void end_turn(Closable resource) noexcept


cdef inline Queue settled_queue(BufferBase buffer):
    """The stream that has all the pending work on a DeviceArray's buffer, or None if there is more to know."""
    with cython.critical_section(buffer):
        return None if buffer.turn_depth or buffer._after is not None else buffer._queue


cdef inline bint is_settled_on(PyObject* buffer, uint64_t stream, uint64_t context_id, uint64_t* turns) noexcept:
    """Whether that is this one. Adds to `turns`: if turns_of() differs once the work is queued, call hooks.note_use."""
    cdef Section section
    begin_section(&section, buffer)
    turns[0] += (<BufferBase>buffer).turns_taken + <uint64_t>1
    cdef bint is_settled = (
        not (<BufferBase>buffer).turn_depth
        and (<BufferBase>buffer)._after is None
        and (<BufferBase>buffer)._queue is not None
        and (<BufferBase>buffer)._queue.handle == stream
        and (<BufferBase>buffer)._queue.origin.id == context_id
    )
    end_section(&section)
    return is_settled


cdef inline uint64_t turns_of(PyObject* resource) noexcept:
    """Never 0, so that a sum tells whether there is anything to compare."""
    cdef Section section
    begin_section(&section, resource)
    cdef uint64_t turns = (<Closable>resource).turns_taken + <uint64_t>1
    end_section(&section)
    return turns
