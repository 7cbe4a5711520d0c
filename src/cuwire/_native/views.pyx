"""The fields of a StridedMemoryView, and reading them from DLPack. Its behaviour is in Python."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t, uintptr_t

from cuwire._native.dlpack cimport (
    DL_COMPLEX, DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED, DL_READ_ONLY, OPAQUE, ExchangeAPI, Managed, SetError,
    Tensor, Versioned, as_capsule, exchange_api, lend,
)
from cuwire._native.resources cimport LEGACY_STREAM

cdef ExchangeAPI* torch_api = NULL
cdef set torch_types = set()
cdef object view_class = None


def read_natively(cls):
    """For PyTorch's tensor types. Raises AttributeError or ValueError if it is too old for that."""
    global torch_api
    cdef ExchangeAPI* api = exchange_api(cls.__dlpack_c_exchange_api__)
    if api.tensor_from_object == NULL:
        raise ValueError("the exchange API can't lend a description")
    torch_api = api
    torch_types.add(cls)


cdef class ViewBase:
    """A subclass provides _from_dlpack(), _from_any_interface() and _follow(), for what isn't done here."""

    cdef Tensor tensor  # it owns its shape and strides, and its byte offset is 0
    cdef bint has_strides
    cdef Versioned* versioned  # either of these is ours to delete
    cdef Managed* managed
    cdef readonly int device_id
    cdef readonly bint readonly
    cdef readonly object exporting_obj
    cdef readonly uint16_t _element
    cdef readonly Py_ssize_t _itemsize
    cdef public object _origin  # None where DLPack's description says it all
    cdef object __weakref__

    def __dealloc__(self):
        PyMem_Free(self.tensor.shape)
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)
        if self.managed != NULL and self.managed.deleter != NULL:
            self.managed.deleter(self.managed)

    @classmethod
    def from_dlpack(cls, obj, stream_ptr=None):
        """A view of an array, whose pending work comes before what follows on `stream_ptr`. -1 orders nothing."""
        return of_tensor(cls, obj, stream_ptr) if type(obj) in torch_types else cls._from_dlpack(obj, stream_ptr)

    @classmethod
    def from_any_interface(cls, obj, stream_ptr=None):
        """Like from_dlpack(), through DLPack, or else the CUDA array interface, or else NumPy's."""
        return of_tensor(cls, obj, stream_ptr) if type(obj) in torch_types else cls._from_any_interface(obj, stream_ptr)

    cdef int make_room(self, int ndim) except -1:
        if self.tensor.shape != NULL:
            raise RuntimeError("a view can't be changed")
        self.tensor.shape = <int64_t*>PyMem_Malloc(2 * ndim * sizeof(int64_t))
        if self.tensor.shape == NULL:
            raise MemoryError()
        self.tensor.ndim, self.tensor.strides, self.tensor.lanes = ndim, self.tensor.shape + ndim, 1
        return 0

    cdef int read(self, const Tensor* given) except -1:
        cdef int64_t size = 1
        cdef int axis, bits = given.bits * given.lanes
        if given.device_type not in (DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED):
            raise BufferError(f"the array is on DLPack device type {given.device_type}, which is not CUDA or the CPU")
        if given.ndim < 0 or (given.ndim and given.shape == NULL):
            raise BufferError("the array has no valid shape")
        if bits == 0 or bits % 8:
            raise BufferError(f"an element must be a whole number of bytes, got {bits} bits")
        self.make_room(given.ndim)
        self.has_strides = given.strides != NULL
        for axis in range(given.ndim - 1, -1, -1):
            if given.shape[axis] < 0:
                raise BufferError("the array has a negative length")
            self.tensor.shape[axis] = given.shape[axis]
            self.tensor.strides[axis] = given.strides[axis] if self.has_strides else size
            size *= given.shape[axis]
        if size and given.data == NULL:
            raise BufferError("the array has elements but no memory")
        self.tensor.data = <char*>given.data + given.byte_offset
        self.tensor.device_type, self.tensor.device_id = given.device_type, given.device_id
        self.device_id = -1 if given.device_type == DL_CPU else given.device_id
        self._element, self._itemsize = given.code << 8 | given.bits if given.lanes == 1 else OPAQUE, bits // 8
        return 0

    cdef int take(self, Versioned* versioned) except -1:
        self.versioned = versioned
        if versioned.major != 1:
            raise BufferError(f"the array uses DLPack {versioned.major}.{versioned.minor}, and we know 1.x")
        self.readonly = versioned.flags & DL_READ_ONLY != 0
        return self.read(&versioned.tensor)

    @classmethod
    def _from_capsule(cls, obj, capsule):
        """Takes the capsule over, even if it can't be used, so that the deleter runs once: when the view goes."""
        cdef ViewBase view = ViewBase.__new__(cls)
        cdef void* block
        view.exporting_obj = obj
        if PyCapsule_IsValid(capsule, "dltensor_versioned"):
            block = PyCapsule_GetPointer(capsule, "dltensor_versioned")
            PyCapsule_SetName(capsule, "used_dltensor_versioned")
            view.take(<Versioned*>block)
        elif PyCapsule_IsValid(capsule, "dltensor"):
            view.managed = <Managed*>PyCapsule_GetPointer(capsule, "dltensor")
            PyCapsule_SetName(capsule, "used_dltensor")
            view.read(&view.managed.tensor)
        else:
            raise BufferError(f"__dlpack__ returned {capsule!r}, not an unused DLPack capsule")
        return view

    def _bind(self, obj, uintptr_t pointer, int device_type, int device_id, uint16_t element, layout, bint readonly):
        self.make_room(layout.ndim)
        for axis, (length, stride) in enumerate(zip(layout.shape, layout.steps)):
            self.tensor.shape[axis], self.tensor.strides[axis] = length, stride
        self.tensor.data, self.has_strides = <void*>pointer, layout.strides is not None
        self.tensor.device_type, self.tensor.device_id = device_type, device_id if device_type == DL_CUDA else 0
        self.exporting_obj, self.device_id, self.readonly = obj, device_id, readonly
        self._element, self._itemsize = element, layout.itemsize

    @property
    def ptr(self):
        """The address of the first element."""
        return <uintptr_t>self.tensor.data

    @property
    def shape(self):
        return tuple([self.tensor.shape[axis] for axis in range(self.tensor.ndim)])

    @property
    def strides(self):
        """In elements. None means C order."""
        return tuple([self.tensor.strides[axis] for axis in range(self.tensor.ndim)]) if self.has_strides else None

    @property
    def is_device_accessible(self):
        return self.tensor.device_type > DL_CPU

    def __dlpack_device__(self):
        return self.tensor.device_type, self.tensor.device_id

    cdef int describe(self, Tensor* tensor) except -1:
        if self._element == OPAQUE:
            raise BufferError("DLPack can't describe the view's elements: they need a numeric dtype in native order")
        tensor[0] = self.tensor
        tensor.code, tensor.bits = self._element >> 8, self._element & 255
        return 0

    def _export(self, tuple device, bint versioned):
        cdef Tensor tensor
        self.describe(&tensor)
        tensor.device_type, tensor.device_id = device
        return as_capsule(lend(self, &tensor, self.readonly), versioned)


