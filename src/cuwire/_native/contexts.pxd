from cuwire._native.driver cimport Outcome, Word, check, cu, hooks, need_driver, went_well
from cuwire._native.origins cimport Origin
from cuwire._native.raising cimport RAISED
from cuwire._native.resources cimport Queue, check_queue, known_queue

cdef enum:
    RELAXED_CAPTURE = 2

cdef dict greens

cdef Origin origin_for(int device) except *
cpdef Word context_for(int device) except 0
cpdef object keeper_of(Word context)
cdef Queue bind_default(Queue queue, int device)
cdef bint push(Word context) except -1
cdef int pop() except -1


cdef inline Word current() except? 1:
    cdef Word context = 0
    need_driver()
    check(cu.cuCtxGetCurrent(&context), "cuCtxGetCurrent")
    return context


cdef inline int current_device() except -1:
    cdef int device = 0
    check(cu.cuCtxGetDevice(&device), "cuCtxGetDevice")
    return device


cdef inline bint enter(Word context) except -1:
    """Makes a context current, unless it is 0. Give the result to leave()."""
    return context != 0 and current() != context and push(context)


cdef inline int leave(bint pushed) except -1:
    return pop() if pushed else 0


cdef inline bint swap_capture_mode(Outcome* outcome, int* mode) noexcept nogil:
    """Under RELAXED_CAPTURE a call won't invalidate a capture. The second swap restores the thread's own mode."""
    cdef int wanted = mode[0], status = cu.cuThreadExchangeStreamCaptureMode(mode)
    if status == RAISED and wanted != RELAXED_CAPTURE:  # Ctrl-C undid it, and the thread must not stay relaxed
        cu.cuThreadExchangeStreamCaptureMode(&wanted)
    return went_well(outcome, status, "cuThreadExchangeStreamCaptureMode")


cdef inline Queue queue_of(object stream):
    cdef Queue queue = known_queue(stream)
    if queue is None:
        queue = <Queue?>hooks.as_queue(stream)
    check_queue(queue)
    return queue


cdef inline Queue bound_to(Queue queue, int device):
    """See bound(). Without a device, give -1."""
    return queue if queue.context else bind_default(queue, device)
