# Part of buffer_base.pyx: allocating from a pool.

from cuwire._ownership.deferred cimport sweep
from cuwire._ownership.driver cimport error_for

cdef enum:
    OUT_OF_MEMORY = 2


cdef class PoolBase(Closable):
    """A subclass provides _buffer_class, _has_own_calls, _prepare() and _explain()."""

    def __cinit__(self, *args, **kwargs):
        self._home, self.is_direct, self.buffer_class = -1, not self._has_own_calls, self._buffer_class
        if not issubclass(self.buffer_class, BufferBase):
            raise TypeError(f"a pool can't make a {self.buffer_class.__name__}")

    def __del__(self):
        pass

    def allocate(self, size, *, stream):
        """The memory may be used by later work on the stream."""
        cdef Word count = read_size(size)
        return self.allocate_on(count, bound_queue_of(stream, self._home))

    cdef BufferBase allocate_on(self, Word size, Queue queue):
        """`queue` must be bound to its context."""
        cdef Outcome outcome = Outcome(0, NULL)
        cdef Word pool = self._handle, pointer = 0, stream = queue.handle
        cdef int device, status, capture = 0, mode = RELAXED_CAPTURE
        cdef bint pushed = False, asks = may_be_captured(queue)
        begin_call(self)
        try:
            if self._is_mapped:
                raise TypeError("a mapped memory resource can't allocate: only the process that created the pool can")
            sweep()
            device = self._home if self._home >= 0 else self._prepare(queue)
            pushed = enter(queue.context.handle)
            with nogil:
                if asks:
                    went_well(&outcome, cu.cuStreamIsCapturing(stream, &capture), "cuStreamIsCapturing")
                if size and not outcome.status and swap_capture_mode(&outcome, &mode):
                    status = cu.cuMemAllocFromPoolAsync(&pointer, size, pool, stream)
                    went_well(&outcome, status, "cuMemAllocFromPoolAsync")
                    swap_capture_mode(&outcome, &mode)
            if outcome.status == OUT_OF_MEMORY:
                raise self._explain(error_for("cuMemAllocFromPoolAsync", outcome.status), size)
            check(outcome.status, outcome.call)
            buffer = wrap(self.buffer_class, pointer, size, self, queue, device)
            buffer._pool, buffer._last_use.is_graph_memory = self._owned, capture != 0
            buffer.is_pools_own = self.is_direct
            if queue.key:  # the allocation is its first use
                buffer._last_use.pending, buffer._last_use.settled_on = (queue,), queue.key
            return buffer
        finally:
            end_call(self)
            leave(pushed)
