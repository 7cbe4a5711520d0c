/* A stand-in for libcuda with two devices, for machines without a GPU.
 *
 * Memory is host memory and all work happens at once. Kernels don't run, with one exception: a kernel whose name
 * contains "echo" copies its other parameters to where its first one points. Calls that order work are logged.
 * The checks on contexts are strict, so that a resource made or freed in the wrong one shows.
 */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEVICES 2
#define MAX_ALLOCATION (1ull << 32)
#define OK CUDA_SUCCESS
#define NEED(condition, status) if (!(condition)) return CUDA_ERROR_##status
#define NEED_CONTEXT NEED(initialized == getpid(), NOT_INITIALIZED); NEED(current(), INVALID_CONTEXT)
#define API(name, ...) CUresult stub_##name(__VA_ARGS__)

struct CUctx_st { int device, active, id; };
struct CUstream_st { CUcontext context; unsigned flags; int priority, capture, destroyed; };
struct CUevent_st { CUcontext context; unsigned flags; int capture, recorded; };
struct CUmemPoolHandle_st { int device; cuuint64_t attributes[32]; };
struct CUlib_st { const char *image; };
struct CUkern_st { char name[512]; int count, shared_limit, context_id; CUkernel kernel; size_t offsets[256], sizes[256]; };
struct allocation { char *start; size_t size; int device; struct allocation *next; }; /* device -1: pinned */

static pid_t initialized;
static struct CUctx_st primaries[DEVICES] = {{0, 0, 1}, {1, 0, 2}};
static struct CUmemPoolHandle_st pools[DEVICES] = {{0}, {1}};
static __thread CUcontext stack[64];
static __thread int depth;
static struct allocation *allocations;
static char log_text[1 << 16];
static int captures, contexts = DEVICES, lock;

#define LOCKED(statements) \
    do { while (__sync_lock_test_and_set(&lock, 1)) {} statements; __sync_lock_release(&lock); } while (0)

static CUcontext current(void) { return depth ? stack[depth - 1] : NULL; }
static int is_default(CUstream stream) { return (size_t)stream <= 2; }
static CUcontext context_of(CUstream stream) { return is_default(stream) ? current() : stream->context; }
static int capture_of(CUstream stream) { return is_default(stream) ? 0 : stream->capture; }
#define NEED_STREAM(stream) \
    NEED(is_default(stream) || !stream->destroyed, INVALID_HANDLE); NEED(context_of(stream), INVALID_CONTEXT)

static void note(const char *call, CUstream stream) {
    LOCKED(size_t used = strlen(log_text);
           snprintf(log_text + used, sizeof log_text - used, "%s %zu\n", call, stream ? (size_t)stream : 1));
}
const char *stub_log(void) { return log_text; }
void stub_clear_log(void) { log_text[0] = 0; }

static struct allocation find(CUdeviceptr address) {
    struct allocation found = {0};
    LOCKED(for (struct allocation *a = allocations; a; a = a->next)
               if (address - (CUdeviceptr)a->start < a->size) found = *a);
    return found;
}
static CUresult allocate(void *result, size_t size, int device) {
    NEED(size, INVALID_VALUE);
    NEED(size < MAX_ALLOCATION, OUT_OF_MEMORY);
    struct allocation *a = malloc(sizeof *a);
    *a = (struct allocation){memset(aligned_alloc(256, (size + 255) & ~255ull), 0xA5, size), size, device};
    *(void **)result = a->start;
    LOCKED(a->next = allocations; allocations = a);
    return OK;
}
static CUresult release(CUdeviceptr address) {
    struct allocation *found = NULL;
    LOCKED(for (struct allocation **a = &allocations; *a; a = &(*a)->next)
               if ((CUdeviceptr)(*a)->start == address) { found = *a; *a = found->next; break; });
    NEED(found, INVALID_VALUE);
    free(found->start);
    free(found);
    return OK;
}

/* Devices and contexts */

