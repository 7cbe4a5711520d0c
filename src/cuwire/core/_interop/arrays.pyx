"""Reads where an array is, for the libraries whose arrays must be cheap to pass to a kernel."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t, uintptr_t

from cuwire._ownership.closing cimport Closable
from cuwire._ownership.contexts cimport current
from cuwire._ownership.driver cimport LEGACY_STREAM
from cuwire._ownership.ordering cimport last_use_of
from cuwire._ownership.streams cimport torch_stream
from cuwire._engine.dlpack cimport (
    DL_COMPLEX, DL_COPIED, DL_CPU, DL_CUDA, DL_CUDA_MANAGED, DL_READ_ONLY, OPAQUE, Managed, Versioned, check_version,
    element_of, exchange_api,
)
from cuwire.core._memory.buffer_base cimport ANY_DEVICE, UNKNOWN_DEVICE

import sys
from contextlib import suppress

include "pytorch.pxi"


@cython.final
cdef class Use:
    """A Memory for Python. `owner` keeps the memory alive."""

    def __init__(self, owner, uint64_t pointer, uint16_t element, bint contiguous, bint readonly, uint64_t stream):
        self.owner, self.last_use = owner, last_use_of(owner)
        last_use = NULL if self.last_use is None else <PyObject*>self.last_use
        self.memory = Memory(
            pointer, NULL, last_use, stream, 0, UNKNOWN_DEVICE, FOREIGN, 0, element, contiguous, readonly
        )

    @staticmethod
    def of_handle(Closable owner not None, uint64_t handle, int device):
        """For an object that means something on one device only."""
        cdef Use use = Use(owner, handle, OPAQUE, True, False, 0)
        use.memory.device, use.memory.source = device, BUFFER
        return use

    @staticmethod
    def of_value(owner, bytes value):
        """For a descriptor of memory that `owner` keeps alive."""
        cdef Use use = Use(owner, 0, OPAQUE, True, False, 0)
        use.memory.device, use.by_value = ANY_DEVICE, value
        return use

    def follow_pytorch(self):
        set_library_stream(&self.memory, torch_stream(stream_device_of(&self.memory)))

    @property
    def pointer(self):
        return self.memory.pointer

    @property
    def device(self):
        return self.memory.device

    @property
    def stream(self):
        """The handle of the one that has its pending work, or 0."""
        return self.memory.stream

    @property
    def element(self):
        return self.memory.element

    @property
    def contiguous(self):
        return self.memory.contiguous != 0

    @property
    def readonly(self):
        return self.memory.readonly != 0

    @property
    def position(self):
        return self.memory.position

    @property
    def is_ours(self):
        return self.memory.source <= OWN_ARRAY


cdef Use wrap(Memory* memory):
    cdef Use use = Use.__new__(Use)
    use.memory, use.owner = memory[0], <object>memory.value
    return use


cdef inline int stream_device_of(Memory* memory) except -1:
    """Host and managed memory is on no device in particular, so there its library works on the current one."""
    if memory.device >= 0:
        return memory.device
    context = current()
    return 0 if context is None else context.device


cdef inline int set_library_stream(Memory* memory, uint64_t stream) except -1:
    memory.stream, memory.stream_device = stream or LEGACY_STREAM, stream_device_of(memory)
    memory.source = LIBRARY if memory.device >= 0 else LIBRARY_HOST
    return 0


cdef int read_tensor(const Tensor* tensor, Memory* memory) except -1:
    cdef int64_t expected = 1
    cdef int axis
    memory.pointer = <uintptr_t>tensor.data + tensor.byte_offset
    memory.device = tensor.device_id if tensor.device_type == DL_CUDA else UNKNOWN_DEVICE
    memory.stream_device, memory.element = tensor.device_id, element_of(tensor)
    memory.contiguous, memory.readonly = True, False
    # Host memory has no stream; for the rest, this is the one that the protocol orders unless asked otherwise.
    memory.stream = LEGACY_STREAM if tensor.device_type in (DL_CUDA, DL_CUDA_MANAGED) else 0
    for axis in range(tensor.ndim - 1, -1, -1):
        if tensor.strides != NULL and tensor.shape[axis] != 1 and tensor.strides[axis] != expected:
            memory.contiguous = False
        expected *= tensor.shape[axis]
    memory.contiguous |= expected == 0
    if expected and tensor.data == NULL:
        raise BufferError("it has elements but no memory")
    return 0


cdef int read_versioned(const Versioned* managed, Memory* memory) except -1:
    check_version(managed)
    read_tensor(&managed.tensor, memory)
    memory.readonly = managed.flags & (DL_READ_ONLY | DL_COPIED) != 0  # writes to a copy would be lost
    return 0


def is_versioned(capsule):
    return PyCapsule_IsValid(capsule, "dltensor_versioned")


def read_capsule(capsule, bint readonly=False):
    """Describes a DLPack capsule. We don't take it over, so its own destructor runs the deleter, once."""
    cdef Use use = Use(capsule, 0, 0, False, False, 0)
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        read_versioned(<Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"), &use.memory)
    elif PyCapsule_IsValid(capsule, "dltensor"):
        read_tensor(&(<Managed*>PyCapsule_GetPointer(capsule, "dltensor")).tensor, &use.memory)
    else:
        raise BufferError(f"__dlpack__ returned {capsule!r}, not an unused DLPack capsule")
    use.memory.readonly |= readonly
    return use


def geometry_in(capsule):
    """The shape, the strides and the size of an element, of a capsule that read_capsule() has taken."""
    cdef const Tensor* tensor
    if is_versioned(capsule):
        tensor = &(<Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")).tensor
    else:
        tensor = &(<Managed*>PyCapsule_GetPointer(capsule, "dltensor")).tensor
    strides = None if tensor.strides == NULL else tuple([tensor.strides[axis] for axis in range(tensor.ndim)])
    return tuple([tensor.shape[axis] for axis in range(tensor.ndim)]), strides, (tensor.bits * tensor.lanes + 7) // 8


cdef class Reader:
    cdef int read(self, object value, Memory* memory, StreamCache* cache) except -1:
        raise NotImplementedError

    def stream_of(self, value):
        """The handle of its library's current stream, or 0."""
        cdef Memory memory
        cdef StreamCache cache
        cache.reader = NULL
        self.read(value, &memory, &cache)
        return memory.stream

    cdef int element_in(self, object value) except -1:
        cdef Memory memory
        cdef StreamCache cache
        cache.reader = NULL
        self.read(value, &memory, &cache)
        return memory.element

    cdef object geometry_of(self, object value):
        """A key that is equal for arrays of one shape, strides and element type; or None if that is not cheap."""
        return None


cdef inline bint is_cached(Reader reader, Memory* memory, StreamCache* cache) noexcept:
    return cache.reader == <PyObject*>reader and cache.device == memory.device


cdef inline void remember(Reader reader, Memory* memory, StreamCache* cache, uint64_t stream) noexcept:
    cache[0] = StreamCache(<PyObject*>reader, memory.device, stream)


@cython.final
cdef class ExchangeReader(Reader):
    """For types with DLPack's C exchange API. Its cheapest call has no read-only flag; PyTorch needs none."""

    cdef ExchangeAPI* api
    cdef object capsule
    cdef bint is_torch, lends  # the second, if it describes an array without handing it over

    def __init__(self, capsule, bint is_torch):
        self.capsule, self.is_torch = capsule, is_torch
        self.api = exchange_api(capsule)
        self.lends = is_torch and self.api.tensor_from_object != NULL

    cdef int read(self, object value, Memory* memory, StreamCache* cache) except -1:
        cdef Tensor tensor
        cdef Versioned* managed = NULL
        cdef void* stream = NULL
        if self.lends:
            describe_tensor(self.api, value, &tensor)
            read_tensor(&tensor, memory)
        else:
            self.api.managed_from_object(<PyObject*>value, &managed)
            try:
                read_versioned(managed, memory)
                tensor.device_type = managed.tensor.device_type
            finally:
                if managed.deleter != NULL:
                    managed.deleter(managed)
        if tensor.device_type == DL_CPU:  # PyTorch gives this for pinned memory too
            memory.source = FOREIGN
            return set_library_stream(memory, torch_stream(stream_device_of(memory))) if self.is_torch else 0
        if not is_cached(self, memory, cache):
            self.api.current_stream(DL_CUDA, stream_device_of(memory), &stream)
            remember(self, memory, cache, <uintptr_t>stream)
        return set_library_stream(memory, cache.stream)

    cdef int element_in(self, object value) except -1:
        cdef Tensor tensor
        if not self.lends:
            return Reader.element_in(self, value)
        describe_tensor(self.api, value, &tensor)
        return element_of(&tensor)

    cdef object geometry_of(self, object value):
        cdef Tensor tensor
        if not self.lends:
            return None
        describe_tensor(self.api, value, &tensor)
        strides = (<char*>tensor.strides)[:8 * tensor.ndim] if tensor.strides != NULL else None
        return (<char*>tensor.shape)[:8 * tensor.ndim] if tensor.ndim else None, strides, element_of(&tensor)


@cython.final
cdef class CuPyReader(Reader):
    """CuPy has no exchange API, and its attributes cost far less than its __dlpack__."""

    cdef object current_stream, elements

    def __init__(self, current_stream, elements):
        self.current_stream, self.elements = current_stream, elements

    cdef int read(self, object value, Memory* memory, StreamCache* cache) except -1:
        data = value.data
        memory.pointer, memory.device = data.ptr, data.device_id
        memory.element, memory.contiguous, memory.readonly = self.elements[value.dtype], value._c_contiguous, False
        if not is_cached(self, memory, cache):
            remember(self, memory, cache, self.current_stream(stream_device_of(memory)).ptr)
        return set_library_stream(memory, cache.stream)

    cdef int element_in(self, object value) except -1:
        return self.elements[value.dtype]

    cdef object geometry_of(self, object value):
        return value.shape, value.strides, self.elements[value.dtype]
