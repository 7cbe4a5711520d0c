/* The benchmark's rows as a C program would make them. Each function returns nanoseconds for `count` calls. */
#include <cuda.h>
#include <time.h>

struct state {
    CUstream stream, idle;
    CUevent done, event;
    CUfunction function;
    void **params;
    CUresult (*cuCtxGetCurrent)(CUcontext *);
    CUresult (*cuDeviceGetAttribute)(int *, CUdevice_attribute, CUdevice);
    CUresult (*cuEventQuery)(CUevent);
    CUresult (*cuEventRecord)(CUevent, CUstream);
    CUresult (*cuEventCreate)(CUevent *, unsigned);
    CUresult (*cuEventDestroy)(CUevent);
    CUresult (*cuStreamSynchronize)(CUstream);
    CUresult (*cuMemAllocAsync)(CUdeviceptr *, size_t, CUstream);
    CUresult (*cuMemFreeAsync)(CUdeviceptr, CUstream);
    CUresult (*cuLaunchKernel)(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,
                               void **, void **);
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * time.tv_sec + time.tv_nsec;
}

/* A failed call gives a negative time. */
#define ROW(name, locals, call)                   \
    double name(struct state *s, int count) {     \
        locals;                                   \
        int failed = 0;                           \
        double start = now();                     \
        while (count--) failed |= (call);         \
        return failed ? -1 : now() - start;       \
    }

ROW(context, CUcontext context, s->cuCtxGetCurrent(&context))
ROW(attribute, int value, s->cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0))
ROW(query, , s->cuEventQuery(s->done))
ROW(record, , s->cuEventRecord(s->event, s->stream))
ROW(create, CUevent event, s->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) || s->cuEventDestroy(event))
ROW(synchronize, , s->cuStreamSynchronize(s->idle))
ROW(allocate, CUdeviceptr address, s->cuMemAllocAsync(&address, 4096, s->stream) || s->cuMemFreeAsync(address, s->stream))
ROW(prepared, , s->cuLaunchKernel(s->function, 1, 1, 1, 32, 1, 1, 0, s->stream, s->params, NULL))
ROW(expression, , s->cuLaunchKernel(s->function, 1, 1, 1, 32, 1, 1, 0, CU_STREAM_LEGACY, s->params, NULL))
