"""The fields of a StridedMemoryView, and reading them from DLPack. Its behaviour is in Python."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t, uintptr_t

from cuwire._ownership.driver cimport LEGACY_STREAM
from cuwire._ownership.ordering cimport last_use_of
from cuwire._engine.dlpack cimport (
    DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED, DL_READ_ONLY, OPAQUE, ExchangeAPI, Managed, SetError, Tensor,
    Versioned, check_version, element_of, exchange_api,
)
from cuwire.core._interop.arrays cimport describe_tensor
from cuwire.core._interop.dlpack cimport as_capsule, lend
from cuwire.core._interop.layout_base cimport LayoutBase

from cuwire.core._interop.elements import dtype_of
from cuwire.core._interop.foreign import follow, is_secretly_read_only, stream_number
from cuwire.core._interop.layout import StridedLayout

# How a type's arrays are read.
BY_PYTHON, AS_TENSOR, WITHOUT_STREAM, WITH_STREAM = range(4)

cdef ExchangeAPI* torch_api = NULL
cdef dict ways = {}
cdef object view_class = None  # that the exchange API makes, whose C functions are told no class


def use_exchange_api(cls):
    """For PyTorch's tensor types. Raises AttributeError or ValueError if it is too old for that."""
    global torch_api
    cdef ExchangeAPI* api = exchange_api(cls.__dlpack_c_exchange_api__)
    if api.tensor_from_object == NULL:
        raise ValueError("the exchange API can't lend a description")
    torch_api = api


cdef class ViewBase:
    """A subclass provides _way_for(), _from_dlpack(), _from_interfaces() and _check_memory()."""

    cdef Tensor tensor  # it owns its shape and strides, and its byte offset is 0
    cdef bint has_strides
    cdef Versioned* versioned  # either of these is ours to delete
    cdef Managed* managed
    cdef readonly int device_id
    cdef readonly bint readonly
    cdef readonly object exporting_obj
    cdef readonly uint16_t _element
    cdef readonly Py_ssize_t _itemsize
    cdef LayoutBase layout  # made when it is first asked for
    cdef public object _known_dtype  # None where `_element` says all that is known
    cdef public object _keep  # what else holds the memory
    cdef public object _wider_bounds  # the addresses that a new layout may use, where they aren't this one's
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
        view = read_quickly(cls, obj, stream_ptr)
        return cls._from_dlpack(obj, stream_ptr) if view is None else view

    @classmethod
    def from_any_interface(cls, obj, stream_ptr=None):
        """Like from_dlpack(), through DLPack, or else the CUDA array interface, or else NumPy's."""
        try:
            view = read_quickly(cls, obj, stream_ptr)
            if view is None and hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__"):
                view = cls._from_dlpack(obj, stream_ptr)
        except BufferError as refusal:  # DLPack has no records, for one
            return cls._from_interfaces(obj, stream_ptr, refusal)
        return cls._from_interfaces(obj, stream_ptr, None) if view is None else view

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
        self._element, self._itemsize = element_of(given), bits // 8
        return 0

    cdef int take(self, Versioned* versioned) except -1:
        self.versioned = versioned
        check_version(versioned)
        self.readonly = versioned.flags & DL_READ_ONLY != 0
        return self.read(&versioned.tensor)

    @classmethod
    def _from_capsule(cls, obj, capsule):
        readonly = is_secretly_read_only(obj, capsule)
        cdef ViewBase view = of_capsule(cls, obj, capsule)
        view.readonly |= readonly
        return view

    def _bind(self, obj, uintptr_t pointer, place, uint16_t element, LayoutBase layout not None, bint readonly):
        cdef int axis, kind
        self.make_room(len(layout.shape))
        for axis in range(self.tensor.ndim):
            self.tensor.shape[axis], self.tensor.strides[axis] = layout.shape[axis], layout.steps[axis]
        kind, self.device_id = place
        self.tensor.data, self.has_strides = <void*>pointer, layout.strides is not None
        self.tensor.device_type, self.tensor.device_id = kind, self.device_id if kind == DL_CUDA else 0
        self.exporting_obj, self.readonly, self.layout = obj, readonly, layout
        self._element, self._itemsize = element, layout.itemsize

    @property
    def _layout(self):
        cdef LayoutBase layout
        with cython.critical_section(self):
            layout = self.layout
        if layout is None:
            layout = LayoutBase.__new__(StridedLayout)
            layout.shape = as_tuple(self.tensor.shape, self.tensor.ndim)
            layout.steps = as_tuple(self.tensor.strides, self.tensor.ndim)
            layout.strides, layout.itemsize = layout.steps if self.has_strides else None, self._itemsize
            with cython.critical_section(self):
                self.layout = layout
        return layout

    @property
    def _last_use(self):
        return last_use_of(self.exporting_obj)

    @property
    def ptr(self):
        """The address of the first element."""
        return <uintptr_t>self.tensor.data

    @property
    def shape(self):
        return as_tuple(self.tensor.shape, self.tensor.ndim)

    @property
    def strides(self):
        """In elements. None means C order."""
        return as_tuple(self.tensor.strides, self.tensor.ndim) if self.has_strides else None

    @property
    def dtype(self):
        """None if only the size of an element is known. bfloat16 and float8 are those of ml_dtypes."""
        return dtype_of(self._element) if self._known_dtype is None and self._element != OPAQUE else self._known_dtype

    @property
    def is_device_accessible(self):
        return self.tensor.device_type > DL_CPU

    def __dlpack_device__(self):
        return self.tensor.device_type, self.tensor.device_id

    cdef int describe(self, Tensor* tensor) except -1:
        if self._element == OPAQUE:
            raise BufferError("DLPack can't describe the view's elements: they need a numeric dtype in native order")
        self._check_memory()
        tensor[0] = self.tensor
        tensor.code, tensor.bits = self._element >> 8, self._element & 255
        return 0

    def _export(self, owner, tuple device, bint versioned):
        cdef Tensor tensor
        self.describe(&tensor)
        if self.readonly and not versioned:
            raise BufferError("the view is read-only, which only a capsule of DLPack 1.0 can say: pass max_version")
        tensor.device_type, tensor.device_id = device
        return as_capsule(lend(owner, &tensor, self.readonly), versioned)


