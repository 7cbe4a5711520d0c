"""C scalars, handles and pointers: how each is stored in memory and read back."""

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBuffer_FillInfo, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer,
)
from cpython.mem cimport PyMem_Calloc
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.ref cimport Py_XDECREF
from libc.math cimport isfinite
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from cuwire._native.objects cimport (
    PyVectorcall_NARGS, Spares, construct_slowly, ctype_of, has_length, keep_spare, make_subclass,
    set_constructor, take_reference, take_spare,
)

from os import PathLike, fsencode

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(PyObject* value)
    PyObject* _PyObject_New(PyTypeObject* cls) except NULL


class LengthError(ValueError, RuntimeError):
    """A list or buffer is shorter than its count says. It is a RuntimeError too, as in cuda.bindings."""


cdef int label(object error, str where) except -1:
    """Makes an error about a value say where that was."""
    error.args = (f"{where}: {error}",)
    return 0


cdef class Block:
    """Zeroed memory, or a view of some, that keeps alive whatever the pointers inside it point to."""

    def __dealloc__(self):
        release_memory(<PyObject*>self)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.ptr, self.size, self.is_readonly, flags)

    def getPtr(self):
        return <uintptr_t>self.ptr

    cdef int allocate(self, Py_ssize_t size, Py_ssize_t align) except -1:
        cdef uintptr_t slack = align - 1 if align > 8 else 0
        if size + slack <= sizeof(self.small):
            self.allocation = memset(self.small, 0, size + slack)
        else:
            self.allocation = PyMem_Calloc(1, size + slack)
            if self.allocation == NULL:
                raise MemoryError(f"no host memory for {size} bytes")
        self.ptr = <char*>((<uintptr_t>self.allocation + slack) & ~slack)
        self.size = size
        return 0

    cdef int retain(self, char* at, Py_ssize_t size, object keep) except -1:
        """Replaces what a range keeps alive with what CType.store() returned for it."""
        cdef Block root = root_of(self)
        if keep is None and not root.kept:
            return 0
        if root.kept is None:
            root.kept = {}
        elif reference_count(<PyObject*>root.kept) > 1:  # a call in progress holds it
            root.kept = root.kept.copy()
        start = <uintptr_t>at
        if size == 8 and keep is not None and type(keep) is not dict:
            root.kept[start] = keep
            return 0
        outgoing = self.kept_within(at, size)
        for offset in outgoing or ():
            del root.kept[start + offset]
        if type(keep) is dict:
            for offset, item in (<dict>keep).items():
                root.kept[start + offset] = item
        elif keep is not None:
            root.kept[start] = keep
        return 0

    cdef dict kept_within(self, char* at, Py_ssize_t size):
        """What a range keeps alive, by offset."""
        cdef Block root = root_of(self)
        cdef dict found = None
        cdef char* address
        if not root.kept:
            return None
        if size < 8 * len(root.kept):  # so that filling a long array stays linear
            keys = range(<uintptr_t>at, <uintptr_t>at + size, 8)
        else:
            keys = root.kept
        for key in keys:
            address = <char*><uintptr_t>key
            if at <= address < at + size and key in root.kept:
                if found is None:
                    found = {}
                found[address - at] = root.kept[key]
        return found


def scratch(Py_ssize_t size):
    """A new Block of zeros, aligned for any CUDA type."""
    cdef Block block = Block.__new__(Block)
    block.allocate(size, 128)
    return block


@cython.final
@cython.freelist(8)
cdef class Pin:
    """Holds an object's buffer, so that it can neither move nor go away."""

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    def __len__(self):
        return self.view.len


cdef Pin pin(object value):
    cdef Pin result = Pin.__new__(Pin)
    try:
        PyObject_GetBuffer(value, &result.view, PyBUF_ANY_CONTIGUOUS)
    except (BufferError, ValueError):
        raise ValueError(f"expected a contiguous buffer, got a strided {type(value).__name__}") from None
    return result