CUresult cuDriverGetVersion(int *version) { *version = 13000; return OK; }
API(cuDriverGetVersion, int *version) { return cuDriverGetVersion(version); }
API(cuInit, unsigned flags) {
    NEED(!initialized || initialized == getpid(), NOT_INITIALIZED);
    initialized = getpid();
    return OK;
}
API(cuGetErrorString, CUresult status, const char **text) { *text = "said the stub"; return OK; }
API(cuGetErrorName, CUresult status, const char **text) { *text = "CUDA_STATUS"; return OK; }
API(cuDeviceGetCount, int *count) { NEED(initialized == getpid(), NOT_INITIALIZED); *count = DEVICES; return OK; }
API(cuDeviceGet, CUdevice *device, int ordinal) { NEED(ordinal < DEVICES, INVALID_DEVICE); *device = ordinal; return OK; }
API(cuDeviceGetName, char *name, int size, CUdevice device) { snprintf(name, size, "Stub GPU %d", device); return OK; }
API(cuDeviceGetPCIBusId, char *id, int size, CUdevice device) { snprintf(id, size, "0000:0%d:00.0", device); return OK; }
API(cuDeviceGetUuid, CUuuid *uuid, CUdevice device) { memset(uuid, 0xA0 + device, sizeof *uuid); return OK; }
API(cuDeviceCanAccessPeer, int *can, CUdevice device, CUdevice peer) { *can = 0; return OK; }
API(cuDeviceGetAttribute, int *value, CUdevice_attribute attribute, CUdevice device) {
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024, 1024, 1024, 64, 2147483647, 65535, 65535, 49152,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 232448,
        [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH] = 1,
    };
    NEED(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE);
    *value = values[attribute];
    return OK;
}
API(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device) { (*context = &primaries[device])->active = 1; return OK; }
API(cuDevicePrimaryCtxRelease, CUdevice device) { primaries[device].active = 0, primaries[device].id = ++contexts; return OK; }
API(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *flags, int *active) { *active = primaries[device].active; return OK; }
API(cuCtxGetCurrent, CUcontext *context) { NEED(initialized == getpid(), NOT_INITIALIZED); *context = current(); return OK; }
API(cuCtxPushCurrent, CUcontext context) { NEED(context, INVALID_VALUE); stack[depth++] = context; return OK; }
API(cuCtxPopCurrent, CUcontext *context) { NEED_CONTEXT; depth--; if (context) *context = stack[depth]; return OK; }
API(cuCtxSetCurrent, CUcontext context) { depth -= depth > 0; if (context) stack[depth++] = context; return OK; }
API(cuCtxCreate, CUcontext *context, void *params, unsigned flags, CUdevice device) {
    *(*context = malloc(sizeof **context)) = (struct CUctx_st){device, 1, ++contexts};
    return stub_cuCtxPushCurrent(*context);
}
API(cuCtxDestroy, CUcontext context) { depth -= current() == context; return OK; }
API(cuCtxGetId, CUcontext context, unsigned long long *id) { *id = context->id; return OK; }
API(cuCtxGetDevice, CUdevice *device) { NEED_CONTEXT; *device = current()->device; return OK; }
API(cuCtxSynchronize, void) { NEED_CONTEXT; note(current()->device ? "sync-device-1" : "sync-device-0", 0); return OK; }
API(cuCtxGetStreamPriorityRange, int *least, int *greatest) { NEED_CONTEXT; *least = 0, *greatest = -5; return OK; }

/* Streams and events */

