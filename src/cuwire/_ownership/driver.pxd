from libc.stdint cimport uint64_t

from cuwire._engine.raising cimport RAISED

cdef extern from "stdatomic.h":
    ctypedef bint atomic_int

ctypedef uint64_t Word  # a handle, an address or a size

cdef enum:
    NOT_READY = 600
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2  # this and the legacy stream depend on the current context

cdef struct Driver:  # bind() fills it from FUNCTIONS
    int (*cuCtxGetCurrent)(Word*) noexcept nogil
    int (*cuCtxGetDevice)(int*) noexcept nogil
    int (*cuCtxGetId)(Word, Word*) noexcept nogil
    int (*cuCtxPopCurrent)(Word*) noexcept nogil
    int (*cuCtxPushCurrent)(Word) noexcept nogil
    int (*cuCtxSynchronize)() noexcept nogil
    int (*cuEventCreate)(Word*, unsigned int) noexcept nogil
    int (*cuEventDestroy)(Word) noexcept nogil
    int (*cuEventElapsedTime)(float*, Word, Word) noexcept nogil
    int (*cuEventQuery)(Word) noexcept nogil
    int (*cuEventRecord)(Word, Word) noexcept nogil
    int (*cuEventSynchronize)(Word) noexcept nogil
    int (*cuGraphLaunch)(Word, Word) noexcept nogil
    int (*cuKernelGetFunction)(Word*, Word) noexcept nogil
    int (*cuLaunchKernel)(
        Word, unsigned int, unsigned int, unsigned int, unsigned int, unsigned int, unsigned int, unsigned int,
        Word, void**, void**,
    ) noexcept nogil
    int (*cuLaunchKernelEx)(void*, Word, void**, void**) noexcept nogil
    int (*cuMemAllocFromPoolAsync)(Word*, Word, Word, Word) noexcept nogil
    int (*cuMemFreeAsync)(Word, Word) noexcept nogil
    int (*cuMemHostRegister)(void*, Word, unsigned int) noexcept nogil
    int (*cuMemcpyAsync)(Word, Word, Word, Word) noexcept nogil
    int (*cuMemsetD8Async)(Word, unsigned char, Word, Word) noexcept nogil
    int (*cuMemsetD16Async)(Word, unsigned short, Word, Word) noexcept nogil
    int (*cuMemsetD32Async)(Word, unsigned int, Word, Word) noexcept nogil
    int (*cuPointerGetAttributes)(unsigned int, int*, void**, Word) noexcept nogil
    int (*cuStreamCreateWithPriority)(Word*, unsigned int, int) noexcept nogil
    int (*cuStreamDestroy)(Word) noexcept nogil
    int (*cuStreamGetCaptureInfo)(Word, int*, Word*, Word*, const Word**, const void**, size_t*) noexcept nogil
    int (*cuStreamGetCtx)(Word, Word*) noexcept nogil
    int (*cuStreamGetId)(Word, Word*) noexcept nogil
    int (*cuStreamIsCapturing)(Word, int*) noexcept nogil
    int (*cuStreamQuery)(Word) noexcept nogil
    int (*cuStreamSynchronize)(Word) noexcept nogil
    int (*cuStreamWaitEvent)(Word, Word, unsigned int) noexcept nogil
    int (*cuThreadExchangeStreamCaptureMode)(int*) noexcept nogil
    int (*cuCtxFromGreenCtx)(Word*, Word) noexcept nogil
    int (*cuStreamGetCtx_v2)(Word, Word*, Word*) noexcept nogil  # null before CUDA 12.5
    Word default_stream
    int device_count
    atomic_int is_bound  # so that whoever sees it set sees the rest


# The first failure among several calls.
cdef struct Outcome:
    int status
    const char* call


cdef Driver cu

cpdef int bind() except -1
cpdef object error_for(str call, int status)


cdef inline int need_driver() except -1:
    return 0 if cu.is_bound else bind()


cdef inline int check(int status, const char* call) except -1:
    if status:
        raise error_for(call.decode(), status)
    return 0


cdef inline int check_raised(int status) except -1:
    """For a call whose failure a later one shows better. An exception of the simulator's must still get out."""
    return check(status, "") if status == RAISED else 0


cdef inline bint went_well(Outcome* outcome, int status, const char* call) noexcept nogil:
    if status and not outcome.status:
        outcome.status, outcome.call = status, call
    return status == 0
