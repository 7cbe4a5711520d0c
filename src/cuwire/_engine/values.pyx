"""C scalars, handles and pointers: how each is stored in memory and read back."""

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBuffer_FillInfo, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer,
)
from cpython.mem cimport PyMem_Calloc
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.object cimport Py_TYPE
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from libc.math cimport isfinite
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

from cuwire._engine.objects cimport (
    PyVectorcall_NARGS, Spares, construct_slowly, ctype_of, has_length, is_unshared, keep_spare, make_subclass,
    pause_collector, resume_collector, set_constructor, start_export, take_reference, take_spare,
)

from os import PathLike, fsencode

# Not modules of their own, as each would add to the time of every import.
include "blocks.pxi"
include "handles.pxi"


class LengthError(ValueError, RuntimeError):
    """A list or buffer is shorter than its count says. It is a RuntimeError too, as in cuda.bindings."""


cdef int label(object error, str where) except -1:
    """Makes an error about a value say where that was."""
    if isinstance(error, UnicodeEncodeError):  # which makes its message from its attributes
        error.reason = f"{error.reason}, in {where}"
    else:
        error.args = (f"{where}: {error}",)
    return 0


cdef bint is_complex(object value) except -1:
    """NumPy's complex scalars have a __float__ and an __int__, which drop the imaginary part."""
    return isinstance(value, complex) or getattr(getattr(value, "dtype", None), "kind", None) == "c"


cdef bint is_number(object value) except -1:
    """A record's int() is its address, which is never the number that was meant."""
    if PyIndex_Check(value):
        return True
    return hasattr(value, "__int__") and not isinstance(value, Block) and not is_complex(value)


cpdef object truncated(str name, object value):
    """A number as C takes it for an integer. Sizes often come from a division, as in (n + 255) / 256."""
    if type(value) is int:
        return value
    if not is_number(value):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    return PyNumber_Index(value) if PyIndex_Check(value) else int(value)


cdef class CType:
    """A C type. Arguments, results, fields and array elements all convert through it."""

    cdef object store(self, object value, char* at):
        """Returns what must outlive the stored bytes: None, one object, or a dict of them by offset.

        A value that is refused leaves the bytes as they were.
        """
        raise NotImplementedError

    cdef object load(self, char* at, Block owner):
        """An aggregate comes back as a live view of `owner`, or as a copy without one."""
        raise NotImplementedError

    def strict(self):
        """The same type for `checked`, which changes no number to make it fit."""
        return self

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
        if not is_number(value):
            raise TypeError(f"expected {self.name}, got {type(value).__name__}")
        number = PyNumber_Index(value) if PyIndex_Check(value) else int(value)
        if quick_word(<PyObject*>number, &self.range, word):
            return 0
        if not self.range.low <= number <= <object>self.range.high:
            shown = f"{number:d}" if number.bit_length() <= 256 else f"an int of {number.bit_length()} bits"
            raise OverflowError(f"{shown} is out of range for {self.name} ({self.range.low} to {self.range.high})")
        word[0] = <uint64_t><int64_t>number if number < 0 else <uint64_t>number
        return 0

    cdef object store(self, object value, char* at):
        cdef uint64_t word = 0
        to_word(self, value, &word)
        write_integer(at, self.size, word)

    cdef object load(self, char* at, Block owner):
        return as_int(read_integer(at, self.size, self.is_signed), self.is_signed)

    def strict(self):
        return StrictType(self)


@cython.final
cdef class StrictType(IntegerType):
    """Refuses what `inner` would truncate."""

    cdef IntegerType inner

    def __init__(self, IntegerType inner not None):
        IntegerType.__init__(self, inner.name, inner.size, inner.is_signed)
        self.inner, self.range = inner, inner.range

    cdef int convert(self, object value, uint64_t* word) except -1:
        cdef bint is_flag = type(self.inner) is BoolType and getattr(value, "dtype", None) == bool  # NumPy's
        # Some of cuda.bindings' own handles have an __int__ and no __index__.
        if not PyIndex_Check(value) and hasattr(value, "__float__") and not is_flag:
            raise TypeError(f"expected {self.name}, got {type(value).__name__}")
        return self.inner.convert(value, word)

    cdef object load(self, char* at, Block owner):
        return self.inner.load(at, owner)


@cython.final
cdef class WrappingType(IntegerType):
    """An unsigned integer that takes any other modulo its range, as in C."""

    cdef int convert(self, object value, uint64_t* word) except -1:
        if PyIndex_Check(value):
            value = PyNumber_Index(value) & self.range.high
        return IntegerType.convert(self, value, word)


cdef class BoolType(IntegerType):
    def __init__(self):
        IntegerType.__init__(self, "bool", 1, False)
        self.range.high = 1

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
            member = self.unknown(value)
            if len(self.members) < 1024:  # junk, as in the wrong member of a union, must not pile up
                return self.members.setdefault(value, member)
        return member


cdef class HandleType(IntegerType):
    """Makes the class `cls` too."""

    def __init__(self, str module, str name, int size, bint is_signed, bint is_pointer, base=Handle):
        IntegerType.__init__(self, name, size, is_signed)
        self.is_pointer, self.range.takes_none = is_pointer, True
        self.cls = make_subclass(f"{module}.{name}".encode(), base, <void*>free_handle, NULL, NULL)
        self.cls._ctype = self
        set_constructor(self.cls, construct_handle)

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
    cdef bint is_strict

    def __init__(self, int size, bint is_strict=False):
        self.size, self.align, self.is_strict = size, size, is_strict

    def strict(self):
        return FloatType(self.size, True)

    cdef object store(self, object value, char* at):
        cdef bint is_usual = type(value) is float or type(value) is int
        if not is_usual and (not hasattr(value, "__float__") or is_complex(value)):
            raise TypeError(f"expected a real number, got {type(value).__name__}")
        cdef double number = value
        if self.size == 8:
            (<double*>at)[0] = number
        elif self.is_strict and isfinite(number) and not isfinite(<float>number):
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

    def __init__(self, bint takes_text=False, bint is_strict=False):
        self.size = self.align = 8
        self.holds_pointers, self.takes_text, self.is_strict = True, takes_text, is_strict

    def strict(self):
        return AddressType(self.takes_text, True)

    cdef object store(self, object value, char* at):
        cdef Pin held
        cdef uint64_t word = 0
        if quick_word(<PyObject*>value, &address_type.range, &word):
            (<uint64_t*>at)[0] = word
            return None
        if self.takes_text and isinstance(value, str):
            value = value.encode()
        elif isinstance(value, float) and not self.is_strict:
            value = int(value)
        # A NumPy integer has a buffer too, but stands for its value.
        if PyObject_CheckBuffer(value) and (has_length(value) or not PyIndex_Check(value)):
            held = pin(value)
            (<void**>at)[0] = held.view.buf
            return held
        if not PyIndex_Check(value) and not hasattr(value, "getPtr"):
            raise TypeError(f"expected None, an address or a contiguous buffer, got {type(value).__name__}")
        return address_type.store(value, at)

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
            return address_type.store(value, at)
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
