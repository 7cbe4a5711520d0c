# The DLPack 1.x ABI.

from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    DL_CPU = 1
    DL_CUDA = 2
    DL_CUDA_HOST = 3
    DL_CUDA_MANAGED = 13
    DL_COMPLEX = 5
    DL_READ_ONLY = 1
    DL_COPIED = 2
    INT = 0  # these four are families of element types: the code times 256. An element type adds its bits
    UINT = 1 << 8
    FLOAT = 2 << 8
    OPAQUE = 3 << 8

cdef struct Tensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct Managed:
    Tensor tensor
    void* manager
    void (*deleter)(Managed*) noexcept nogil

cdef struct Versioned:
    uint32_t major
    uint32_t minor
    void* manager
    void (*deleter)(Versioned*) noexcept nogil
    uint64_t flags
    Tensor tensor

ctypedef void (*SetError)(void*, const char*, const char*) noexcept nogil

cdef struct ExchangeAPI:
    uint32_t major
    uint32_t minor
    ExchangeAPI* previous
    int (*allocator)(Tensor*, Versioned**, void*, SetError) noexcept nogil
    int (*managed_from_object)(PyObject*, Versioned**) except -1
    int (*managed_to_object)(Versioned*, PyObject**) except -1
    int (*tensor_from_object)(PyObject*, Tensor*) except -1
    int (*current_stream)(int32_t, int32_t, void**) except -1


cdef inline ExchangeAPI* exchange_api(object capsule) except NULL:
    cdef ExchangeAPI* api = <ExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    while api != NULL and api.major != 1:
        api = api.previous
    if api == NULL:
        raise ValueError("the type has no exchange API for DLPack 1.x")
    return api


cdef inline int check_version(const Versioned* managed) except -1:
    if managed.major != 1:
        raise BufferError(f"the array uses DLPack {managed.major}.{managed.minor}, and we know 1.x")
    return 0


cdef inline uint16_t element_of(const Tensor* tensor) noexcept:
    return tensor.code << 8 | tensor.bits if tensor.lanes == 1 else OPAQUE
