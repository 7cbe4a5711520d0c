"""The kinds of parameter that hold many values: buffers, and arrays that go in or come out."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

from cuwire._engine.lists cimport Items, as_items, decode_text, load_items, pack_items, store_items, strnlen
from cuwire._engine.params cimport (
    Count, Frame, Param, Tagged, checked_count, count_in, fits_in, frame_cells, frame_values, held_by, hold,
    room_for,
)
from cuwire._engine.structs cimport Struct, StructType
from cuwire._engine.values cimport AddressType, Block, CType, IntegerType, Pin, kept_by, quick_word, root_of, to_word

from cuwire._engine.values import ADDRESS, LengthError

cdef extern from *:
    bint is_ascii "PyUnicode_IS_ASCII"(str text)
    void* ascii_data "PyUnicode_DATA"(str text)
    Py_ssize_t list_length "PyList_GET_SIZE"(PyObject* values)
    PyObject* list_item "PyList_GET_ITEM"(PyObject* values, Py_ssize_t index)
    bint sum_overflows "__builtin_add_overflow"(uint64_t, uint64_t, uint64_t* result)
    bint product_overflows "__builtin_mul_overflow"(uint64_t, uint64_t, uint64_t* result)

cdef char discarded_byte


cdef Count as_count(tuple given):
    return Count(given[0], given[1])


@cython.final
cdef class BufferIn(Param):
    """void* with a length: size_call(values, cells) if given, or else `rows` of `size` bytes from `offset` on."""

    cdef CType ctype
    cdef Count size, offset, rows, pitch
    cdef object size_call
    cdef bint written, takes_records

    def __init__(
        self, CType ctype not None, bint written, size_call=None, size=(-1, 0), offset=(-1, 0), rows=(-1, 1),
        pitch=(-1, 0),
    ):
        self.ctype, self.size_call, self.written = ctype, size_call, written
        self.takes_records = not isinstance(ctype, AddressType)
        self.size, self.offset = as_count(size), as_count(offset)
        self.rows, self.pitch = as_count(rows), as_count(pitch)
        self.is_argument, self.is_late, self.direct_in = True, True, ADDRESS

    cdef uint64_t needed(self, Frame* frame) except? 1:
        cdef uint64_t size = count_in(frame, self.size), rows = count_in(frame, self.rows), end = 0
        if self.size_call is not None:
            return self.size_call(frame_values(frame), frame_cells(frame))
        if size and rows and (
            product_overflows(rows - 1, count_in(frame, self.pitch), &end)
            or sum_overflows(end, count_in(frame, self.offset), &end)
            or sum_overflows(end, size, &end)
        ):
            return UINT64_MAX
        return end

    cdef int put(self, Frame* frame) except -1:
        value = <object>frame.values[self.index]
        if self.written and isinstance(value, str):
            raise TypeError("expected a buffer to fill, got str")
        keep = self.ctype.store(value, <char*>&frame.words[self.word])
        if keep is None:
            return 0
        if self.takes_records and isinstance(value, Block):
            hold(frame, self.index, (keep, kept_by(<Block>value)))
        else:
            hold(frame, self.index, keep)
        cdef Pin buffer = <Pin?>keep
        cdef uint64_t have = buffer.view.len, need = self.needed(frame)
        if not self.written:
            have += isinstance(value, (bytes, str))  # these end in a NUL, which C may count
        if have < need:
            raise LengthError(f"the buffer has {buffer.view.len} bytes, but the call needs {need}")
        if self.written and buffer.view.readonly:
            # Filling a bytes object is a convention of cuda.bindings, but CPython shares the one-byte ones.
            if type(value) is not bytes:
                raise ValueError(f"the call writes to the buffer, but this {type(value).__name__} is read-only")
            if have == 1 and need and self.size_call is None:  # with a size_call, the one byte is an empty text's NUL
                raise ValueError("a bytes of one byte is shared by all of Python, and can't be filled: use a bytearray")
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

    cdef inline uint64_t needed(self, Frame* frame) noexcept:
        cdef uint64_t count = frame.cells[self.count] if self.count >= 0 else 0
        if self.per >= 0 and frame.cells[self.per] and count:
            count = (count - 1) // frame.cells[self.per] + 1
        return 0 if self.offset < 0 and count < <uint64_t>-self.offset else count + self.offset

    cdef int put(self, Frame* frame) except -1:
        cdef PyObject* value = frame.values[self.index]
        cdef bint is_put = False
        if self.element.is_integer and value.ob_type == <PyTypeObject*>list:
            with cython.critical_section(<object>value):
                is_put = self.put_quickly(frame, value)
        if not is_put:
            self.put_generally(frame, <object>value)
        frame.cells[self.index] = frame.words[self.word]
        return 0

    cdef inline bint put_quickly(self, Frame* frame, PyObject* values) noexcept:
        """A list of the usual ints and handles, if it is long enough and fits in the frame."""
        cdef Py_ssize_t index, length = list_length(values)
        cdef char* at = <char*>&frame.room[frame.used]
        cdef uint64_t word = 0
        if length == 0 or <uint64_t>length < self.needed(frame) or not fits_in(frame, length):
            return False
        frame.words[self.word] = <uintptr_t>at
        for index in range(length):
            if not quick_word(list_item(values, index), &(<IntegerType>self.element).range, &word):
                return False
            memcpy(at + index * self.element.size, &word, 8)  # the next item overwrites the excess
        frame.used += length
        return True

    cdef int put_generally(self, Frame* frame, object value) except -1:
        cdef uint64_t need = self.needed(frame), length = 1
        cdef Struct single
        cdef char* first
        if self.takes_address and isinstance(value, int):
            if value:
                return to_word(<IntegerType>ADDRESS, value, &frame.words[self.word])
            value = None
        if self.element.is_struct and isinstance(value, Struct):
            single = (<StructType>self.element).accept(value)
            hold(frame, self.index, kept_by(single))
            frame.words[self.word] = <uintptr_t>single.ptr
            if root_of(single).allocation == NULL:  # a view of the caller's own array, of unknown length
                return 0
        elif value is None:
            frame.words[self.word] = length = 0
        else:
            values = as_items(value)
            length = len(values)
            first = self.pack(frame, values)
            frame.words[self.word] = <uintptr_t>first if length else 0
        if length < need and not (self.optional and length == 0):
            raise LengthError(f"the list has {length} items, but the call needs {<int64_t>need}")
        return 0

    cdef char* pack(self, Frame* frame, tuple values) except NULL:
        cdef Items items
        cdef char* first
        if not self.element.holds_pointers:
            first = room_for(frame, self.index, len(values) * self.element.size, self.element.align)
            store_items(self.element, values, first, None)
            return first
        if self.element.is_struct:
            for item in values:
                (<StructType>self.element).accept(item)
        items = pack_items(self.element, values)
        hold(frame, self.index, (items, values) if self.has_effect else items)
        return items.ptr

    cdef int effect(self, Frame* frame, bint succeeded) except -1:
        """Copies what the call wrote back into the caller's structs."""
        cdef Items items
        cdef Py_ssize_t size = self.element.size, position
        if type(held := held_by(frame, self.index)) is tuple:
            items, values = held
            for position, item in enumerate(values):
                memcpy((<Struct>item).ptr, items.ptr + position * size, size)
        return 0


