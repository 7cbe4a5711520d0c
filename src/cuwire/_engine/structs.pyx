"""C structs and unions, and their fields."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport (
    Py_TYPE, PyObject, PyObject_GenericGetAttr, PyObject_GenericSetAttr, PyTypeObject,
)
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memmove

from cuwire._engine.lists cimport ListType, check_kept_lists
from cuwire._engine.objects cimport (
    PyVectorcall_NARGS, Spares, class_attribute, construct_slowly, ctype_of,
    is_instance, keep_spare, known_class_attribute, likely, make_subclass, new_instance,
    set_constructor, take_reference, take_spare,
)
from cuwire._engine.values cimport (
    IntegerType, Range, clear_pointers, label, quick_word, read_integer, release_memory, root_of, truncated,
    write_integer,
)

cdef extern from "Python.h":
    ctypedef int (*visitproc)(PyObject* value, void* argument) noexcept
    ctypedef struct Slots "PyTypeObject":
        PyObject* (*tp_getattro)(PyObject* owner, PyObject* name) noexcept
        int (*tp_setattro)(PyObject* owner, PyObject* name, PyObject* value) noexcept
        int (*tp_traverse)(PyObject* value, visitproc visit, void* argument) noexcept
    PyObject* signed_int "PyLong_FromLong"(long value)
    PyObject* unsigned_int "PyLong_FromUnsignedLong"(unsigned long value)
    void PyObject_GC_Track(PyObject* value)
    void PyObject_GC_UnTrack(PyObject* value)
    int delete_attribute "PyObject_GenericSetAttr"(object owner, object name, PyObject* null) except -1


cdef class Struct(Block):
    """A C struct or union. It starts zeroed; `_ptr` makes it a view of memory that the caller keeps alive."""

    def __init__(self, _ptr=0, **fields):
        cdef StructType ctype = type(self)._ctype
        cdef Field field
        cdef ListType items
        if self.ptr == NULL:
            self.ptr, self.size = <char*><uintptr_t>truncated("_ptr", _ptr), ctype.size
            if self.ptr == NULL:
                ctype.start(self)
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

    # The interpreter has no quick way to a descriptor, so these find the fields themselves.
    def __getattribute__(self, name):
        cdef PyObject* found = class_attribute(Py_TYPE(self), name)
        return (<Field>found).read(self) if is_field(found) else PyObject_GenericGetAttr(self, name)

    def __setattr__(self, name, value):
        cdef PyObject* found = class_attribute(Py_TYPE(self), name)
        if is_field(found):
            (<Field>found).write(self, value)
        else:
            PyObject_GenericSetAttr(self, name, value)

    def __delattr__(self, name):
        delete_attribute(self, name, NULL)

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
        with cython.critical_section(root_of(self)):
            kept, state = self.kept_within(self.ptr, self.size), self.ptr[:self.size]
        if kept:
            raise TypeError(f"this {type(self).__name__} points to memory of this process and can't be pickled")
        return type(self), (), state

    def __setstate__(self, bytes state not None):
        check_writable(self)
        if len(state) != self.size:
            raise ValueError(f"a {type(self).__name__} has {self.size} bytes, not {len(state)}")
        memcpy(self.ptr, <char*>state, self.size)


cdef inline int check_writable(Struct value) except -1:
    if value.is_readonly:
        raise ValueError(f"this {type(value).__name__} is read-only")
    return 0


@cython.final
cdef class Field:
    cdef str name
    cdef readonly CType ctype
    cdef Py_ssize_t offset, size, end
    cdef bint takes_int, gives_int, is_signed
    cdef Range range

    def __init__(self, str name, Py_ssize_t offset, CType ctype not None):
        self.name, self.ctype = name, ctype
        self.offset, self.size, self.end = offset, ctype.size, offset + ctype.size
        if ctype.is_integer:
            self.takes_int, self.gives_int = True, (<IntegerType>ctype).gives_int
            self.range, self.is_signed = (<IntegerType>ctype).range, (<IntegerType>ctype).is_signed

    cdef inline char* locate(self, Struct owner) except NULL:
        if owner is None or self.end > owner.size:
            raise TypeError(f"this {type(owner).__name__} has no memory for the field {self.name}")
        return owner.ptr + self.offset

    def __get__(self, owner, cls):
        return self if owner is None else self.read(<Struct?>owner)

    def __set__(self, owner, value):
        self.write(<Struct?>owner, value)

    cdef object read(self, Struct owner):
        cdef char* at = self.locate(owner)
        if self.ctype.holds_pointers and not self.ctype.is_struct:
            with cython.critical_section(root_of(owner)):  # so that what it points to stays
                return self.ctype.load(at, owner)
        return self.ctype.load(at, owner)

    cdef int write(self, Struct owner, object value) except -1:
        cdef char* at = self.locate(owner)
        check_writable(owner)
        try:
            if self.ctype.holds_pointers:
                return owner.assign(at, self.ctype, value)
            self.ctype.store(value, at)
        except (TypeError, ValueError, OverflowError) as error:
            label(error, f"{type(owner).__name__}.{self.name}")
            raise
        return 0

    def __repr__(self):
        return f"<field {self.name}: {self.ctype.size} bytes at offset {self.offset}>"

    @property
    def layout(self):
        """The offset and the size, in bytes."""
        return self.offset, self.ctype.size


cdef inline bint is_field(PyObject* found) noexcept:
    return found != NULL and found.ob_type == <PyTypeObject*>Field


# The next two are the classes' slots. They serve integers without a call, and leave the rest to Struct's own.
cdef PyObject* get_attribute(PyObject* owner, PyObject* name) noexcept:
    cdef PyObject* field = known_class_attribute(owner.ob_type, name)
    cdef uint64_t word
    if likely(is_field(field) and (<Field>field).gives_int and (<Field>field).end <= (<Struct>owner).size):
        word = read_integer((<Struct>owner).ptr + (<Field>field).offset, (<Field>field).size, (<Field>field).is_signed)
        return signed_int(<long>word) if (<Field>field).is_signed else unsigned_int(word)
    return (<Slots*>Struct).tp_getattro(owner, name)


cdef int set_attribute(PyObject* owner, PyObject* name, PyObject* value) noexcept:
    cdef PyObject* field = known_class_attribute(owner.ob_type, name)
    cdef uint64_t word = 0
    if likely(
        is_field(field) and (<Field>field).takes_int and (<Field>field).end <= (<Struct>owner).size
        and not (<Struct>owner).is_readonly and value != NULL and quick_word(value, &(<Field>field).range, &word)
    ):
        write_integer((<Struct>owner).ptr + (<Field>field).offset, (<Field>field).size, word)
        return 0
    return (<Slots*>Struct).tp_setattro(owner, name, value)


cdef Spares spare_structs


cdef inline Struct new_struct(object cls):
    """An instance with no memory yet."""
    cdef PyObject* spare = take_spare(&spare_structs, <PyObject*>cls)
    if spare == NULL:
        return <Struct>new_instance(cls, ())
    PyObject_GC_Track(spare)
    return <Struct>take_reference(spare)


cdef object construct_struct(object cls, PyObject** args, size_t count, PyObject* names):
    cdef StructType ctype = <StructType?>ctype_of(<PyTypeObject*>cls)
    cdef Py_ssize_t index
    if PyVectorcall_NARGS(count) or (names != NULL and ctype.lists):
        return construct_slowly(cls, args, count, names)
    result = ctype.start(new_struct(cls))
    if names != NULL:
        for index, name in enumerate(<tuple>names):
            if name not in ctype.fields:
                return construct_slowly(cls, args, count, names)
            setattr(result, name, <object>args[index])
    return result


cdef void free_struct(PyObject* dead) noexcept:
    """It must not count a reference to the dead object."""
    cdef PyTypeObject* cls = dead.ob_type
    PyObject_GC_UnTrack(dead)
    if (<Struct>dead).kept is not None and (<Struct>dead).allocation == NULL:
        clear_pointers((<Struct>dead).kept, (<Struct>dead).ptr, (<Struct>dead).size)
    (<Struct>dead).root = (<Struct>dead).kept = None
    (<Struct>dead).ptr, (<Struct>dead).size, (<Struct>dead).is_readonly = NULL, 0, False
    release_memory(dead)
    if <void*>cls.tp_dealloc != <void*>free_struct or not keep_spare(&spare_structs, dead):  # a subclass is larger
        Py_XDECREF(<PyObject*>(<Struct>dead).root)
        Py_XDECREF(<PyObject*>(<Struct>dead).kept)
        cls.tp_free(dead)
    Py_XDECREF(<PyObject*>cls)


cdef int traverse_struct(PyObject* value, visitproc visit, void* argument) noexcept:
    """Python leaves it to the nearest class that was made at run time to visit an instance's class."""
    return visit(<PyObject*>value.ob_type, argument) or (<Slots*>Struct).tp_traverse(value, visit, argument)


