from libc.stdint cimport uint64_t


cdef extern from *:
    void set_bits "__sync_fetch_and_or"(uint64_t* cell, uint64_t bits) noexcept nogil


cdef uint64_t used_devices  # a bit for each that has been given work

cdef bint begin_host_call() noexcept nogil
cdef void end_host_call() noexcept nogil


cdef inline void note_work(int device) noexcept:
    cdef uint64_t bit = <uint64_t>1 << (device & 63)
    if not used_devices & bit:
        set_bits(&used_devices, bit)
