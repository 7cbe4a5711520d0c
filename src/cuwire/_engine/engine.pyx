"""The call engine: turns a list of parameter kinds and an address into a builtin function."""

cimport cython
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from cuwire._engine.builtin cimport METH_FASTCALL, METH_KEYWORDS, PyCFunction_NewEx, PyMethodDef
from cuwire._engine.objects cimport CAN_REUSE, publish, published, unlikely
from cuwire._engine.params cimport (
    MAX_FLOATS, MAX_PARAMS, MAX_RETURNED, MAX_WORDS, Frame, Param, call_for_struct, call_with_words, drop_held,
    lowest_bit,
)
from cuwire._engine.values cimport CType, HandleType, IntegerType, Range, label, quick_word


cdef struct Params:
    int count
    PyObject* items[MAX_PARAMS]  # borrowed from Function.params


# An argument. A direct one needs no put() if it is an int or a handle within `range`.
cdef struct Input:
    Range range
    int word, index
    bint is_direct


cdef enum Refill:
    NEVER, AS_INT, AS_HANDLE


# An output of a direct call.
cdef struct Output:
    PyObject* ctype  # borrowed from its parameter
    int word, index, size
    bint is_signed
    Refill refill


cdef Input input_of(Param param) noexcept:
    cdef Range allowed = Range(0, 0, False) if param.direct_in is None else param.direct_in.range
    cdef Input result
    result.range, result.word, result.index = allowed, param.word, param.index
    result.is_direct = param.direct_in is not None
    return result


cdef Output output_of(Param param):
    cdef CType ctype = param.direct_out
    cdef bint is_int = ctype.is_integer and (<IntegerType>ctype).gives_int
    cdef Refill refill = AS_INT if is_int else AS_HANDLE if type(ctype) is HandleType else NEVER
    cdef bint is_signed = is_int and (<IntegerType>ctype).is_signed
    return Output(<PyObject*>ctype, param.word, param.index, ctype.size, is_signed, refill)


cdef inline void append(Params* params, Param param) noexcept:
    params.items[params.count] = <PyObject*>param
    params.count += 1