cdef tuple as_tuple(const int64_t* numbers, int count):
    return tuple([numbers[index] for index in range(count)])


cdef ViewBase read_quickly(cls, obj, stream_ptr):
    """None for what Python must handle."""
    with cython.critical_section(ways):  # Cython's get() borrows its result
        way = ways.get(type(obj))
    if way is None:
        if len(ways) >= 1024:  # types made on the fly must not pile up
            ways.clear()
        way = ways[type(obj)] = cls._way_for(type(obj))
    if way == AS_TENSOR:
        return of_tensor(cls, obj, stream_ptr)
    if way == WITHOUT_STREAM:
        return of_capsule(cls, obj, obj.__dlpack__(max_version=(1, 3)))
    if way == WITH_STREAM and type(stream_ptr) is int and (stream_ptr > 0 or stream_ptr == -1):
        return of_capsule(cls, obj, obj.__dlpack__(stream=stream_ptr, max_version=(1, 3)))
    return None


cdef ViewBase of_capsule(cls, obj, capsule):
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


cdef ViewBase of_tensor(cls, obj, stream_ptr):
    cdef ViewBase view = ViewBase.__new__(cls)
    cdef Tensor tensor
    cdef void* current = NULL
    cdef uint64_t producer
    describe_tensor(torch_api, obj, &tensor)
    view.read(&tensor)
    view.exporting_obj = obj
    if tensor.device_type == DL_CUDA and not (type(stream_ptr) is int and stream_ptr == -1):
        torch_api.current_stream(DL_CUDA, tensor.device_id, &current)
        producer = <uintptr_t>current or LEGACY_STREAM
        if not (type(stream_ptr) is int and (stream_ptr or LEGACY_STREAM) == producer):
            follow(producer, stream_number(stream_ptr), tensor.device_id)
    return view


# DLPack's C exchange API, by which other libraries read a view without a capsule.

cdef int refuse_to_allocate(Tensor* prototype, Versioned** out, void* context, SetError set_error) noexcept nogil:
    if out != NULL:
        out[0] = NULL
    if set_error != NULL:
        set_error(context, "NotImplementedError", "a StridedMemoryView can't allocate memory")
    return -1


cdef int need(const void* pointer, str name) except -1:
    if pointer == NULL:
        raise RuntimeError(f"DLPack's exchange API was given NULL for {name}")
    return 0


cdef int describe_view(PyObject* view, Tensor* out) except -1:
    need(view, "the object")
    need(out, "the result")
    if not isinstance(<object>view, ViewBase):
        raise TypeError(f"expected a StridedMemoryView, got {type(<object>view).__name__}")
    return (<ViewBase>view).describe(out)


cdef int lend_view(PyObject* view, Versioned** out) except -1:
    cdef Tensor tensor
    need(out, "the result")
    out[0] = NULL
    describe_view(view, &tensor)
    out[0] = lend(<object>view, &tensor, (<ViewBase>view).readonly)
    return 0


cdef int make_view(Versioned* versioned, PyObject** out) except -1:
    need(out, "the result")
    out[0] = NULL
    need(versioned, "the tensor")
    cdef ViewBase view = ViewBase.__new__(view_class)
    view.take(versioned)
    Py_INCREF(view)
    out[0] = <PyObject*>view
    return 0


cdef int default_stream(int32_t device_type, int32_t device, void** out) except -1:
    need(out, "the result")
    out[0] = NULL
    return 0


cdef ExchangeAPI own_api = ExchangeAPI(
    1, 3, NULL, refuse_to_allocate, lend_view, make_view, describe_view, default_stream
)


def exchange_api_for(cls):
    """The API's capsule."""
    global view_class
    view_class = cls
    return PyCapsule_New(&own_api, "dlpack_exchange_api", NULL)
