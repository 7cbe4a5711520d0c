# Part of values.pyx: memory that we own or borrow, and what it keeps alive.

cdef extern from "Python.h":
    """
    #define exporter_of(view) ((view)->obj)
    """
    PyObject* exporter_of(Py_buffer* view)
    bint PyType_IS_GC(PyTypeObject* cls)
    Py_ssize_t Py_REFCNT(object value)


cdef class Block:
    """Zeroed memory, or a view of some, that keeps alive whatever the pointers inside it point to."""

    def __dealloc__(self):
        release_memory(<PyObject*>self)

    def __getbuffer__(self, Py_buffer* view, int flags):
        start_export(view)
        PyBuffer_FillInfo(view, self, self.ptr, self.size, self.is_readonly, flags)

    def getPtr(self):
        return <uintptr_t>self.ptr

    cdef int allocate(self, Py_ssize_t size, Py_ssize_t align) except -1:
        cdef uintptr_t slack = align - 1 if align > 8 else 0
        if size + slack <= sizeof(self.small):
            self.allocation = memset(self.small, 0, size + slack)
        else:
            self.allocation = PyMem_Calloc(1, size + slack)
            if self.allocation == NULL:
                raise MemoryError(f"no host memory for {size} bytes")
        self.ptr = <char*>((<uintptr_t>self.allocation + slack) & ~slack)
        self.size = size
        return 0

    cdef int assign(self, char* at, CType ctype, object value) except -1:
        """Stores a value in memory that other threads may see. A pointer and what it keeps alive change together.

        The value is converted first, as that may run Python or wait, and so let another thread in.
        """
        cdef uint64_t words[16]
        cdef Block room = None if ctype.size <= <Py_ssize_t>sizeof(words) else scratch(ctype.size)
        cdef char* staged = <char*>memset(words, 0, ctype.size) if room is None else room.ptr
        keep = ctype.store(value, staged)
        with cython.critical_section(root_of(self)):
            memcpy(at, staged, ctype.size)
            return self.retain(at, ctype.size, keep)

    cdef int retain(self, char* at, Py_ssize_t size, object keep) except -1:
        """Replaces what a range keeps alive with what CType.store() returned for it."""
        cdef Block root = root_of(self)
        if keep is None and not root.kept:
            return 0
        cdef bint was_on = pause_collector()
        try:
            _outgoing = replace_kept(root, at, size, keep)  # dropped last, as that may run Python
        finally:
            resume_collector(was_on)
        return 0

    cdef dict kept_within(self, char* at, Py_ssize_t size):
        """What a range keeps alive, by offset."""
        if self.root is None and self.kept is None:
            return None
        cdef Block root = root_of(self)
        if not root.kept:
            return None
        cdef bint was_on = pause_collector()
        try:
            return find_kept(root, at, size)
        finally:
            resume_collector(was_on)


cdef object replace_kept(Block root, char* at, Py_ssize_t size, object keep):
    """Returns what the range kept alive before."""
    if root.kept is None:
        root.kept = {}
    elif not is_unshared(<PyObject*>root.kept):
        # A call in progress holds it. C may yet read the new pointers, so the call holds those through it.
        held, root.kept = root.kept, root.kept.copy()
        held[None] = root.kept
    cdef object start = <uintptr_t>at
    if size == 8 and keep is not None and type(keep) is not dict:
        outgoing, root.kept[start] = root.kept.get(start), keep
        return outgoing
    outgoing = find_kept(root, at, size)
    for offset in outgoing or ():
        del root.kept[start + offset]
    if type(keep) is dict:
        for offset, item in (<dict>keep).items():
            root.kept[start + offset] = item
    elif keep is not None:
        root.kept[start] = keep
    return outgoing


cdef dict find_kept(Block root, char* at, Py_ssize_t size):
    cdef dict found = None
    cdef char* address
    if size < 8 * len(root.kept):  # so that filling a long array stays linear
        keys = range(<uintptr_t>at, <uintptr_t>at + size, 8)
    else:
        keys = root.kept
    for key in keys:
        address = <char*><uintptr_t>key
        if at <= address < at + size and key in root.kept:
            if found is None:
                found = {}
            found[address - at] = root.kept[key]
    return found


cdef void clear_pointers(dict kept, char* start, Py_ssize_t size) noexcept:
    """For a dying view of the caller's memory, which must not go on pointing to what dies with it."""
    cdef char** at
    cdef void* target
    for key, keep in kept.items():
        if key is None or not start <= <char*><uintptr_t>key < start + size:
            continue
        at, target = <char**><uintptr_t>key, NULL
        if isinstance(keep, Block):
            target = (<Block>keep).ptr
        elif isinstance(keep, Pin) and is_unshared(exporter_of(&(<Pin>keep).view)):
            target = (<Pin>keep).view.buf
        elif type(keep) is bytes and Py_REFCNT(keep) <= 2:  # the dict's and this loop's
            target = <char*><bytes>keep
        if target != NULL and at[0] == target:
            at[0] = NULL


def scratch(Py_ssize_t size):
    """A new Block of zeros, aligned for any CUDA type."""
    cdef Block block = Block.__new__(Block)
    block.allocate(size, 128)
    return block


@cython.freelist(8)
cdef class Pin:
    """Holds an object's buffer, so that it can neither move nor go away."""

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    def __len__(self):
        return self.view.len


@cython.final
@cython.no_gc_clear
cdef class TracedPin(Pin):
    """Shows the garbage collector its exporter, which may lead back to the struct that keeps this."""

    cdef object exporter  # the one reference that the buffer came with

    def __dealloc__(self):
        if self.exporter is not None:
            Py_INCREF(self.exporter)  # for the release


cdef Pin pin(object value):
    # The collector may clear a memoryview that is in a cycle, even while its buffer is in use.
    cdef bint is_traced = PyType_IS_GC(Py_TYPE(value)) and type(value) is not memoryview
    cdef Pin result = TracedPin.__new__(TracedPin) if is_traced else Pin.__new__(Pin)
    try:
        PyObject_GetBuffer(value, &result.view, PyBUF_ANY_CONTIGUOUS)
    except (BufferError, ValueError) as error:
        if "contiguous" not in str(error):  # as for a closed mmap
            raise ValueError(f"can't use this {type(value).__name__}: {error}") from None
        raise ValueError(f"expected a contiguous buffer, got a strided {type(value).__name__}") from None
    if is_traced and exporter_of(&result.view) == <PyObject*>value:
        (<TracedPin>result).exporter = value
        Py_DECREF(value)
    return result