cdef ViewBase of_tensor(cls, obj, stream_ptr):
    cdef ViewBase view = ViewBase.__new__(cls)
    cdef Tensor tensor
    cdef void* current = NULL
    cdef uint64_t producer
    try:
        torch_api.tensor_from_object(<PyObject*>obj, &tensor)
    except RuntimeError as error:  # its text has a C++ stack
        raise BufferError(str(error).partition("\n")[0]) from error
    if tensor.code == DL_COMPLEX and obj.is_conj():
        raise BufferError("the tensor's conjugation is pending: call resolve_conj()")
    view.read(&tensor)
    view.exporting_obj = obj
    if tensor.device_type == DL_CUDA and not (type(stream_ptr) is int and stream_ptr == -1):
        torch_api.current_stream(DL_CUDA, tensor.device_id, &current)
        producer = <uintptr_t>current or LEGACY_STREAM
        if type(stream_ptr) is not int or (stream_ptr or LEGACY_STREAM) != producer:
            view._follow(producer, stream_ptr)
    return view


# DLPack's C exchange API, by which other libraries read a view without running Python.

cdef int refuse_to_allocate(Tensor* prototype, Versioned** out, void* context, SetError set_error) noexcept nogil:
    out[0] = NULL
    set_error(context, "NotImplementedError", "a StridedMemoryView can't allocate memory")
    return -1


cdef int describe_view(PyObject* view, Tensor* out) except -1:
    return (<ViewBase?><object>view).describe(out)


cdef int lend_view(PyObject* view, Versioned** out) except -1:
    cdef Tensor tensor
    describe_view(view, &tensor)
    out[0] = lend(<object>view, &tensor, (<ViewBase>view).readonly)
    return 0


cdef int make_view(Versioned* versioned, PyObject** out) except -1:
    cdef ViewBase view = ViewBase.__new__(view_class)
    view.take(versioned)
    Py_INCREF(view)
    out[0] = <PyObject*>view
    return 0


cdef int default_stream(int32_t device_type, int32_t device, void** out) except -1:
    out[0] = NULL
    return 0


cdef ExchangeAPI own_api = ExchangeAPI(
    1, 3, NULL, refuse_to_allocate, lend_view, make_view, describe_view, default_stream
)


def exchange_capsule(cls):
    """The API for the subclass that users see."""
    global view_class
    view_class = cls
    return PyCapsule_New(&own_api, "dlpack_exchange_api", NULL)
