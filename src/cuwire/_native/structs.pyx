"""C aggregates: structs, unions, arrays, and pointers to counted arrays."""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memmove, memset

from cuwire._native.values cimport Pin, pin, read_integer, root_of

from cuwire._native.values import LengthError

cdef extern from "objects.h":
    object new_instance(object cls, tuple no_args)


cdef class Struct(Block):
    """A C struct or union. It starts zeroed; `_ptr` makes it a view of memory that the caller keeps alive."""

    def __init__(self, _ptr=0, **fields):
        cdef StructType ctype = type(self)._ctype
        cdef Field field
        cdef ListType items
        if self.ptr == NULL:
            self.ptr, self.size = <char*><uintptr_t>PyNumber_Index(_ptr), ctype.size
            if self.ptr == NULL:
                self.allocate(ctype.size, ctype.align)
                for offset in ctype.ones:
                    self.ptr[<Py_ssize_t>offset] = 1
        if not fields:
            return
        for name, value in fields.items():
            if name not in ctype.fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}; it has {', '.join(ctype.fields)}")
            setattr(self, name, value)
        for field in ctype.lists:
            items = <ListType>field.ctype
            if field.name in fields and items.count_type is not None and items.count_name not in fields:
                setattr(self, items.count_name, len(getattr(self, field.name)))

    def __repr__(self):
        shown = []
        for name, field in (<StructType>type(self)._ctype).fields.items():
            if isinstance((<Field>field).ctype, ListType):
                # In a union these bytes may not be a pointer at all, so don't follow it.
                shown.append(f"{name}=<{(<uintptr_t*>(<Field>field).locate(self))[0]:#x}>")
            elif not name.startswith(("reserved", "_", "pad")):
                shown.append(f"{name}={getattr(self, name)!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def __copy__(self):
        cdef StructType ctype = type(self)._ctype
        cdef Struct result = ctype.create()
        result.retain(result.ptr, result.size, ctype.store(self, result.ptr))
        return result

    def __reduce__(self):
        if self.kept_within(self.ptr, self.size):
            raise TypeError(f"this {type(self).__name__} points to memory of this process and can't be pickled")
        return type(self), (), self.ptr[:self.size]

    def __setstate__(self, bytes state):
        if len(state) != self.size:
            raise ValueError(f"a {type(self).__name__} has {self.size} bytes, not {len(state)}")
        memcpy(self.ptr, <char*>state, self.size)


@cython.final
cdef class Field:
    cdef str name
    cdef CType ctype
    cdef Py_ssize_t offset

    def __init__(self, str name, Py_ssize_t offset, CType ctype not None):
        self.name, self.offset, self.ctype = name, offset, ctype

    cdef inline char* locate(self, Struct owner) except NULL:
        if owner is None or self.offset + self.ctype.size > owner.size:
            raise TypeError(f"this {type(owner).__name__} has no memory for the field {self.name}")
        return owner.ptr + self.offset

    def __get__(self, owner, cls):
        if owner is None:
            return self
        return self.ctype.load(self.locate(<Struct?>owner), <Block>owner)

    def __set__(self, owner, value):
        cdef char* at = self.locate(<Struct?>owner)
        if (<Block>owner).is_readonly:
            raise ValueError(f"this {type(owner).__name__} is read-only")
        try:
            keep = self.ctype.store(value, at)
        except (TypeError, ValueError, OverflowError) as error:
            error.args = (f"{type(owner).__name__}.{self.name}: {error}",)
            raise
        if self.ctype.holds_pointers:
            (<Block>owner).retain(at, self.ctype.size, keep)

    def __repr__(self):
        return f"<field {self.name}: {self.ctype.size} bytes at offset {self.offset}>"

    @property
    def layout(self):
        """The offset and the size, in bytes."""
        return self.offset, self.ctype.size


cdef class StructType(CType):
    """Makes the class `cls` too. With `base`, that class is a typedef of the base's; otherwise it extends `root`."""

    def __init__(self, str module, str name, Py_ssize_t size, Py_ssize_t align, StructType base=None, root=Struct):
        self.size, self.align, self.holds_pointers = size, align, True
        namespace = {"__slots__": (), "__module__": module, "_ctype": self}
        self.cls = type(name, (root if base is None else base.cls,), namespace)
        self.family = self.cls if base is None else base.family
        self.fields = {} if base is None else base.fields
        self.lists = [] if base is None else base.lists
        self.ones = [] if base is None else base.ones

    def start_at_one(self, offsets):
        """Makes the integers at these offsets 1 in a new instance."""
        self.ones.extend(offsets)

    def add_field(self, str name, Py_ssize_t offset, CType ctype):
        field = self.fields[name] = Field(name, offset, ctype)
        setattr(self.cls, name, field)
        if isinstance(ctype, ListType):
            self.lists.append(field)

    cdef Struct create(self):
        cdef Struct result = <Struct>new_instance(self.cls, ())
        result.allocate(self.size, self.align)
        return result

    cdef Struct accept(self, object value):
        """Checks a value before C reads it: its class, and that no count runs past its list."""
        cdef Field field
        cdef ListType items
        if not isinstance(value, self.family) or (<Struct>value).size != self.size:
            raise TypeError(f"expected {self.cls.__name__}, got {type(value).__name__}")
        cdef Struct struct_ = <Struct>value
        for field in self.lists:
            items = <ListType>field.ctype
            if (<char**>field.locate(struct_))[0] == NULL and items.count_type is not None and not items.is_output:
                check_count(items, field.locate(struct_), 0)
        check_kept_lists(struct_)
        return struct_

    cdef int adopt_lists(self, Struct value) except -1:
        """Replaces the library's arrays, which it may free at any time, with copies of our own."""
        cdef Field field
        for field in self.lists:
            setattr(value, field.name, getattr(value, field.name))
        return 0

    cdef object store(self, object value, char* at):
        if not isinstance(value, self.family) or (<Struct>value).size != self.size:
            raise TypeError(f"expected {self.cls.__name__}, got {type(value).__name__}")
        cdef Struct source = <Struct>value
        memmove(at, source.ptr, self.size)
        return source.kept_within(source.ptr, self.size)

    cdef object load(self, char* at, Block owner):
        cdef Struct result
        if owner is None:
            result = self.create()
            memcpy(result.ptr, at, self.size)
        else:
            result = <Struct>new_instance(self.cls, ())
            result.ptr, result.size, result.root = at, self.size, root_of(owner)
            result.is_readonly = owner.is_readonly
        return result


cdef int check_kept_lists(Block block) except -1:
    cdef Items items
    cdef char* at
    cdef dict kept = block.kept_within(block.ptr, block.size)
    if kept is not None:
        for offset, item in kept.items():
            at = block.ptr + <Py_ssize_t>offset
            if type(item) is Items and (<char**>at)[0] == (<Items>item).ptr:
                items = <Items>item
                check_count(items.field_type, at, items.length)
    return 0


cdef int check_count(ListType field_type, char* at, Py_ssize_t length) except -1:
    cdef size_t count = field_type.count(at)
    if count > <size_t>length:
        raise LengthError(f"{field_type.count_name} is {count}, but {field_type.name} has {length} items")
    return 0


@cython.final
cdef class Items(Block):
    """A C array that was made from a list."""


cdef list as_list(object value):
    """None is an empty list, and a single value a list of one."""
    if value is None:
        return []
    if isinstance(value, (bytes, str)) or not hasattr(value, "__len__"):
        return [value]
    return list(value)


cdef Items pack_items(CType element, list values):
    cdef Items items = Items.__new__(Items)
    cdef Py_ssize_t index = 0
    cdef char* at
    items.length = len(values)
    items.allocate(items.length * element.size, element.align)
    try:
        for index in range(items.length):
            at = items.ptr + index * element.size
            keep = element.store(values[index], at)
            if keep is not None:
                items.retain(at, element.size, keep)
    except (TypeError, ValueError, OverflowError) as error:
        error.args = (f"item {index}: {error}",)
        raise
    return items


def pack(CType element not None, list values):
    """A new C array of these values."""
    return pack_items(element, values)


class LiveList(list):
    """The elements of a C array. Assigning to one writes through, unless the list has been resized."""

    __slots__ = ("_address", "_element", "_length", "_owner")

    def __setitem__(self, index, value):
        cdef CType element = self._element
        cdef char* at
        if isinstance(index, slice) or len(self) != self._length:
            list.__setitem__(self, index, value)
            if len(self) == self._length:
                for position in range(self._length)[index]:
                    self[position] = self[position]
            return
        at = <char*><uintptr_t>self._address + <Py_ssize_t>range(self._length)[index] * element.size
        (<Block>self._owner).retain(at, element.size, element.store(value, at))
        list.__setitem__(self, index, element.load(at, self._owner))

    def __reduce__(self):
        return list, (list(self),)


cdef object load_items(CType element, char* at, Py_ssize_t length, Block owner):
    values = [element.load(at + index * element.size, owner) for index in range(length)]
    if owner is None:
        return values
    live = LiveList(values)
    live._element, live._address, live._length, live._owner = element, <uintptr_t>at, length, owner
    return live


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
        cdef Items items = pack_items(self.element, as_list(value))
        if items.length > self.length:
            raise ValueError(f"expected at most {self.length} items, got {items.length}")
        memset(at, 0, self.size)
        memcpy(at, items.ptr, items.size)
        return items.kept_within(items.ptr, items.size)

    cdef object load(self, char* at, Block owner):
        return load_items(self.element, at, self.length, owner)


cdef class BytesType(CType):
    """char[N]. As a `string` it ends at its first NUL, and always has room for one. With `decodes` it is a str."""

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
        cdef bytes data = at[:self.size]
        if self.string:
            data = data.partition(b"\0")[0]
        return data.decode("utf-8", "replace") if self.decodes else data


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

    cdef object store(self, object value, char* at):
        if PyIndex_Check(value) and not hasattr(value, "__len__") and isinstance(self.element, StructType):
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