cdef class Handle:
    """A C handle or integer typedef. getPtr() is the address of the cell that holds its value."""

    def __cinit__(self, init_value=0, _ptr=0):
        cdef HandleType ctype = type(self)._ctype
        self.size, self.is_signed = ctype.size, ctype.is_signed
        self.cell = <char*><uintptr_t>PyNumber_Index(_ptr)
        if self.cell == NULL:
            self.cell = <char*>&self.own
            ctype.store(init_value, self.cell)

    def getPtr(self):
        return <uintptr_t>self.cell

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


cdef class CType:
    """A C type. Arguments, results, fields and array elements all convert through it."""

    cdef object store(self, object value, char* at):
        """Returns what must outlive the stored bytes: None, one object, or a dict of them by offset."""
        raise NotImplementedError

    cdef object load(self, char* at, Block owner):
        """An aggregate comes back as a live view of `owner`, or as a copy without one."""
        raise NotImplementedError

    def write(self, value, uintptr_t address):
        return self.store(value, <char*>address)

    def read(self, uintptr_t address):
        return self.load(<char*>address, None)


cdef class IntegerType(CType):
    def __init__(self, str name, int size, bint is_signed):
        self.name, self.size, self.align, self.is_signed = name, size, size, is_signed
        self.is_integer, self.gives_int = True, type(self) is IntegerType
        self.range.high = <uint64_t>-1 >> (64 - 8 * size + is_signed)
        self.range.low = -<int64_t>self.range.high - 1 if is_signed else 0

    cdef int convert(self, object value, uint64_t* word) except -1:
        if not PyIndex_Check(value):
            raise TypeError(f"expected {self.name}, got {type(value).__name__}")
        number = PyNumber_Index(value)
        if quick_word(<PyObject*>number, &self.range, word):
            return 0
        if not self.range.low <= number <= <object>self.range.high:
            raise OverflowError(f"{number:d} is out of range for {self.name} ({self.range.low} to {self.range.high})")
        word[0] = <uint64_t><int64_t>number if number < 0 else <uint64_t>number
        return 0

    cdef object store(self, object value, char* at):
        cdef uint64_t word = 0
        to_word(self, value, &word)
        write_integer(at, self.size, word)

    cdef object load(self, char* at, Block owner):
        return as_int(read_integer(at, self.size, self.is_signed), self.is_signed)


cdef class BoolType(IntegerType):
    def __init__(self):
        IntegerType.__init__(self, "bool", 1, False)
        self.range.high = 1

    cdef int convert(self, object value, uint64_t* word) except -1:
        if getattr(value, "shape", None) == () and getattr(value, "dtype", None) == bool:
            value = bool(value)  # NumPy's has no __index__
        return IntegerType.convert(self, value, word)

    cdef object load(self, char* at, Block owner):
        return at[0] != 0


cdef class EnumType(IntegerType):
    """Takes any 32-bit integer. `unknown(value)` makes the member for a value that `members` lacks."""

    def __init__(self, str name, bint is_signed, unknown):
        IntegerType.__init__(self, name, 4, is_signed)
        self.range.low, self.range.high = -0x80000000LL, 0xFFFFFFFFULL
        self.members, self.unknown = {}, unknown

    cdef object load(self, char* at, Block owner):
        value = as_int(read_integer(at, 4, self.is_signed), self.is_signed)
        member = self.members.get(value)
        if member is None:
            member = self.members[value] = self.unknown(value)
        return member


cdef class HandleType(IntegerType):
    """Makes the class `cls` too."""

    def __init__(self, str module, str name, int size, bint is_signed, bint is_pointer, base=Handle):
        IntegerType.__init__(self, name, size, is_signed)
        self.is_pointer, self.range.takes_none = is_pointer, True
        self.cls = make_subclass(f"{module}.{name}".encode(), base, <void*>free_handle, NULL, NULL)
        self.cls._ctype = self
        set_constructor(self.cls, construct_handle)

    cdef int convert(self, object value, uint64_t* word) except -1:
        if isinstance(value, Block):
            pass  # a record's int() is its address, which is never the handle that was meant
        elif not PyIndex_Check(value) and hasattr(value, "__int__") and not hasattr(value, "__float__"):
            value = int(value)  # some of cuda.bindings' own handles have no __index__
        return IntegerType.convert(self, value, word)

    cdef object load(self, char* at, Block owner):
        return new_handle(self, read_integer(at, self.size, False))


