"""Exports memory as a DLPack capsule."""

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX < 0x030D0000
    #define Py_IsFinalizing _Py_IsFinalizing
    #endif
    """
    bint Py_IsInitialized() nogil
    bint Py_IsFinalizing() nogil
    # A capsule's destructor must not touch the count of references, so these take it as a plain pointer.
    bint capsule_has_name "PyCapsule_IsValid"(PyObject*, const char*)
    void* capsule_pointer "PyCapsule_GetPointer"(PyObject*, const char*)

ctypedef void (*Destructor)(object) noexcept


cdef void release(void* block, void* owner) noexcept nogil:
    # A consumer may let go from any thread, even after Python has gone.
    if Py_IsInitialized() and not Py_IsFinalizing():
        with gil:
            Py_DECREF(<object>owner)
    free(block)


cdef void delete_managed(Managed* managed) noexcept nogil:
    release(managed, managed.manager)


cdef void delete_versioned(Versioned* managed) noexcept nogil:
    release(managed, managed.manager)


cdef void destroy_capsule(PyObject* capsule) noexcept:
    """A consumer renames the capsule that it takes over, so the first name means that nobody did."""
    if capsule_has_name(capsule, "dltensor"):
        delete_managed(<Managed*>capsule_pointer(capsule, "dltensor"))
    elif capsule_has_name(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>capsule_pointer(capsule, "dltensor_versioned"))


def export(owner, uintptr_t pointer, tuple device, uint16_t element, tuple shape, bint versioned):
    """A capsule for a C-contiguous array. It keeps `owner` alive until the consumer is done."""
    cdef Tensor tensor = Tensor(
        <void*>pointer, device[0], device[1], len(shape), element >> 8, element & 255, 1, NULL, NULL, 0
    )
    cdef int64_t stride = 1
    cdef Versioned* block = <Versioned*>calloc(1, sizeof(Versioned) + 2 * len(shape) * sizeof(int64_t))
    if block == NULL:
        raise MemoryError()
    tensor.shape = <int64_t*>(block + 1)
    tensor.strides = tensor.shape + tensor.ndim
    for axis in reversed(range(tensor.ndim)):
        tensor.shape[axis], tensor.strides[axis] = shape[axis], stride
        stride *= tensor.shape[axis]
    Py_INCREF(owner)
    if versioned:
        block[0] = Versioned(1, 0, <void*>owner, delete_versioned, 0, tensor)
        return PyCapsule_New(block, "dltensor_versioned", <Destructor>destroy_capsule)
    (<Managed*>block)[0] = Managed(tensor, <void*>owner, delete_managed)
    return PyCapsule_New(block, "dltensor", <Destructor>destroy_capsule)
