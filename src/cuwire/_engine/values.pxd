cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from cuwire._engine.objects cimport is_instance, is_int, likely, read_small_int, unlikely


cdef class Block:
    cdef char* ptr
    cdef Py_ssize_t size
    cdef void* allocation
    cdef Block root
    cdef dict kept  # by address. Without the GIL, the lock of the root guards it and the pointers that it stands for
    cdef bint is_readonly
    cdef uint64_t small[16]  # the allocation, where it fits

    cdef int allocate(self, Py_ssize_t size, Py_ssize_t align) except -1
    cdef int assign(self, char* at, CType ctype, object value) except -1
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
    cdef bint holds_pointers, is_integer, is_struct

    cdef object store(self, object value, char* at)
    cdef object load(self, char* at, Block owner)


# The values that an integer type takes.
cdef struct Range:
    int64_t low
    uint64_t high
    bint takes_none  # as 0


cdef class IntegerType(CType):
    cdef readonly str name
    cdef bint is_signed
    cdef bint gives_int  # and neither a subclass of it nor a handle
    cdef Range range

    cdef int convert(self, object value, uint64_t* word) except -1


cdef class EnumType(IntegerType):
    cdef dict members
    cdef object unknown


cdef class HandleType(IntegerType):
    cdef readonly object cls
    cdef bint is_pointer


cdef class AddressType(CType):
    cdef bint takes_text, is_strict


cdef bint is_number(object value) except -1
cdef void clear_pointers(dict kept, char* start, Py_ssize_t size) noexcept
cpdef object truncated(str name, object value)
cdef Pin pin(object value)
cdef int label(object error, str where) except -1


cdef inline Block root_of(Block block):
    return block if block.root is None else block.root


cdef inline object kept_by(Block block):
    """For a call to hold, as another thread may assign to a field while it runs. See Block.retain()."""
    cdef PyObject* root = <PyObject*>block if block.root is None else <PyObject*>block.root
    if (<Block>root).kept is None:
        return None
    with cython.critical_section(<Block>root):
        return (<Block>root).kept


cdef inline void release_memory(PyObject* block) noexcept:
    if (<Block>block).allocation != NULL and (<Block>block).allocation != <void*>(<Block>block).small:
        PyMem_Free((<Block>block).allocation)
    (<Block>block).allocation = NULL


cdef inline uint64_t read_integer(const char* at, Py_ssize_t size, bint is_signed) noexcept:
    if likely(size == 8):
        return (<uint64_t*>at)[0]
    if likely(size == 4):
        return <uint64_t>(<int32_t*>at)[0] if is_signed else (<uint32_t*>at)[0]
    if size == 2:
        return <uint64_t>(<int16_t*>at)[0] if is_signed else (<uint16_t*>at)[0]
    return <uint64_t>(<int8_t*>at)[0] if is_signed else (<uint8_t*>at)[0]


cdef inline void write_integer(char* at, Py_ssize_t size, uint64_t word) noexcept:
    if likely(size == 8):
        (<uint64_t*>at)[0] = word
    elif likely(size == 4):
        (<uint32_t*>at)[0] = <uint32_t>word
    elif size == 2:
        (<uint16_t*>at)[0] = <uint16_t>word
    else:
        (<uint8_t*>at)[0] = <uint8_t>word


cdef inline uint64_t handle_value(Handle handle) noexcept:
    return read_integer(handle.cell, handle.size, handle.is_signed)


cdef inline bint read_int(object value, int64_t* number) noexcept:
    """False if an int does not fit."""
    cdef int overflow = 0
    if not read_small_int(<PyObject*>value, number):
        number[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow


cdef inline bint quick_word(PyObject* value, Range* allowed, uint64_t* word) noexcept:
    """Converts the usual ints and handles, and runs no Python. False leaves the value to IntegerType.convert()."""
    cdef int64_t number = 0
    if is_int(value):
        if not read_small_int(value, &number):
            return False
        if unlikely(number < 0):
            word[0] = <uint64_t>number
            return number >= allowed.low
    elif likely(value.ob_type.tp_base == <PyTypeObject*>Handle) or is_instance(value, <PyTypeObject*>Handle):
        number = <int64_t>read_integer((<Handle>value).cell, (<Handle>value).size, (<Handle>value).is_signed)
    elif value != <PyObject*>None or not allowed.takes_none:
        return False
    word[0] = <uint64_t>number
    return likely(number >= 0 and <uint64_t>number <= allowed.high)


cdef inline int to_word(IntegerType ctype, object value, uint64_t* word) except -1:
    """Converts a value to a register's worth of bits."""
    return 0 if quick_word(<PyObject*>value, &ctype.range, word) else ctype.convert(value, word)


cdef inline object as_int(uint64_t word, bint is_signed):
    if is_signed:
        return <int64_t>word
    return word
