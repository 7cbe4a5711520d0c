"""Starts the driver, and has the one table of its entry points that native code calls."""

from libc.stdint cimport uintptr_t

from cuwire._engine.raising cimport take_raised

from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER, DRIVER_SYMBOLS
from cuwire.bindings._enums import member
from cuwire.bindings.checked import driver as checked

cdef bint is_initialized = False


def initialize():
    global is_initialized
    if not is_initialized:
        checked.cuInit(0)
        is_initialized = True


def device_count():
    initialize()
    return checked.cuDeviceGetCount()


def entry_point(str name):
    """The address of a function of the driver's."""
    return getattr(driver, name).__self__.resolve()


cdef int find(void* cell, str name) except -1:
    (<uintptr_t*>cell)[0] = entry_point(name)
    return 0


cpdef int bind() except -1:
    """Starts the driver and looks its functions up. Nothing else here may be used before this has succeeded."""
    cu.device_count, cu.default_stream = device_count(), DRIVER_SYMBOLS.stream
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
    find(&cu.cuStreamGetCaptureInfo, "cuStreamGetCaptureInfo")
    find(&cu.cuStreamGetCtx, "cuStreamGetCtx")
    find(&cu.cuStreamGetId, "cuStreamGetId")
    find(&cu.cuStreamIsCapturing, "cuStreamIsCapturing")
    find(&cu.cuStreamQuery, "cuStreamQuery")
    find(&cu.cuStreamSynchronize, "cuStreamSynchronize")
    find(&cu.cuStreamWaitEvent, "cuStreamWaitEvent")
    find(&cu.cuThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode")
    cu.is_bound = True
    return 0


cpdef object error_for(str call, int status):
    return take_raised() if status == RAISED else DRIVER.make_error(call, member(driver.CUresult, status), ())
