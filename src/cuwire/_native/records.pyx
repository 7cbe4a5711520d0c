"""What the record classes of cuwire.bindings._records can't do in Python."""

from cpython.buffer cimport PyBUF_FORMAT, PyBuffer_FillInfo, PyObject_GetBuffer
from libc.stdint cimport uintptr_t

from cuwire._native.structs cimport Struct
from cuwire._native.values cimport Block, Pin, pin, root_of

cdef extern from "objects.h":
    object new_instance(object cls, tuple no_args)


cdef class Formatted(Struct):
    """Its buffer is that of self._exported(), unless that is None or only bytes were asked for."""

    def __getbuffer__(self, Py_buffer* view, int flags):
        exported = self._exported() if flags & PyBUF_FORMAT else None
        if exported is None:
            PyBuffer_FillInfo(view, self, self.ptr, self.size, self.is_readonly, flags)
        else:
            PyObject_GetBuffer(exported, view, flags)


def allocate(Block block not None, Py_ssize_t size):
    """Gives zeroed memory to a block that has none yet."""
    if block.ptr == NULL:
        block.allocate(size, 16)


def extent(Block block not None):
    """The size in bytes."""
    return block.size


def is_readonly(Block block not None):
    return block.is_readonly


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
    held = (root_of(block).kept or {}).get(<uintptr_t>at)
    if type(held) is not Pin or (<Pin>held).view.buf != (<void**>at)[0]:
        return None
    return borrow(<object>(<Pin>held).view.obj)
