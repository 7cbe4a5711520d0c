"""Making a DeviceArray, and its common copies to and from the host. Any other is left to Python."""

from cpython.ref cimport PyObject

from cuwire._array.pipeline cimport copy_memory
from cuwire._ownership.contexts cimport current, is_lost, is_recording, this_recording
from cuwire._ownership.driver cimport LEGACY_STREAM, cu
from cuwire._ownership.ordering cimport become_array, captures, is_settled, recording_queue
from cuwire._ownership.streams cimport Queue, known_queue, legacy_queue
from cuwire.core._device_base cimport allocate_for_array
from cuwire.core._memory.buffer_base cimport ArrayBase, BufferBase, read_size

from numpy import ndarray

from cuwire.core._device import Device
from cuwire.core._interop.elements import FOR_LAUNCH


cdef Queue keyed_queue(object stream):
    """None unless it is a stream of ours, or the legacy stream of a current context. None is the default stream."""
    cdef Queue queue = known_queue(stream)
    if queue is not None and queue.context is not None:
        return queue if queue.key and not is_lost(queue.context) else None
    if (stream is not None and queue is None) or (context := current()) is None:
        return None
    return legacy_queue(context) if (cu.default_stream if queue is None else queue.handle) == LEGACY_STREAM else None


cdef ShapedArray allocate(object cls, tuple shape, object dtype, Queue queue):
    size = dtype.itemsize
    for length in shape:
        size *= length
    return over(cls, allocate_for_array(Device(queue.context.device), read_size(size), queue), shape, dtype, queue)


cdef inline ShapedArray over(object cls, BufferBase buffer, tuple shape, object dtype, Queue queue):
    cdef ShapedArray array = ShapedArray.__new__(cls)
    array._buffer, array._last_use, array._pointer = buffer, buffer._last_use, buffer._pointer
    array._element, array._shape, array._dtype, array._device = FOR_LAUNCH[dtype], shape, dtype, queue.context.device
    return array


cdef class ShapedArray(ArrayBase):
    cdef readonly tuple _shape
    cdef readonly object _dtype
    cdef readonly int _device

    @classmethod
    def _allocate(cls, tuple shape not None, dtype, Queue queue not None):
        if is_recording() and (queue is this_recording()._queue or recording_queue(queue) is not None):
            return this_recording()._new_array(shape, dtype)
        return allocate(cls, shape, dtype, queue)

    @classmethod
    def _over(cls, BufferBase buffer not None, tuple shape not None, dtype, Queue queue not None):
        """The buffer must be new, and nobody else's."""
        become_array(buffer._last_use, queue)
        return over(cls, buffer, shape, dtype, queue)

    @classmethod
    def _simple_copy_of(cls, host, stream):
        """None unless `host` is contiguous numbers, and the stream is one that an array can remember."""
        if type(host) is not ndarray or is_recording():
            return None
        dtype = host.dtype
        if dtype.kind not in "biufc" or not dtype.isnative or not host.flags.c_contiguous:
            return None
        if (queue := keyed_queue(stream)) is None:
            return None
        cdef ShapedArray array = allocate(cls, host.shape, dtype, queue)
        copy_memory(queue, array._pointer, host, True)
        return array

    def _view(self, pointer, tuple shape not None):
        cdef ShapedArray view = ShapedArray.__new__(type(self))
        view._buffer, view._last_use, view._pointer = self._buffer, self._last_use, pointer
        view._element = self._element
        view._shape, view._dtype, view._device = shape, self._dtype, self._device
        return view

    def _copy_simply(self, host, stream, bint upward):
        """Copies, and is true, if `host` is laid out as this array is, and no other stream has work on this one."""
        cdef Queue queue = (<object>self._last_use).home if stream is None else keyed_queue(stream)
        if type(host) is not ndarray or queue is None or not queue.key or (upward and stream is None and captures):
            return False
        if is_recording() or not is_settled(<PyObject*>self._last_use, queue.key, self._device):
            return False
        dtype, flags = host.dtype, host.flags
        if (dtype is not self._dtype and dtype != self._dtype) or host.shape != self._shape:
            return False
        if not flags.c_contiguous or not (upward or (flags.writeable and dtype.names is None)):  # see has_gaps()
            return False
        copy_memory(queue, self._pointer, host, upward)
        return True
