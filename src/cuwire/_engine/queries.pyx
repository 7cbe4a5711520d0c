"""The arrays of the "raising" convention, most of which come from a query that is made twice."""

cimport cython
from cpython.number cimport PyIndex_Check
from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from cuwire._engine.lists cimport decode_text
from cuwire._engine.objects cimport has_length
from cuwire._engine.params cimport Count, Frame, Param, checked_count, count_in, held_by, hold
from cuwire._engine.structs cimport StructType
from cuwire._engine.values cimport Block, CType, pin

from cuwire._engine.records import view

cdef int ATTEMPTS = 10  # the list may grow between two calls, as when a process starts


@cython.final
cdef class Room:
    """The array of one call to a query."""

    cdef readonly Block block
    cdef Py_ssize_t count, size
    cdef int attempts

    def __init__(self, uint64_t count, Py_ssize_t size):
        self.size = size
        self.resize(count)

    cdef int resize(self, uint64_t count) except -1:
        self.count, self.block = checked_count(count), Block.__new__(Block)
        self.block.allocate(self.count * self.size + 1, 8)  # a length may omit the NUL
        self.attempts += 1
        return 0

    cpdef review(self, uint64_t needed, uint32_t status, uint32_t too_small):
        """True if there is now more room for another call, False if there are no items, None if the status stands."""
        if status == too_small and needed == 0 and self.count == 0:
            return False
        is_short = needed > <uint64_t>self.count and (status == too_small or (status == 0 and self.count == 0))
        if not is_short or self.attempts > ATTEMPTS:
            return None
        self.resize(needed)
        return True


cdef class Filled(Param):
    """An array that we allocate and the call fills: a RecordArray, text for the `code` "c", or else a memoryview."""

    cdef CType element
    cdef str code
    cdef Count count

    def __init__(self, CType element not None, str code, count):
        self.element, self.code, self.count = element, code, Count(count[0], count[1])
        self.is_result = self.is_late = True

    cdef int put(self, Frame* frame) except -1:
        cdef Room room = Room(count_in(frame, self.count), self.element.size)
        hold(frame, self.index, room)
        frame.words[self.word] = <uintptr_t>room.block.ptr
        return 0

    cdef object get(self, Frame* frame):
        cdef Room room = held_by(frame, self.index)
        return self.items(room.block, room.count)

    cdef object items(self, Block block, Py_ssize_t count):
        if self.element.is_struct:
            return view((<StructType>self.element).cls, <uintptr_t>block.ptr, count * self.element.size, block)
        if self.code == "c":
            return decode_text(block.ptr, count)
        block.size = count * self.element.size
        return memoryview(block).cast(self.code)


@cython.final
cdef class Listed(Filled):
    """The array of a two-call query. The cell at `count` says how much room there is, and then how much is needed."""

    cdef uint32_t too_small

    def __init__(self, CType element not None, str code, count, uint32_t too_small):
        Filled.__init__(self, element, code, count)
        self.too_small, self.reviews = too_small, True

    cdef int put(self, Frame* frame) except -1:
        Filled.put(self, frame)
        if count_in(frame, self.count) == 0:
            frame.words[self.word] = 0
        return 0

    cdef bint review(self, Frame* frame, uint64_t* returned) except -1:
        cdef Room room = held_by(frame, self.index)
        again = room.review(<uint32_t>count_in(frame, self.count), <uint32_t>returned[0], self.too_small)
        if again is False:
            returned[0] = 0
        elif again:
            frame.words[self.word] = <uintptr_t>room.block.ptr
        return again is True

    cdef object get(self, Frame* frame):
        cdef Room room = held_by(frame, self.index)
        cdef Py_ssize_t used = <uint32_t>count_in(frame, self.count)
        return self.items(room.block, room.count if self.code == "c" else min(used, room.count))


@cython.final
cdef class Length(Param):
    """The number of items, of `size` bytes each, in the buffer at `of`."""

    cdef int of
    cdef Py_ssize_t size

    def __init__(self, int of, Py_ssize_t size):
        self.of, self.size, self.is_late = of, size, True

    cdef int put(self, Frame* frame) except -1:
        value = <object>frame.values[self.of]
        if value is None or (PyIndex_Check(value) and not has_length(value)):
            raise TypeError("an address does not say how many items there are: pass the array itself")
        if not isinstance(value, Block):
            hold(frame, self.index, value := pin(value))  # so that it can't shrink before it is passed
        cdef Py_ssize_t size = (<Block>value).size if isinstance(value, Block) else len(value)
        if size % self.size:
            raise ValueError(f"expected a multiple of {self.size} bytes, got {size}")
        frame.words[self.word] = size // self.size
        return 0
