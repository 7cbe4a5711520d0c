"""References to contexts: which one to use, making it current for a while, and telling when it has ended.

Any library may change the current context, or reset or destroy one, and nobody is told. The handles of what was made
in it then point at freed memory, on which the driver crashes. So the driver is asked each time.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from cuwire._engine.objects cimport publish_object
from cuwire._ownership.driver cimport check_raised

from _weakref import ref

from cuwire.bindings import driver
from cuwire.bindings._errors import FORKED, CUDAError
from cuwire.bindings.checked import driver as checked


cdef extern from "pthread.h":
    int pthread_atfork(void (*prepare)() noexcept, void (*parent)() noexcept, void (*child)() noexcept)

cdef enum:
    INVALID_CONTEXT = 201
    CONTEXT_IS_DESTROYED = 709

known = {}  # by handle and ID. They are never dropped, so `recent` can borrow them
cdef dict primaries = {}
greens = {}  # weak references to those of our green contexts, by handle
recordings = {}  # the open blocks of cuwire.capture(), by thread


@cython.final
@cython.no_gc
cdef class ContextRef:
    """One life of a context: a reset keeps its handle and changes its ID. There is one object for each.

    Holding it keeps a green context of ours from being destroyed.
    """

    @property
    def is_lost(self):
        return is_lost(self)


cdef ContextRef new_ref(Word handle, Word id, int device):
    cdef ContextRef context = ContextRef.__new__(ContextRef)
    context.handle, context.id, context.device = handle, id, device
    return context


cdef ContextRef look_up(Word handle, Word id, int status):
    cdef int device = 0
    with cython.critical_section(greens):  # Cython's get() borrows its result
        weak = greens.get(handle)
    if weak is not None and (green := weak()) is not None:
        return green
    if shows_loss(status) and cu.cuCtxGetDevice(&device) == 0 and current_handle() == handle:
        primary = primary_context(device)  # one that was reset stays current, and new work starts it again
        if primary.handle == handle:
            return primary
    return new_ref(handle, 0, device) if status else remember(handle, id)


cdef ContextRef remember(Word handle, Word id):
    cdef ContextRef context = known.get((handle, id))
    cdef int device = 0
    if context is None:
        with entered(new_ref(handle, 0, 0)):
            check(cu.cuCtxGetDevice(&device), "cuCtxGetDevice")
        context = known.setdefault((handle, id), new_ref(handle, id, device))
    publish_object(&recent, <PyObject*>context)
    return context


def context_at(Word handle):
    need_driver()
    return ref_at(handle)


def adopt_green(Word handle, int device, owner):
    """The reference to a green context that `owner` destroys when dropped, after calling forget_green()."""
    cdef ContextRef context = new_ref(handle, checked.cuCtxGetId(handle), device)
    context.green = owner
    greens[handle] = ref(context)
    return context


def forget_green(Word handle):
    greens.pop(handle, None)


def greens_in(ContextRef context not None):
    """Our green contexts on the device of a primary one."""
    alive = [weak() for weak in greens.copy().values()]
    found = [each for each in alive if each is not None and each.device == context.device]
    return found if found and context is primary_context(context.device) else []


cdef int no_context(Word handle, Word* id) noexcept nogil:
    return CONTEXT_IS_DESTROYED


cdef void note_fork() noexcept:
    """In the child every context counts as lost: calls on the parent's objects may crash, or pass as if all is well."""
    global forks
    forks += 1
    if cu.is_bound:
        cu.cuCtxGetId = no_context


pthread_atfork(NULL, NULL, note_fork)


def is_forked():
    """Whether this is the child of a process that had started the driver."""
    return cu.cuCtxGetId == no_context


cdef bint shows_loss(int status) except -1:
    check_raised(status)
    return status in (INVALID_CONTEXT, CONTEXT_IS_DESTROYED)


cpdef object lost_error(str what):
    if is_forked():
        return CUDAError(f"{what} is the parent process's. {FORKED}", driver.CUresult.CUDA_ERROR_NOT_INITIALIZED)
    return CUDAError(
        f"{what} is from before its context was reset (by cudaDeviceReset or cuDevicePrimaryCtxReset) or destroyed, "
        "and so can't be used. Make its streams, arrays and other objects anew.",
        driver.CUresult.CUDA_ERROR_CONTEXT_IS_DESTROYED,
    )


