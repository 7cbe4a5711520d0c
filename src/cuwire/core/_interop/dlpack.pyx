"""Exports memory as a DLPack capsule."""

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport int64_t, uint16_t, uintptr_t
from libc.stdlib cimport calloc, free

from cuwire._engine.dlpack cimport DL_COPIED, DL_READ_ONLY, Managed
from cuwire._engine.objects cimport is_finalizing

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil
    # A capsule's destructor must not touch the count of references, so these take it as a plain pointer.
    bint capsule_has_name "PyCapsule_IsValid"(PyObject*, const char*)
    void* capsule_pointer "PyCapsule_GetPointer"(PyObject*, const char*)

cdef enum:
    MAX_AXES = 64

ctypedef void (*Destructor)(object) noexcept


cdef void release(void* block, void* owner) noexcept nogil:
    # A consumer may let go from any thread, even after Python has gone.
    if Py_IsInitialized() and not is_finalizing():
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


cdef Versioned* lend(object owner, const Tensor* tensor, bint readonly) except NULL:
    """A copy of the description, which keeps `owner` alive until its deleter runs. No strides means C order."""
    cdef int64_t stride = 1
    cdef int axis
    cdef Versioned* block = <Versioned*>calloc(1, sizeof(Versioned) + 2 * tensor.ndim * sizeof(int64_t))
    if block == NULL:
        raise MemoryError()
    Py_INCREF(owner)
    block[0] = Versioned(1, 0, <void*>owner, delete_versioned, DL_READ_ONLY if readonly else 0, tensor[0])
    block.tensor.shape = <int64_t*>(block + 1)
    block.tensor.strides = block.tensor.shape + tensor.ndim
    for axis in range(tensor.ndim - 1, -1, -1):
        block.tensor.shape[axis] = tensor.shape[axis]
        block.tensor.strides[axis] = stride if tensor.strides == NULL else tensor.strides[axis]
        stride *= tensor.shape[axis]
    return block


cdef object as_capsule(Versioned* block, bint versioned):
    if versioned:
        return PyCapsule_New(block, "dltensor_versioned", <Destructor>destroy_capsule)
    cdef Managed older = Managed(block.tensor, block.manager, delete_managed)
    (<Managed*>block)[0] = older
    return PyCapsule_New(block, "dltensor", <Destructor>destroy_capsule)


def export(owner, uintptr_t pointer, tuple device, uint16_t element, tuple shape, bint versioned, bint is_copy=False):
    """A capsule for a C-contiguous array. It keeps `owner` alive until the consumer is done."""
    cdef int64_t[MAX_AXES] lengths
    if len(shape) > MAX_AXES:
        raise BufferError(f"an array with more than {MAX_AXES} axes can't be exported")
    for axis, length in enumerate(shape):
        lengths[axis] = length
    cdef Tensor tensor = Tensor(
        <void*>pointer, device[0], device[1], len(shape), element >> 8, element & 255, 1, &lengths[0], NULL, 0
    )
    cdef Versioned* block = lend(owner, &tensor, False)
    block.flags = DL_COPIED if is_copy else 0
    return as_capsule(block, versioned)