cdef class PlainHandleType(HandleType):
    """A pointer that comes back as an int."""

    def __init__(self, str name):
        IntegerType.__init__(self, name, 8, False)
        self.range.takes_none = self.gives_int = True

    cdef object load(self, char* at, Block owner):
        return (<uintptr_t*>at)[0]


cdef class FloatType(CType):
    def __init__(self, int size):
        self.size = self.align = size

    cdef object store(self, object value, char* at):
        # NumPy's complex scalars have a __float__ that drops the imaginary part.
        cdef bint is_usual = type(value) is float or type(value) is int
        if not is_usual and (not hasattr(value, "__float__") or hasattr(value, "__complex__")):
            raise TypeError(f"expected a real number, got {type(value).__name__}")
        cdef double number = value
        if self.size == 8:
            (<double*>at)[0] = number
        elif isfinite(number) and not isfinite(<float>number):
            raise OverflowError(f"{value} is out of range for float")
        else:
            (<float*>at)[0] = <float>number

    cdef object load(self, char* at, Block owner):
        return (<double*>at)[0] if self.size == 8 else (<float*>at)[0]


# An address given as a number or a handle, never as a buffer.
cdef IntegerType address_type = HandleType(__name__, "address", 8, False, True)
ADDRESS = address_type


cdef class AddressType(CType):
    """void*: None, an address or a contiguous buffer. With `takes_text`, a str as well."""

    def __init__(self, bint takes_text=False):
        self.size = self.align = 8
        self.holds_pointers, self.takes_text = True, takes_text

    cdef object store(self, object value, char* at):
        cdef Pin held
        cdef uint64_t word = 0
        if quick_word(<PyObject*>value, &address_type.range, &word):
            (<uint64_t*>at)[0] = word
            return None
        if self.takes_text and isinstance(value, str):
            value = value.encode()
        # A NumPy integer has a buffer too, but stands for its value.
        if PyObject_CheckBuffer(value) and (has_length(value) or not PyIndex_Check(value)):
            held = pin(value)
            (<void**>at)[0] = held.view.buf
            return held
        if not PyIndex_Check(value) and not hasattr(value, "getPtr"):
            raise TypeError(f"expected None, an address or a contiguous buffer, got {type(value).__name__}")
        to_word(address_type, value, <uint64_t*>at)

    cdef object load(self, char* at, Block owner):
        return (<uintptr_t*>at)[0]


cdef class TextType(CType):
    """const char*. With `decodes`, results are str and not bytes. With `takes_address`, an int is one."""

    cdef bint nullable, decodes, takes_address

    def __init__(self, bint nullable=False, bint decodes=False, bint takes_address=False):
        self.takes_address = takes_address
        self.size = self.align = 8
        self.holds_pointers, self.nullable, self.decodes = True, nullable, decodes

    cdef object store(self, object value, char* at):
        if value is None and self.nullable:
            (<char**>at)[0] = NULL
            return None
        if self.takes_address and PyIndex_Check(value):
            to_word(address_type, value, <uint64_t*>at)
            return None
        if not isinstance(value, bytes) and isinstance(value, (str, PathLike)):
            value = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else fsencode(value)
            if b"\0" in value.rstrip(b"\0"):
                raise ValueError("the text has a NUL character, where C would cut it off")
        elif isinstance(value, bytearray):
            value = bytes(value)
        elif not isinstance(value, bytes):
            raise TypeError(f"expected bytes or str, got {type(value).__name__}")
        (<char**>at)[0] = <bytes>value
        return value

    cdef object load(self, char* at, Block owner):
        cdef char* text = (<char**>at)[0]
        if text == NULL:
            return "" if self.decodes else None
        return text.decode("utf-8", "replace") if self.decodes else <bytes>text


cdef class AdaptedType(CType):
    """Passes each value through `adapt` before `inner` stores it."""

    cdef CType inner
    cdef object adapt

    def __init__(self, CType inner not None, adapt):
        self.size, self.align, self.holds_pointers = inner.size, inner.align, inner.holds_pointers
        self.inner, self.adapt = inner, adapt

    cdef object store(self, object value, char* at):
        return self.inner.store(self.adapt(value), at)

    cdef object load(self, char* at, Block owner):
        return self.inner.load(at, owner)
