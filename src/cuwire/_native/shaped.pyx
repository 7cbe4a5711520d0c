"""Making a DeviceArray, and its common copies to and from the host. Any other is left to Python."""

from cuwire._native.buffers cimport read_size
from cuwire._native.contexts cimport bound_to, current
from cuwire._native.devices cimport allocate_for_array
from cuwire._native.driver cimport cu
from cuwire._native.origins cimport is_lost
from cuwire._native.pipeline cimport copy_memory
from cuwire._native.resources cimport LEGACY_STREAM, ArrayBase, Queue, known_queue
from cuwire._native.turns cimport settled_queue

from numpy import ndarray

cdef Queue legacy_queue = Queue(LEGACY_STREAM, 0, -1, True)
cdef object element_of = None


def set_elements(table):
    """What maps a dtype to its `_element`."""
    global element_of
    element_of = table


cdef ShapedArray allocate(object cls, tuple shape, object dtype, Queue queue):
    size = dtype.itemsize
    for length in shape:
        size *= length
    cdef ShapedArray array = ShapedArray.__new__(cls)
    array._buffer = allocate_for_array(read_size(size), queue)
    array._pointer, array._element = array._buffer._pointer, element_of[dtype]
    array._shape, array._dtype, array._device = shape, dtype, queue.device
    return array


cdef class ShapedArray(ArrayBase):
    cdef readonly tuple _shape
    cdef readonly object _dtype
    cdef readonly int _device

    @classmethod
    def _allocate(cls, tuple shape not None, dtype, Queue queue not None):
        return allocate(cls, shape, dtype, queue)

    @classmethod
    def _simple_copy_of(cls, host, stream):
        """None unless `host` is contiguous numbers, and the stream is one that an array can remember."""
        if type(host) is not ndarray:
            return None
        dtype = host.dtype
        if dtype.kind not in "biufc" or not dtype.isnative or not host.flags.c_contiguous:
            return None
        cdef Queue queue = known_queue(stream)
        if stream is None and current() and cu.default_stream == LEGACY_STREAM:
            queue = legacy_queue
        if queue is None or not queue.durable or not (queue.context or current()) or is_lost(&queue.origin):
            return None
        queue = bound_to(queue, -1)
        cdef ShapedArray array = allocate(cls, host.shape, dtype, queue)
        copy_memory(queue, array._pointer, host, True)
        return array

    def _view(self, pointer, tuple shape not None):
        cdef ShapedArray view = ShapedArray.__new__(type(self))
        view._buffer, view._pointer, view._element = self._buffer, pointer, self._element
        view._shape, view._dtype, view._device = shape, self._dtype, self._device
        return view

    def _copy_simply(self, host, stream, bint upward):
        """Copies, and is true, if `host` is laid out as this array is, and no other stream has work on this one."""
        cdef Queue given, queue = settled_queue(self._buffer)
        if type(host) is not ndarray or queue is None:
            return False
        if stream is not None:
            given = known_queue(stream)
            if given is None or given.handle != queue.handle or (given.context or current()) != queue.context:
                return False
        dtype, flags = host.dtype, host.flags
        if (dtype is not self._dtype and dtype != self._dtype) or host.shape != self._shape:
            return False
        if not flags.c_contiguous or not (upward or flags.writeable):
            return False
        copy_memory(queue, self._pointer, host, upward)
        return True
