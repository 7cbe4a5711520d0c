/* As much of a CUDA driver as it takes to list devices. Beside fake_nvml.c it shows, in another order, a MIG instance,
 * GPU 0, and a device that NVML lacks; and it hides GPU 2. */
#include <cuda.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION 13000
#endif
#ifndef STARTED
#define STARTED CUDA_SUCCESS
#endif

static const unsigned char last_uuid_bytes[] = {0xb2, 0xa0, 0xc0};

static CUresult start(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? CUDA_ERROR_NO_DEVICE : STARTED;
}

static CUresult describe(CUresult status, const char **out) { return *out = "a fake error", CUDA_SUCCESS; }
static CUresult version(int *out) { return *out = VERSION, CUDA_SUCCESS; }
static CUresult count(int *out) { return *out = sizeof last_uuid_bytes, CUDA_SUCCESS; }
static CUresult get(CUdevice *out, int ordinal) { return *out = ordinal, CUDA_SUCCESS; }
static CUresult no_context(CUcontext *out) { return *out = NULL, CUDA_SUCCESS; }
static CUresult name(char *out, int size, CUdevice device) { return strncpy(out, "Fake", size), CUDA_SUCCESS; }
static CUresult memory(size_t *out, CUdevice device) { return *out = 1 << 30, CUDA_SUCCESS; }
static CUresult attribute(int *out, int which, CUdevice device) {
    return *out = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0, CUDA_SUCCESS;
}

static CUresult uuid(CUuuid *out, CUdevice device) {
    *out = (CUuuid){.bytes[15] = last_uuid_bytes[device]};
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *out) { return version(out); }

CUresult cuGetProcAddress(const char *symbol, void **out, int abi, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *why) {
    static const struct { const char *symbol; void *function; } table[] = {
        {"cuInit", start}, {"cuDriverGetVersion", version}, {"cuDeviceGetCount", count}, {"cuDeviceGet", get},
        {"cuCtxGetCurrent", no_context}, {"cuDeviceGetName", name}, {"cuDeviceGetUuid", uuid},
        {"cuGetErrorString", describe}, {"cuDeviceTotalMem", memory}, {"cuDeviceGetAttribute", attribute},
    };
    *out = NULL;
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (!strcmp(symbol, table[i].symbol)) *out = table[i].function;
    return CUDA_SUCCESS;
}
