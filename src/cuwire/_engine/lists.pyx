"""C arrays: those of a fixed length, and pointers to counted ones."""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.dict cimport PyDict_Next
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.object cimport PyObject, PyTypeObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memmove, memset

from cuwire._engine.objects cimport has_length
from cuwire._engine.values cimport Pin, as_int, label, pin, read_int, read_integer, root_of

from cuwire._engine.values import LengthError

cdef size_t MOST_OUTPUTS = 1 << 16  # in a union, a count may be any bytes


@cython.final
cdef class Items(Block):
    """A C array that was made from a list."""


cdef int check_kept_lists(Block block) except -1:
    """Checks that no count in a block runs past the list that it was given."""
    cdef dict kept
    cdef char* origin = NULL if block.root is None else block.ptr
    cdef Py_ssize_t position = 0, left
    cdef PyObject* key
    cdef PyObject* item
    cdef int64_t offset = 0
    with cython.critical_section(root_of(block)):
        kept = block.kept if block.root is None else block.kept_within(block.ptr, block.size)
        left = 0 if kept is None else len(kept)
        while left and PyDict_Next(kept, &position, &key, &item):
            left -= 1
            if item.ob_type == <PyTypeObject*>Items and read_int(<object>key, &offset):
                check_list(<Items>item, block, origin + offset)
    return 0


cdef inline int check_list(Items items, Block block, char* at) except -1:
    if items.field_type is None or not block.ptr <= at < block.ptr + block.size or (<char**>at)[0] != items.ptr:
        return 0
    return items.field_type.check_count(at, items.length)


cdef tuple as_items(object value):
    """A list as it is now, for converting an item may change it. None is no items, and a single value is one."""
    if type(value) is list:
        return tuple(<list>value)
    if value is None:
        return ()
    return tuple(value) if has_length(value) and not isinstance(value, (bytes, str)) else (value,)


cdef int store_items(CType element, tuple values, char* first, Block keeper) except -1:
    """`keeper` may be None if the elements hold no pointers."""
    cdef Py_ssize_t index = 0
    try:
        for index in range(len(values)):
            keep = element.store(<object>PyTuple_GET_ITEM(values, index), first + index * element.size)
            if keep is not None:
                keeper.retain(first + index * element.size, element.size, keep)
    except (TypeError, ValueError, OverflowError) as error:
        label(error, f"item {index}")
        raise
    return 0


cdef Items pack_items(CType element, tuple values):
    cdef Items items = Items.__new__(Items)
    items.length = len(values)
    items.allocate(items.length * element.size, element.align)
    store_items(element, values, items.ptr, items)
    return items


def pack(CType element not None, list values):
    """A new C array of these values."""
    return pack_items(element, tuple(values))


@cython.final
cdef class LiveList(list):
    """The elements of a C array. Assigning to one writes through, unless the list has been resized."""

    cdef char* first
    cdef CType element
    cdef Py_ssize_t length
    cdef Block owner

    def __setitem__(self, index, value):
        cdef char* at
        if self.owner is None or len(self) != self.length:
            list.__setitem__(self, index, value)
        elif not isinstance(index, slice):
            position = range(self.length)[index]
            at = self.first + <Py_ssize_t>position * self.element.size
            self.owner.assign(at, self.element, value)
            list.__setitem__(self, position, self.element.load(at, self.owner))
        elif len(values := tuple(value)) != len(positions := range(self.length)[index]):
            list.__setitem__(self, index, values)
        else:
            self.set_several(positions, values)

    cdef int set_several(self, positions, tuple values) except -1:
        """From copies, so that a bad value changes nothing, and views of this array can change places."""
        cdef Items copies = pack_items(self.element, values)
        for position, value in zip(positions, load_items(self.element, copies.ptr, copies.length, copies)):
            self[position] = value
        return 0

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
        cdef tuple values = as_items(value)
        cdef Py_ssize_t length = len(values)
        if length > self.length:
            raise ValueError(f"expected at most {self.length} items, got {length}")
        if not self.holds_pointers and self.size <= <Py_ssize_t>sizeof(staged):
            store_items(self.element, values, <char*>memset(staged, 0, self.size), None)
            memcpy(at, staged, self.size)
            return None
        cdef Items items = pack_items(self.element, values)
        memset(at, 0, self.size)
        memcpy(at, items.ptr, items.size)
        return items.kept_within(items.ptr, items.size)

    cdef object load(self, char* at, Block owner):
        return load_items(self.element, at, self.length, owner)


cdef class BytesType(CType):
    """char[N]. As a `string` it ends at its first NUL. With `decodes` that is a str, which must leave room for one."""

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
        if source.view.len > self.size - self.decodes:
            raise ValueError(f"expected at most {self.size - self.decodes} bytes, got {source.view.len}")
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
            shown = as_int(count, self.count_type is not None and self.count_type.is_signed)
            raise LengthError(f"{self.count_name} is {shown}, but {self.name} has {length} items")
        return 0

    cdef object store(self, object value, char* at):
        if PyIndex_Check(value) and not has_length(value) and self.element.is_struct:
            (<uintptr_t*>at)[0] = PyNumber_Index(value)
            return None
        cdef Items items = pack_items(self.element, as_items(value))
        items.field_type = self
        (<char**>at)[0] = items.ptr if items.length else NULL
        return items if items.length else None

    cdef object load(self, char* at, Block owner):
        cdef char* first = (<char**>at)[0]
        cdef uint64_t null = 0
        if first == NULL:  # the call has yet to give an output its items
            count = min(<size_t>self.count(at), MOST_OUTPUTS) if self.is_output else 0
            return [self.element.load(<char*>&null, None) for _ in range(count)]
        if owner is not None and root_of(owner).kept is not None:
            items = root_of(owner).kept.get(<uintptr_t>at)
            if type(items) is Items and (<Items>items).ptr == first:
                return load_items(self.element, first, (<Items>items).length, <Items>items)
        return load_items(self.element, first, self.count(at), None)
