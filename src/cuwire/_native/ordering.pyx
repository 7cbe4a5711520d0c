"""Puts one stream's next work after another's, in the common case."""

from cuwire._native.driver cimport cu, need_driver
from cuwire._native.raising cimport RAISED, take_raised
from cuwire._native.resources cimport LEGACY_STREAM, PER_THREAD_STREAM
from cuwire._native.streams cimport DISABLE_TIMING


cdef int follow(uint64_t producer, uint64_t consumer, int device) except -1:
    """False leaves it to Python: for another device than the current one, a capture, or any failure."""
    cdef int status, current = -1, capture = 0
    cdef uint64_t event = 0
    if producer == PER_THREAD_STREAM or consumer == PER_THREAD_STREAM:
        return False
    need_driver()
    with nogil:
        status = cu.cuCtxGetDevice(&current)
        if status == 0 and consumer != LEGACY_STREAM:
            status = cu.cuStreamIsCapturing(consumer, &capture)
        if status == 0 and current == device and not capture:
            status = cu.cuEventCreate(&event, DISABLE_TIMING)
            if status == 0:
                status = cu.cuEventRecord(event, producer) or cu.cuStreamWaitEvent(consumer, event, 0)
                cu.cuEventDestroy(event)
    if status == RAISED:
        raise take_raised()
    return status == 0 and event != 0
