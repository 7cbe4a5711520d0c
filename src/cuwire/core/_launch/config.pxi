# Part of launch.pyx: the shape of a launch, and the checks on it.

from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.number cimport PyIndex_Check, PyNumber_Index

from cuwire._engine.objects cimport blank_instance, construct_slowly, set_constructor
from cuwire._engine.values cimport is_number

cdef struct Shape:
    unsigned int grid[3]
    unsigned int block[3]
    unsigned int shared_bytes


# CUlaunchConfig
cdef struct Extended:
    Shape shape
    uint64_t stream
    void* attributes
    unsigned int attribute_count

cdef object GRID = intern("grid"), BLOCK = intern("block"), SHMEM_SIZE = intern("shmem_size")


class ShapeError(ValueError, TypeError):
    """A grid or block of the wrong type. It is a ValueError too, as in cuda.core."""


# What passes for an integer. The brackets take no more, and a LaunchConfig takes what cuda.core's does.
cdef enum Taking:
    INTEGERS, BOOLS, ANY_NUMBER


cdef object as_integer(object value, str what, Taking taking):
    if PyIndex_Check(value) and (taking != INTEGERS or not isinstance(value, bool)):
        return PyNumber_Index(value)
    if taking == ANY_NUMBER and is_number(value):
        return int(value)
    hint = " (divide with //, not /)" if isinstance(value, float) else ""
    raise ShapeError(f"{what} takes integers, got {type(value).__name__} {value!r}{hint}")


cdef inline long long read_count(object value, long long least, str what, Taking taking) except -1:
    cdef int overflow = 0
    if not PyLong_CheckExact(value):
        value = as_integer(value, what, taking)
    cdef long long number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow or not least <= number <= INT_MAX:
        raise ValueError(f"{what} must be from {least} to {INT_MAX}, got {value}")
    return number


cdef int read_dimensions(object value, unsigned int* out, str what, Taking taking) except -1:
    cdef int axis
    out[1] = out[2] = 1
    if PyLong_CheckExact(value) or not (isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) == 1):
        out[0] = read_count(value, 1, what, taking)
    elif 1 <= len(value) <= 3:
        for axis in range(len(value)):
            out[axis] = read_count(value[axis], 1, what, taking)
    else:
        raise ValueError(f"{what} takes 1 to 3 dimensions, got {len(value)}")
    return 0


cdef inline bint read_two_ints(PyObject** values, Shape* shape) noexcept:
    """The usual grid and block. False for any others."""
    cdef int64_t grid = 0, block = 0
    if not (PyLong_CheckExact(<object>values[0]) and PyLong_CheckExact(<object>values[1])):
        return False
    if not (read_small_int(values[0], &grid) and read_small_int(values[1], &block)):
        return False
    shape.grid[0], shape.block[0], shape.shared_bytes = grid, block, 0
    shape.grid[1] = shape.grid[2] = shape.block[1] = shape.block[2] = 1
    return 1 <= grid <= INT_MAX and 1 <= block <= INT_MAX


cdef unsigned int read_shared_bytes(object value, str what, Taking taking) except? 1:
    return 0 if value is None else read_count(value, 0, what, taking)


def dimensions(value, str what):
    """An integer, or a sequence of up to three, as (x, y, z)."""
    cdef unsigned int out[3]
    read_dimensions(value, out, what, BOOLS)
    return out[0], out[1], out[2]


cdef int read_shape(Shape* shape, object grid, object block, object shmem_size) except -1:
    read_dimensions(grid, shape.grid, "LaunchConfig.grid", BOOLS)
    read_dimensions(block, shape.block, "LaunchConfig.block", BOOLS)
    shape.shared_bytes = read_shared_bytes(shmem_size, "LaunchConfig.shmem_size", ANY_NUMBER)
    return 0


cdef class Accepted:
    """A CUlaunchConfig whose attributes have been checked for a context, so that later launches need no Python."""

    cdef Extended config
    cdef unsigned int cluster[3]
    cdef uint64_t context_id
    cdef object owner, extras

    def __cinit__(self, config, extras, tuple cluster, uint64_t context_id):
        self.config = (<Extended*><uint64_t>config.getPtr())[0]
        self.owner, self.extras, self.cluster, self.context_id = config, extras, cluster, context_id


cdef class LaunchConfigBase:
    """`_extras` is None unless a launch needs attributes. It is replaced, never changed, which outdates `_accepted`."""

    cdef Shape shape
    cdef public dict _extras
    cdef public Accepted _accepted

    @classmethod
    def _construct_natively(cls):
        """Makes calls of this class skip __init__() where they can."""
        set_constructor(cls, make_config)

    def _set_shape(self, grid, block, shmem_size):
        read_shape(&self.shape, grid, block, shmem_size)

    @property
    def grid(self):
        return self.shape.grid[0], self.shape.grid[1], self.shape.grid[2]

    @grid.setter
    def grid(self, value):
        cdef unsigned int checked[3]
        read_dimensions(value, checked, "LaunchConfig.grid", ANY_NUMBER)
        self.shape.grid = checked

    @property
    def block(self):
        return self.shape.block[0], self.shape.block[1], self.shape.block[2]

    @block.setter
    def block(self, value):
        cdef unsigned int checked[3]
        read_dimensions(value, checked, "LaunchConfig.block", ANY_NUMBER)
        self.shape.block = checked

    @property
    def shmem_size(self):
        return self.shape.shared_bytes

    @shmem_size.setter
    def shmem_size(self, value):
        self.shape.shared_bytes = read_shared_bytes(value, "LaunchConfig.shmem_size", ANY_NUMBER)


cdef object make_config(object cls, PyObject** args, size_t count_and_flag, PyObject* keywords):
    """Does without __init__() when given only grid, block and shmem_size, by the interned names of a usual call."""
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(count_and_flag)
    if count or keywords == NULL:
        return construct_slowly(cls, args, count_and_flag, keywords)
    grid = block = shmem_size = None
    for index in range(len(<tuple>keywords)):
        name = (<tuple>keywords)[index]
        if name is GRID:
            grid = <object>args[index]
        elif name is BLOCK:
            block = <object>args[index]
        elif name is SHMEM_SIZE:
            shmem_size = <object>args[index]
        else:
            return construct_slowly(cls, args, count_and_flag, keywords)
    config = blank_instance(cls, LaunchConfigBase, ())
    read_shape(&(<LaunchConfigBase>config).shape, grid, block, shmem_size)
    return config
