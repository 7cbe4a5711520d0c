/* The rows of bindings.py as a C program would make them. Each returns the nanoseconds for `count` calls. */
#include <cuda.h>
#include <time.h>

/* bindings.py fills in what follows: the objects, and the very entry points that the bindings call. */
CUstream stream, idle;
CUevent done, event;
CUfunction function;
CUdeviceptr source, target;
CUlaunchConfig *config;
CUDA_MEMCPY2D *copy;
void **params, *gpu;

#define DRIVER(name) __typeof__(name) *call_##name
DRIVER(cuCtxGetCurrent);
DRIVER(cuDeviceGetAttribute);
DRIVER(cuEventQuery);
DRIVER(cuEventRecord);
DRIVER(cuEventCreate);
DRIVER(cuEventDestroy);
DRIVER(cuStreamSynchronize);
DRIVER(cuMemAllocAsync);
DRIVER(cuMemFreeAsync);
DRIVER(cuLaunchKernel);
DRIVER(cuLaunchKernelEx);
DRIVER(cuPointerGetAttribute);
DRIVER(cuTensorMapEncodeTiled);
int (*call_cudaGetDevice)(int *);
int (*call_cudaMemcpyAsync)(CUdeviceptr, CUdeviceptr, size_t, int, CUstream);
int (*call_device_get_handle_by_index_v2)(unsigned, void **);
int (*call_device_get_name)(void *, char *, unsigned);
int (*call_device_get_memory_info_v2)(void *, void *);

enum { DEVICE_TO_DEVICE = 3, MEMORY_V2 = 2 << 24 | 40 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * time.tv_sec + time.tv_nsec;
}

/* A failure gives a negative time. */
#define ROW(name, locals, fails)              \
    double row_##name(int count) {            \
        locals;                               \
        int failed = 0;                       \
        double start = now();                 \
        while (count--) failed |= (fails);    \
        return failed ? -1 : now() - start;   \
    }

static const cuuint64_t shape[] = {64, 64}, strides[] = {256};
static const cuuint32_t box[] = {16, 16}, steps[] = {1, 1};

ROW(context, CUcontext context, call_cuCtxGetCurrent(&context))
ROW(attribute, int value, call_cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0))
ROW(query, , call_cuEventQuery(done))
ROW(record, , call_cuEventRecord(event, stream))
ROW(create, CUevent made, call_cuEventCreate(&made, CU_EVENT_DISABLE_TIMING) || call_cuEventDestroy(made))
ROW(synchronize, , call_cuStreamSynchronize(idle))
ROW(allocate, CUdeviceptr address, call_cuMemAllocAsync(&address, 4096, stream) || call_cuMemFreeAsync(address, stream))
ROW(prepared, , call_cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, params, NULL))
ROW(struct, , call_cuLaunchKernelEx(config, function, params, NULL))
ROW(read, , !*(volatile size_t *)&copy->WidthInBytes)
ROW(write, , !(*(volatile size_t *)&copy->Height = 768))
ROW(pointer, unsigned type, call_cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, source))
ROW(tensor_map, CUtensorMap map,
    call_cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, (void *)source, shape, strides, box, steps, 0,
                                0, 0, 0))
ROW(runtime_device, int device, call_cudaGetDevice(&device))
ROW(runtime_copy, , call_cudaMemcpyAsync(target, source, 128, DEVICE_TO_DEVICE, stream))
ROW(nvml_handle, void *handle, call_device_get_handle_by_index_v2(0, &handle))
ROW(nvml_name, char name[96], call_device_get_name(gpu, name, sizeof name))
ROW(nvml_memory, unsigned long long memory[5] = {MEMORY_V2}, call_device_get_memory_info_v2(gpu, memory))
