"""The everyday calls of core's buffers, and allocating them from a pool."""

cimport cython
from cpython.ref cimport PyObject

from cuwire._native.contexts cimport RELAXED_CAPTURE, bound_to, enter, leave, queue_of, swap_capture_mode
from cuwire._native.driver cimport Outcome, check, cu, error_for, went_well
from cuwire._native.handover cimport sweep
from cuwire._native.objects cimport blank_instance
from cuwire._native.origins cimport is_lost
from cuwire._native.raising cimport RAISED
from cuwire._native.resources cimport (
    ANY_DEVICE, LEGACY_STREAM, PER_THREAD_STREAM, Anchor, Hold, begin_call, end_call, hold_if_open,
)

cdef enum:
    OUT_OF_MEMORY = 2


cdef inline bint ask_capture(Outcome* outcome, Queue queue, int* capture) noexcept nogil:
    """The legacy stream is never captured, and asking is an error while a blocking stream is."""
    return queue.handle == LEGACY_STREAM or went_well(
        outcome, cu.cuStreamIsCapturing(queue.handle, capture), "cuStreamIsCapturing"
    )


cdef class BufferCalls(BufferBase):
    """A subclass provides _free(), _new_like(), _copy_with_options() and _copy_across().

    close() leaves the fields as they are until the free, so whatever has a hold may go on reading them.
    """

    @classmethod
    def _wrap_existing(cls, Word pointer, Word size, resource, Queue queue, int device):
        """For memory that is there at once, and so is no graph's even if the stream is being captured."""
        return wrap(cls, pointer, size, resource, queue, device)

    @property
    def handle(self):
        """The address."""
        return 0 if self._closed else self._pointer

    @property
    def size(self):
        return 0 if self._closed else self._size

    def close(self, stream=None):
        """Frees the memory after the work on `stream`, once no slice, graph or DLPack consumer holds it."""
        if stream is not None and not self._closed:
            self.free_on(self.bound(stream))
        self.release()

    def set_deallocation_stream(self, stream):
        """Chooses the stream in whose order the memory is freed, if close() is given none."""
        if self._closed:
            self.refuse_closed()
        self.free_on(self.bound(stream))

    cdef int free_on(self, Queue queue) except -1:
        """Does nothing once it is closed, as the thread that frees it reads these fields freely."""
        thread = None
        if queue.handle == PER_THREAD_STREAM:
            from threading import current_thread
            thread = current_thread()
        with cython.critical_section(self):
            if not self._closed:
                self._thread, self._queue = thread, queue
        return 0

    cdef int free_now(self) except -1:
        if self._queue is None or is_lost(&self.origin):
            forget(self)
        elif self._owner is not None or not free_at_once(self):
            self._free()
        return 0

    def _bound(self, stream):
        return self.bound(stream)

    cdef Queue bound(self, object stream):
        """A default stream means that of the buffer's own device."""
        cdef Queue own, queue = queue_of(stream)
        if queue.context:
            return queue
        with cython.critical_section(self):
            own, owner = self._queue, self._owner
        if own is None and isinstance(owner, Hold) and isinstance((<Hold>owner).resource, BufferBase):
            own = (<object>(<Hold>owner).resource)._queue
        return bound_to(queue, own.device if own is not None and own.context else -1)

    def copy_to(self, dst=None, *, stream, options=None):
        """Copies to a buffer of the same size, or to a new one from the same resource, and returns that."""
        if dst is None:
            dst = <BufferCalls?>self._new_like(stream)
        elif not isinstance(dst, BufferCalls):
            raise TypeError(f"copy_to() argument 'dst': expected a Buffer, got {type(dst).__name__}")
        copy(<BufferCalls>dst, self, stream, options)
        return dst

    def copy_from(self, src, *, stream, options=None):
        """Copies from a buffer of the same size."""
        if not isinstance(src, BufferCalls):
            raise TypeError(f"copy_from() argument 'src': expected a Buffer, got {type(src).__name__}")
        copy(self, <BufferCalls>src, stream, options)

    def _copy(self, BufferCalls src not None, Queue queue not None):
        copy_on(self, src, queue)

    def fill(self, value, *, stream):
        """Repeats a byte given as an int, or a pattern of 1, 2 or 4 bytes such as a NumPy scalar."""
        cdef int64_t number = 0
        cdef int width = 1
        if not (type(value) is int and read_int(value, &number) and 0 <= number < 256):
            pattern = hooks.fill_pattern(value)
            width, number = len(pattern), int.from_bytes(pattern, "little")
        cdef Queue queue = self.bound(stream)
        begin_call(self)
        try:
            if self._size % width:
                raise ValueError(f"buffer size ({self._size}) must be divisible by {width}")
            if self._pointer % width:
                raise ValueError(f"for a value of {width} bytes, the buffer must start at a multiple of {width}")
            fill_on(self, <unsigned int>number, width, queue)
        finally:
            end_call(self)


cdef inline BufferCalls wrap(object cls, Word pointer, Word size, object resource, Queue queue, int device):
    cdef BufferCalls buffer = <BufferCalls>blank_instance(cls, BufferCalls, ())
    buffer._pointer, buffer._size, buffer._resource, buffer._device = pointer, size, resource, device
    if queue is not None:
        buffer.free_on(queue)
    return buffer


cdef int copy(BufferCalls dst, BufferCalls src, object stream, object options) except -1:
    cdef Queue queue = dst.bound(stream)  # first, as it may run Python, and so let another thread close them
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


