"""C arrays: those of a fixed length, and pointers to counted ones."""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.dict cimport PyDict_Next
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memmove, memset

from cuwire._native.objects cimport has_length
from cuwire._native.values cimport Pin, label, pin, read_int, read_integer, root_of

from cuwire._native.values import LengthError


@cython.final
cdef class Items(Block):
    """A C array that was made from a list."""


cdef int check_kept_lists(Block block) except -1:
    """Checks that no count in a block runs past the list that it was given."""
    cdef dict kept = block.kept if block.root is None else block.kept_within(block.ptr, block.size)
    cdef char* origin = NULL if block.root is None else block.ptr
    cdef Py_ssize_t position = 0, left = 0 if kept is None else len(kept)
    cdef PyObject* key
    cdef PyObject* item
    cdef int64_t offset = 0
    with cython.critical_section(kept):
        while left and PyDict_Next(kept, &position, &key, &item):
            left -= 1
            if item.ob_type == <PyTypeObject*>Items and read_int(<object>key, &offset):
                check_list(<Items>item, block, origin + offset)
    return 0


cdef inline int check_list(Items items, Block block, char* at) except -1:
    if items.field_type is None or not block.ptr <= at < block.ptr + block.size or (<char**>at)[0] != items.ptr:
        return 0
    return items.field_type.check_count(at, items.length)


cdef list as_list(object value):
    """None is an empty list, and a single value a list of one. The result may be the caller's own."""
    if type(value) is list:
        return <list>value
    if value is None:
        return []
    return list(value) if has_length(value) and not isinstance(value, (bytes, str)) else [value]


cdef int store_items(CType element, list values, char* first, Py_ssize_t length, Block keeper) except -1:
    """`keeper` may be None if the elements hold no pointers."""
    cdef Py_ssize_t index = 0
    try:
        for index in range(length):
            keep = element.store(values[index], first + index * element.size)
            if keep is not None:
                keeper.retain(first + index * element.size, element.size, keep)
    except (TypeError, ValueError, OverflowError) as error:
        label(error, f"item {index}")
        raise
    return 0


cdef Items pack_items(CType element, list values):
    cdef Items items = Items.__new__(Items)
    items.length = len(values)
    items.allocate(items.length * element.size, element.align)
    store_items(element, values, items.ptr, items.length, items)
    return items


def pack(CType element not None, list values):
    """A new C array of these values."""
    return pack_items(element, values)


@cython.final
cdef class LiveList(list):
    """The elements of a C array. Assigning to one writes through, unless the list has been resized."""

    cdef char* first
    cdef CType element
    cdef Py_ssize_t length
    cdef Block owner

    def __setitem__(self, index, value):
        cdef char* at
        if self.owner is None or isinstance(index, slice) or len(self) != self.length:
            list.__setitem__(self, index, value)
            if self.owner is not None and len(self) == self.length:
                for position in range(self.length)[index]:
                    self[position] = self[position]
            return
        at = self.first + <Py_ssize_t>range(self.length)[index] * self.element.size
        self.owner.retain(at, self.element.size, self.element.store(value, at))
        list.__setitem__(self, index, self.element.load(at, self.owner))

    def __reduce__(self):
        return list, (list(self),)


cdef list load_items(CType element, char* first, Py_ssize_t length, Block owner):
    """Copies or, with an owner, a LiveList."""
    cdef Py_ssize_t index
    cdef LiveList live
    cdef list values = []
    if owner is not None:
        live = LiveList.__new__(LiveList)
        live.element, live.first, live.length, live.owner = element, first, length, owner
        values = <list>live
    for index in range(length):
        values.append(element.load(first + index * element.size, owner))
    return values


def read_items(CType element not None, uintptr_t address, Py_ssize_t length):
    """Copies of the elements of a C array."""
    return load_items(element, <char*>address, length, None)