@cython.final
cdef class Function:
    """The `self` of a bound builtin. Its first call runs load(function), which must call configure()."""

    # First what a direct call reads, so that it lies together.
    cdef PyMethodDef definition
    cdef void* address
    cdef Py_ssize_t direct_count  # of arguments, if every parameter can go directly; else -1
    cdef int word_count, output_count
    cdef bint keeps_gil, is_pure, has_plain_status
    cdef object bare_success
    cdef tuple last_results  # to be refilled, if the caller has dropped them
    cdef Input inputs[MAX_PARAMS]
    cdef Output outputs[MAX_PARAMS]

    cdef bytes c_name, c_doc
    cdef str name, module
    cdef object load
    cdef Function older_form
    cdef Py_ssize_t older_count
    cdef tuple params
    cdef Py_ssize_t argument_count  # -1 until the function is configured
    cdef int param_count
    cdef uint32_t hidden  # a bit for each parameter that is no argument
    cdef uint64_t turns  # 16 such bits for those that are put first, then 16 for the late ones and 16 for the last
    cdef PyObject* by_index[MAX_PARAMS]  # borrowed from `params`
    cdef Params results, reviews, effects
    cdef bint has_status, returns_struct, returns_count, keeps_results
    cdef CType status_type, value_type
    cdef object success, make_error
    cdef tuple last_failure
    cdef uint32_t not_ready

    def __init__(self, str module, str name, load):
        self.module, self.name, self.load = module, name, load
        self.older_count = self.direct_count = self.argument_count = -1

    def builtin(self, str doc):
        self.c_name, self.c_doc = self.name.encode(), doc.encode()
        self.definition = PyMethodDef(self.c_name, <void*>call, METH_FASTCALL | METH_KEYWORDS, self.c_doc)
        return PyCFunction_NewEx(&self.definition, <PyObject*>self, self.module)

    def set_older_form(self, Function older_form not None, Py_ssize_t argument_count):
        self.older_form, self.older_count = older_form, argument_count

    def configure(
        self, uintptr_t address, tuple params, *,
        CType status_type not None, bint has_status, CType value_type, make_error, uint32_t not_ready, bint keeps_gil,
        bint returns_count,
    ):
        """With make_error(status, arguments) a failure raises; without, the status leads a tuple of results.

        With `returns_count`, a negative result is a failure: its status is -errno for -1, and otherwise its magnitude.
        `keeps_gil` takes effect after the first success, as until then a call may have to start its library.
        """
        cdef Param param
        cdef uint64_t zero = 0
        success = status_type.load(<char*>&zero, None)
        for param in params:
            if param.index >= MAX_PARAMS or param.word + param.word_count > MAX_WORDS + MAX_FLOATS:
                raise ValueError(f"{self.name} has more arguments than the engine can pass")
        cdef bint returns_struct = value_type is not None and value_type.size > 8
        if returns_struct and (value_type.size > MAX_RETURNED or any([param.word >= 12 for param in params])):
            raise ValueError(f"{self.name} has more of a result, or more arguments, than the engine can handle")
        bare_success = (success,) if make_error is None else True if not_ready else None
        cdef bint is_direct = all([param.direct_in is not None or param.direct_out is not None for param in params])
        cdef Py_ssize_t count
        with cython.critical_section(self):
            if self.argument_count >= 0:  # another thread got here first, and may be in a call
                return
            self.status_type, self.has_status, self.value_type = status_type, has_status, value_type
            self.success, self.bare_success, self.make_error = success, bare_success, make_error
            self.not_ready, self.is_pure, self.returns_struct = not_ready, keeps_gil, returns_struct
            self.returns_count, self.has_plain_status = returns_count, value_type is None
            self.address, count = <void*>address, self.take_params(params)
            publish(&self.argument_count, count)
            if is_direct and not returns_struct:
                publish(&self.direct_count, count)

    cdef Py_ssize_t take_params(self, tuple params) except -1:
        """Returns the count of arguments."""
        cdef Param param
        cdef Py_ssize_t count = 0
        self.params, self.param_count, self.keeps_results = params, len(params), CAN_REUSE and self.value_type is None
        for param in params:
            self.word_count = max(self.word_count, param.word + param.word_count)
            self.by_index[param.index] = <PyObject*>param
            self.hidden |= (not param.is_argument) << param.index
            self.turns |= <uint64_t>1 << param.index + 16 * (param.is_late + param.is_last)
            if param.is_argument:
                self.inputs[count] = input_of(param)
                count += 1
            if param.is_result:
                self.keeps_results &= param.is_light
                if param.direct_out is not None:
                    self.outputs[self.results.count] = output_of(param)
                append(&self.results, param)
            if param.reviews:
                append(&self.reviews, param)
            if param.has_effect:
                append(&self.effects, param)
        self.output_count = self.results.count
        return count

    def resolve(self):
        """The address of the C function."""
        if published(&self.argument_count) < 0:
            self.load(self)
        return <uintptr_t>self.address

    def redirect(self, uintptr_t address):
        """Makes later calls of a resolved function go to another one with the same prototype."""
        if self.address == NULL or address == 0:
            raise ValueError(f"{self.name} can't be redirected before it is resolved, or to null")
        self.address = <void*>address

    def __reduce__(self):
        # A builtin with a `self` pickles as getattr(self, name), so we stand for the module.
        from importlib import import_module
        return import_module, (self.module,)


cdef object call(Function function, PyObject** args, Py_ssize_t count, PyObject* keywords):
    """Most calls have only ints and handles to pass. They skip what the other kinds need, and all error handling."""
    cdef Frame frame
    cdef Input* expected
    cdef Py_ssize_t index
    if unlikely(count != published(&function.direct_count) or keywords != NULL):
        return call_generally(function, args, count, keywords)
    for index in range(count):
        expected = &function.inputs[index]
        if unlikely(not quick_word(args[index], &expected.range, &frame.words[expected.word])):
            return call_generally(function, args, count, keywords)
    for index in range(function.output_count):
        frame.cells[function.outputs[index].index] = 0
        frame.words[function.outputs[index].word] = <uintptr_t>&frame.cells[function.outputs[index].index]
    cdef uint64_t returned = invoke(function, &frame)
    if unlikely(<uint32_t>returned != 0 or not function.has_plain_status):
        return finish(function, &frame, returned, args, count)
    if function.output_count == 0:
        return function.bare_success
    if function.output_count == 1 and function.make_error is not None:
        return only_result(function, &frame)
    return refill_results(function, &frame) if can_refill(function) else gather(function, &frame, returned)


