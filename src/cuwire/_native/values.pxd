from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.ref cimport PyObject
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "objects.h":
    bint read_small_int(object value, int64_t* number)
    PyObject* allocate_instance(PyObject* cls) except NULL
    object take_reference(PyObject* new)


cdef class Block:
    cdef char* ptr
    cdef Py_ssize_t size
    cdef void* allocation
    cdef Block root
    cdef dict kept
    cdef bint is_readonly

    cdef int allocate(self, Py_ssize_t size, Py_ssize_t align) except -1
    cdef int retain(self, char* at, Py_ssize_t size, object keep) except -1
    cdef dict kept_within(self, char* at, Py_ssize_t size)


cdef class Pin:
    cdef Py_buffer view


cdef class Handle:
    cdef uint64_t own
    cdef char* cell
    cdef uint8_t size
    cdef bint is_signed


cdef class CType:
    cdef readonly Py_ssize_t size, align
    cdef bint holds_pointers

    cdef object store(self, object value, char* at)
    cdef object load(self, char* at, Block owner)


cdef class IntegerType(CType):
    cdef readonly str name
    cdef bint is_signed
    cdef int64_t low
    cdef uint64_t high

    cdef int convert(self, object value, uint64_t* word) except -1


cdef class EnumType(IntegerType):
    cdef dict members
    cdef object unknown


cdef class HandleType(IntegerType):
    cdef readonly object cls
    cdef bint is_pointer


cdef class AddressType(CType):
    cdef bint takes_text


cdef Pin pin(object value)


cdef inline Block root_of(Block block):
    return block if block.root is None else block.root


cdef inline uint64_t read_integer(const char* at, Py_ssize_t size, bint is_signed) noexcept:
    if size == 8:
        return (<uint64_t*>at)[0]
    if size == 4:
        return <uint64_t>(<int32_t*>at)[0] if is_signed else (<uint32_t*>at)[0]
    if size == 2:
        return <uint64_t>(<int16_t*>at)[0] if is_signed else (<uint16_t*>at)[0]
    return <uint64_t>(<int8_t*>at)[0] if is_signed else (<uint8_t*>at)[0]


cdef inline void write_integer(char* at, Py_ssize_t size, uint64_t word) noexcept:
    if size == 8:
        (<uint64_t*>at)[0] = word
    elif size == 4:
        (<uint32_t*>at)[0] = <uint32_t>word
    elif size == 2:
        (<uint16_t*>at)[0] = <uint16_t>word
    else:
        (<uint8_t*>at)[0] = <uint8_t>word


cdef inline uint64_t handle_value(Handle handle) noexcept:
    return read_integer(handle.cell, handle.size, handle.is_signed)


cdef inline PyObject* new_handle(HandleType ctype, uint64_t value) except NULL:
    """A new reference. Plain pointers keep Cython from counting references, which would double the cost."""
    cdef PyObject* handle = allocate_instance(<PyObject*>ctype.cls)
    (<Handle>handle).own, (<Handle>handle).cell = value, <char*>&(<Handle>handle).own
    (<Handle>handle).size, (<Handle>handle).is_signed = ctype.size, ctype.is_signed
    return handle


cdef inline bint read_int(object value, int64_t* number) noexcept:
    """False if an int does not fit."""
    cdef int overflow = 0
    if not read_small_int(value, number):
        number[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow


cdef inline bint quick_word(object value, int64_t low, uint64_t high, uint64_t* word) noexcept:
    """Converts the usual ints and handles. False leaves the value to IntegerType.convert()."""
    cdef int64_t number = 0
    if PyLong_Check(value):
        if not read_int(value, &number):
            return False
    elif isinstance(value, Handle):
        number, low = <int64_t>handle_value(<Handle>value), 0
    else:
        return False
    word[0] = <uint64_t>number
    return number >= low and (number <= 0 or <uint64_t>number <= high)


cdef inline int to_word(IntegerType ctype, object value, uint64_t* word) except -1:
    """Converts a value to a register's worth of bits."""
    return 0 if quick_word(value, ctype.low, ctype.high, word) else ctype.convert(value, word)
