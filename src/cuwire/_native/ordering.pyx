"""Puts one stream's next work after another's, in the common case."""

from libc.stdint cimport uintptr_t

from cuwire._native.raising cimport RAISED, take_raised
from cuwire._native.resources cimport LEGACY_STREAM

cdef enum:
    PER_THREAD_STREAM = 2
    DISABLE_TIMING = 2

# Each of these calls takes three machine words at most.
ctypedef int (*Call)(uint64_t, uint64_t, uint64_t) noexcept nogil

cdef Call get_device = NULL, is_capturing = NULL, create = NULL, record = NULL, wait = NULL, destroy = NULL


def set_driver(address_of):
    global get_device, is_capturing, create, record, wait, destroy
    is_capturing = <Call><uintptr_t>address_of("cuStreamIsCapturing")
    create = <Call><uintptr_t>address_of("cuEventCreate")
    record = <Call><uintptr_t>address_of("cuEventRecord")
    wait = <Call><uintptr_t>address_of("cuStreamWaitEvent")
    destroy = <Call><uintptr_t>address_of("cuEventDestroy")
    get_device = <Call><uintptr_t>address_of("cuCtxGetDevice")


cdef int follow(uint64_t producer, uint64_t consumer, int device) except -1:
    """False leaves it to Python: for another device than the current one, a capture, or any failure."""
    cdef int status, current = -1, capture = 0
    cdef uint64_t event = 0
    if get_device == NULL or producer == PER_THREAD_STREAM or consumer == PER_THREAD_STREAM:
        return False
    with nogil:
        status = get_device(<uintptr_t>&current, 0, 0)
        if status == 0 and consumer != LEGACY_STREAM:
            status = is_capturing(consumer, <uintptr_t>&capture, 0)
        if status == 0 and current == device and not capture:
            status = create(<uintptr_t>&event, DISABLE_TIMING, 0)
            if status == 0:
                status = record(event, producer, 0) or wait(consumer, event, 0)
                destroy(event, 0, 0)
    if status == RAISED:
        raise take_raised()
    return status == 0 and event != 0
