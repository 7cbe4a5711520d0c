"""The everyday calls of a Device."""

cimport cython
from cpython.ref cimport PyObject

from cuwire._engine.objects cimport PyVectorcall_NARGS, construct_slowly, set_constructor
from cuwire._engine.sections cimport Section, begin_section, end_section
from cuwire._ownership.contexts cimport (
    ContextRef, context_for, current, enter, greens, leave, recordings, wait_for_context,
)
from cuwire._ownership.deferred cimport sweep
from cuwire._ownership.driver cimport check, cu
from cuwire._ownership.ordering cimport become_array, refuse_if_recording
from cuwire._ownership.streams cimport DISABLE_TIMING, NON_BLOCKING, bound_queue_of, create_event
from cuwire.core._memory.buffer_base cimport BufferBase, read_size
from cuwire.core._stream_base cimport create_stream

from cuwire.core._event import Event, event_flags
from cuwire.core._stream import Stream

cdef dict made = {}


cdef object find_device(object cls, PyObject** args, size_t count_and_flag, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(count_and_flag)
    found = None
    if keywords == NULL and count == 0:
        context = current()
        found = made.get(0 if context is None else context.device)
    elif keywords == NULL and count == 1 and type(<object>args[0]) is int:
        found = made.get(<object>args[0])
    return construct_slowly(cls, args, count_and_flag, keywords) if found is None else found


cdef inline PoolBase own_pool(DeviceBase device):
    cdef Section section
    begin_section(&section, <PyObject*>device)
    try:
        return device.pool
    finally:
        end_section(&section)


cdef object allocate_for_array(DeviceBase device, Word size, Queue queue):
    """A DeviceArray's Buffer. `queue` is bound to a context on the device."""
    cdef PoolBase pool = own_pool(device)
    if pool is not None:
        buffer = pool.allocate_on(size, queue)
    else:
        buffer = allocate_in(queue.context, device, size, Stream._of(queue))
        if not isinstance(buffer, BufferBase) or (<BufferBase>buffer)._size < size:
            raise TypeError(
                f"{type(device.memory_resource).__name__}.allocate() must return a Buffer of {size} bytes or more, "
                f"got {buffer!r}"
            )
    become_array((<BufferBase>buffer)._last_use, queue)
    return buffer


cdef object allocate_in(ContextRef context, DeviceBase device, object size, object stream):
    cdef bint pushed = enter(context.handle)
    try:
        return device.memory_resource.allocate(size, stream=stream)
    finally:
        leave(pushed)


cdef class DeviceBase:
    """A subclass provides memory_resource, _stream_from() and _wait_for_greens()."""

    @classmethod
    def _construct_natively(cls):
        """Makes calls of this class skip __new__() where they can. Returns where it must keep its objects."""
        set_constructor(cls, find_device)
        return made

    def _use_resource(self, resource):
        cdef PoolBase pool = resource if isinstance(resource, PoolBase) else None
        with cython.critical_section(self):
            self.pool = pool if pool is not None and pool.is_direct and pool._home == self._id else None
            self._memory_resource, resource = resource, self._memory_resource  # which is dropped outside the section

    def create_stream(self, obj=None, options=None):
        """A new stream; or, given another library's stream, a Stream that borrows it and keeps it alive."""
        if obj is not None or options is not None:
            return self._stream_from(obj, options)
        return create_stream(Stream, context_for(self._id), NON_BLOCKING, 0)

    def create_event(self, options=None):
        """An event that has not been recorded. `options` is an EventOptions, or a dict of its fields."""
        return create_event(Event, context_for(self._id), DISABLE_TIMING if options is None else event_flags(options))

    def allocate(self, size, *, stream):
        """Allocates from memory_resource, in stream order."""
        cdef PoolBase pool = own_pool(self)
        if pool is None:
            return allocate_in(context_for(self._id), self, size, stream)
        cdef Word count = read_size(size)
        return pool.allocate_on(count, bound_queue_of(stream, self._id))

    def sync(self):
        """Waits until all work in the device's context has finished."""
        cdef ContextRef context = context_for(self._id)
        cdef bint pushed = enter(context.handle)
        cdef int status
        try:
            if recordings:  # the usual wait would spoil another thread's
                refuse_if_recording(None, "a wait for the device")
                wait_for_context(context)
                return
            with nogil:
                status = cu.cuCtxSynchronize()
            check(status, "cuCtxSynchronize")
            if greens:
                self._wait_for_greens(context)
        finally:
            leave(pushed)
        sweep()