cdef object call_generally(Function function, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Frame frame
    cdef Input* expected
    cdef Py_ssize_t index
    cdef uint64_t returned = 0, word = 0
    cdef uint32_t pending = function.hidden
    if unlikely(count != published(&function.argument_count) or keywords != NULL):
        return bind_and_call(function, args, count, keywords)
    frame.count, frame.hidden, frame.holds, frame.used = function.param_count, function.hidden, 0, 0
    for index in range(count):
        expected = &function.inputs[index]
        frame.values[expected.index] = args[index]
        if expected.is_direct and quick_word(args[index], &expected.range, &word):
            frame.words[expected.word] = frame.cells[expected.index] = word
        else:
            pending |= 1u << expected.index
    try:
        put_pending(function, &frame, pending)
        if unlikely(function.returns_struct):
            with nogil:
                frame.returned = call_for_struct(function.address, frame.words)
        else:
            returned = invoke(function, &frame)
        while unlikely(function.reviews.count != 0) and must_repeat(function, &frame, &returned):
            returned = invoke(function, &frame)
        for index in range(function.effects.count):
            (<Param>function.effects.items[index]).effect(&frame, not has_failed(function, returned))
        return finish(function, &frame, returned, args, count)
    finally:
        drop_held(&frame)


cdef inline int put_pending(Function function, Frame* frame, uint32_t pending) except -1:
    """`pending` has a bit for each parameter that is not yet in the frame."""
    cdef uint64_t order = pending * 0x1_0001_0001ULL & function.turns
    cdef int index = 0
    try:
        while order:
            index = lowest_bit(order) & 15
            order &= order - 1
            frame.cells[index] = 0
            (<Param>function.by_index[index]).put(frame)
    except (TypeError, ValueError, OverflowError) as error:
        label(error, f"{function.name}() argument {(<Param>function.by_index[index]).name!r}")
        raise
    return 0


cdef object bind_and_call(Function function, PyObject** args, Py_ssize_t count, PyObject* keywords):
    """The first call, and any with keywords, defaults or the wrong count."""
    cdef PyObject* bound[MAX_PARAMS]
    cdef Py_ssize_t index, position, named = PyTuple_GET_SIZE(<object>keywords) if keywords != NULL else 0
    cdef Param param
    if count + named == function.older_count:
        return call(function.older_form, args, count, keywords)
    if published(&function.argument_count) < 0:
        function.resolve()
    if count > function.argument_count:
        raise TypeError(f"{signature(function)} takes {function.argument_count} arguments, got {count}")
    for index in range(function.argument_count):
        bound[index] = args[index] if index < count else NULL
    for index in range(named):
        name = <object>PyTuple_GET_ITEM(<object>keywords, index)
        position = position_of(function, name)
        if bound[position] != NULL:
            raise TypeError(f"{function.name}() got two values for {name!r}")
        bound[position] = args[count + index]
    for index in range(count, function.argument_count):
        if bound[index] == NULL:
            param = argument(function, index)
            if not param.has_default:
                raise TypeError(f"{signature(function)} is missing {param.name!r}")
            bound[index] = <PyObject*>param.default
    return call(function, bound, function.argument_count, NULL)


cdef inline Param argument(Function function, Py_ssize_t position):
    return <Param>function.by_index[function.inputs[position].index]


cdef Py_ssize_t position_of(Function function, object name) except -1:
    cdef Py_ssize_t position
    for position in range(function.argument_count):
        if argument(function, position).name == name:
            return position
    raise TypeError(f"{signature(function)} has no argument {name!r}")


cdef str signature(Function function):
    names = [argument(function, position).name for position in range(function.argument_count)]
    return f"{function.name}({', '.join(names)})"


cdef bint must_repeat(Function function, Frame* frame, uint64_t* returned) except -1:
    cdef bint again = False
    cdef int index
    for index in range(function.reviews.count):
        again |= (<Param>function.reviews.items[index]).review(frame, returned)
    return again


cdef inline uint64_t invoke(Function function, Frame* frame) noexcept:
    if function.keeps_gil:
        return call_with_words(function.address, frame.words, function.word_count)
    with nogil:
        returned = call_with_words(function.address, frame.words, function.word_count)
    if unlikely(function.is_pure) and not has_failed(function, returned):
        function.keeps_gil = True
    return returned


include "results.pxi"  # not a module of its own, so that a call can have it inline