API(cuStreamCreateWithPriority, CUstream *stream, unsigned flags, int priority) {
    NEED_CONTEXT;
    *(*stream = malloc(sizeof **stream)) = (struct CUstream_st){current(), flags, priority};
    return OK;
}
API(cuStreamCreate, CUstream *stream, unsigned flags) { return stub_cuStreamCreateWithPriority(stream, flags, 0); }
API(cuStreamDestroy, CUstream stream) { NEED_STREAM(stream); note("destroy", stream); stream->destroyed = 1; return OK; }
API(cuStreamGetCtx, CUstream stream, CUcontext *context) { NEED_STREAM(stream); *context = context_of(stream); return OK; }
API(cuStreamGetFlags, CUstream stream, unsigned *flags) { *flags = is_default(stream) ? 0 : stream->flags; return OK; }
API(cuStreamGetPriority, CUstream stream, int *priority) { *priority = is_default(stream) ? 0 : stream->priority; return OK; }
API(cuStreamSynchronize, CUstream stream) { NEED_STREAM(stream); note("sync", stream); return OK; }
API(cuStreamQuery, CUstream stream) { NEED_STREAM(stream); return OK; }
API(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *mode) { return OK; }
API(cuStreamBeginCapture, CUstream stream, int mode) { stream->capture = ++captures; return OK; }
API(cuStreamEndCapture, CUstream stream, CUgraph *graph) { stream->capture = 0; *graph = NULL; return OK; }
API(cuStreamIsCapturing, CUstream stream, CUstreamCaptureStatus *status) { *status = capture_of(stream) != 0; return OK; }
API(cuStreamGetCaptureInfo, CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id) {
    *status = (*id = capture_of(stream)) != 0;
    return OK;
}
API(cuStreamWaitEvent, CUstream stream, CUevent event, unsigned flags) {
    NEED_STREAM(stream);
    NEED(!capture_of(stream) || event->capture == stream->capture, STREAM_CAPTURE_ISOLATION);
    NEED(!event->capture || !is_default(stream), STREAM_CAPTURE_IMPLICIT);
    if (event->capture) stream->capture = event->capture;
    note("wait", stream);
    return OK;
}
API(cuEventCreate, CUevent *event, unsigned flags) {
    NEED_CONTEXT;
    *(*event = malloc(sizeof **event)) = (struct CUevent_st){current(), flags};
    return OK;
}
API(cuEventDestroy, CUevent event) { free(event); return OK; }
API(cuEventRecord, CUevent event, CUstream stream) {
    NEED_STREAM(stream);
    NEED(event->context == context_of(stream), INVALID_HANDLE);
    event->capture = capture_of(stream), event->recorded = 1;
    note("record", stream);
    return OK;
}
API(cuEventQuery, CUevent event) { return OK; }
API(cuEventSynchronize, CUevent event) { return OK; }
API(cuEventElapsedTime, float *milliseconds, CUevent start, CUevent end) {
    NEED(start->recorded && end->recorded && !((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING), INVALID_HANDLE);
    *milliseconds = 0;
    return OK;
}
API(cuLaunchHostFunc, CUstream stream, CUhostFn function, void *data) { NEED_STREAM(stream); function(data); return OK; }

/* Memory */

API(cuMemGetInfo, size_t *available, size_t *total) { NEED_CONTEXT; *available = *total = MAX_ALLOCATION; return OK; }
API(cuMemAlloc, CUdeviceptr *address, size_t size) { NEED_CONTEXT; return allocate(address, size, current()->device); }
API(cuMemFree, CUdeviceptr address) { NEED_CONTEXT; return release(address); }
API(cuMemHostAlloc, void **address, size_t size, unsigned flags) { NEED_CONTEXT; return allocate(address, size, -1); }
API(cuMemFreeHost, void *address) { NEED_CONTEXT; return release((CUdeviceptr)address); }
API(cuDeviceGetMemPool, CUmemoryPool *pool, CUdevice device) { *pool = &pools[device]; return OK; }
API(cuMemPoolCreate, CUmemoryPool *pool, const CUmemPoolProps *props) {
    (*pool = calloc(1, sizeof **pool))->device = props->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? props->location.id : -1;
    return OK;
}
API(cuMemGetMemPool, CUmemoryPool *pool) { static struct CUmemPoolHandle_st host = {-1}; *pool = &host; return OK; }
API(cuMemPoolDestroy, CUmemoryPool pool) { note("destroy-pool", 0); return OK; }
API(cuMemPoolTrimTo, CUmemoryPool pool, size_t keep) { return OK; }
API(cuMemPoolSetAccess, CUmemoryPool pool, const CUmemAccessDesc *map, size_t count) { return OK; }
API(cuMemPoolGetAttribute, CUmemoryPool pool, int attribute, void *value) {
    memcpy(value, &pool->attributes[attribute], attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? 4 : 8);
    return OK;
}
API(cuMemPoolSetAttribute, CUmemoryPool pool, int attribute, cuuint64_t *value) { pool->attributes[attribute] = *value; return OK; }
API(cuMemAllocFromPoolAsync, CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
    NEED_STREAM(stream);
    note("allocate", stream);
    return allocate(address, size, pool->device);
}
API(cuMemAllocAsync, CUdeviceptr *address, size_t size, CUstream stream) {
    NEED_STREAM(stream);
    return stub_cuMemAllocFromPoolAsync(address, size, &pools[context_of(stream)->device], stream);
}
API(cuMemFreeAsync, CUdeviceptr address, CUstream stream) { NEED_STREAM(stream); note("free", stream); return release(address); }
API(cuMemcpyAsync, CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    NEED_STREAM(stream);
    note("copy", stream);
    memmove((void *)to, (void *)from, size);
    return OK;
}
API(cuMemcpyPeerAsync, CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size, CUstream stream) {
    NEED(find(to).device == to_context->device && find(from).device == from_context->device, INVALID_VALUE);
    return stub_cuMemcpyAsync(to, from, size, stream);
}
#define MEMSET(bits) API(cuMemsetD##bits##Async, uint##bits##_t *to, uint##bits##_t value, size_t count, CUstream stream) { \
    NEED_STREAM(stream); note("fill", stream); while (count--) *to++ = value; return OK; }
