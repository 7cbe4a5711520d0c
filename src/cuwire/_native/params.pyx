"""The kinds of parameter that are common enough to be native. `Custom` hands the others to Python."""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint32_t, uintptr_t
from libc.string cimport memcpy

from cuwire._native.structs cimport Items, Struct, StructType, as_list, pack_items
from cuwire._native.values cimport AddressType, Block, Handle, Pin, root_of, to_word

from cuwire._native.values import ADDRESS, LengthError

FIRST_FLOAT_WORD = MAX_WORDS

cdef char discarded_byte


cdef inline void hold(Frame* frame, int index, object keep) noexcept:
    if keep is None:
        return
    if not frame.holds:
        frame.holds = True
        for position in range(MAX_PARAMS):
            frame.held[position] = NULL
    Py_INCREF(keep)
    frame.held[index] = <PyObject*>keep


cdef inline object held_by(Frame* frame, int index):
    return <object>frame.held[index] if frame.holds and frame.held[index] != NULL else None


cdef tuple frame_values(Frame* frame):
    return tuple([<object>frame.values[i] if frame.values[i] != NULL else None for i in range(frame.count)])


cdef tuple frame_cells(Frame* frame):
    return tuple([frame.cells[i] for i in range(frame.count)])


cdef class Param:
    """One C parameter. put() runs before the call, late ones last; effect() and get() run after it.

    Before those, review() may change the status, or say that the call must be made again.
    """

    def place(self, str name, int index, int word, int word_count=1):
        self.name, self.index, self.word, self.word_count = name, index, word, word_count

    def set_default(self, default):
        self.default, self.has_default = default, True

    cdef int put(self, Frame* frame) except -1:
        raise NotImplementedError

    cdef object get(self, Frame* frame):
        raise NotImplementedError

    cdef int effect(self, Frame* frame, bint succeeded) except -1:
        raise NotImplementedError

    cdef bint review(self, Frame* frame, uint64_t* returned) except -1:
        raise NotImplementedError


@cython.final
cdef class IntegerIn(Param):
    cdef IntegerType ctype

    def __init__(self, IntegerType ctype not None):
        self.ctype, self.is_argument, self.direct_in = ctype, True, ctype

    cdef int put(self, Frame* frame) except -1:
        to_word(self.ctype, <object>frame.values[self.index], &frame.cells[self.index])
        frame.words[self.word] = frame.cells[self.index]
        return 0


@cython.final
cdef class In(Param):
    """Any other value that fits a word."""

    cdef CType ctype

    def __init__(self, CType ctype not None):
        self.ctype, self.is_argument = ctype, True
        self.direct_in = ADDRESS if isinstance(ctype, AddressType) else None

    cdef int put(self, Frame* frame) except -1:
        frame.words[self.word] = 0
        hold(frame, self.index, self.ctype.store(<object>frame.values[self.index], <char*>&frame.words[self.word]))
        return 0


@cython.final
cdef class Constant(Param):
    """A value that the caller doesn't see or, `by_address`, a cell that starts with it."""

    cdef uint64_t value
    cdef bint by_address

    def __init__(self, uint64_t value, bint by_address=False):
        self.value, self.by_address = value, by_address

    cdef int put(self, Frame* frame) except -1:
        frame.cells[self.index] = self.value
        frame.words[self.word] = <uintptr_t>&frame.cells[self.index] if self.by_address else self.value
        return 0


@cython.final
cdef class StructIn(Param):
    """A struct by value: in the argument words, or as the address of a copy where the ABI wants that.

    With `fields`, any other value stands for the struct that has fields(value).
    """

    cdef StructType ctype
    cdef bint by_address
    cdef object fields

    def __init__(self, StructType ctype not None, bint by_address, fields=None):
        self.ctype, self.by_address, self.fields, self.is_argument = ctype, by_address, fields, True

    cdef int put(self, Frame* frame) except -1:
        given = <object>frame.values[self.index]
        if self.fields is not None and not isinstance(given, Struct):
            given = self.ctype.cls(**self.fields(given))
        cdef Struct value = self.ctype.accept(given)
        if self.by_address:
            value = self.ctype.load(value.ptr, None)
            hold(frame, self.index, value)
            frame.words[self.word] = <uintptr_t>value.ptr
        else:
            memcpy(&frame.words[self.word], value.ptr, self.ctype.size)
        return 0


