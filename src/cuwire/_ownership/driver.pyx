"""Starts the driver, and has the one table of its entry points that native code calls."""

from libc.stdint cimport uintptr_t

from cuwire._engine.raising cimport take_raised

from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER, DRIVER_SYMBOLS
from cuwire.bindings._enums import member
from cuwire.bindings._errors import FunctionNotFoundError
from cuwire.bindings.checked import driver as checked

# In the order of the struct Driver.
FUNCTIONS = """
cuCtxGetCurrent cuCtxGetDevice cuCtxGetId cuCtxPopCurrent cuCtxPushCurrent cuCtxSynchronize cuEventCreate
cuEventDestroy cuEventElapsedTime cuEventQuery cuEventRecord cuEventSynchronize cuGraphLaunch cuKernelGetFunction
cuLaunchKernel cuLaunchKernelEx cuMemAllocFromPoolAsync cuMemFreeAsync cuMemHostRegister cuMemcpyAsync cuMemsetD8Async
cuMemsetD16Async cuMemsetD32Async cuPointerGetAttributes cuStreamCreateWithPriority cuStreamDestroy
cuStreamGetCaptureInfo cuStreamGetCtx cuStreamGetId cuStreamIsCapturing cuStreamQuery cuStreamSynchronize
cuStreamWaitEvent cuThreadExchangeStreamCaptureMode cuCtxFromGreenCtx cuStreamGetCtx_v2
"""
OPTIONAL = "cuCtxFromGreenCtx", "cuStreamGetCtx_v2"

cdef bint is_initialized = False


def initialize():
    global is_initialized
    if not is_initialized:
        checked.cuInit(0)
        is_initialized = True


def device_count():
    initialize()
    return checked.cuDeviceGetCount()


cpdef int bind() except -1:
    """Starts the driver and looks its functions up. Nothing else here may be used before this has succeeded."""
    cu.device_count, cu.default_stream = device_count(), DRIVER_SYMBOLS.stream
    for index, name in enumerate(FUNCTIONS.split()):
        try:
            (<uintptr_t*>&cu)[index] = DRIVER.address_of(name)
        except FunctionNotFoundError:
            if name not in OPTIONAL:
                raise
    cu.is_bound = True
    return 0


cpdef object error_for(str call, int status):
    return take_raised() if status == RAISED else DRIVER.make_error(call, member(driver.CUresult, status), ())