@cython.final
cdef class ArrayOut(Param):
    """An array that we allocate and the call fills. Its length is count_call() if that is given, or else `count`.

    With `trim`, the result is only as long as the count is after the call. `text` makes it bytes or a str.
    """

    cdef CType element
    cdef Count count
    cdef object count_call, text
    cdef bint trim
    cdef str last_text

    def __init__(self, CType element not None, count, count_call, bint trim, text):
        self.element, self.count, self.count_call = element, as_count(count), count_call
        self.trim, self.text, self.is_result, self.is_late = trim, text, True, True
        self.is_light, self.last_text = text is not None, ""

    cdef int put(self, Frame* frame) except -1:
        cdef uint64_t count = count_in(frame, self.count) if self.count_call is None else <uint64_t>self.count_call()
        cdef char* first = room_for(frame, self.index, checked_count(count) * self.element.size, self.element.align)
        if self.text is bytes:
            memset(first, ord(" "), count)  # what cuda.bindings leaves after the NUL
        frame.cells[self.index] = count
        # With a null array, a two-call query gives the count.
        frame.words[self.word] = <uintptr_t>first if count or self.text is str else 0
        return 0

    cdef object get(self, Frame* frame):
        cdef char* first = <char*>frame.words[self.word]
        cdef uint64_t count = frame.cells[self.index]
        if self.text is str:
            return self.decode(first, count)
        if self.text is bytes:
            return first[:count] if count else b""
        return load_items(self.element, first, min(count, count_in(frame, self.count)) if self.trim else count, None)

    cdef inline str decode(self, char* first, size_t room):
        """Names and versions seldom change, so the last text usually serves."""
        cdef size_t length = strnlen(first, room)
        with cython.critical_section(self):
            text = self.last_text
            if not is_ascii(text) or <size_t>len(text) != length or memcmp(ascii_data(text), first, length):
                text = self.last_text = decode_text(first, length)
        return text


