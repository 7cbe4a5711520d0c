# Part of pipeline.pyx: the driver's calls that a copy between host and device makes, without the GIL.

from libc.stdint cimport uintptr_t

from cuwire._ownership.contexts cimport RELAXED_CAPTURE, swap_capture_mode
from cuwire._ownership.driver cimport NOT_READY, Outcome, check, cu, need_driver, went_well
from cuwire._engine.raising cimport RAISED
from cuwire._ownership.streams cimport DISABLE_TIMING, check_queue

cdef enum:
    CAPTURE_IMPLICIT = 906
    PORTABLE = 1
    RANGE_START = 11
    RANGE_SIZE = 12


cdef Calls calls_on(Queue queue):
    need_driver()
    check_queue(queue)
    cdef Calls calls = Calls.__new__(Calls)
    calls.stream, calls.context = queue.handle, queue.context.handle
    return calls


def refuse_capture(Queue queue not None):
    cdef Calls calls = calls_on(queue)
    with nogil:
        if calls.enter():
            calls.is_uncaptured()
        calls.leave()
    calls.raise_failure()


@cython.final
cdef class Calls:
    """Calls on one stream, between enter() and leave(). One that fails is false, and raise_failure() says why."""

    cdef uint64_t stream, context
    cdef Outcome outcome
    cdef int mode
    cdef bint is_pushed, is_relaxed

    cdef bint succeeded(self, int status, const char* name) noexcept nogil:
        return went_well(&self.outcome, status, name)

    cdef int raise_failure(self) except -1:
        if self.outcome.status == CAPTURE_IMPLICIT:
            raise RuntimeError(
                "a copy to or from the host waits for its stream, which is being captured into a graph or waits for "
                "one that is: copy before or after the capture, or on another stream"
            )
        return check(self.outcome.status, self.outcome.call)

    cdef bint enter(self) noexcept nogil:
        """Makes the stream's context current, and lets this thread wait while other streams are being captured."""
        cdef uint64_t current = 0
        if not self.succeeded(cu.cuCtxGetCurrent(&current), "cuCtxGetCurrent"):
            return False
        if current != self.context:
            self.is_pushed = self.succeeded(cu.cuCtxPushCurrent(self.context), "cuCtxPushCurrent")
            if not self.is_pushed:
                return False
        self.mode = RELAXED_CAPTURE
        self.is_relaxed = swap_capture_mode(&self.outcome, &self.mode)
        return self.is_relaxed

    cdef void leave(self) noexcept nogil:
        """Undoes as much as enter() did."""
        cdef uint64_t popped
        if self.is_relaxed:
            swap_capture_mode(&self.outcome, &self.mode)
        if self.is_pushed:
            self.succeeded(cu.cuCtxPopCurrent(&popped), "cuCtxPopCurrent")
        self.is_relaxed = self.is_pushed = False

    cdef bint is_uncaptured(self) noexcept nogil:
        cdef int capture = 0
        cdef int status = cu.cuStreamIsCapturing(self.stream, &capture)
        return self.succeeded(status or (CAPTURE_IMPLICIT if capture else 0), "cuStreamIsCapturing")

    cdef bint copy(self, uint64_t device, char* host, uint64_t size, bint upward) noexcept nogil:
        cdef uint64_t address = <uintptr_t>host
        cdef uint64_t target = device if upward else address, source = address if upward else device
        return self.succeeded(cu.cuMemcpyAsync(target, source, size, self.stream), "cuMemcpyAsync")

    cdef bint synchronize(self) noexcept nogil:
        return self.succeeded(cu.cuStreamSynchronize(self.stream), "cuStreamSynchronize")

    cdef bint is_idle(self) noexcept nogil:
        cdef int status = cu.cuStreamQuery(self.stream)
        return status != NOT_READY and self.succeeded(status, "cuStreamQuery")

    cdef bint record(self, uint64_t* event) noexcept nogil:
        """Creates the event first, if it is 0."""
        if not event[0] and not self.succeeded(cu.cuEventCreate(event, DISABLE_TIMING), "cuEventCreate"):
            return False
        return self.succeeded(cu.cuEventRecord(event[0], self.stream), "cuEventRecord")

    cdef bint has_passed(self, uint64_t event) noexcept nogil:
        cdef int status = cu.cuEventQuery(event)
        return status != NOT_READY and self.succeeded(status, "cuEventQuery")

    cdef void destroy(self, uint64_t event) noexcept nogil:
        if event:
            self.succeeded(cu.cuEventDestroy(event), "cuEventDestroy")

    cdef bint is_pinned(self, char* host, uint64_t size) noexcept nogil:
        """Whether it all lies in one allocation that the driver knows. Managed memory counts."""
        cdef uint64_t start = 0, length = 0, address = <uintptr_t>host
        cdef int[2] attributes = [RANGE_START, RANGE_SIZE]
        cdef (void*)[2] values = [&start, &length]
        cdef int status = cu.cuPointerGetAttributes(2, attributes, values, address)
        return self.succeeded(status, "cuPointerGetAttributes") and start <= address <= address + size <= start + length

    cdef bint pin(self, char* host, uint64_t size) noexcept nogil:
        """For every context. A refusal is no failure, as a copy works without."""
        cdef int status = cu.cuMemHostRegister(host, size, PORTABLE)
        if status == RAISED:
            self.succeeded(status, "cuMemHostRegister")
        return not status