@cython.final
cdef class Ref(Param):
    """The address of one value. A struct or handle lends its own memory, so the call can change it."""

    cdef CType ctype
    cdef bint optional, is_struct

    def __init__(self, CType ctype not None, bint optional, bint is_result=False):
        self.ctype, self.optional, self.is_struct = ctype, optional, isinstance(ctype, StructType)
        self.is_argument, self.is_result = True, is_result

    cdef int put(self, Frame* frame) except -1:
        cdef char* at = <char*>&frame.cells[self.index]
        cdef Struct struct_
        value = <object>frame.values[self.index]
        frame.cells[self.index] = 0
        if value is None and self.optional:
            at = NULL
        elif self.is_struct:
            struct_ = (<StructType>self.ctype).accept(value)
            at = struct_.ptr
            # Another thread may assign to a field while the call runs.
            hold(frame, self.index, struct_.kept_within(at, struct_.size))
        elif isinstance(value, Handle) and (<Handle>value).size == self.ctype.size:
            self.ctype.store(value, at)
            at = (<Handle>value).cell
        else:
            self.ctype.store(value, at)
        frame.words[self.word] = <uintptr_t>at
        return 0

    cdef object get(self, Frame* frame):
        if frame.words[self.word] == 0:
            return None
        return self.ctype.load(<char*>frame.words[self.word], None)


cdef inline int put_output(Param param, Frame* frame, CType ctype) except -1:
    cdef Block block
    if isinstance(ctype, StructType):
        block = (<StructType>ctype).create()
    elif ctype.size > 8:
        block = Block.__new__(Block)
        block.allocate(ctype.size, ctype.align)
    else:
        frame.cells[param.index] = 0
        frame.words[param.word] = <uintptr_t>&frame.cells[param.index]
        return 0
    hold(frame, param.index, block)
    frame.words[param.word] = <uintptr_t>block.ptr
    return 0


cdef inline object get_output(Param param, Frame* frame, CType ctype):
    if isinstance(ctype, StructType):
        result = held_by(frame, param.index)
        (<StructType>ctype).adopt_lists(<Struct>result)
        return result
    return ctype.load(<char*>frame.words[param.word], None)


@cython.final
cdef class ScalarOut(Param):
    cdef CType ctype

    def __init__(self, CType ctype not None):
        self.ctype, self.is_result, self.direct_out = ctype, True, ctype

    cdef int put(self, Frame* frame) except -1:
        frame.cells[self.index] = 0
        frame.words[self.word] = <uintptr_t>&frame.cells[self.index]
        return 0

    cdef object get(self, Frame* frame):
        return self.ctype.load(<char*>&frame.cells[self.index], None)


@cython.final
cdef class StructOut(Param):
    """A struct that we make. It starts with `version`, and the result is the struct or its field `pick`."""

    cdef StructType ctype
    cdef uint32_t version
    cdef str pick

    def __init__(self, StructType ctype not None, uint32_t version=0, str pick=None, bint is_result=True):
        self.ctype, self.version, self.pick, self.is_result = ctype, version, pick, is_result

    cdef int put(self, Frame* frame) except -1:
        put_output(self, frame, self.ctype)
        if self.version:
            (<uint32_t*>frame.words[self.word])[0] = self.version
        return 0

    cdef object get(self, Frame* frame):
        result = get_output(self, frame, self.ctype)
        return result if self.pick is None else getattr(result, self.pick)


@cython.final
cdef class FieldIn(Param):
    """An argument that goes into a field of the struct that the parameter at `target` makes. It has no word."""

    cdef int target
    cdef str field

    def __init__(self, int target, str field):
        self.target, self.field, self.is_argument, self.is_late = target, field, True, True

    cdef int put(self, Frame* frame) except -1:
        value, held = <object>frame.values[self.index], held_by(frame, self.target)
        if value is not None or not self.has_default:
            setattr(held[0] if type(held) is tuple else held, self.field, value)
        return 0


@cython.final
cdef class TaggedOut(Param):
    """An output whose type the parameter at `tag` selects. `types` makes its entries on demand."""

    cdef object types
    cdef int tag

    def __init__(self, types, int tag):
        self.types, self.tag, self.is_result, self.is_late = types, tag, True, True

    cdef int put(self, Frame* frame) except -1:
        return put_output(self, frame, <CType?>self.types[frame.cells[self.tag]])

    cdef object get(self, Frame* frame):
        return get_output(self, frame, <CType>self.types[frame.cells[self.tag]])