@cython.final
cdef class BorrowedOut(Param):
    """An array that the library owns, of the length at `count`. It is copied at once: the next call may free it."""

    cdef CType element
    cdef int count

    def __init__(self, CType element not None, int count):
        self.element, self.count, self.is_result = element, count, True

    cdef int put(self, Frame* frame) except -1:
        frame.words[self.word] = <uintptr_t>&frame.cells[self.index]
        return 0

    cdef object get(self, Frame* frame):
        cdef char* first = <char*>frame.cells[self.index]
        return load_items(self.element, first, frame.cells[self.count] if first != NULL else 0, None)


def first_items(items, Py_ssize_t count):
    """The items that a count covers. As elsewhere, None is no items and a single value is one."""
    cdef tuple given = as_items(items)
    if len(given) < count:
        raise LengthError(f"the list has {len(given)} items, but the call needs {count}")
    return given[:count]


@cython.final
cdef class ValuesOut(Tagged):
    """Outputs whose types the parameter at `tag` selects, and whose room the one at `size` gives, unless that is -1.

    With a `count`, those two are lists and the call gets an array of pointers. They are read as C will have them:
    the caller's may have changed since.
    """

    cdef dict arrays
    cdef int count, size

    def __init__(self, types, int tag, int count, int size):
        Tagged.__init__(self, types, tag)
        self.arrays, self.count, self.size, self.is_result = types.arrays(), count, size, True
        self.is_last = True

    cdef inline void* items_at(self, Frame* frame, int index) noexcept:
        return &frame.cells[index] if self.count < 0 else <void*>frame.cells[index]

    cdef int put(self, Frame* frame) except -1:
        cdef Py_ssize_t count = 1 if self.count < 0 else checked_count(frame.cells[self.count]), index, room = 8
        cdef int32_t* tags = <int32_t*>self.items_at(frame, self.tag)
        cdef uint64_t* sizes = <uint64_t*>self.items_at(frame, self.size) if self.size >= 0 else NULL
        for index in range(count):
            if sizes != NULL:
                room = max(room, checked_count(sizes[index]))
            if tags[index] not in self.arrays:
                room = max(room, self.type_for(tags[index]).size)
        room = (room + 7) // 8 * 8

        # The pointers, the tags, the sizes, then the values.
        cdef uint64_t* words = <uint64_t*>room_for(frame, self.index, count * (3 * 8 + room), 8)
        for index in range(count):
            words[index] = <uintptr_t>(words + 3 * count) + index * room
            words[count + index] = tags[index]
            words[2 * count + index] = 0 if sizes == NULL else sizes[index]
        frame.cells[self.index] = <uintptr_t>words
        frame.words[self.word] = words[0] if self.count < 0 else <uintptr_t>words
        return 0

    cdef object get(self, Frame* frame):
        cdef uint64_t* words = <uint64_t*>frame.cells[self.index]
        cdef Py_ssize_t at, count = 1 if self.count < 0 else frame.cells[self.count]
        results = [self.load(<char*>words[at], words[count + at], words[2 * count + at]) for at in range(count)]
        return results[0] if self.count < 0 else results

    cdef object load(self, char* at, uint64_t tag, Py_ssize_t size):
        cdef CType element = self.arrays.get(tag) if self.arrays else None
        if element is None:
            return self.type_for(tag).load(at, None)
        return load_items(element, at, size // element.size, None)
