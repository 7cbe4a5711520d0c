# Part of launch.pyx: finds the instance of a template that a launch's arguments ask for.

# An argument's clue is one of these, plus its element type; or 0 if it tells nothing.
cpdef enum Clue:
    PYTHON_NUMBER = 1 << 16  # it gives way to the other two
    TYPED_NUMBER = 2 << 16
    ARRAY = 3 << 16


cdef class TemplateBase:
    """A subclass provides classify(type), _clue(value) for what isn't read here, and _instance(clues, args)."""

    # For each template parameter, the positions of the arguments that have its type, with ~position for a pointer's.
    cdef public tuple _positions
    cdef public int _pack_start  # the first position of a parameter pack, or -1
    cdef public dict _by_clues

    def __getitem__(self, key):
        cdef Launcher launcher = read_brackets(key)
        launcher.template = self
        return launcher

    cdef KernelBase instance_for(self, PyObject** args, Py_ssize_t count):
        cdef list found = []
        cdef int position, clue, best
        for positions in self._positions:
            best = 0
            for position in <tuple>positions:
                if max(position, ~position) < count:
                    clue = self.clue_of(<object>args[max(position, ~position)])
                    if position >= 0 or clue >= ARRAY:  # a number for a pointer is an address
                        best = max(best, clue)
                    if best >= TYPED_NUMBER:
                        break
            found.append(best)
        if self._pack_start >= 0:
            found += [self.clue_of(<object>args[position]) for position in range(self._pack_start, count)]
        clues = tuple(found)
        with cython.critical_section(self._by_clues):  # Cython's get() borrows its result
            instance = self._by_clues.get(clues)
        if instance is None:
            instance = self._instance(clues, [<object>args[position] for position in range(count)])
        return <KernelBase?>instance

    cdef int clue_of(self, object value) except -1:
        cdef Memory memory
        cdef StreamCache cache
        if isinstance(value, ArrayBase):
            return ARRAY | (<ArrayBase>value)._element
        if PyFloat_CheckExact(value) or PyLong_CheckExact(value):
            return PYTHON_NUMBER | 64 | (FLOAT if PyFloat_CheckExact(value) else INT)
        kind = classify(self, value)
        if type(kind) is Scalar:
            return TYPED_NUMBER | (<Scalar>kind).element
        if isinstance(kind, Reader):
            cache.reader = NULL
            try:
                (<Reader>kind).read(value, &memory, &cache)
                return ARRAY | memory.element
            except BufferError:
                pass
        return self._clue(value)