@cython.final
cdef class StructType(CType):
    """Makes the class `cls` too. With `base`, that class is a typedef of the base's; otherwise it extends `root`."""

    def __init__(self, str module, str name, Py_ssize_t size, Py_ssize_t align, StructType base=None, root=Struct):
        self.size, self.align, self.holds_pointers, self.is_struct = size, align, True, True
        full_name, parent = f"{module}.{name}".encode(), root if base is None else base.cls
        self.cls = make_subclass(full_name, parent, <void*>free_struct, <void*>get_attribute, <void*>set_attribute)
        (<Slots*>self.cls).tp_traverse = traverse_struct
        self.cls._ctype = self
        set_constructor(self.cls, construct_struct)
        self.family = self.cls if base is None else base.family
        self.fields = {} if base is None else base.fields
        self.lists = [] if base is None else base.lists
        self.ones = [] if base is None else base.ones
        self.members = {} if base is None else base.members

    def move_to(self, str module):
        """Changes the module that the class says it is of, to Python and to C."""
        name = f"{module}.{self.cls.__name__}".encode()
        Py_INCREF(name)
        self.cls.__module__ = module
        (<PyTypeObject*>self.cls).tp_name = name

    def start_at_one(self, offsets):
        """Makes the integers at these offsets 1 in a new instance."""
        self.ones.extend(offsets)

    def choose_by_type(self, members):
        """Names the member of a union that each value of the field `type` stands for, where that has arrays."""
        self.members.update(members)

    def add_field(self, str name, Py_ssize_t offset, CType ctype):
        field = self.fields[name] = Field(name, offset, ctype)
        setattr(self.cls, name, field)
        if isinstance(ctype, ListType):
            self.lists.append(field)

    cdef bint is_plain(self):
        """Whether an instance is known to keep nothing alive."""
        return self.fields and not any([(<Field>field).ctype.holds_pointers for field in self.fields.values()])

    cdef Struct create(self):
        cdef Struct result = new_struct(self.cls)
        result.allocate(self.size, self.align)
        return result

    cdef Struct start(self, Struct value):
        """Gives an instance its memory and its first values."""
        value.allocate(self.size, self.align)
        for offset in self.ones:
            value.ptr[<Py_ssize_t>offset] = 1
        return value

    cdef Struct accept(self, object value):
        """Checks a value before C reads it: its class, and that no count runs past its list."""
        cdef Struct struct_ = of_type(self, value)
        cdef PyObject* field
        cdef Py_ssize_t index
        for index in range(len(self.lists)):
            field = PyList_GET_ITEM(self.lists, index)
            if (<char**>(struct_.ptr + (<Field>field).offset))[0] == NULL:
                (<ListType>(<Field>field).ctype).check_null(struct_.ptr + (<Field>field).offset)
        if struct_.kept is not None or struct_.root is not None:
            check_kept_lists(struct_)
        return struct_

    cdef int adopt_lists(self, Struct value) except -1:
        """Replaces the library's arrays, which it may free at any time, with copies of our own."""
        cdef Field field
        for field in self.lists:
            if (<char**>field.locate(value))[0] != NULL:
                setattr(value, field.name, getattr(value, field.name))
        if self.members and (name := self.members.get(value.type)) in self.fields:
            (<StructType?>(<Field>self.fields[name]).ctype).adopt_lists(getattr(value, name))
        return 0

    cdef object store(self, object value, char* at):
        cdef Struct source = of_type(self, value)
        with cython.critical_section(root_of(source)):
            memmove(at, source.ptr, self.size)
            return source.kept_within(source.ptr, self.size)

    cdef object load(self, char* at, Block owner):
        cdef Struct result
        if owner is None:
            result = self.create()
            memcpy(result.ptr, at, self.size)
        else:
            result = new_struct(self.cls)
            result.ptr, result.size, result.root = at, self.size, root_of(owner)
            result.is_readonly = owner.is_readonly
        return result


cdef inline Struct of_type(StructType ctype, object value):
    if not is_instance(<PyObject*>value, <PyTypeObject*>ctype.family) or (<Struct>value).size != ctype.size:
        raise TypeError(f"expected {ctype.cls.__name__}, got {type(value).__name__}")
    return <Struct>value