cdef class ArrayType(CType):
    """T[N]. A shorter list leaves zeros in the rest."""

    cdef CType element
    cdef Py_ssize_t length

    def __init__(self, CType element not None, Py_ssize_t length):
        self.element, self.length = element, length
        self.size, self.align, self.holds_pointers = element.size * length, element.align, element.holds_pointers

    cdef object store(self, object value, char* at):
        cdef int64_t staged[32]  # so that a bad item changes nothing
        cdef list values = as_list(value)
        cdef Py_ssize_t length = len(values)
        if length > self.length:
            raise ValueError(f"expected at most {self.length} items, got {length}")
        if not self.holds_pointers and self.size <= <Py_ssize_t>sizeof(staged):
            store_items(self.element, values, <char*>memset(staged, 0, self.size), length, None)
            memcpy(at, staged, self.size)
            return None
        cdef Items items = pack_items(self.element, values[:length])
        memset(at, 0, self.size)
        memcpy(at, items.ptr, items.size)
        return items.kept_within(items.ptr, items.size)

    cdef object load(self, char* at, Block owner):
        return load_items(self.element, at, self.length, owner)


cdef class BytesType(CType):
    """char[N]. As a `string` it ends at its first NUL, and always has room for one. With `decodes` that is a str."""

    cdef bint string, decodes

    def __init__(self, Py_ssize_t size, bint string=False, bint decodes=False):
        self.size, self.align, self.string, self.decodes = size, 1, string, decodes

    cdef object store(self, object value, char* at):
        if isinstance(value, str):
            value = value.encode()
        elif isinstance(value, (list, tuple)):
            value = bytes([byte + 256 if -128 <= byte < 0 else byte for byte in value])
        elif not PyObject_CheckBuffer(value):
            raise TypeError(f"expected bytes, got {type(value).__name__}")
        cdef Pin source = pin(value)
        if source.view.len > self.size - self.string:
            raise ValueError(f"expected at most {self.size - self.string} bytes, got {source.view.len}")
        memmove(at, source.view.buf, source.view.len)
        memset(at + source.view.len, 0, self.size - source.view.len)

    cdef object load(self, char* at, Block owner):
        if self.decodes:
            return decode_text(at, self.size)
        return at[:strnlen(at, self.size) if self.string else self.size]


@cython.final
cdef class ListType(CType):
    """A field that points to an array. Its count is fixed, or in the field `count_delta` bytes further on."""

    def __init__(self, str name, CType element not None, count, IntegerType count_type, count_delta, is_output):
        self.size = self.align = 8
        self.holds_pointers = True
        self.name, self.element, self.is_output = name, element, is_output
        self.count_type, self.count_delta = count_type, count_delta
        self.count_name, self.fixed_count = ("the count", count) if count_type is None else (count, 0)

    cdef Py_ssize_t count(self, char* at) noexcept:
        if self.count_type is None:
            return self.fixed_count
        return read_integer(at + self.count_delta, self.count_type.size, self.count_type.is_signed)

    cdef int check_null(self, char* at) except -1:
        return 0 if self.count_type is None or self.is_output else self.check_count(at, 0)

    cdef int check_count(self, char* at, Py_ssize_t length) except -1:
        cdef size_t count = self.count(at)
        if count > <size_t>length:
            raise LengthError(f"{self.count_name} is {count}, but {self.name} has {length} items")
        return 0

    cdef object store(self, object value, char* at):
        if PyIndex_Check(value) and not has_length(value) and self.element.is_struct:
            (<uintptr_t*>at)[0] = PyNumber_Index(value)
            return None
        cdef Items items = pack_items(self.element, as_list(value))
        items.field_type = self
        (<char**>at)[0] = items.ptr if items.length else NULL
        return items if items.length else None

    cdef object load(self, char* at, Block owner):
        cdef char* first = (<char**>at)[0]
        if first == NULL:
            return []
        if owner is not None and root_of(owner).kept is not None:
            items = root_of(owner).kept.get(<uintptr_t>at)
            if type(items) is Items and (<Items>items).ptr == first:
                return load_items(self.element, first, (<Items>items).length, <Items>items)
        return load_items(self.element, first, self.count(at), None)
