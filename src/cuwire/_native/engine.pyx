"""The call engine: turns a list of parameter kinds and an address into a builtin function."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t

from cuwire._native.builtin cimport METH_FASTCALL, METH_KEYWORDS, PyCFunction_NewEx, PyMethodDef
from cuwire._native.objects cimport CAN_REUSE, is_reusable, refill_int, unlikely
from cuwire._native.params cimport (
    MAX_FLOATS, MAX_PARAMS, MAX_RETURNED, MAX_WORDS, Frame, Param, call_for_struct, call_with_words, drop_held,
)
from cuwire._native.raising cimport RAISED, take_raised
from cuwire._native.values cimport CType, Handle, HandleType, IntegerType, Range, label, quick_word, read_integer


cdef struct Params:
    int count
    PyObject* items[MAX_PARAMS]  # borrowed from Function.params


# An argument of a direct call.
cdef struct Input:
    Range range
    int word


cdef enum Refill:
    NEVER, AS_INT, AS_HANDLE


# An output of a direct call.
cdef struct Output:
    PyObject* ctype  # borrowed from its parameter
    int word, index, size
    bint is_signed
    Refill refill


cdef Output output_of(Param param):
    cdef CType ctype = param.direct_out
    cdef Refill refill = AS_INT if type(ctype) is IntegerType else AS_HANDLE if type(ctype) is HandleType else NEVER
    cdef bint is_signed = refill == AS_INT and (<IntegerType>ctype).is_signed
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
    cdef tuple last_results  # as a direct call last returned them
    cdef Input inputs[MAX_PARAMS]
    cdef Output outputs[MAX_PARAMS]

    cdef bytes c_name, c_doc
    cdef str name, module
    cdef object load
    cdef Function older_form
    cdef Py_ssize_t older_count
    cdef tuple params
    cdef Params arguments, puts, reviews, effects, results
    cdef Py_ssize_t positions[MAX_PARAMS]  # of each parameter among the arguments
    cdef bint has_status, returns_struct, returns_count
    cdef CType status_type, value_type
    cdef object success, make_error
    cdef tuple last_failure
    cdef uint32_t not_ready

    def __init__(self, str module, str name, load):
        self.module, self.name, self.load = module, name, load
        self.older_count = self.direct_count = -1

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
        if self.address != NULL:  # another thread got here first, and may be in a call
            return
        self.params = params
        for param in params:
            self.word_count = max(self.word_count, param.word + param.word_count)
            self.positions[param.index] = self.arguments.count if param.is_argument else PY_SSIZE_T_MAX
            if param.is_argument:
                if param.direct_in is not None:
                    self.inputs[self.arguments.count].range = param.direct_in.range
                    self.inputs[self.arguments.count].word = param.word
                append(&self.arguments, param)
            if param.is_result:
                if param.direct_out is not None:
                    self.outputs[self.results.count] = output_of(param)
                append(&self.results, param)
            if param.reviews:
                append(&self.reviews, param)
            if param.has_effect:
                append(&self.effects, param)
            if not param.is_late:
                append(&self.puts, param)
        for param in params:
            if param.is_late:
                append(&self.puts, param)
        self.status_type, self.has_status, self.value_type = status_type, has_status, value_type
        self.success, self.bare_success, self.make_error = success, bare_success, make_error
        self.not_ready, self.is_pure, self.returns_struct = not_ready, keeps_gil, returns_struct
        self.returns_count, self.has_plain_status = returns_count, value_type is None
        self.output_count = self.results.count
        self.address = <void*>address
        if is_direct and not returns_struct:
            self.direct_count = self.arguments.count

    def resolve(self):
        """The address of the C function."""
        if self.address == NULL:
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
    if unlikely(count != function.direct_count or keywords != NULL):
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
        return (<CType>function.outputs[0].ctype).load(<char*>&frame.cells[function.outputs[0].index], None)
    if function.last_results is not None and is_reusable(<PyObject*>function.last_results):
        return refill_results(function, &frame)
    results = gather(function, &frame, returned)
    if CAN_REUSE:
        function.last_results = <tuple>results
    return results


cdef inline tuple refill_results(Function function, Frame* frame):
    """Callers nearly always unpack a result and drop it, so the last one can be used again, as zip() does."""
    cdef tuple results = function.last_results  # now held twice, as making an enum member lets other threads run
    cdef Py_ssize_t index, first = PyTuple_GET_SIZE(results) - function.output_count
    cdef Output* output
    cdef PyObject* outgoing
    cdef char* cell
    for index in range(function.output_count):
        output, outgoing = &function.outputs[index], PyTuple_GET_ITEM(results, first + index)
        cell = <char*>&frame.cells[output.index]
        if output.refill == AS_HANDLE and is_reusable(outgoing):
            (<Handle>outgoing).own = frame.cells[output.index]
        elif output.refill != AS_INT or not refill_int(outgoing, read_integer(cell, output.size, output.is_signed)):
            set_item(results, first + index, (<CType>output.ctype).load(cell, None))
            Py_XDECREF(outgoing)
    return results


cdef object call_generally(Function function, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Frame frame
    cdef Py_ssize_t index, position
    cdef uint64_t returned
    cdef Py_ssize_t total = count + (PyTuple_GET_SIZE(<object>keywords) if keywords != NULL else 0)
    if total == function.older_count:
        return call(function.older_form, args, count, keywords)
    if function.address == NULL:
        function.resolve()
    frame.count, frame.holds, frame.used = function.puts.count, 0, 0
    for index in range(frame.count):
        position = function.positions[index]
        frame.values[index], frame.cells[index] = args[position] if position < count else NULL, 0
    if unlikely(keywords != NULL or count != function.arguments.count):
        bind(function, &frame, args, count, keywords)
    try:
        put_arguments(function, &frame)
        if function.returns_struct:
            with nogil:
                frame.returned = call_for_struct(function.address, frame.words)
        returned = 0 if function.returns_struct else invoke(function, &frame)
        while function.reviews.count and must_repeat(function, &frame, &returned):
            returned = invoke(function, &frame)
        for index in range(function.effects.count):
            (<Param>function.effects.items[index]).effect(&frame, not has_failed(function, returned))
        return finish(function, &frame, returned, frame.values, frame.count)
    finally:
        drop_held(&frame)


cdef int bind(Function function, Frame* frame, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1:
    cdef Py_ssize_t index, position
    cdef Param param
    if count > function.arguments.count:
        raise TypeError(f"{signature(function)} takes {function.arguments.count} arguments, got {count}")
    for index in range(PyTuple_GET_SIZE(<object>keywords) if keywords != NULL else 0):
        name = <object>PyTuple_GET_ITEM(<object>keywords, index)
        position = index_of(function, name)
        if frame.values[position] != NULL:
            raise TypeError(f"{function.name}() got two values for {name!r}")
        frame.values[position] = args[count + index]
    for index in range(count, function.arguments.count):
        param = <Param>function.arguments.items[index]
        if frame.values[param.index] == NULL:
            if not param.has_default:
                raise TypeError(f"{signature(function)} is missing {param.name!r}")
            frame.values[param.index] = <PyObject*>param.default
    return 0


cdef int index_of(Function function, object name) except -1:
    cdef int index
    for index in range(function.arguments.count):
        if (<Param>function.arguments.items[index]).name == name:
            return (<Param>function.arguments.items[index]).index
    raise TypeError(f"{signature(function)} has no argument {name!r}")


cdef str signature(Function function):
    names = [(<Param>function.arguments.items[index]).name for index in range(function.arguments.count)]
    return f"{function.name}({', '.join(names)})"


cdef inline bint put_directly(PyObject* param, Frame* frame) noexcept:
    cdef uint64_t word = 0
    if (<Param>param).direct_in is None:
        return False
    if not quick_word(frame.values[(<Param>param).index], &(<Param>param).direct_in.range, &word):
        return False
    frame.words[(<Param>param).word] = frame.cells[(<Param>param).index] = word
    return True


cdef inline int put_arguments(Function function, Frame* frame) except -1:
    cdef Py_ssize_t index = 0
    try:
        for index in range(function.puts.count):
            if not put_directly(function.puts.items[index], frame):
                (<Param>function.puts.items[index]).put(frame)
    except (TypeError, ValueError, OverflowError) as error:
        label(error, f"{function.name}() argument {(<Param>function.puts.items[index]).name!r}")
        raise
    return 0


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


cdef inline bint has_failed(Function function, uint64_t returned) noexcept:
    return <uint32_t>returned != 0 and function.has_status


cdef inline object finish(Function function, Frame* frame, uint64_t returned, PyObject** args, Py_ssize_t count):
    if has_failed(function, returned):
        return failure(function, returned, args, count)
    if function.returns_count and <int64_t>returned < 0:  # taking the GIL back leaves errno as it was
        raise function.make_error(-errno if <int64_t>returned == -1 else -<int64_t>returned, ())
    if function.value_type is None and function.results.count == 0:
        return function.bare_success
    if function.value_type is None and function.results.count == 1 and function.make_error is not None:
        return (<Param>function.results.items[0]).get(frame)
    return gather(function, frame, returned)


cdef object gather(Function function, Frame* frame, uint64_t returned):
    cdef Py_ssize_t index, first = (function.make_error is None) + (function.value_type is not None)
    cdef tuple results = PyTuple_New(first + function.results.count)
    if function.make_error is None:
        set_item(results, 0, function.success)
    for index in range(function.results.count):
        set_item(results, first + index, (<Param>function.results.items[index]).get(frame))
    if function.value_type is None:
        return results
    value = function.value_type.load(<char*>&frame.returned if function.returns_struct else <char*>&returned, None)
    set_item(results, first - 1, value)
    return value if function.make_error is not None and function.results.count == 0 else results


cdef inline void set_item(tuple results, int index, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(results, index, item)


cdef object failure(Function function, uint64_t returned, PyObject** args, Py_ssize_t count):
    if <uint32_t>returned == RAISED:
        raise take_raised()
    if function.make_error is not None and <uint32_t>returned == function.not_ready:
        return False
    status = function.status_type.load(<char*>&returned, None)
    if function.make_error is not None:
        raise function.make_error(status, tuple([<object>args[i] for i in range(count) if args[i] != NULL]))
    results = function.last_failure  # a loop that polls gets the same one again and again
    if results is None or results[0] is not status:
        results = function.last_failure = (status,) + (None,) * function.results.count
    return results