@cython.final
cdef class BufferIn(Param):
    """void* with a length: the parameter at `size`, or size_call(values, cells)."""

    cdef CType ctype
    cdef int size
    cdef object size_call
    cdef bint written

    def __init__(self, CType ctype not None, int size, size_call, bint written):
        self.ctype, self.size, self.size_call, self.written = ctype, size, size_call, written
        self.is_argument, self.is_late, self.direct_in = True, True, ADDRESS

    cdef int put(self, Frame* frame) except -1:
        value = <object>frame.values[self.index]
        if self.written and isinstance(value, str):
            raise TypeError("expected a buffer to fill, got str")
        keep = self.ctype.store(value, <char*>&frame.words[self.word])
        if keep is None:
            return 0
        hold(frame, self.index, keep)
        cdef Pin buffer = <Pin?>keep
        cdef uint64_t have = buffer.view.len, need
        if self.size_call is None:
            need = frame.cells[self.size]
        else:
            need = self.size_call(frame_values(frame), frame_cells(frame))
        if not self.written:
            have += isinstance(value, (bytes, str))  # these end in a NUL, which C may count
        if have < need:
            raise LengthError(f"the buffer has {buffer.view.len} bytes, but the call needs {need}")
        if self.written and buffer.view.readonly:
            # Filling a bytes object is a convention of cuda.bindings, but CPython shares the one-byte ones.
            if type(value) is not bytes:
                raise ValueError(f"the call writes to the buffer, but this {type(value).__name__} is read-only")
        if self.written and have <= (1 if buffer.view.readonly else 0):  # nvJitLink ends even an empty log with a NUL
            frame.words[self.word] = <uintptr_t>&discarded_byte
        return 0


@cython.final
cdef class ArrayIn(Param):
    """A list. It needs `offset` items, plus the parameter at `count`, which the one at `per` may divide."""

    cdef CType element
    cdef int count, per, offset
    cdef bint optional, takes_address

    def __init__(
        self, CType element not None, int count, int per, int offset, bint optional, bint update, bint takes_address
    ):
        self.takes_address = takes_address
        self.element, self.count, self.per, self.offset, self.optional = element, count, per, offset, optional
        self.is_argument, self.is_late, self.has_effect = True, True, update

    cdef uint64_t needed(self, Frame* frame) noexcept:
        cdef uint64_t count = frame.cells[self.count] if self.count >= 0 else 0
        if self.per >= 0 and frame.cells[self.per] and count:
            count = (count - 1) // frame.cells[self.per] + 1
        return 0 if self.offset < 0 and count < <uint64_t>-self.offset else count + self.offset

    cdef int put(self, Frame* frame) except -1:
        cdef uint64_t need = self.needed(frame), length = 1
        cdef Struct single
        cdef Items items
        cdef list values
        value = <object>frame.values[self.index]
        if self.takes_address and isinstance(value, int):
            if value:
                return to_word(<IntegerType>ADDRESS, value, &frame.words[self.word])
            value = None
        if isinstance(value, Struct) and isinstance(self.element, StructType):
            single = (<StructType>self.element).accept(value)
            frame.words[self.word] = <uintptr_t>single.ptr
            if root_of(single).allocation == NULL:  # a view of the caller's own array, of unknown length
                return 0
        else:
            values = as_list(value)
            if isinstance(self.element, StructType):
                for item in values:
                    (<StructType>self.element).accept(item)
            items = pack_items(self.element, values)
            hold(frame, self.index, items)
            length = items.length
            frame.words[self.word] = <uintptr_t>items.ptr if length else 0
        if length < need and not (self.optional and length == 0):
            raise LengthError(f"the list has {length} items, but the call needs {<int64_t>need}")
        return 0

    cdef int effect(self, Frame* frame, bint succeeded) except -1:
        """Copies what the call wrote back into the caller's structs."""
        cdef Items items = held_by(frame, self.index)
        cdef Py_ssize_t size = self.element.size, position
        if items is not None:
            for position, item in enumerate(as_list(<object>frame.values[self.index])[:items.length]):
                memcpy((<StructType>self.element).accept(item).ptr, items.ptr + position * size, size)
        return 0


@cython.final
cdef class Custom(Param):
    """A kind written in Python: see cuwire.bindings._marshal.Marshaller."""

    cdef object marshaller

    def __init__(self, marshaller):
        self.marshaller, self.is_late = marshaller, True
        self.is_argument, self.is_result = marshaller.is_argument, marshaller.is_result
        self.has_effect, self.reviews = marshaller.has_effect, marshaller.reviews

    cdef int put(self, Frame* frame) except -1:
        frame.words[self.word], state = self.marshaller.prepare(frame_values(frame), frame_cells(frame))
        hold(frame, self.index, state)
        return 0

    cdef object get(self, Frame* frame):
        return self.marshaller.result(held_by(frame, self.index), frame_cells(frame))

    cdef int effect(self, Frame* frame, bint succeeded) except -1:
        self.marshaller.effect(held_by(frame, self.index), frame_cells(frame), succeeded)
        return 0

    cdef bint review(self, Frame* frame, uint64_t* returned) except -1:
        verdict = self.marshaller.review(held_by(frame, self.index), frame_cells(frame), <uint32_t>returned[0])
        if verdict is False:
            returned[0] = 0
        elif verdict is not None:
            frame.words[self.word] = verdict
            return True
        return False
