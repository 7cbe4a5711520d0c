"""The kinds of parameter that hold one value. `Custom` hands the rare kinds to Python."""

cimport cython
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memset

from cuwire._engine.objects cimport CAN_REUSE, is_reusable, publish_object, published_object
from cuwire._engine.structs cimport Struct, StructType
from cuwire._engine.values cimport AddressType, Block, Handle, kept_by, to_word

from sys import intern

from cuwire._engine.values import ADDRESS

FIRST_FLOAT_WORD = MAX_WORDS


@cython.cdivision(True)
cdef char* room_for(Frame* frame, int index, Py_ssize_t size, Py_ssize_t align) except NULL:
    """Zeroed memory that lasts for the call: in the frame if it fits, and else held by it."""
    cdef Py_ssize_t words = size // 8 + 1
    cdef Block block
    if align <= 8 and fits_in(frame, words):
        frame.used += words
        return <char*>memset(&frame.room[frame.used - words], 0, words * 8)
    block = Block.__new__(Block)
    block.allocate(words * 8, align)
    hold(frame, index, block)
    return block.ptr


cdef Py_ssize_t checked_count(uint64_t count) except -1:
    if count >> 31:
        raise OverflowError(f"can't have {<int64_t>count} items")
    return count


cdef tuple frame_values(Frame* frame):
    return tuple([None if frame.hidden >> i & 1 else <object>frame.values[i] for i in range(frame.count)])


cdef tuple frame_cells(Frame* frame):
    return tuple([frame.cells[i] for i in range(frame.count)])


cdef class Param:
    """One C parameter. put() runs before the call; effect() and get() run after it.

    Before those, review() may change the status, or say that the call must be made again. A parameter that `is_late`
    is put after the others, and one that also `is_last` after those.
    """

    def place(self, str name, int index, int word, int word_count=1):
        self.name, self.index, self.word, self.word_count = intern(name), index, word, word_count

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
            value = Struct.__copy__(value)
            hold(frame, self.index, value)
            frame.words[self.word] = <uintptr_t>value.ptr
        else:
            hold(frame, self.index, kept_by(value))
            memcpy(&frame.words[self.word], value.ptr, self.ctype.size)
        return 0


@cython.final
cdef class Ref(Param):
    """The address of one value. A struct or handle lends its own memory, so the call can change it."""

    cdef CType ctype
    cdef bint optional

    def __init__(self, CType ctype not None, bint optional, bint is_result=False):
        self.ctype, self.optional = ctype, optional
        self.is_argument, self.is_result, self.is_light = True, is_result, not ctype.is_struct

    cdef int put(self, Frame* frame) except -1:
        cdef char* at = <char*>&frame.cells[self.index]
        cdef Struct struct_
        value = <object>frame.values[self.index]
        if value is None and self.optional:
            at = NULL
        elif self.ctype.is_struct:
            struct_ = (<StructType>self.ctype).accept(value)
            at = struct_.ptr
            hold(frame, self.index, kept_by(struct_))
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
    cdef char* at = <char*>&frame.cells[param.index]
    cdef Struct result
    if ctype.is_struct:
        result = (<StructType>ctype).create()
        hold(frame, param.index, result)
        at = result.ptr
    elif ctype.size > 8:
        at = room_for(frame, param.index, ctype.size, ctype.align)
    frame.words[param.word] = <uintptr_t>at
    return 0


cdef inline object get_output(Param param, Frame* frame, CType ctype):
    if not ctype.is_struct:
        return ctype.load(<char*>frame.words[param.word], None)
    if (<StructType>ctype).lists or (<StructType>ctype).members:
        (<StructType>ctype).adopt_lists(<Struct>frame.held[param.index])
    return <object>frame.held[param.index]


@cython.final
cdef class ScalarOut(Param):
    cdef CType ctype

    def __init__(self, CType ctype not None):
        self.ctype, self.is_result, self.is_light, self.direct_out = ctype, True, True, ctype

    cdef int put(self, Frame* frame) except -1:
        frame.words[self.word] = <uintptr_t>&frame.cells[self.index]
        return 0

    cdef object get(self, Frame* frame):
        return self.ctype.load(<char*>&frame.cells[self.index], None)


@cython.final
cdef class StructOut(Param):
    """A struct that we make. It starts with `version`, and the result is the struct or its field `pick`.

    With `reuses`, for a struct that can keep nothing alive, the last one serves again if its caller has dropped it.
    """

    cdef StructType ctype
    cdef uint32_t version
    cdef str pick
    cdef bint reuses
    cdef Struct last

    def __init__(
        self, StructType ctype not None, uint32_t version=0, str pick=None, bint is_result=True, bint reuses=False
    ):
        self.ctype, self.version, self.pick, self.is_result = ctype, version, pick and intern(pick), is_result
        self.is_light, self.reuses = ctype.is_plain(), reuses and CAN_REUSE

    cdef int put(self, Frame* frame) except -1:
        if type(self.last) is self.ctype.cls and is_reusable(<PyObject*>self.last):
            hold(frame, self.index, self.last)
            frame.words[self.word] = <uintptr_t>memset(self.last.ptr, 0, self.last.size)
        else:
            put_output(self, frame, self.ctype)
            if self.reuses:
                self.last = <Struct>frame.held[self.index]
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
        self.target, self.field, self.is_argument, self.is_late = target, intern(field), True, True

    cdef int put(self, Frame* frame) except -1:
        value, held = <object>frame.values[self.index], held_by(frame, self.target)
        if value is not None or not self.has_default:
            setattr(held[0] if type(held) is tuple else held, self.field, value)
        return 0


cdef class Tagged(Param):
    """A value whose type the parameter at `tag` selects. `types` makes its entries on demand, and keeps them."""

    def __init__(self, types, int tag):
        self.types, self.tag, self.is_late = types, tag, True

    cdef CType type_for(self, uint64_t tag):
        if tag < 64 and published_object(&self.known[tag]) != NULL:
            return <CType>self.known[tag]
        cdef CType ctype = <CType?>self.types[<int64_t>tag]
        if tag < 64:
            publish_object(&self.known[tag], <PyObject*>ctype)
        return ctype


@cython.final
cdef class TaggedIn(Tagged):
    def __cinit__(self):
        self.is_argument = True

    cdef int put(self, Frame* frame) except -1:
        cdef CType ctype = self.type_for(frame.cells[self.tag])
        cdef Block block = Block.__new__(Block)
        block.allocate(max(ctype.size, 8), ctype.align)
        hold(frame, self.index, block)
        block.retain(block.ptr, ctype.size, ctype.store(<object>frame.values[self.index], block.ptr))
        frame.words[self.word] = <uintptr_t>block.ptr
        return 0


@cython.final
cdef class TaggedOut(Tagged):
    def __cinit__(self):
        self.is_result = self.is_light = True

    cdef int put(self, Frame* frame) except -1:
        return put_output(self, frame, self.type_for(frame.cells[self.tag]))

    cdef object get(self, Frame* frame):
        return get_output(self, frame, self.type_for(frame.cells[self.tag]))


@cython.final
cdef class Custom(Param):
    """A kind written in Python: see cuwire.bindings._marshal.Marshaller."""

    cdef object marshaller

    def __init__(self, marshaller):
        self.marshaller, self.is_late, self.is_last = marshaller, True, marshaller.is_last
        self.is_argument, self.is_result = marshaller.is_argument, marshaller.is_result
        self.has_effect, self.reviews, self.direct_in = marshaller.has_effect, marshaller.reviews, marshaller.direct_in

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
