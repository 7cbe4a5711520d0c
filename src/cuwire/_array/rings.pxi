# Part of pipeline.pyx: the pinned memory that copies pass through, 240 MiB at most for all threads and devices.

from posix cimport mman

cdef enum:
    HUGE_PAGE = 2 << 20
    SMALL_RING = 2 << 20
    LARGE_RING = 32 << 20


@cython.final
cdef class Ring:
    """The memory is ours, and only registered with the driver. So it outlives a context that is destroyed or reset.

    A ring with no `home` is a spare, which is neither pinned nor kept.
    """

    cdef char* mapping
    cdef char* start
    cdef int64_t size
    cdef list home

    def __cinit__(self, int64_t size, list home):
        self.size, self.home = size, home

    def __dealloc__(self):
        if self.home is None and self.mapping != NULL:
            mman.munmap(self.mapping, self.size + HUGE_PAGE)

    cdef bint map(self) noexcept nogil:
        if self.mapping != NULL:
            return True
        cdef int access = mman.PROT_READ | mman.PROT_WRITE, kind = mman.MAP_PRIVATE | mman.MAP_ANONYMOUS
        cdef void* mapping = mman.mmap(NULL, self.size + HUGE_PAGE, access, kind, -1, 0)
        if mapping == mman.MAP_FAILED:
            return False
        self.mapping = <char*>mapping
        self.start = self.mapping + HUGE_PAGE - <uintptr_t>mapping % HUGE_PAGE
        mman.madvise(self.start, self.size, mman.MADV_HUGEPAGE)  # which are pinned twice as fast
        mman.madvise(self.start, self.size, mman.MADV_DONTFORK)  # a fork copies pinned pages at once
        return True

    cdef bint pin(self, Calls calls) noexcept nogil:
        """The driver is asked each time, as the end of the context that pinned it unpins it."""
        if self.home is None or not self.map():
            return False
        return calls.is_pinned(self.start, self.size) or calls.pin(self.start, self.size)

    cdef int give_back(self) except -1:
        if self.home is not None:
            with cython.critical_section(self.home):  # Cython's append() and pop() take no lock
                self.home.append(self)
        return 0


cdef list idle_rings(int count, int64_t size):
    cdef list home = []
    home += [Ring(size, home) for _ in range(count)]
    return home


cdef list small_rings = idle_rings(8, SMALL_RING), large_rings = idle_rings(7, LARGE_RING)


cdef Ring take_ring(int64_t transfer_size):
    """Never waits for one, as its holder may be waiting for this caller."""
    cdef bint is_small = transfer_size <= SMALL_RING
    cdef list idle = small_rings if is_small else large_rings
    with cython.critical_section(idle):
        if idle:
            return idle.pop()  # the last one used, so that one caller pins only one
    return Ring(SMALL_RING if is_small else LARGE_RING, None)
