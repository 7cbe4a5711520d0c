# The DLPack 1.x ABI.

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    DL_CUDA = 2
    DL_CUDA_MANAGED = 13
    DL_COMPLEX = 5
    DL_READ_ONLY = 1
    DL_COPIED = 2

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

cdef struct ExchangeAPI:
    uint32_t major
    uint32_t minor
    ExchangeAPI* previous
    void* allocator
    int (*managed_from_object)(PyObject*, Versioned**) except -1
    void* managed_to_object
    int (*tensor_from_object)(PyObject*, Tensor*) except -1
    int (*current_stream)(int32_t, int32_t, void**) except -1
