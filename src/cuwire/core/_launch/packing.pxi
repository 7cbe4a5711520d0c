# Part of launch.pyx: packs a kernel's arguments. It only ever says yes, to the common cases. All else goes to the
# plan's `fallback`, in checker.py, which converts the value or raises.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_CheckExact
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF, Py_TYPE
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memcpy, memset

from cuwire._engine.dlpack cimport FLOAT, INT, UINT
from cuwire._engine.objects cimport read_small_int
from cuwire._engine.values cimport read_int, read_integer, write_integer
from cuwire._ownership.closing cimport has_lost_context
from cuwire.core._interop.arrays cimport Reader, Source, StreamCache, Use
from cuwire.core._memory.buffer_base cimport ArrayBase

# How to pass another value of the type that a parameter was last given, without looking the type up.
cdef enum Way:
    LOOK_IT_UP
    FOUR_BYTES  # copied from `offset` in the object
    EIGHT_BYTES
    AS_BUFFER
    AS_ARRAY
    BY_READER  # another library's array

cdef struct Habit:
    PyObject* type  # borrowed from Plan.last_types
    Way way
    int offset

# One launch's arguments.
cdef struct Call:
    Shape* shape
    PyObject** args
    Py_ssize_t count
    char* packed
    size_t size
    void** params  # null unless the driver is to be given each argument apart
    Memory* memories
    int used  # of the memories. There is a hold on each BUFFER from `released` up to this
    int released
    int device, buffers_there  # how many of them are Buffers that are known to be on the first one's device
    PyObject* kept  # a list of what they borrow that is not in `args`, or null

# What a parameter, or a part of one, takes without Python's help.
cdef struct Slot:
    int offset  # within what it is a part of
    int size
    int64_t low
    uint64_t high
    int float_size  # 4 or 8 if it takes a float
    int alignment
    char takes_int
    char takes_any_bits  # a typed scalar of its size passes unchanged
    char takes_memory
    char is_span
    char takes_strides
    char writes
    unsigned char element_count  # 0: any element type
    uint16_t learned  # the last other element type that Python has accepted
    uint16_t elements[4]
    uint16_t scalars[4]  # the types of scalar that pass unchanged
    unsigned char shift, width  # of a bit-field
    int first_part, part_count  # the slots of its fields; or one for all the items of an array
    int length  # of an array


# By type: a Reader, a Scalar, or None for what Python must handle.
cdef dict kinds = {}

UNUSED = object()  # the value of a union's other members


@cython.final
cdef class Scalar:
    """A NumPy or ctypes scalar type. `element` is 0 if it is no element type."""

    cdef uint16_t element
    cdef Py_ssize_t offset, size  # of the value within the object, if it is always there

    def __init__(self, uint16_t element):
        self.element = element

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


cdef inline bint is_unchanged(Slot* slot, Scalar kind, Py_ssize_t size) noexcept:
    cdef uint16_t* same = slot.scalars
    return size == slot.size and (slot.takes_any_bits or kind.element in (same[0], same[1], same[2], same[3]))


cdef inline bint put_bits(Slot* slot, Scalar kind, char* bits, Py_ssize_t size, char* at) noexcept:
    cdef int family = kind.element & ~255
    cdef int64_t number
    if is_unchanged(slot, kind, size):
        memcpy(at, bits, size)
        return True
    if family == FLOAT and size > 2:
        return put_float(slot, (<float*>bits)[0] if size == 4 else (<double*>bits)[0], at)
    if not kind.element or family not in (INT, UINT):
        return False
    number = <int64_t>read_integer(bits, size, family == INT)
    return (number >= 0 or family == INT) and put_integer(slot, number, at)


cdef inline int put_scalar(Slot* slot, Scalar kind, object value, char* at) except -1:
    if kind.offset:
        return put_bits(slot, kind, <char*><PyObject*>value + kind.offset, kind.size, at)
    cdef Py_buffer view
    PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
    cdef bint done = put_bits(slot, kind, <char*>view.buf, view.len, at)
    PyBuffer_Release(&view)
    return done


cdef inline bint takes_element(Slot* slot, uint16_t element) noexcept:
    cdef int index
    for index in range(slot.element_count):
        if slot.elements[index] == element:
            return True
    return slot.element_count == 0 or slot.learned == element


cdef inline bint fits(Slot* slot, Memory* memory) noexcept:
    if (memory.readonly and slot.writes) or memory.pointer & (slot.alignment - 1):
        return False
    return (memory.contiguous or slot.takes_strides) and takes_element(slot, memory.element)


