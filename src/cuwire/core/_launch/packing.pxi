# Part of launch.pyx: packs a kernel's arguments. It only ever says yes, to the common cases. All else goes to the
# plan's `fallback`, in plan.py, which converts the value or raises.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF, Py_TYPE
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memcpy

from cuwire._engine.values cimport read_int, read_integer, write_integer
from cuwire._ownership.closing cimport has_lost_context
from cuwire.core._interop.arrays cimport Reader, StreamCache, Use
from cuwire.core._memory.buffer_base cimport ArrayBase

# What one kernel parameter takes without Python's help.
cdef struct Slot:
    int offset
    int size
    bint takes_int
    int64_t low
    uint64_t high
    int float_size  # 4 or 8 if it takes a float
    bint takes_any_bits  # a typed scalar of its size passes unchanged
    bint takes_memory
    bint writes
    int alignment
    int element_count  # 0: any element type
    uint16_t elements[4]


# How to pass another value of the type that a parameter was last given, without looking the type up.
cdef enum Way:
    LOOK_IT_UP
    FOUR_BYTES  # copied from `offset` in the object
    EIGHT_BYTES
    AS_BUFFER
    AS_ARRAY


cdef struct Habit:
    PyObject* type  # borrowed from Plan.last_types
    Way way
    int offset

# By type: a Reader, a Scalar, or None for what Python must handle.
cdef dict kinds = {}


@cython.final
cdef class Scalar:
    """A NumPy or ctypes scalar type. `code` is "i", "u" or "f" where we can read its value, else "x"."""

    cdef Py_UCS4 code
    cdef Py_ssize_t offset, size  # of the value within the object, if it is always there

    def __init__(self, Py_UCS4 code):
        self.code = code

    cdef int locate(self, object value) except -1:
        """Call it before other threads can see this object."""
        cdef Py_buffer view
        PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
        cdef Py_ssize_t offset = <char*>view.buf - <char*><PyObject*>value
        # NumPy's scalars are read-only and hold their value. A ctypes one may stand for memory elsewhere.
        if view.readonly and 0 < offset <= Py_TYPE(value).tp_basicsize - view.len:
            self.size, self.offset = view.len, offset
        PyBuffer_Release(&view)
        return 0


cdef inline bint put_integer(Slot* slot, int64_t number, char* at) noexcept:
    if slot.takes_int:
        if number < slot.low or (number > 0 and <uint64_t>number > slot.high):
            return False
        write_integer(at, slot.size, <uint64_t>number)
    elif slot.float_size == 4:
        (<float*>at)[0] = <float>number
    elif slot.float_size == 8:
        (<double*>at)[0] = <double>number
    else:
        return False
    return True


cdef inline bint put_float(Slot* slot, double number, char* at) noexcept:
    if slot.float_size == 4:
        (<float*>at)[0] = <float>number
        return isfinite((<float*>at)[0]) or not isfinite(number)
    if slot.float_size == 8:
        (<double*>at)[0] = number
    return slot.float_size == 8


cdef inline bint put_bits(Slot* slot, Scalar kind, char* bits, Py_ssize_t size, char* at) noexcept:
    cdef int64_t number
    if slot.takes_any_bits and size == slot.size:
        memcpy(at, bits, size)
        return True
    if kind.code == "f":
        return put_float(slot, (<float*>bits)[0] if size == 4 else (<double*>bits)[0], at)
    if kind.code == "x":
        return False
    number = <int64_t>read_integer(bits, size, kind.code == "i")
    return (number >= 0 or kind.code == "i") and put_integer(slot, number, at)


cdef inline int put_scalar(Slot* slot, Scalar kind, object value, char* at) except -1:
    if kind.offset:
        return put_bits(slot, kind, <char*><PyObject*>value + kind.offset, kind.size, at)
    cdef Py_buffer view
    PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
    cdef bint done = put_bits(slot, kind, <char*>view.buf, view.len, at)
    PyBuffer_Release(&view)
    return done


