"""The `kernelParams` of the driver's launch calls, in the forms that cuda.bindings takes."""

from cpython.buffer cimport PyObject_CheckBuffer
from cpython.long cimport PyLong_Check
from libc.stdint cimport uintptr_t

from cuwire._engine.values cimport AddressType, Block, CType, Handle, Pin, label, pin

from cuwire._engine.values import EnumType

cdef CType ENUM = EnumType("an enum", True, None)


cdef class KernelParamsType(AddressType):
    """void**: what void* takes, or (values, ctypes types). lookup(ctypes type, is_strict) gives a CType."""

    cdef dict known
    cdef object lookup

    def __init__(self, lookup, bint is_strict=False):
        AddressType.__init__(self, False, is_strict)
        self.known, self.lookup = {}, lookup

    def strict(self):
        return KernelParamsType(self.lookup, True)

    cdef object store(self, object value, char* at):
        if not isinstance(value, (tuple, list)):
            return AddressType.store(self, value, at)
        cdef tuple pair = tuple(value)
        if len(pair) != 2 or not isinstance(pair[0], (tuple, list)) or not isinstance(pair[1], (tuple, list)):
            raise TypeError("expected a pair of tuples, (values, ctypes types)")
        cdef tuple values = tuple(pair[0]), types = tuple(pair[1])
        cdef Py_ssize_t index = 0, count = len(values)
        if len(types) != count:
            raise ValueError(f"got {count} values and {len(types)} types")

        # The pointers, a null that ends them, then a cell for each scalar.
        cdef Block block = Block.__new__(Block)
        block.allocate((2 * count + 1) * 8, 8)
        cdef char** pointers = <char**>block.ptr
        try:
            for index in range(count):
                pointers[index] = <char*>(pointers + count + 1 + index)
                keep = self.place(values[index], types[index], pointers + index)
                if keep is not None:
                    if block.kept is None:
                        block.kept = {}
                    block.kept[<uintptr_t>(pointers + index)] = keep
        except (TypeError, ValueError, OverflowError) as error:
            label(error, f"value {index}")
            raise
        (<char**>at)[0] = block.ptr
        return block

    cdef object place(self, object value, object ctype, char** pointer):
        """Fills the cell at pointer[0], or points it at the value's own memory."""
        cdef Pin held
        if isinstance(value, Handle) and ctype is None:
            pointer[0] = (<Handle>value).cell
            return value
        if isinstance(value, Handle) and value._is_view and getattr(ctype, "_type_", None) == "P":
            (<char**>pointer[0])[0] = (<Handle>value).cell  # as a struct does, it stands for the address that it views
            return value
        if isinstance(value, Block) and getattr(ctype, "_type_", None) == "P":
            (<char**>pointer[0])[0] = (<Block>value).ptr  # a struct given as c_void_p stands for its address
            return value
        if not PyLong_Check(value) and PyObject_CheckBuffer(value):
            if self.is_raw(value, ctype):
                held = pin(value)
                pointer[0] = <char*>held.view.buf
                return held
            value = getattr(value, "value", value)  # a ctypes scalar of another type
        if ctype is not None:
            scalar = self.known.get(ctype)
            if scalar is None:
                scalar = self.known.setdefault(ctype, self.lookup(ctype, self.is_strict))
            return (<CType?>scalar).store(value, pointer[0])
        if hasattr(value, "getPtr"):
            pointer[0] = <char*><uintptr_t>value.getPtr()
            return value
        if hasattr(type(value), "__members__"):
            return ENUM.store(value.value, pointer[0])
        raise TypeError(f"a {type(value).__name__} needs a ctypes type; None is for handles, structs and enums")

    cdef bint is_raw(self, object value, object ctype) except -1:
        """Whether a value with a buffer is already in its C form."""
        if ctype is None:
            return getattr(value, "ndim", 0) == 0 or hasattr(value, "dtype") and value.dtype.names is not None
        return isinstance(value, Block) or isinstance(ctype, type) and isinstance(value, ctype)
