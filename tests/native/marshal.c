/* Driver functions, one or more for each kind of parameter, that show what they were given.
 *
 * cuda.h holds each definition to the real prototype. What a function saw is in the text `seen`.
 */
#include <cuda.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define OK CUDA_SUCCESS
#define SAW(...) snprintf(seen, sizeof seen, __VA_ARGS__)
#define U(value) (unsigned long long)(value)

char seen[4096];
int capturing;
volatile int flag;

/* Scalars, handles and statuses */
CUresult cuInit(unsigned flags) { return flags; }
CUresult cuEventQuery(CUevent event) { return (CUresult)(size_t)event; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; return OK; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    *value = -(int)attribute * 100 + device;
    return OK;
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { *address = size; return size == 13 ? CUDA_ERROR_OUT_OF_MEMORY : OK; }
CUresult cuMemGetInfo(size_t *available, size_t *total) { *available = 1, *total = ~0ull; return OK; }
CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) { SAW("%llu %u %zu", to, value, count); return OK; }
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) { *type = (size_t)node; return OK; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { *mode += 1; return OK; }
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) { *milliseconds = 1.5f; return OK; }
CUresult cuTexRefSetMipmapLevelClamp(CUtexref texture, float low, float high) { SAW("%p %g %g", texture, low, high); return OK; }

/* Waits for another thread to set `flag`, which it can do only if the GIL was released. */
CUresult cuCtxSynchronize(void) {
    time_t start = time(NULL);
    for (flag = 1; flag == 1;) if (time(NULL) - start > 20) return CUDA_ERROR_TIMEOUT;
    return OK;
}

/* Says whether the GIL is held. It fails while `flag` is negative. */
int PyGILState_Check(void);
CUresult cuDeviceGetCount(int *count) { SAW("%d", PyGILState_Check()); return flag < 0 ? CUDA_ERROR_NOT_INITIALIZED : OK; }
CUresult cuCtxGetLimit(size_t *value, CUlimit shift) { *value = (1ull << shift) + 1; return OK; }

/* Text and buffers */
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { snprintf(name, size, "GPU"); return OK; }
CUresult cuKernelGetName(const char **name, CUkernel kernel) { *name = kernel ? "kernel" : NULL; return OK; }
CUresult cuModuleLoad(CUmodule *module, const char *path) { SAW("%s", path); return OK; }
CUresult cuModuleLoadData(CUmodule *module, const void *image) { SAW("%s", (const char *)image); return OK; }
CUresult cuMemFreeHost(void *address) { SAW("%llu", U(address)); return OK; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { SAW("%.*s", (int)size, (const char *)from); return OK; }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { memset(to, 'x', size); return OK; }
CUresult cuLogsDumpToMemory(CUlogIterator *iterator, char *buffer, size_t *size, unsigned flags) {
    if (iterator) *iterator += 1;
    *size = snprintf(buffer, *size, "log");
    return OK;
}

/* Structs */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) { for (int i = 0; i < 16; i++) uuid->bytes[i] = i; return OK; }
CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUmemLocation to, unsigned flags, CUstream stream) {
    SAW("%llu %zu %d %d %u %llu", address, size, to.type, to.id, flags, U(stream));
    return OK;
}
CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    SAW("%.64s %u", handle.reserved, flags);
    return OK;
}
CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *params, unsigned flags, CUdevice device) {
    SAW("v4 %d %u %d", params ? params->numExecAffinityParams : -1, flags, device);
    return OK;
}
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) { SAW("v2 %u %d", flags, device); return OK; }
CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
    params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
    return OK;
}
static CUstreamBatchMemOpParams operations[2];
CUresult cuGraphBatchMemOpNodeGetParams(CUgraphNode node, CUDA_BATCH_MEM_OP_NODE_PARAMS *params) {
    operations[1].waitValue.value = (size_t)node;
    params->count = 2, params->paramArray = operations;
    return OK;
}
CUresult cuGraphicsUnmapResources(unsigned count, CUgraphicsResource *resources, CUstream stream) {
    SAW("%llu", U(resources[count - 1]));
    return OK;
}

/* Arrays */
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, const CUgraphEdgeData *data,
                                size_t count) {
    if (count) SAW("%llu %llu %d", U(from[count - 1]), U(to[count - 1]), data ? data[count - 1].to_port : -1);
    return OK;
}
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    for (size_t i = 0; nodes && i < *count && i < 3; i++) nodes[i] = (CUgraphNode)(i + 1);
    if (!nodes || *count > 3) *count = 3;
    return OK;
}
static CUgraphNode borrowed[2];
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                const CUgraphNode **nodes, const CUgraphEdgeData **data, size_t *count) {
    borrowed[1] = (CUgraphNode)stream;
    *status = 1, *id = 7, *nodes = borrowed, *data = NULL, *count = 2;
    return OK;
}
CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned *groups, const CUdevResource *input,
                                     CUdevResource *remainder, unsigned flags, unsigned least) {
    for (unsigned i = 0; i < *groups; i++) result[i].sm.smCount = least + i;
    remainder->sm.smCount = input->sm.smCount - 1;
    return OK;
}
CUresult cuTensorMapEncodeIm2col(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                 const cuuint64_t *sizes, const cuuint64_t *strides, const int *lower, const int *upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    SAW("%llu %d %u %llu %llu %llu %d %d %u %u %u %d %d %d %d", U(map) % 64, type, rank, U(address), U(sizes[rank - 1]),
        U(strides[rank - 2]), lower[rank - 3], upper[rank - 3], channels, pixels, steps[rank - 1], interleave, swizzle, promotion, fill);
    map->opaque[15] = 15;
    return OK;
}
/* Newer than some headers that the tests are built with, so it is declared by hand. */
#if CUDA_VERSION >= 13010
typedef CU_DEV_SM_RESOURCE_GROUP_PARAMS Group;
#else
typedef struct { unsigned smCount, rest[15]; } Group;
#endif
CUresult cuDevSmResourceSplit(CUdevResource *result, unsigned groups, const CUdevResource *input, CUdevResource *remainder,
                              unsigned flags, Group *params) {
    params[groups - 1].smCount = 66;
    return OK;
}