cdef inline bint may_cross_devices(BufferCalls dst, BufferCalls src) noexcept:
    if cu.device_count == 1 or dst._device == ANY_DEVICE or src._device == ANY_DEVICE:
        return False
    return dst._device != src._device or dst._device < 0


cdef int copy_on(BufferCalls dst, BufferCalls src, Queue queue) except -1:
    cdef Outcome outcome = Outcome(0, NULL)
    cdef Word target = dst._pointer, source = src._pointer, size = dst._size
    cdef int capture = 0
    cdef bint pushed = enter(queue.context)
    try:
        if may_cross_devices(dst, src) and dst._copy_across(src, queue):
            return 0
        with nogil:
            if ask_capture(&outcome, queue, &capture):
                went_well(&outcome, cu.cuMemcpyAsync(target, source, size, queue.handle), "cuMemcpyAsync")
        check(outcome.status, outcome.call)
        if capture:
            hooks.keep_for_capture(queue, dst, src)
        return 0
    finally:
        leave(pushed)


cdef int fill_on(BufferCalls buffer, unsigned int bits, int width, Queue queue) except -1:
    cdef Outcome outcome = Outcome(0, NULL)
    cdef Word at = buffer._pointer, count = buffer._size // width
    cdef int capture = 0
    cdef bint pushed = enter(queue.context)
    try:
        with nogil:
            if not ask_capture(&outcome, queue, &capture):
                pass
            elif width == 1:
                went_well(&outcome, cu.cuMemsetD8Async(at, bits, count, queue.handle), "cuMemsetD8Async")
            elif width == 2:
                went_well(&outcome, cu.cuMemsetD16Async(at, bits, count, queue.handle), "cuMemsetD16Async")
            else:
                went_well(&outcome, cu.cuMemsetD32Async(at, bits, count, queue.handle), "cuMemsetD32Async")
        check(outcome.status, outcome.call)
        if capture:
            hooks.keep_for_capture(queue, buffer)
        return 0
    finally:
        leave(pushed)


cdef inline void forget(BufferCalls buffer) noexcept:
    with cython.critical_section(buffer):
        buffer._queue = buffer._resource = buffer._owner = buffer._pool_hold = None


cdef bint free_at_once(BufferCalls buffer) except -1:
    """False leaves it to the buffer's _free(): for another kind of resource, a wait, a reset or a capture."""
    cdef Queue queue = buffer._queue
    cdef Word pointer = buffer._pointer
    resource = buffer._resource
    if not isinstance(resource, PoolBase) or not (<PoolBase>resource).is_direct or (<PoolBase>resource)._is_mapped:
        return False
    if not (pointer and queue.context) or buffer._after is not None or buffer._thread is not None:
        return False
    if is_lost(&queue.origin):
        return False
    cdef Outcome outcome = Outcome(0, NULL)
    cdef int asked = 0, capture = 0, mode = RELAXED_CAPTURE
    cdef bint pushed = enter(queue.context)
    try:
        with nogil:
            if not buffer._capture:
                asked = cu.cuStreamIsCapturing(queue.handle, &capture)
            if not (asked or capture) and swap_capture_mode(&outcome, &mode):
                went_well(&outcome, cu.cuMemFreeAsync(pointer, queue.handle), "cuMemFreeAsync")
                swap_capture_mode(&outcome, &mode)
        if asked == RAISED:
            raise error_for(asked, "")
        if asked or capture:
            return False
        forget(buffer)
        check(outcome.status, outcome.call)
        return True
    finally:
        leave(pushed)


cdef object hold_on(PoolBase pool):
    cdef Hold hold = Hold.__new__(Hold)
    if not hold_if_open(<PyObject*>pool._owned):
        pool._refuse()
    hold.resource = pool._owned
    return Anchor(hold)


cdef class PoolBase:
    """A subclass provides _buffer_class, _has_own_calls, _refuse(), _prepare() and _explain()."""

    def __cinit__(self, *args, **kwargs):
        self._home, self.is_direct, self.buffer_class = -1, not self._has_own_calls, self._buffer_class
        if not issubclass(self.buffer_class, BufferCalls):
            raise TypeError(f"a pool can't make a {self.buffer_class.__name__}")

    def allocate(self, size, *, stream):
        """The memory may be used by later work on the stream."""
        cdef Word count = read_size(size)
        return self.allocate_on(count, bound_to(queue_of(stream), self._home))

    cdef BufferCalls allocate_on(self, Word size, Queue queue):
        """`queue` must be bound to its context."""
        cdef Outcome outcome = Outcome(0, NULL)
        cdef Word pool = self._handle, pointer = 0
        cdef int device, capture = 0, mode = RELAXED_CAPTURE
        cdef bint pushed = False
        if not pool or self._is_mapped:
            self._refuse()
        pool_hold = None if self._owned is None else hold_on(self)
        try:
            sweep()
            device = self._home if self._home >= 0 else self._prepare(queue)
            pushed = enter(queue.context)
            with nogil:
                if ask_capture(&outcome, queue, &capture) and size and swap_capture_mode(&outcome, &mode):
                    went_well(
                        &outcome, cu.cuMemAllocFromPoolAsync(&pointer, size, pool, queue.handle),
                        "cuMemAllocFromPoolAsync",
                    )
                    swap_capture_mode(&outcome, &mode)
            if outcome.status == OUT_OF_MEMORY:
                raise self._explain(error_for(outcome.status, outcome.call), size)
            check(outcome.status, outcome.call)
            buffer = wrap(self.buffer_class, pointer, size, self, queue, device)
            buffer._capture, buffer._pool_hold = capture != 0, pool_hold
            return buffer
        finally:
            leave(pushed)
