"""A user's extension. The tests also build it with `cuda` for `cuwire`, against NVIDIA's declarations."""

from libc.stdint cimport uintptr_t

from cuwire.bindings cimport cydriver as cu
from cuwire.bindings cimport cynvrtc, cyruntime


cdef int check(cu.CUresult status) except -1:
    if status != cu.CUDA_SUCCESS:
        raise RuntimeError(f"status {<int>status}")
    return 0


def start():
    cdef cu.CUcontext context
    cdef int status = cu.cuInit(0)
    if status == 0:
        check(cu.cuDevicePrimaryCtxRetain(&context, 0))
        check(cu.cuCtxSetCurrent(context))
    return status


def count_up(bytes image, unsigned int threads):
    """Launches `k` on room for eight ints, without the GIL."""
    cdef cu.CUmodule module
    cdef cu.CUfunction kernel
    cdef cu.CUdeviceptr memory
    cdef void* arguments = &memory
    cdef int[8] numbers
    cdef cu.CUresult status
    check(cu.cuModuleLoadData(&module, <char*>image))
    check(cu.cuModuleGetFunction(&kernel, module, "k"))
    check(cu.cuMemAlloc(&memory, sizeof(numbers)))
    with nogil:
        status = cu.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, NULL, &arguments, NULL)
    check(status)
    check(cu.cuMemcpyDtoH(numbers, memory, sizeof(numbers)))
    check(cu.cuMemFree(memory))
    return numbers


def versions():
    cdef int major = 0, minor = 0, runtime = 0
    cynvrtc.nvrtcVersion(&major, &minor)
    cyruntime.getLocalRuntimeVersion(&runtime)
    return major, runtime // 1000


def small_structs():
    cdef cyruntime.cudaExtent extent = cyruntime.make_cudaExtent(1, 2, 3)
    cdef cyruntime.cudaPitchedPtr pitched = cyruntime.make_cudaPitchedPtr(<void*>4, 5, 6, 7)
    cdef cyruntime.cudaChannelFormatDesc channels = cyruntime.cudaCreateChannelDesc(
        8, 9, 10, 11, cyruntime.cudaChannelFormatKindFloat
    )
    return (
        extent.width, extent.height, extent.depth, <uintptr_t>pitched.ptr, pitched.pitch, pitched.xsize, pitched.ysize,
        channels.x, channels.y, channels.z, channels.w, <int>channels.f,
    )


cdef class Stream:
    cdef cu.CUstream handle

    def __cinit__(self):
        check(cu.cuStreamCreate(&self.handle, 0))

    def __dealloc__(self):
        destroyed.append(<int>cu.cuStreamDestroy(self.handle))


destroyed = []