cpdef ContextRef primary_context(int device):
    """Retained for the life of the process, and again after another library has reset it."""
    with cython.critical_section(primaries):
        context = primaries.get(device)
    if context is None or is_lost(context):
        with relaxed_capture_mode():
            handle = int(checked.cuDevicePrimaryCtxRetain(device))
        context = primaries[device] = remember(handle, checked.cuCtxGetId(handle))
    return context


cpdef bint is_running(int device) except -1:
    """Whether the device's primary context has been started, and not reset since."""
    return bool(driver.cuDevicePrimaryCtxGetState(device)[2])


def current_context():
    return current()


cpdef object this_recording():
    with cython.critical_section(recordings):
        return recordings.get(PyThread_get_thread_ident())


def set_recording(recording):
    """For this thread. None ends it."""
    if recording is None:
        recordings.pop(PyThread_get_thread_ident(), None)
    else:
        recordings[PyThread_get_thread_ident()] = recording


def set_current(ContextRef context not None):
    """In a block of cuwire.capture(), the driver must go on having none."""
    if not is_recording():
        checked.cuCtxSetCurrent(context.handle)
    elif context is not this_recording()._context:
        raise RuntimeError("a block of cuwire.capture() records in one context: make another current before or after")


cpdef ContextRef context_for(int device):
    """The current context if it is on this device, else the device's primary one."""
    context = current()
    return context if context is not None and context.device == device else primary_context(device)


def ambient_context():
    """The current context, else device 0's primary one."""
    context = current()
    return primary_context(0) if context is None else context


cpdef ContextRef ensure_context():
    """Like ambient_context(), and makes it current."""
    context = current()
    if context is None:
        context = primary_context(0)
        checked.cuCtxSetCurrent(context.handle)
    return context


def root_of(ContextRef context not None):
    """For a green context the primary one, with which it shares memory, code and events; else the context itself."""
    if context in list(primaries.values()) or cu.cuStreamGetCtx_v2 == NULL:
        return context
    with relaxed_capture_mode(context):  # a new stream tells, whoever made the context and whatever is being captured
        stream = checked.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        try:
            return ref_at(int(checked.cuStreamGetCtx_v2(stream)[0]))
        finally:
            checked.cuStreamDestroy(stream)


cpdef wait_for_context(ContextRef context):
    """Destroying an array waits for every stream. Unlike cuCtxSynchronize, it spoils nobody's capture."""
    described = driver.CUDA_ARRAY_DESCRIPTOR(Width=1, Format=driver.CUarray_format.CU_AD_FORMAT_FLOAT, NumChannels=1)
    with relaxed_capture_mode(context):
        status, array = driver.cuArrayCreate(described)
        if status:  # the device is full. Freeing page-locked memory waits too, but takes far longer
            checked.cuMemFreeHost(checked.cuMemHostAlloc(1, 0))
        else:
            checked.cuArrayDestroy(array)


cdef bint push(Word handle) except -1:
    cdef int status
    with nogil:
        status = cu.cuCtxPushCurrent(handle)
    check(status, "cuCtxPushCurrent")
    return True


cdef int pop() except -1:
    cdef Word popped
    cdef int status
    with nogil:
        status = cu.cuCtxPopCurrent(&popped)
    return check_raised(status)


cdef class entered:
    """Makes a context current for a block, and restores the caller's. None changes nothing."""

    cdef ContextRef context
    cdef bint pushed

    def __cinit__(self, ContextRef context=None):
        self.context = context

    def __enter__(self):
        self.pushed = self.context is not None and enter(self.context.handle)

    def __exit__(self, kind, error, traceback):
        leave(self.pushed)


cdef class relaxed_capture_mode(entered):
    """The same, for set-up and clean-up that may come at any time.

    It won't invalidate a stream capture, and a block of cuwire.capture() neither records nor refuses it.
    """

    cdef int mode
    cdef bint is_relaxed
    cdef object paused

    def __enter__(self):
        need_driver()
        self.paused = this_recording() if is_recording() else None
        cdef ContextRef context = current() if self.context is None and self.paused is not None else self.context
        self.pushed, self.mode = context is not None and enter(context.handle), RELAXED_CAPTURE
        try:
            self.is_relaxed = self.swap()
        except BaseException:
            leave(self.pushed)
            raise
        if self.paused is not None:
            set_recording(None)

    def __exit__(self, kind, error, traceback):
        if self.paused is not None:
            set_recording(self.paused)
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