MEMSET(8) MEMSET(16) MEMSET(32)
API(cuPointerGetAttribute, void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    struct allocation a = find(address);
    NEED(a.start, INVALID_VALUE);
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) *(int *)value = a.device < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *(int *)value = a.device < 0 ? 0 : a.device;
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) *(CUdeviceptr *)value = address;
    if (attribute == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS) *(int *)value = a.device < 0 || (current() && current()->device == a.device) ? 3 : 0;
    return OK;
}
API(cuPointerGetAttributes, unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address) {
    while (count--) stub_cuPointerGetAttribute(values[count], attributes[count], address);
    return OK;
}

/* Code */

API(cuLibraryLoadData, CUlibrary *library, const Elf64_Ehdr *elf) {
    NEED(!memcmp(elf, ELFMAG, SELFMAG), INVALID_IMAGE);
    (*library = malloc(sizeof **library))->image = (const char *)elf;
    return OK;
}
API(cuLibraryUnload, CUlibrary library) { free(library); return OK; }
API(cuLibraryGetKernel, CUkernel *result, CUlibrary library, const char *name) {
    const Elf64_Ehdr *elf = (const void *)library->image;
    const Elf64_Shdr *sections = (const void *)(library->image + elf->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + elf->e_shnum; section++) {
        const char *title = library->image + sections[elf->e_shstrndx].sh_offset + section->sh_name;
        if (strncmp(title, ".nv.info.", 9) || strcmp(title + 9, name)) continue;
        CUkernel kernel = *result = calloc(1, sizeof *kernel);
        snprintf(kernel->name, sizeof kernel->name, "%s", name);
        kernel->shared_limit = 49152;
        /* Records of (format, attribute, 16 bits); format 4 has a payload, and attribute 0x17 is a parameter. */
        const unsigned char *record = (const void *)(library->image + section->sh_offset), *end = record + section->sh_size;
        for (; record < end; record += 4 + (record[0] == 4 ? *(const uint16_t *)(record + 2) : 0)) {
            if (record[0] != 4 || record[1] != 0x17) continue;
            uint16_t ordinal = *(const uint16_t *)(record + 8);
            kernel->offsets[ordinal] = *(const uint16_t *)(record + 10);
            kernel->sizes[ordinal] = *(const uint32_t *)(record + 12) >> 18;
            kernel->count++;
        }
        return OK;
    }
    return CUDA_ERROR_NOT_FOUND;
}
API(cuKernelGetFunction, CUkernel *function, CUkernel kernel) {
    NEED_CONTEXT;
    (*function = calloc(1, sizeof **function))->kernel = kernel;
    (*function)->context_id = current()->id;
    return OK;
}
API(cuKernelGetName, const char **name, CUkernel kernel) { *name = kernel->name; return OK; }
API(cuKernelGetParamInfo, CUkernel kernel, size_t index, size_t *offset, size_t *size) {
    NEED(index < (size_t)kernel->count, INVALID_VALUE);
    *offset = kernel->offsets[index], *size = kernel->sizes[index];
    return OK;
}
API(cuKernelGetAttribute, int *value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
             : attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? kernel->shared_limit : 0;
    return OK;
}
API(cuKernelSetAttribute, CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
    NEED(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= 232448, INVALID_VALUE);
    kernel->shared_limit = value;
    return OK;
}
API(cuLaunchKernel, CUkernel kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
    unsigned shared, CUstream stream, void **params, void **extra) {
    NEED_STREAM(stream);
    NEED(!kernel->kernel || kernel->context_id == context_of(stream)->id, INVALID_HANDLE);
    if (kernel->kernel) kernel = kernel->kernel; /* it was a CUfunction */
    NEED((size_t)bx * by * bz <= 1024 && bz <= 64 && gy <= 65535 && gz <= 65535, INVALID_VALUE);
    NEED(shared <= (unsigned)kernel->shared_limit, INVALID_VALUE);
    note(context_of(stream)->device ? "launch-on-device-1" : "launch", stream);
    if (strstr(kernel->name, "echo")) {
        char *out = *(char **)params[0];
        for (int i = 1; i < kernel->count; out += kernel->sizes[i++]) memcpy(out, params[i], kernel->sizes[i]);
    }
    return OK;
}
API(cuLaunchKernelEx, const CUlaunchConfig *c, CUkernel kernel, void **params, void **extra) {
    return stub_cuLaunchKernel(kernel, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ,
                               c->sharedMemBytes, c->hStream, params, extra);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *found) {
    char symbol[128];
    NEED(version <= 13000, INVALID_VALUE);
    snprintf(symbol, sizeof symbol, "stub_%s", name);
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), symbol);
    if (found) *found = !*function;
    return OK;
}
