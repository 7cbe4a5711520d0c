"""What the native side of core calls: the driver's entry points, and the Python that handles what is rare."""

cimport cython
from libc.stdint cimport uintptr_t

from cuwire._native.raising cimport RAISED, take_raised


@cython.final
cdef class Hooks:
    """Each is set by the module of core that defines it, which can't be imported from here."""


HOOKS = hooks = Hooks()


cdef int find(void* cell, str name) except -1:
    (<uintptr_t*>cell)[0] = hooks.address_of(name)
    return 0


cpdef int bind() except -1:
    """Starts the driver and looks its functions up. Nothing else here may be used before this has succeeded."""
    cu.device_count, cu.default_stream = hooks.device_count(), hooks.default_stream()
    find(&cu.cuCtxGetCurrent, "cuCtxGetCurrent")
    find(&cu.cuCtxGetDevice, "cuCtxGetDevice")
    find(&cu.cuCtxGetId, "cuCtxGetId")
    find(&cu.cuCtxPopCurrent, "cuCtxPopCurrent")
    find(&cu.cuCtxPushCurrent, "cuCtxPushCurrent")
    find(&cu.cuCtxSynchronize, "cuCtxSynchronize")
    find(&cu.cuEventCreate, "cuEventCreate")
    find(&cu.cuEventDestroy, "cuEventDestroy")
    find(&cu.cuEventElapsedTime, "cuEventElapsedTime")
    find(&cu.cuEventQuery, "cuEventQuery")
    find(&cu.cuEventRecord, "cuEventRecord")
    find(&cu.cuEventSynchronize, "cuEventSynchronize")
    find(&cu.cuGraphLaunch, "cuGraphLaunch")
    find(&cu.cuKernelGetFunction, "cuKernelGetFunction")
    find(&cu.cuLaunchKernel, "cuLaunchKernel")
    find(&cu.cuLaunchKernelEx, "cuLaunchKernelEx")
    find(&cu.cuMemAllocFromPoolAsync, "cuMemAllocFromPoolAsync")
    find(&cu.cuMemFreeAsync, "cuMemFreeAsync")
    find(&cu.cuMemHostRegister, "cuMemHostRegister")
    find(&cu.cuMemcpyAsync, "cuMemcpyAsync")
    find(&cu.cuMemsetD8Async, "cuMemsetD8Async")
    find(&cu.cuMemsetD16Async, "cuMemsetD16Async")
    find(&cu.cuMemsetD32Async, "cuMemsetD32Async")
    find(&cu.cuPointerGetAttributes, "cuPointerGetAttributes")
    find(&cu.cuStreamCreateWithPriority, "cuStreamCreateWithPriority")
    find(&cu.cuStreamDestroy, "cuStreamDestroy")
    find(&cu.cuStreamIsCapturing, "cuStreamIsCapturing")
    find(&cu.cuStreamQuery, "cuStreamQuery")
    find(&cu.cuStreamSynchronize, "cuStreamSynchronize")
    find(&cu.cuStreamWaitEvent, "cuStreamWaitEvent")
    find(&cu.cuThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode")
    cu.is_bound = True
    return 0


cdef object error_for(int status, const char* call):
    return take_raised() if status == RAISED else hooks.driver_error(call.decode(), status)