cdef inline bint fits(Slot* slot, Memory* memory) noexcept:
    cdef int index
    if not memory.contiguous or (memory.readonly and slot.writes) or memory.pointer & (slot.alignment - 1):
        return False
    for index in range(slot.element_count):
        if slot.elements[index] == memory.element:
            return True
    return slot.element_count == 0


@cython.final
cdef class Plan:
    cdef Slot* slots
    cdef Habit* habits
    cdef int count, size, pointer_count
    cdef object fallback
    cdef list last_types, last_kinds

    def __init__(self, list slots, fallback):
        """Each slot is a dict of Slot's fields."""
        self.slots = <Slot*>PyMem_Calloc(len(slots) + 1, sizeof(Slot))
        self.habits = <Habit*>PyMem_Calloc(len(slots) + 1, sizeof(Habit))
        if self.slots == NULL or self.habits == NULL:
            raise MemoryError()
        for slot in slots:
            self.slots[self.count] = slot
            self.size = max(self.size, slot["offset"] + slot["size"])
            self.pointer_count += slot["size"] >= 8  # a pointer, the handle of a texture, or a tensor map
            self.count += 1
        self.fallback = fallback
        # A parameter nearly always gets the same type as the last time.
        self.last_types, self.last_kinds = [None] * self.count, [None] * self.count

    def __dealloc__(self):
        PyMem_Free(self.slots)
        PyMem_Free(self.habits)

    cdef int pack(self, PyObject** args, Py_ssize_t count, char* packed, Memory* memories, PyObject** keep) except -1:
        """Returns how many `memories` it filled. What they borrow is in `args`, or in a list that it puts in `keep`.

        It changes the plan's habits, so call it in the plan's critical section.
        """
        cdef int position, used = 0
        cdef int64_t number = 0
        cdef Slot* slot
        cdef char* at
        cdef Memory* memory
        cdef Habit* habit
        cdef StreamCache cache
        cache.reader = NULL
        if count != self.count:
            raise self.fallback.count_error(count)

        for position in range(self.count):
            slot, memory, habit = &self.slots[position], &memories[used], &self.habits[position]
            at = packed + slot.offset
            if habit.type == <PyObject*>Py_TYPE(<object>args[position]):
                if habit.way == FOUR_BYTES:
                    memcpy(at, <char*>args[position] + habit.offset, 4)
                    continue
                if habit.way == EIGHT_BYTES:
                    memcpy(at, <char*>args[position] + habit.offset, 8)
                    continue
                if read_own(habit.way, args[position], slot, position, memory) and fits(slot, memory):
                    (<uint64_t*>at)[0] = memory.pointer
                    used += 1
                    continue

            value = <object>args[position]
            if PyLong_CheckExact(value):
                if read_int(value, &number) and put_integer(slot, number, at):
                    continue
            elif PyFloat_CheckExact(value):
                if put_float(slot, PyFloat_AS_DOUBLE(value), at):
                    continue
            else:
                if PyList_GET_ITEM(self.last_types, position) == <PyObject*>Py_TYPE(value):
                    kind = <object>PyList_GET_ITEM(self.last_kinds, position)
                else:
                    kind = classify(self.fallback, value)
                    habit.type = NULL
                    self.last_kinds[position], self.last_types[position] = kind, type(value)
                if type(kind) is Scalar:
                    if put_scalar(slot, <Scalar>kind, value, at):
                        learn_scalar(self, position, <Scalar>kind, value)
                        continue
                elif slot.takes_memory:
                    if value is None:
                        (<uint64_t*>at)[0] = 0
                        continue
                    if read_memory(self, position, kind, value, memory, &cache):
                        used += accept(self, slot, memory, value, at)
                        continue

            converted = self.fallback.convert(position, value)
            if type(converted) is Use and slot.size == len((<Use>converted).by_value or bytes(8)):
                if keep[0] == NULL:
                    kept = []
                    Py_INCREF(kept)
                    keep[0] = <PyObject*>kept
                (<list>keep[0]).append(converted)
                memory[0] = (<Use>converted).memory
                memory.value, memory.position = <PyObject*>(<Use>converted).owner, position
                if (<Use>converted).by_value is None:
                    accept(self, slot, memory, value, at)
                else:
                    memcpy(at, <char*>(<Use>converted).by_value, slot.size)
                used += 1
            elif len(<bytes?>converted) == slot.size:
                memcpy(at, <char*><bytes>converted, slot.size)
            else:
                raise SystemError(f"argument {position + 1} was packed to the wrong size")
        return used


