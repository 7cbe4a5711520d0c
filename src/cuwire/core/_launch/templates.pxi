# Part of launch.pyx: finds the instance of a template that a launch's arguments ask for.

from libc.string cimport memcmp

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
    cdef dict instances  # by the bytes of their clues
    cdef bytes last_clues
    cdef KernelBase last

    def __cinit__(self):
        self.instances = {}

    def __getitem__(self, key):
        cdef Launcher launcher = read_brackets(key)
        launcher.kernel, launcher.is_template = self, True
        return launcher

    def _instance_for(self, tuple args not None):
        return self.instance_for(PySequence_Fast_ITEMS(args), len(args))

    cdef KernelBase instance_for(self, PyObject** args, Py_ssize_t count):
        cdef Py_ssize_t index, singles = len(self._positions)
        cdef Py_ssize_t total = singles + (max(count - self._pack_start, 0) if self._pack_start >= 0 else 0)
        cdef int* clues = <int*>alloca((total + 1) * sizeof(int))
        for index in range(singles):
            clues[index] = self.best_clue(<tuple>self._positions[index], args, count)
        for index in range(singles, total):
            clues[index] = self.clue_of(<object>args[self._pack_start + index - singles])
        cdef Py_ssize_t size = total * sizeof(int)
        with cython.critical_section(self):
            if self.last_clues is not None and len(self.last_clues) == size:
                if memcmp(<char*>self.last_clues, clues, size) == 0:
                    return self.last
            key = (<char*>clues)[:size]
            instance = self.instances.get(key)
        if instance is None:
            given = [<object>args[index] for index in range(count)]
            instance = self._instance([clues[index] for index in range(total)], given)
        with cython.critical_section(self):
            self.instances[key] = instance
            self.last, self.last_clues = <KernelBase?>instance, key
        return instance

    cdef int best_clue(self, tuple positions, PyObject** args, Py_ssize_t count) except -1:
        cdef int position, clue, best = 0
        for position in positions:
            if max(position, ~position) < count:
                clue = self.clue_of(<object>args[max(position, ~position)])
                if position >= 0 or clue >= ARRAY:  # a number for a pointer is an address
                    best = max(best, clue)
                if best >= TYPED_NUMBER:
                    break
        return best

    cdef int clue_of(self, object value) except -1:
        if isinstance(value, ArrayBase):
            return ARRAY | (<ArrayBase>value)._element
        if PyFloat_CheckExact(value) or PyLong_CheckExact(value):
            return PYTHON_NUMBER | 64 | (FLOAT if PyFloat_CheckExact(value) else INT)
        kind = classify(self, value)
        if type(kind) is Scalar:
            return TYPED_NUMBER | (<Scalar>kind).element
        if isinstance(kind, Reader):
            try:
                return ARRAY | (<Reader>kind).element_in(value)
            except BufferError:
                pass
        return self._clue(value)
