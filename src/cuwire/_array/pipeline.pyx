"""Copies between a device and ordinary memory or a file, through a ring of pinned memory.

The threads of crew.h fill or empty the ring a piece at a time. Meanwhile the caller's thread has the device empty or
fill it, a run of pieces at a time. All that goes on the caller's stream, so stream order holds by itself.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memcpy
from posix.unistd cimport usleep

include "copy_calls.pxi"
include "rings.pxi"

cdef extern from "fcntl.h" nogil:
    int fallocate(int file, int mode, int64_t offset, int64_t size)

cdef extern from "crew.h" nogil:
    ctypedef struct Job:
        char* ring
        char* host
        int file, upward, bypasses_cache, seats
        int64_t file_offset, size, piece_size, pieces, slots
    enum:
        MAX_SLOTS
    int hire(int wanted)
    void job_open(Job* job)
    void job_allow(Job* job, int64_t pieces)
    bint job_step(Job* job)
    int64_t job_moved(Job* job, int64_t known)
    int job_error(Job* job)
    void job_close(Job* job)
    int64_t now_ns()
    int usable_cores()

cdef enum:
    PIPELINE_BYTES = 640 << 10  # below this, waking threads costs more than they save
    MANY_THREADS_BYTES = 32 << 20
    RUN_BYTES = 4 << 20  # the most that one call of the driver's moves
    RUNS = 8  # that can be under way
    PLAIN_STEP = 256 << 20  # between two looks at signals, where one call could do it all
    REPORT_BYTES = 16 << 20
    TURN_NS = 50_000_000  # between two looks at signals, each of which takes the GIL
    SPIN_NS = 20_000_000  # a longer wait sleeps

cdef int most_cores = INT32_MAX


def limit_cores(int cores):
    global most_cores
    most_cores = cores


@cython.final
cdef class Transfer:
    cdef Job job
    cdef Calls calls
    cdef uint64_t device
    cdef int64_t moved, issued, arrived  # pieces: done by the crew, asked of the device, and done by it
    cdef int64_t runs_issued, runs_arrived
    cdef uint64_t[RUNS] events
    cdef int64_t[RUNS] run_ends
    cdef int64_t last_progress

    cdef int run(self, object report) except -1:
        cdef Ring ring = None
        cdef bint is_plain = False
        try:
            self.wait_for_stream()
            ring = take_ring(self.job.size)
            with nogil:
                if self.calls.enter():
                    is_plain = not self.plan(ring)
                self.calls.leave()
            self.calls.raise_failure()
            if is_plain:
                self.copy_plainly()
            elif ring.map():
                self.job.ring = ring.start
                self.copy_through(report)
            else:
                raise MemoryError("there is no memory for a transfer's buffer")
        finally:
            if ring is not None:
                ring.give_back()
            with nogil:
                for index in range(RUNS):
                    self.calls.destroy(self.events[index])
        return self.calls.raise_failure()

    cdef int wait_for_stream(self) except -1:
        """A copy that is queued can't be called off. So none is queued behind other work, which may take long."""
        cdef Calls calls = self.calls
        cdef bint is_ready = False
        self.last_progress = now_ns()
        while True:
            with nogil:
                if calls.enter() and calls.is_uncaptured():
                    is_ready = not self.events[0] and calls.is_idle()
                    if not is_ready and not calls.outcome.status and (self.events[0] or calls.record(&self.events[0])):
                        deadline = now_ns() + TURN_NS
                        while not (is_ready or calls.outcome.status) and now_ns() < deadline:
                            self.idle()
                            is_ready = calls.has_passed(self.events[0])
                calls.leave()
            calls.raise_failure()
            if is_ready:
                return 0
            PyErr_CheckSignals()

    cdef void idle(self) noexcept nogil:
        if now_ns() - self.last_progress > SPIN_NS:
            usleep(100)

    cdef int copy_plainly(self) except -1:
        cdef int64_t start = 0, size
        while start < self.job.size:
            PyErr_CheckSignals()
            size = min(<int64_t>PLAIN_STEP, self.job.size - start)
            copy_at_once(self.calls, self.device + start, self.job.host + start, size, self.job.upward)
            start += size
        return 0

    cdef int copy_through(self, object report) except -1:
        cdef int64_t pause_after
        with nogil:
            job_open(&self.job)
        try:
            while True:
                pause_after = self.job.size if report is None else min(self.job.size, self.done() + REPORT_BYTES)
                with nogil:
                    if self.calls.enter():
                        self.advance(pause_after)
                    self.calls.leave()
                self.calls.raise_failure()
                if job_error(&self.job) or self.done() == self.job.size:
                    return 0
                PyErr_CheckSignals()
                if report is not None:
                    report(self.done())
        finally:
            with nogil:
                job_close(&self.job)
                if self.arrived < self.issued:  # the ring's next user must not find the device at work in it
                    if self.calls.enter():
                        self.calls.synchronize()
                    self.calls.leave()

    cdef bint plan(self, Ring ring) noexcept nogil:
        """False if the driver's own copy is faster. The numbers are the best of sweeps on an H100 and an H200."""
        cdef Job* job = &self.job
        cdef int cores = min(usable_cores(), most_cores)
        if job.host == NULL:
            job.piece_size = 512 << 10
            # Linux lets one thread at a time write to a file.
            job.seats = hire(min(cores, 16, 1 + (job.size - 1) // job.piece_size) - 1) if job.upward else 0
            ring.pin(self.calls)
        else:
            if self.calls.is_pinned(job.host, job.size):
                return False
            job.seats = hire(min(cores, 8 if job.size < MANY_THREADS_BYTES else 16 if job.upward else 12) - 1)
            if not job.seats or not ring.pin(self.calls):
                return False
            job.piece_size = 64 << 10
            while job.piece_size < 256 << 10 and job.size >= 8 * (job.seats + 1) * job.piece_size:
                job.piece_size *= 2
            # With enough threads memory is the limit, and the device can read the ring from the cache instead.
            job.bypasses_cache = not (job.upward and job.seats >= 11)
        job.pieces = 1 + (job.size - 1) // job.piece_size
        job.slots = min(ring.size // job.piece_size, <int64_t>MAX_SLOTS)
        return True

    cdef int64_t done(self) noexcept nogil:
        return min((self.arrived if self.job.upward else self.moved) * self.job.piece_size, self.job.size)

    cdef void advance(self, int64_t goal) noexcept nogil:
        """Works until so many bytes are done, something fails, or the turn is over."""
        cdef Job* job = &self.job
        cdef int64_t before, now = now_ns(), deadline = now + TURN_NS
        self.last_progress = now
        while now < deadline and not self.calls.outcome.status and not job_error(job):
            before = self.moved + self.arrived
            self.moved = job_moved(job, self.moved)
            self.issue(self.moved if job.upward else min(self.moved + job.slots, job.pieces))
            self.collect()
            if self.done() >= goal:
                return
            job_allow(job, min(self.arrived + job.slots, job.pieces) if job.upward else self.arrived)
            if job_step(job) or self.moved + self.arrived > before:
                self.last_progress = now
            else:
                self.idle()
            now = now_ns()

    cdef void issue(self, int64_t ready) noexcept nogil:
        """Asks the device for the pieces up to `ready`."""
        cdef Job* job = &self.job
        cdef int64_t slot, count, start, size
        while self.issued < ready and self.runs_issued - self.runs_arrived < RUNS:
            slot, start = self.issued % job.slots, self.issued * job.piece_size
            count = min(ready - self.issued, job.slots - slot, RUN_BYTES // job.piece_size)
            if not job.upward:  # short runs first, as the crew has nothing to do until one arrives
                count = min(count, self.issued // 2 + 1)
            size = min(count * job.piece_size, job.size - start)
            self.issued += count
            if not self.calls.copy(self.device + start, job.ring + slot * job.piece_size, size, job.upward):
                return
            if not self.calls.record(&self.events[self.runs_issued % RUNS]):
                return
            self.run_ends[self.runs_issued % RUNS] = self.issued
            self.runs_issued += 1

    cdef void collect(self) noexcept nogil:
        while self.runs_arrived < self.runs_issued and self.calls.has_passed(self.events[self.runs_arrived % RUNS]):
            self.arrived = self.run_ends[self.runs_arrived % RUNS]
            self.runs_arrived += 1


cdef Transfer make_transfer(Queue queue, uint64_t device, int64_t size, bint upward):
    cdef Transfer transfer = Transfer.__new__(Transfer)
    transfer.calls, transfer.device = calls_on(queue), device
    transfer.job.size, transfer.job.upward = size, upward
    return transfer


cdef int copy_at_once(Calls calls, uint64_t device, char* host, uint64_t size, bint upward) except -1:
    with nogil:
        if calls.enter() and calls.is_uncaptured() and calls.copy(device, host, size, upward):
            calls.synchronize()
        calls.leave()
    return calls.raise_failure()


cdef int download_at_once(Calls calls, uint64_t device, char* host, uint64_t size) except -1:
    """Through pinned memory, which is a fifth faster than the driver's way. For an upload it is no faster."""
    cdef Ring ring = take_ring(size)
    cdef char* stage = host
    with nogil:
        if calls.enter() and calls.is_uncaptured():
            # Asking whether the target is pinned costs more than a small copy from the ring does.
            if not (size > 64 << 10 and calls.is_pinned(host, size)) and ring.pin(calls):
                stage = ring.start
            if not calls.outcome.status and calls.copy(device, stage, size, False) and calls.synchronize():
                if stage != host:
                    memcpy(host, stage, size)
        calls.leave()
    ring.give_back()
    return calls.raise_failure()


cdef int copy_memory(Queue queue, uint64_t device, object array, bint upward) except -1:
    cdef Py_buffer view
    cdef Transfer transfer
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE if upward else PyBUF_WRITABLE)
    try:
        if view.len >= PIPELINE_BYTES:
            transfer = make_transfer(queue, device, view.len, upward)
            transfer.job.host = <char*>view.buf
            return transfer.run(None)
        if upward or not view.len:
            return copy_at_once(calls_on(queue), device, <char*>view.buf, view.len, upward)
        return download_at_once(calls_on(queue), device, <char*>view.buf, view.len)
    finally:
        PyBuffer_Release(&view)


def copy_with_memory(Queue queue not None, uint64_t device, array, bint upward):
    """Copies all of a contiguous array to the address `device` if `upward`, or else from there, and waits."""
    copy_memory(queue, device, array, upward)


cdef int reserve(int file, int64_t offset, int64_t size) except -1:
    """Writing is faster into room that is set aside. If none can be, the writes find out why."""
    cdef int64_t start = 0
    cdef int failed = 0
    while start < size and not failed:
        PyErr_CheckSignals()
        with nogil:
            failed = fallocate(file, 0, offset + start, min(<int64_t>PLAIN_STEP, size - start))
        start += PLAIN_STEP
    return 0


def copy_with_file(Queue queue not None, uint64_t device, int file, int64_t offset, int64_t size, bint upward, report):
    """The same for part of a file. Returns 0, an errno, or -1 if the file ended. `report` is told the bytes so far."""
    if not size:
        return 0
    if not upward:
        reserve(file, offset, size)
    cdef Transfer transfer = make_transfer(queue, device, size, upward)
    transfer.job.file, transfer.job.file_offset = file, offset
    transfer.run(report)
    return job_error(&transfer.job)
