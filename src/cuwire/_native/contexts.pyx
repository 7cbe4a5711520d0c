"""Which context to use, and making it current for a while. The current one is never cached: others change it."""

cimport cython

from cuwire._native.origins cimport origin_in
from cuwire._native.raising cimport RAISED
from cuwire._native.resources cimport PER_THREAD_STREAM, Anchor, make_queue

green_contexts = greens = {}  # weak references to ours, by their CUcontext


def current_context():
    return origin_in(current()).context


cdef Origin origin_for(int device) except *:
    """The current context if it is on this device, else the device's primary one."""
    cdef Word context = current()
    return origin_in(context if context and current_device() == device else hooks.primary_context(device))


cpdef Word context_for(int device) except 0:
    return origin_for(device).context


cpdef object keeper_of(Word context):
    """Whatever remembers a context must hold this too: it keeps a green one from being destroyed."""
    if not greens:
        return None
    with cython.critical_section(greens):  # Cython's get() borrows its result
        green = greens.get(context)
    return None if green is None else Anchor(green())


def bound(Queue queue not None, device=None):
    """Ties a default stream to the context that it means now: on `device`, if one is given."""
    return bound_to(queue, -1 if device is None else device)


cdef Queue bind_default(Queue queue, int device):
    cdef Word context = current() if device < 0 else 0
    device = current_device() if context else max(device, 0)
    cdef Origin origin = origin_in(context) if context else origin_for(device)
    if queue.handle == PER_THREAD_STREAM:
        hooks.prepare_thread(origin.context)
    return make_queue(queue.handle, origin, device, queue.durable, keeper_of(origin.context))


cdef bint push(Word context) except -1:
    cdef int status
    with nogil:
        status = cu.cuCtxPushCurrent(context)
    check(status, "cuCtxPushCurrent")
    return True


cdef int pop() except -1:
    cdef Word popped
    cdef int status
    with nogil:
        status = cu.cuCtxPopCurrent(&popped)
    return check_raised(status)


cdef inline int check_raised(int status) except -1:
    """For calls whose failure the caller's own call shows better."""
    return check(status, "") if status == RAISED else 0


cdef class entered:
    """Makes a context current for a block, and restores the caller's. Context 0 changes nothing."""

    cdef Word context
    cdef bint pushed

    def __cinit__(self, Word context):
        self.context = context

    def __enter__(self):
        self.pushed = enter(self.context)

    def __exit__(self, kind, error, traceback):
        leave(self.pushed)


cdef class undisturbed(entered):
    """The same, for set-up and clean-up that may come at any time: it won't invalidate a stream capture."""

    cdef int mode
    cdef bint is_relaxed

    def __enter__(self):
        need_driver()
        self.pushed, self.mode = enter(self.context), RELAXED_CAPTURE
        try:
            self.is_relaxed = self.swap()
        except BaseException:
            leave(self.pushed)
            raise

    def __exit__(self, kind, error, traceback):
        try:
            if self.is_relaxed:
                self.swap()
        finally:
            leave(self.pushed)

    cdef bint swap(self) except -1:
        cdef Outcome outcome = Outcome(0, NULL)
        with nogil:
            swap_capture_mode(&outcome, &self.mode)
        check_raised(outcome.status)
        return outcome.status == 0
