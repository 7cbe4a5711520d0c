"""The everyday calls of core's Device."""

cimport cython
from cpython.ref cimport PyObject

from cuwire._native.buffers cimport PoolBase, read_size
from cuwire._native.contexts cimport (
    bound_to, context_for, current, current_device, enter, greens, leave, origin_for, queue_of,
)
from cuwire._native.driver cimport check, cu, hooks
from cuwire._native.handover cimport sweep
from cuwire._native.objects cimport PyVectorcall_NARGS, construct_slowly, set_constructor
from cuwire._native.resources cimport BufferBase
from cuwire._native.streams cimport NON_BLOCKING, create_event, create_stream, flags_for

cdef dict made = {}
cdef object device_class = None


def set_class(cls):
    """Names the class that users see. Returns where it must keep its objects, by number."""
    global device_class
    device_class = cls
    set_constructor(cls, find_device)
    return made


cdef object find_device(object cls, PyObject** args, size_t count_and_flag, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(count_and_flag)
    found = None
    if keywords == NULL and count == 0:
        found = made.get(current_device() if current() else 0)
    elif keywords == NULL and count == 1 and type(<object>args[0]) is int:
        found = made.get(<object>args[0])
    return construct_slowly(cls, args, count_and_flag, keywords) if found is None else found


cdef inline PoolBase own_pool(DeviceBase device):
    """The device's memory resource, if that is a pool on it that no subclass has a say in; else None."""
    with cython.critical_section(device):
        resource = device._memory_resource
    if isinstance(resource, PoolBase) and (<PoolBase>resource).is_direct and (<PoolBase>resource)._home == device._id:
        return <PoolBase>resource
    return None


cdef object allocate_for_array(Word size, Queue queue):
    """A Buffer from the memory resource of the device that a bound queue is on, with that as its last use."""
    cdef DeviceBase device = <DeviceBase?>device_class(queue.device)
    cdef PoolBase pool = own_pool(device)
    if pool is not None:
        buffer = pool.allocate_on(size, queue)
    else:
        buffer = allocate_in(queue.context, device, size, hooks.stream_class._wrap(queue.handle, queue))
        if not isinstance(buffer, BufferBase) or (<BufferBase>buffer)._size < size:
            raise TypeError(
                f"{type(device.memory_resource).__name__}.allocate() must return a Buffer of {size} bytes or more, "
                f"got {buffer!r}"
            )
    if pool is None or not queue.durable:
        hooks.end_use([buffer], queue)
    return buffer


cdef object allocate_in(Word context, DeviceBase device, object size, object stream):
    cdef bint pushed = enter(context)
    try:
        return device.memory_resource.allocate(size, stream=stream)
    finally:
        leave(pushed)


cdef class DeviceBase:
    """A subclass provides memory_resource, _stream_from() and _wait_for_greens()."""

    def create_stream(self, obj=None, options=None):
        """A new stream; or, given another library's stream, a Stream that borrows it and keeps it alive."""
        if obj is not None or options is not None:
            return self._stream_from(obj, options)
        return create_stream(hooks.stream_class, origin_for(self._id), self._id, NON_BLOCKING, 0)

    def create_event(self, options=None):
        """An event that has not been recorded. `options` is an EventOptions, or a dict of its fields."""
        return create_event(hooks.event_class, origin_for(self._id), self._id, flags_for(options))

    def allocate(self, size, *, stream):
        """Allocates from memory_resource, in stream order."""
        cdef PoolBase pool = own_pool(self)
        if pool is None:
            return allocate_in(context_for(self._id), self, size, stream)
        cdef Word count = read_size(size)
        return pool.allocate_on(count, bound_to(queue_of(stream), self._id))

    def sync(self):
        """Waits until all work in the device's context has finished."""
        cdef Word context = context_for(self._id)
        cdef bint pushed = enter(context)
        cdef int status
        try:
            with nogil:
                status = cu.cuCtxSynchronize()
            check(status, "cuCtxSynchronize")
            if greens:
                self._wait_for_greens(context)
        finally:
            leave(pushed)
        sweep()
