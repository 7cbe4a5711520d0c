# Part of values.pyx: the objects that stand for handles.

cdef extern from "Python.h":
    PyObject* _PyObject_New(PyTypeObject* cls) except NULL


cdef class Handle:
    """A C handle or integer typedef. getPtr() is the address of the cell that holds its value."""

    def __cinit__(self, init_value=0, _ptr=0):
        cdef HandleType ctype = type(self)._ctype
        self.size, self.is_signed = ctype.size, ctype.is_signed
        self.cell = <char*><uintptr_t>truncated("_ptr", _ptr)
        if self.cell == NULL:
            self.cell = <char*>&self.own
            ctype.store(init_value, self.cell)

    def getPtr(self):
        return <uintptr_t>self.cell

    @property
    def _is_view(self):
        """Whether it was made with `_ptr`."""
        return self.cell != <char*>&self.own

    def __index__(self):
        return as_int(handle_value(self), self.is_signed)

    def __int__(self):
        return as_int(handle_value(self), self.is_signed)

    def __hash__(self):
        return hash(as_int(handle_value(self), self.is_signed))

    def __eq__(self, other):
        if isinstance(other, Handle) and (isinstance(other, type(self)) or isinstance(self, type(other))):
            return handle_value(self) == handle_value(<Handle>other)
        return NotImplemented

    def __repr__(self):
        is_pointer = (<HandleType>type(self)._ctype).is_pointer
        return f"<{type(self).__name__} {int(self):{'#x' if is_pointer else 'd'}}>"

    def __reduce__(self):
        return type(self), (int(self),)


cdef Spares spare_handles


cdef inline object new_handle(HandleType ctype, uint64_t value):
    """Plain pointers keep Cython from counting references, which would double the cost."""
    cdef PyObject* handle = take_spare(&spare_handles, <PyObject*>ctype.cls)
    if handle == NULL:
        handle = _PyObject_New(<PyTypeObject*>ctype.cls)
    (<Handle>handle).own, (<Handle>handle).cell = value, <char*>&(<Handle>handle).own
    (<Handle>handle).size, (<Handle>handle).is_signed = ctype.size, ctype.is_signed
    return take_reference(handle)


cdef object construct_handle(object cls, PyObject** args, size_t count, PyObject* names):
    cdef HandleType ctype = <HandleType?>ctype_of(<PyTypeObject*>cls)
    cdef uint64_t word = 0
    if names != NULL or PyVectorcall_NARGS(count) > 1:
        return construct_slowly(cls, args, count, names)
    if PyVectorcall_NARGS(count):
        to_word(ctype, <object>args[0], &word)
    return new_handle(ctype, read_integer(<char*>&word, ctype.size, False))


cdef void free_handle(PyObject* handle) noexcept:
    cdef PyTypeObject* cls = handle.ob_type
    if <void*>cls.tp_dealloc != <void*>free_handle or not keep_spare(&spare_handles, handle):  # a subclass is larger
        cls.tp_free(handle)
    Py_XDECREF(<PyObject*>cls)
