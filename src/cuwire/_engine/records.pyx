"""What the record classes of cuwire.bindings._records can't do in Python, or not cheaply."""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBuffer_FillInfo, PyObject_GetBuffer
from cpython.number cimport PyNumber_Index
from cpython.object cimport Py_TYPE
from libc.stdint cimport uintptr_t

from cuwire._engine.objects cimport ctype_of, has_length, new_instance, start_export
from cuwire._engine.structs cimport Struct
from cuwire._engine.values cimport Block, CType, Pin, kept_by, pin, root_of

from cuwire._engine.structs import Field


cdef inline Py_ssize_t item_size(Struct record) except -1:
    return (<CType?>ctype_of(Py_TYPE(record))).size


cdef class Single(Struct):
    def __init__(self, **fields):
        if self.ptr == NULL:
            self.allocate(item_size(self), 8)
        if fields:
            self._assign(fields)


cdef class Several(Struct):
    """Its buffer is that of self._exported(), unless that is None or only bytes were asked for."""

    def __init__(self, size=1, **fields):
        if self.ptr == NULL:
            self.allocate(checked_count(size) * item_size(self), 8)
        if fields:
            self._assign(fields)

    def __len__(self):
        return self.size // item_size(self)

    def __getitem__(self, key):
        if type(key) is not int:
            return self._select(key)
        cdef Py_ssize_t size = item_size(self), count = self.size // size
        if not -count <= key < count:
            raise IndexError(f"there is no item {key} in a {type(self).__name__} of {count}")
        return (<CType>type(self)._ctype).load(self.ptr + <Py_ssize_t>key % count * size, self)

    def __getbuffer__(self, Py_buffer* view, int flags):
        start_export(view)
        exported = self._exported() if flags & PyBUF_FORMAT else None
        if exported is None:
            PyBuffer_FillInfo(view, self, self.ptr, self.size, self.is_readonly, flags)
        else:
            PyObject_GetBuffer(exported, view, flags)


cdef class Column:
    """A field of Several. A number is read and written as such where there is one item."""

    cdef readonly str name
    cdef Py_ssize_t offset, item_size
    cdef CType ctype
    cdef readonly object field  # of one item
    cdef readonly bint is_number

    def __init__(self, str name, Py_ssize_t offset, Py_ssize_t item_size, CType ctype not None, bint is_number):
        self.name, self.offset, self.item_size, self.ctype = name, offset, item_size, ctype
        self.field, self.is_number = Field(name, offset, ctype), is_number

    def __get__(self, array, cls):
        if array is None:
            return self
        if self.is_number and (<Several?>array).size == self.item_size:
            return self.ctype.load((<Several>array).ptr + self.offset, None)
        return array._column(self.name)

    def __set__(self, array, value):
        if self.is_number and (<Several?>array).size == self.item_size and not has_length(value):
            Py_TYPE(self.field).tp_descr_set(self.field, array, value)
        else:
            array._set_column(self, value)


def checked_count(count):
    if not 0 <= PyNumber_Index(count) < 1 << 40:
        raise ValueError(f"can't have {count} items")
    return PyNumber_Index(count)


def extent(Block block not None):
    """The size in bytes."""
    return block.size


def is_readonly(Block block not None):
    return block.is_readonly


def kept(Block block not None):
    """What a call must hold, so that all that a record points to outlasts it."""
    return kept_by(block)


def view(cls, uintptr_t address, Py_ssize_t size, owner, bint readonly=False):
    """An instance of a subclass of Block, over memory that `owner` keeps alive."""
    cdef Block result = <Block?>new_instance(cls, ()), root
    result.ptr, result.size, result.is_readonly = <char*>address, size, readonly
    if isinstance(owner, Block):
        root = root_of(<Block>owner)
        if root.ptr <= result.ptr and result.ptr + size <= root.ptr + root.size:
            result.root = root  # so that what the view is made to point to lives as long as the memory does
            result.is_readonly |= (<Block>owner).is_readonly
            return result
    result.kept = {0: owner}
    return result


def borrow(buffer):
    """A contiguous buffer's address, its size, whether it is read-only, and an owner for a view of it."""
    cdef Pin held = pin(buffer)
    return <uintptr_t>held.view.buf, held.view.len, held.view.readonly, buffer if isinstance(buffer, Block) else held


def pointee(Block block not None, Py_ssize_t offset):
    """What borrow() gives for the buffer that a field was set to, or None if it points to other memory."""
    cdef char* at = block.ptr + offset
    with cython.critical_section(root_of(block)):
        held = (root_of(block).kept or {}).get(<uintptr_t>at)
        if not isinstance(held, Pin) or (<Pin>held).view.buf != (<void**>at)[0]:
            return None
    return borrow(<object>(<Pin>held).view.obj)
