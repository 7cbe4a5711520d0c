/* A libcuda.so.1 for stub.py. Its calls do nothing but count themselves and give a result. */
#include <stddef.h>
#include <string.h>

long calls;

static int nothing(void) { return calls++, 0; }
static int make(size_t *handle) { return *handle = 0x7f0000001000, nothing(); }
static int warp_size(int *value) { return *value = 32, nothing(); }

int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status);

static const struct {
    const char *name;
    void *function;
} FUNCTIONS[] = {
    {"cuCtxGetCurrent", make},
    {"cuDeviceGetAttribute", warp_size},
    {"cuDriverGetVersion", cuDriverGetVersion},
    {"cuEventCreate", make},
    {"cuEventDestroy", nothing},
    {"cuEventQuery", nothing},
    {"cuEventRecord", nothing},
    {"cuGetProcAddress", cuGetProcAddress_v2},
    {"cuLaunchKernel", nothing},
    {"cuMemAllocAsync", make},
    {"cuMemFreeAsync", nothing},
    {"cuStreamSynchronize", nothing},
};

/* Both packages find the other functions through this one. */
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    *function = NULL;
    for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS; i++)
        if (!strcmp(name, FUNCTIONS[i].name)) *function = FUNCTIONS[i].function;
    if (status) *status = !*function;
    return 0;
}