cdef inline void learn(Plan plan, int position, object value, Way way, int offset) noexcept:
    if PyList_GET_ITEM(plan.last_types, position) == <PyObject*>Py_TYPE(value):  # which keeps the type alive
        plan.habits[position] = Habit(<PyObject*>Py_TYPE(value), way, offset)


cdef inline void learn_scalar(Plan plan, int position, Scalar kind, object value) noexcept:
    cdef Slot* slot = &plan.slots[position]
    if kind.offset and slot.takes_any_bits and kind.size == slot.size and kind.size in (4, 8):
        learn(plan, position, value, FOUR_BYTES if kind.size == 4 else EIGHT_BYTES, kind.offset)


cdef inline bint read_own(Way way, PyObject* value, Slot* slot, int position, Memory* memory) except -1:
    """Of a Buffer or a DeviceArray. Plain pointers keep Cython from counting references."""
    cdef PyObject* buffer = value if way == AS_BUFFER else <PyObject*>(<ArrayBase>value)._buffer
    if buffer == <PyObject*>None or (<BufferBase>buffer)._closed or has_lost_context(buffer):
        return False
    memory.device, memory.contiguous, memory.readonly = (<BufferBase>buffer)._device, True, False
    memory.position, memory.value, memory.last_use = position, buffer, <PyObject*>(<BufferBase>buffer)._last_use
    if way == AS_BUFFER:  # raw bytes suit any element type
        memory.pointer, memory.element, memory.source = (<BufferBase>buffer)._pointer, slot.elements[0], BUFFER
    else:
        memory.pointer, memory.element = (<ArrayBase>value)._pointer, (<ArrayBase>value)._element
        memory.source = OWN_ARRAY
    return True


cdef inline int read_memory(
    Plan plan, int position, object kind, object value, Memory* memory, StreamCache* cache
) except -1:
    """Fills `memory` and returns 1, for the arrays and buffers that we can read natively."""
    if kind is None:
        return 0
    cdef Way way = AS_ARRAY if kind is ArrayBase else AS_BUFFER if kind is BufferBase else LOOK_IT_UP
    if way != LOOK_IT_UP:
        learn(plan, position, value, way, 0)
        return read_own(way, <PyObject*>value, &plan.slots[position], position, memory)
    try:
        (<Reader>kind).read(value, memory, cache)
    except Exception as error:
        raise plan.fallback.unreadable_error(position, value, error) from error
    memory.value, memory.last_use, memory.position = <PyObject*>value, NULL, position
    return 1


cdef inline int accept(Plan plan, Slot* slot, Memory* memory, object value, char* at) except -1:
    if not fits(slot, memory):
        raise plan.fallback.memory_error(memory.position, value, wrap(memory))
    (<uint64_t*>at)[0] = memory.pointer
    return 1


cdef object classify(object fallback, object value):
    with cython.critical_section(kinds):  # Cython's get() borrows its result
        kind = kinds.get(type(value), kinds)
    if kind is not kinds:
        return kind
    if isinstance(value, (ArrayBase, BufferBase)):
        return ArrayBase if isinstance(value, ArrayBase) else BufferBase
    kind = fallback.classify(type(value))
    if not (kind is None or isinstance(kind, (Reader, Scalar))):
        raise SystemError(f"{kind!r} is no kind of argument")
    if type(kind) is Scalar:
        (<Scalar>kind).locate(value)
    if len(kinds) >= 1024:  # types made on the fly must not pile up
        kinds.clear()
    kinds[type(value)] = kind
    return kind
