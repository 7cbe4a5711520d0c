"""A Buffer's everyday calls, and its free."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from cuwire._engine.objects cimport blank_instance
from cuwire._engine.values cimport read_int
from cuwire._ownership.closing cimport begin_call, end_call, has_lost_context, hold_on
from cuwire._ownership.contexts cimport (
    RELAXED_CAPTURE, enter, has_ended, is_lost, is_recording, is_running, leave, swap_capture_mode,
)
from cuwire._ownership.deferred cimport defer
from cuwire._ownership.driver cimport LEGACY_STREAM, Outcome, check, check_raised, cu, went_well
from cuwire._ownership.exit cimport note_work
from cuwire._ownership.ordering cimport (
    capture_before_free, inherit_uses, keep_until_unused, note_use, ordered, recording_queue, wait_before_free,
)
from cuwire._ownership.streams cimport (
    bound_queue_of, bound_to, default_queue, is_taken_by_capture, legacy_queue, may_be_captured, queue_of,
)

from cuwire._ownership.contexts import relaxed_capture_mode
from cuwire._ownership.streams import is_this_threads
from cuwire.core._memory.memory_resource import checked_size, fill_pattern, is_for_host_alone
from cuwire.core._stream import Stream

ANYWHERE, UNKNOWN = ANY_DEVICE, UNKNOWN_DEVICE


cdef Word read_size(object size) except? 1:
    cdef int64_t number = 0
    return number if type(size) is int and read_int(size, &number) and number >= 0 else checked_size(size)


cdef class ArrayBase:
    pass


cdef class BufferBase(Closable):
    """A subclass provides _new_like(), _copy_with_options() and _copy_across().

    close() leaves the fields as they are until the free, so whatever has a hold may go on reading them.
    """

    def __cinit__(self):
        self._last_use = LastUse.__new__(LastUse)

    @classmethod
    def _wrap(cls, Word pointer, Word size, resource, Queue queue, int device):
        """`resource` frees it on `queue`. `device` is one that is known to reach it, ANYWHERE or UNKNOWN."""
        return wrap(cls, pointer, size, resource, queue, device)

    def _slice(self, cls, Word start, Word size):
        hold = hold_on(self)  # first: without its whole, a slice would free the memory itself
        part = wrap(cls, self._pointer + start, size, self._resource, None, self._device)
        part._whole, part._context = self._whole or hold, self._context
        part._last_use.is_graph_memory = self._last_use.is_graph_memory
        return part

    @property
    def handle(self):
        """The address."""
        return 0 if self._closed else self._pointer

    @property
    def size(self):
        return 0 if self._closed else self._size

    def close(self, stream=None):
        """Frees the memory on `stream` after the work that uses it, once no slice, graph or consumer holds it."""
        if stream is not None and not self._closed:
            self.free_on(self.bound(stream))
        self.release()

    def set_deallocation_stream(self, stream):
        """Chooses the stream in whose order the memory is freed, if close() is given none."""
        if self._closed:
            self.refuse_closed()
        self.free_on(self.bound(stream))

    cdef int free_on(self, Queue queue) except -1:
        """Does nothing once it is closed, as the thread that frees it reads the field freely."""
        with cython.critical_section(self, self._last_use):
            if not self._closed:
                self._last_use.home, queue = queue, self._last_use.home  # which is dropped outside the section
        return 0

    cdef int free_now(self) except -1:
        cdef bint is_deferred = False
        try:
            if has_lost_context(<PyObject*>self):  # the address may be another's by now
                pass
            elif self._whole is not None:
                inherit_uses((<BufferBase>self._whole.resource)._last_use, self._last_use)
            elif self._owner is not None:
                keep_until_unused(self._last_use, self._owner)
            elif self._resource is not None and self._last_use.home is not None and not free_at_once(self):
                is_deferred = not free_in_order(self)
        finally:
            if not is_deferred:
                forget(self)
        return 0

    def _bound(self, stream):
        return self.bound(stream)

    cdef Queue bound(self, object stream):
        """A default stream means that of the buffer's own device."""
        cdef Queue home, queue = queue_of(stream)
        if queue.context is not None:
            return queue
        home, whole = (<object>self._last_use).home, (<object>self)._whole
        if home is None and whole is not None:
            home = whole.resource._last_use.home
        return bound_to(queue, -1 if home is None or home.context is None else home.context.device)

    cdef inline Queue queue_for_work(self, object stream):
        cdef Queue queue = self.bound(stream)
        return recording_queue(queue) or queue if is_recording() else queue

    def copy_to(self, dst=None, *, stream, options=None):
        """Copies to a buffer of the same size, or to a new one from the same resource, and returns that."""
        if dst is None:
            dst = <BufferBase?>self._new_like(stream)
        elif not isinstance(dst, BufferBase):
            raise TypeError(f"copy_to() argument 'dst': expected a Buffer, got {type(dst).__name__}")
        copy(<BufferBase>dst, self, stream, options)
        return dst

    def copy_from(self, src, *, stream, options=None):
        """Copies from a buffer of the same size."""
        if not isinstance(src, BufferBase):
            raise TypeError(f"copy_from() argument 'src': expected a Buffer, got {type(src).__name__}")
        copy(self, <BufferBase>src, stream, options)

    def _copy(self, BufferBase src not None, Queue queue not None):
        copy_on(self, src, queue)

    def fill(self, value, *, stream):
        """Repeats a byte given as an int, or a pattern of 1, 2 or 4 bytes such as a NumPy scalar."""
        cdef int64_t number = 0
        cdef int width = 1
        if not (type(value) is int and read_int(value, &number) and 0 <= number < 256):
            pattern = fill_pattern(value)
            width, number = len(pattern), int.from_bytes(pattern, "little")
        cdef Queue queue = self.queue_for_work(stream)
        begin_call(self)
        try:
            if self._size % width:
                raise ValueError(f"buffer size ({self._size}) must be divisible by {width}")
            if self._pointer % width:
                raise ValueError(f"for a value of {width} bytes, the buffer must start at a multiple of {width}")
            submit(Write(self._pointer, number, self._size // width, width), queue, self, self)
        finally:
            end_call(self)


cdef inline BufferBase wrap(object cls, Word pointer, Word size, object resource, Queue queue, int device):
    cdef BufferBase buffer = <BufferBase>blank_instance(cls, BufferBase, ())
    buffer._pointer, buffer._size, buffer._resource, buffer._device = pointer, size, resource, device
    buffer._last_use.home = queue
    return buffer


cdef int copy(BufferBase dst, BufferBase src, object stream, object options) except -1:
    cdef Queue queue = dst.queue_for_work(stream)  # first, as it may run Python, and so let another thread close them
    begin_call(dst)
    try:
        begin_call(src)
        try:
            if src._size != dst._size:
                raise ValueError(f"buffer sizes mismatch: src has {src._size} bytes and dst has {dst._size}")
            if options is None:
                return copy_on(dst, src, queue)
            dst._copy_with_options(src, queue, options)
            return 0
        finally:
            end_call(src)
    finally:
        end_call(dst)


cdef inline bint may_cross_devices(BufferBase dst, BufferBase src) noexcept:
    if cu.device_count == 1 or dst._device == ANY_DEVICE or src._device == ANY_DEVICE:
        return False
    return dst._device != src._device or dst._device < 0


cdef inline int copy_on(BufferBase dst, BufferBase src, Queue queue) except -1:
    if may_cross_devices(dst, src) and dst._copy_across(src, queue):
        return 0
    return submit(Write(dst._pointer, src._pointer, dst._size, 0), queue, dst, src)


# A fill with the `width` bytes of `source`; or, with a width of 0, a copy from that address.
cdef struct Write:
    Word target, source, count
    int width


cdef inline void enqueue(Write* write, Word stream, Outcome* outcome) noexcept nogil:
    if write.width == 0:
        went_well(outcome, cu.cuMemcpyAsync(write.target, write.source, write.count, stream), "cuMemcpyAsync")
    elif write.width == 1:
        went_well(outcome, cu.cuMemsetD8Async(write.target, write.source, write.count, stream), "cuMemsetD8Async")
    elif write.width == 2:
        went_well(outcome, cu.cuMemsetD16Async(write.target, write.source, write.count, stream), "cuMemsetD16Async")
    else:
        went_well(outcome, cu.cuMemsetD32Async(write.target, write.source, write.count, stream), "cuMemsetD32Async")


cdef int submit(Write write, Queue queue, BufferBase dst, BufferBase src) except -1:
    cdef Outcome outcome = Outcome(0, NULL)
    cdef int capture = 0
    cdef bint pushed, asks = may_be_captured(queue)
    if queue.key:
        pushed = enter(queue.context.handle)
        with nogil:
            if asks:
                went_well(&outcome, cu.cuStreamIsCapturing(queue.handle, &capture), "cuStreamIsCapturing")
            if not (outcome.status or capture):
                enqueue(&write, queue.handle, &outcome)
        leave(pushed)
        if not capture:
            note_work(queue.context.device)
            note_use(<PyObject*>dst._last_use, queue)
            note_use(<PyObject*>src._last_use, queue)
            return check(outcome.status, outcome.call)
    with ordered(queue, dst, src):
        with nogil:
            enqueue(&write, queue.handle, &outcome)
        return check(outcome.status, outcome.call)


cdef inline int forget(BufferBase buffer) except -1:
    cdef LastUse use = buffer._last_use
    with cython.critical_section(buffer, use):
        buffer._resource = buffer._owner = buffer._whole = buffer._pool = use.home = None
        use.pending, use.settled_on = (), 0
    return 0


cdef bint free_at_once(BufferBase buffer) except -1:
    """The usual free: of a pool's memory, on the only stream that has used it. False for any other."""
    cdef LastUse use = buffer._last_use
    cdef Queue home = use.home
    if not (buffer._pointer and buffer.is_pools_own and home.key and use.consumers is None):
        return False
    if len(use.pending) != 1 or use.settled_on != home.key or has_ended(home.context.handle, home.context.id):
        return False
    cdef Outcome outcome = Outcome(0, NULL)
    cdef int asked = 0, capture = 0, mode = RELAXED_CAPTURE
    cdef bint pushed = enter(home.context.handle)
    with nogil:
        if not (use.is_graph_memory or home.is_private):
            asked = cu.cuStreamIsCapturing(home.handle, &capture)
        if not (asked or capture) and swap_capture_mode(&outcome, &mode):
            went_well(&outcome, cu.cuMemFreeAsync(buffer._pointer, home.handle), "cuMemFreeAsync")
            swap_capture_mode(&outcome, &mode)
    leave(pushed)
    check_raised(asked)
    check(outcome.status, outcome.call)
    return not (asked or capture)


cdef bint free_in_order(BufferBase buffer) except -1:
    """False if it must wait, and a sweep will try again."""
    cdef LastUse use = buffer._last_use
    cdef Queue home = use.home
    resource = buffer._resource
    if is_lost(home.context) and is_for_host_alone(resource):
        home = default_queue(LEGACY_STREAM)
    elif is_lost(home.context):
        if use.is_graph_memory or not resource._outlives_contexts:
            return True
        device = home.context.device
        if not is_running(device):  # a free must not undo the reset
            defer(buffer._free_late, lambda: is_running(device), ("restart", device), True)
            return False
        home = bound_to(default_queue(LEGACY_STREAM), device)
    elif not is_this_threads(home):
        home = legacy_queue(home.context)  # which waits for the streams of all threads
    if home.context is None:  # it was made with no context current
        for entry in use.pending:
            if not entry.is_lost:
                home = bound_to(home, entry.device)
    if home.context is None:
        resource.deallocate(buffer._pointer, buffer._size, stream=Stream._of(home))
        return True
    if (captured := capture_before_free(use, home)) is not None:
        defer(buffer._free_late, lambda: not is_taken_by_capture(captured), (captured.handle, captured.context), True)
        return False
    with relaxed_capture_mode(home.context):
        wait_before_free(use, home)
        resource.deallocate(buffer._pointer, buffer._size, stream=Stream._of(home))
    return True


include "pool_base.pxi"