@cython.final
cdef class Plan:
    """The first `count` slots are the parameters'. An `index` is a slot's, and a `position` an argument's."""

    cdef Slot* slots
    cdef Habit* habits
    cdef int count, size, pointer_count
    cdef bint syncs_grid
    cdef object fallback
    cdef dict span_numbers  # the extents and strides that Python has worked out, by slot and geometry
    cdef list names, last_types, last_kinds

    def __init__(self, list slots, int count, list names, fallback, bint syncs_grid):
        """Each slot is a dict of Slot's fields. It has `names` if a plain dict or tuple gives each part a value."""
        self.slots = <Slot*>PyMem_Calloc(len(slots) + 1, sizeof(Slot))
        self.habits = <Habit*>PyMem_Calloc(len(slots) + 1, sizeof(Habit))
        if self.slots == NULL or self.habits == NULL:
            raise MemoryError()
        for index, slot in enumerate(slots):
            self.slots[index] = slot
        for slot in slots[:count]:
            self.size = max(self.size, slot["offset"] + slot["size"])
            # A pointer, the handle of a texture and a tensor map all take 8 bytes or more.
            self.pointer_count += slot["size"] // 8 if slot["part_count"] else slot["size"] >= 8
        self.count, self.names, self.fallback, self.syncs_grid = count, names, fallback, syncs_grid
        self.span_numbers = {}
        # A parameter nearly always gets the same type as the last time.
        self.last_types, self.last_kinds = [None] * len(slots), [None] * len(slots)

    def __dealloc__(self):
        PyMem_Free(self.slots)
        PyMem_Free(self.habits)

    cdef int pack(self, Call* call) except -1:
        """Even if it raises, finish() must follow."""
        if call.count != self.count:
            raise self.fallback.count_error(call.count)
        cdef Py_ssize_t position = 0
        cdef PyObject* value
        cdef Habit* habit
        cdef Memory* memory
        cdef char* at
        cdef StreamCache cache
        cdef Section section
        cache.reader = NULL
        begin_section(&section, <PyObject*>self)  # it changes the habits
        try:
            while (position := pack_by_habit(self.slots, self.habits, call, position)) < call.count:
                at = call.packed + self.slots[position].offset
                value, habit = call.args[position], self.habits + position
                if habit.type == <PyObject*>value.ob_type and habit.way == BY_READER:
                    kind = <object>PyList_GET_ITEM(self.last_kinds, position)
                    memory = call.memories + call.used
                    read_foreign(self, position, <Reader>kind, <object>value, memory, &cache)
                    memory.position = position
                    accept(self, position, memory, <object>value, at)
                    call.used += 1
                else:
                    self.pack_one(call, position, position, <object>value, at, &cache)
                position += 1
        finally:
            end_section(&section)
        return 0

    cdef int pack_one(self, Call* call, int position, int index, object value, char* at, StreamCache* cache) except -1:
        cdef Slot* slot = &self.slots[index]
        cdef Memory* memory = &call.memories[call.used]
        cdef int64_t number = 0
        if PyLong_CheckExact(value) and read_int(value, &number) and put_integer(slot, number, at):
            return 0
        if slot.part_count and (parts := self.plain_parts(index, value)) is not None:
            return self.pack_parts(call, position, slot, parts, at, cache)
        if PyList_GET_ITEM(self.last_types, index) == <PyObject*>Py_TYPE(value):
            kind = <object>PyList_GET_ITEM(self.last_kinds, index)
        else:
            kind = classify(self.fallback, value)
            self.habits[index].type = NULL
            self.last_kinds[index], self.last_types[index] = kind, type(value)
        if type(kind) is Scalar:
            if put_scalar(slot, <Scalar>kind, value, at):
                learn_scalar(self, index, <Scalar>kind, value)
                return 0
        elif slot.takes_memory:
            if value is None:
                (<uint64_t*>at)[0] = 0
                return 0
            if read_memory(self, index, kind, value, memory, cache):
                memory.position = position
                accept(self, index, memory, value, at)
                return count_in(call, memory)
        converted = self.convert_span(index, kind, value) if slot.is_span else self.fallback.convert(index, value)
        if type(converted) is tuple:
            return self.pack_parts(call, position, slot, <tuple>converted, at, cache)
        if type(converted) is Use and slot.size == len((<Use>converted).by_value or bytes(8)):
            keep(call, converted)
            memory[0] = (<Use>converted).memory
            memory.value, memory.position = <PyObject*>(<Use>converted).owner, position
            if (<Use>converted).by_value is None:
                accept(self, index, memory, value, at)
            else:
                memcpy(at, <char*>(<Use>converted).by_value, slot.size)
            return count_in(call, memory)
        if len(<bytes?>converted) != slot.size:
            raise SystemError(f"argument {position + 1} was packed to the wrong size")
        memcpy(at, <char*><bytes>converted, slot.size)
        return 0

    cdef object convert_span(self, int index, object kind, object value):
        geometry = None
        if kind is ArrayBase:
            geometry = value._shape, (<ArrayBase>value)._element
        elif isinstance(kind, Reader):
            try:
                geometry = (<Reader>kind).geometry_of(value)
            except Exception as error:
                raise self.fallback.unreadable_error(index, value, error) from error
        if geometry is None:
            return self.fallback.convert(index, value)
        key = index, geometry
        if (numbers := self.span_numbers.get(key)) is None:
            if len(self.span_numbers) >= 1024:
                self.span_numbers.clear()
            numbers = self.span_numbers[key] = self.fallback.convert(index, value)[1:]
        return (value,) + <tuple>numbers

    cdef tuple plain_parts(self, int index, object value):
        """None unless the value is a plain dict, tuple or list that has just what is needed."""
        cdef tuple names = <tuple>PyList_GET_ITEM(self.names, index)
        cdef Py_ssize_t count = self.slots[index].length if names is None else len(names)
        if type(value) is tuple or type(value) is list:
            parts = tuple(value)
        elif PyDict_CheckExact(value) and names is not None and len(<dict>value) == count:
            try:
                parts = tuple([(<dict>value)[name] for name in names])
            except KeyError:
                return None
        else:
            return None
        return parts if count and len(parts) == count else None

    cdef int pack_parts(
        self, Call* call, int position, Slot* slot, tuple parts, char* at, StreamCache* cache
    ) except -1:
        cdef uint64_t[2] aligned  # as a field of a packed struct may not be
        cdef Slot* part
        cdef char* to
        cdef int number, index, bit, used = call.used
        if len(parts) != (slot.length or slot.part_count):
            raise SystemError(f"argument {position + 1} was split into the wrong number of parts")
        memset(at, 0, slot.size)
        try:
            for number, value in enumerate(parts):
                index = slot.first_part + (0 if slot.length else number)
                part = &self.slots[index]
                to = at + (number * part.size if slot.length else part.offset)
                if value is UNUSED:
                    continue
                if part.size > 16:
                    self.pack_one(call, position, index, value, to, cache)
                    continue
                if not (PyFloat_CheckExact(value) and put_float(part, PyFloat_AS_DOUBLE(value), <char*>aligned)):
                    self.pack_one(call, position, index, value, <char*>aligned, cache)
                if not part.width:
                    memcpy(to, aligned, part.size)
                for bit in range(part.width):
                    to[(part.shift + bit) // 8] |= ((<char*>aligned)[bit // 8] >> bit % 8 & 1) << (part.shift + bit) % 8
        finally:
            if call.used > used:  # the caller's dict could lose its arrays during the launch
                keep(call, parts)
        return 0


cdef int keep(Call* call, object thing) except -1:
    if call.kept == NULL:
        kept = []
        Py_INCREF(kept)
        call.kept = <PyObject*>kept
    (<list>call.kept).append(thing)
    return 0


cdef inline Py_ssize_t pack_by_habit(Slot* slots, Habit* habits, Call* call, Py_ssize_t start) except -1:
    """Packs for as long as no type needs looking up, and returns where it stopped. It counts no references."""
    cdef Call own = call[0]  # which the compiler can keep in registers
    cdef Memory* memory = own.memories + own.used
    cdef Slot* slot
    cdef Habit* habit
    cdef PyObject* value
    cdef char* at
    cdef int64_t number = 0
    cdef Py_ssize_t position = start
    while position < own.count:
        slot, habit, value = slots + position, habits + position, own.args[position]
        at = own.packed + slot.offset
        if habit.type != <PyObject*>value.ob_type:
            if PyLong_CheckExact(<object>value):
                if not (read_small_int(value, &number) and put_integer(slot, number, at)):
                    break
            elif not (PyFloat_CheckExact(<object>value) and put_float(slot, PyFloat_AS_DOUBLE(<object>value), at)):
                break
        elif habit.way == FOUR_BYTES:
            memcpy(at, <char*>value + habit.offset, 4)
        elif habit.way == EIGHT_BYTES:
            memcpy(at, <char*>value + habit.offset, 8)
        elif habit.way == BY_READER:
            break
        else:
            if habit.way == AS_BUFFER:  # whose raw bytes suit any element type
                if (<BufferBase>value)._context is not None or (<BufferBase>value)._pointer & (slot.alignment - 1):
                    break
                if not hold_if_open(value):
                    break
                describe_own(memory, value, (<BufferBase>value)._pointer, BUFFER, position)
                if memory == own.memories:
                    own.device = memory.device
                own.buffers_there += memory.device == own.device
            elif not (read_array(memory, value, position) and fits(slot, memory)):
                break
            elif (<BufferBase>memory.value)._context is not None:  # the driver must be asked whether that has ended
                break
            (<uint64_t*>at)[0] = memory.pointer
            memory += 1
        position += 1
    call.used, call.device, call.buffers_there = memory - own.memories, own.device, own.buffers_there
    return position


cdef inline int count_in(Call* call, Memory* memory) except -1:
    if memory.source == BUFFER and not hold_if_open(memory.value):
        return (<Closable>memory.value).refuse_closed()
    call.used += 1
    return 0


cdef inline int finish(Call* call) except -1:
    while call.released < call.used:
        call.released += 1
        if call.memories[call.released - 1].source == BUFFER:
            drop_hold(call.memories[call.released - 1].value)
    Py_XDECREF(call.kept)
    return 0


cdef inline void learn(Plan plan, int index, object value, Way way, int offset) noexcept:
    if PyList_GET_ITEM(plan.last_types, index) == <PyObject*>Py_TYPE(value):  # which keeps the type alive
        plan.habits[index] = Habit(<PyObject*>Py_TYPE(value), way, offset)


cdef inline void learn_scalar(Plan plan, int index, Scalar kind, object value) noexcept:
    if kind.offset and kind.size in (4, 8) and is_unchanged(&plan.slots[index], kind, kind.size):
        learn(plan, index, value, FOUR_BYTES if kind.size == 4 else EIGHT_BYTES, kind.offset)


cdef inline void describe_own(Memory* memory, PyObject* buffer, uint64_t pointer, Source source, int position) noexcept:
    memory.pointer, memory.value, memory.last_use = pointer, buffer, <PyObject*>(<BufferBase>buffer)._last_use
    memory.device, memory.source, memory.position = (<BufferBase>buffer)._device, source, position
    memory.contiguous, memory.readonly = True, False


cdef inline bint read_array(Memory* memory, PyObject* array, int position) noexcept:
    cdef PyObject* buffer = <PyObject*>(<ArrayBase>array)._buffer
    if buffer == <PyObject*>None or (<BufferBase>buffer)._closed:
        return False
    describe_own(memory, buffer, (<ArrayBase>array)._pointer, OWN_ARRAY, position)
    memory.element = (<ArrayBase>array)._element
    return True


cdef inline int read_memory(
    Plan plan, int index, object kind, object value, Memory* memory, StreamCache* cache
) except -1:
    """Fills all of `memory` but its position and returns 1, for the arrays and buffers that we can read natively."""
    if kind is None:
        return 0
    if kind is BufferBase:
        learn(plan, index, value, AS_BUFFER, 0)
        describe_own(memory, <PyObject*>value, (<BufferBase>value)._pointer, BUFFER, 0)
        memory.element = plan.slots[index].elements[0]
        return not ((<BufferBase>value)._closed or has_lost_context(<PyObject*>value))
    if kind is ArrayBase:
        learn(plan, index, value, AS_ARRAY, 0)
        return read_array(memory, <PyObject*>value, 0) and not has_lost_context(memory.value)
    learn(plan, index, value, BY_READER, 0)
    return read_foreign(plan, index, <Reader>kind, value, memory, cache)


cdef inline int read_foreign(
    Plan plan, int index, Reader reader, object value, Memory* memory, StreamCache* cache
) except -1:
    try:
        reader.read(value, memory, cache)
    except Exception as error:
        raise plan.fallback.unreadable_error(index, value, error) from error
    memory.value, memory.last_use = <PyObject*>value, NULL
    return 1


cdef inline int accept(Plan plan, int index, Memory* memory, object value, char* at) except -1:
    cdef Slot* slot = &plan.slots[index]
    if not fits(slot, memory):
        if plan.fallback.check_memory(index, value, wrap(memory), takes_element(slot, memory.element)):
            slot.learned = memory.element
    (<uint64_t*>at)[0] = memory.pointer
    return 0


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