/* Values that an enum types */
CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address) {
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *(int *)data = -2;
    else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) *(unsigned *)data = 1;
    else if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS) *(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS *)data = (CUDA_POINTER_ATTRIBUTE_P2P_TOKENS){8, 9};
    else *(CUdeviceptr *)data = address;
    return OK;
}
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr address) {
    while (count--) cuPointerGetAttribute(data[count], attributes[count], address);
    return OK;
}
CUresult cuMemRangeGetAttribute(void *data, size_t size, CUmem_range_attribute attribute, CUdeviceptr address, size_t count) {
    for (size_t i = 0; i < size / 4; i++) ((int *)data)[i] = (int)i - 1;
    return OK;
}
CUresult cuMemRangeGetAttributes(void **data, size_t *sizes, CUmem_range_attribute *attributes, size_t number,
                                 CUdeviceptr address, size_t count) {
    while (number--) cuMemRangeGetAttribute(data[number], sizes[number], attributes[number], address, count);
    return OK;
}
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    SAW("%llu", attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? U(*(int *)value) : U(*(cuuint64_t *)value));
    return OK;
}
CUresult cuCoredumpSetAttribute(CUcoredumpSettings setting, void *value, size_t *size) {
    if (setting == CU_COREDUMP_FILE) SAW("%s %zu", (char *)value, *size); else SAW("%d %zu", *(char *)value, *size);
    return OK;
}
CUresult cuCoredumpGetAttribute(CUcoredumpSettings setting, void *value, size_t *size) {
    snprintf(value, *size, "room for %zu", *size);
    return OK;
}

/* Options, which are written back */
static void finish(unsigned count, CUjit_option *options, void **values) {
    char *log = NULL;
    for (unsigned i = 0; i < count; i++) if (options[i] == CU_JIT_INFO_LOG_BUFFER) log = values[i];
    for (unsigned i = 0; i < count; i++) {
        float wall_time = 2.5f;
        if (options[i] == CU_JIT_WALL_TIME) memcpy(&values[i], &wall_time, 4);
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES) values[i] = (void *)(size_t)snprintf(log, (size_t)values[i], "done");
        if (options[i] == CU_JIT_MAX_REGISTERS) SAW("%zu", (size_t)values[i]);
    }
}
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    finish(count, options, values);
    return CUDA_ERROR_INVALID_PTX;
}
static struct CUlinkState_st { unsigned count; CUjit_option options[8]; void **values; } link;
CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *state) {
    link.count = count, link.values = values, *state = &link;
    memcpy(link.options, options, count * sizeof *options);
    return OK;
}
CUresult cuLinkComplete(CUlinkState state, void **cubin, size_t *size) { finish(state->count, state->options, state->values); return OK; }
CUresult cuLinkDestroy(CUlinkState state) { return OK; }

/* Kernel parameters: the grid's x is their count and its y their size. */
CUresult cuLaunchKernel(CUfunction function, unsigned count, unsigned size, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void **params, void **extra) {
    char *text = seen + SAW("%llu %u %u %u %u %u %llu %llu:", U(function), gz, bx, by, bz, shared, U(stream), U(extra));
    for (unsigned i = 0; i < count; i++)
        for (unsigned byte = 0; byte < size; byte++) text += sprintf(text, "%02x", ((unsigned char *)params[i])[byte]);
    return OK;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params, void **extra) {
    SAW("%u %d", config->numAttrs, config->numAttrs ? config->attrs[config->numAttrs - 1].value.priority : 0);
    return OK;
}

/* Callbacks */
static CUhostFn pending;
static void *pending_data;
void run_pending(void) { pending(pending_data); }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) { *status = capturing; return OK; }
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    pending = function, pending_data = data;
    return stream == (CUstream)13 ? CUDA_ERROR_INVALID_HANDLE : OK;
}
CUresult cuGraphAddHostNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, const CUDA_HOST_NODE_PARAMS *params) {
    return cuLaunchHostFunc(0, params->fn, params->userData);
}
CUresult cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS *params) { params->fn(0); return OK; }
CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *data, unsigned flags) {
    callback(stream, CUDA_ERROR_ASSERT, data);
    return OK;
}
CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction function, CUoccupancyB2DSize size_for, size_t size, int limit) {
    *grid = size_for(limit), *block = size_for(-1);
    return OK;
}
CUresult cuDeviceRegisterAsyncNotification(CUdevice device, CUasyncCallback callback, void *data, CUasyncCallbackHandle *handle) {
    CUasyncNotificationInfo info = {CU_ASYNC_NOTIFICATION_TYPE_OVER_BUDGET, {{1ull << 40}}};
    callback(&info, data, *handle = (CUasyncCallbackHandle)5);
    return OK;
}
CUresult cuLogsRegisterCallback(CUlogsCallback callback, void *data, CUlogsCallbackHandle *handle) {
    callback(data, CU_LOG_LEVEL_WARNING, "careful", 7);
    return OK;
}
