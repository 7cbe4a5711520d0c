/* A few functions of NVML, cuFile and cuDLA that behave as the real ones do at their most awkward. */
#include <errno.h>
#include <string.h>

#include <cudla.h>
#include <cufile.h>
#include <nvml.h>

int calls, processes, starting, status, version;
unsigned seen_version;

const char *nvmlErrorString(nvmlReturn_t result) { return "some words"; }
nvmlReturn_t nvmlInit_v2(void) { return status; }

/* These give what `device` says, and leave out the memory's figure for an even one. */
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) { return strcpy(name, (char *)device), 0; }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) { return *power = (size_t)device, 0; }
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    if ((rates->gpu = (size_t)device) % 2) rates->memory = 1;
    return NVML_SUCCESS;
}

/* `starting` more processes appear after each of that many calls. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    unsigned room = *count;
    calls++;
    *count = processes;
    if (room < processes) {
        if (starting > 0) starting--, processes++;
        if (starting < 0) processes += starting;
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    for (int i = 0; i < processes; i++) infos[i].pid = 100 + i;
    return status;
}

nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device, nvmlProcessDetailList_t *list) {
    unsigned room = list->numProcArrayEntries;
    if (list->version != nvmlProcessDetailList_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    list->numProcArrayEntries = processes;
    if (room < processes) return processes += starting-- > 0, NVML_ERROR_INSUFFICIENT_SIZE;
    for (int i = 0; i < processes; i++) list->procArray[i].pid = 100 * list->mode + i;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetClockOffsets(nvmlDevice_t device, nvmlClockOffset_t *info) {
    seen_version = info->version;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
    return info->cliqueId = 6, info->version == nvmlGpuFabricInfo_v2 ? 0 : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetVgpuMetadata(nvmlDevice_t device, nvmlVgpuPgpuMetadata_t *metadata, unsigned *size) {
    if (*size < sizeof *metadata + 1000) return *size = sizeof *metadata + 1000, NVML_ERROR_INSUFFICIENT_SIZE;
    metadata->opaqueDataSize = 1004;
    memset((char *)metadata + sizeof *metadata - 4, 7, 1004);
    return NVML_SUCCESS;
}

/* The tests pass these only what must be refused before the call. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetCPER_v1(nvmlGetCPER_v1_t *request) { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetNvLinkTelemetrySamples_v1(nvmlDevice_t d, nvmlNvlinkTelemetrySamples_v1_t *r) { return 0; }
cudlaStatus cudlaSubmitTask(cudlaDevHandle d, const cudlaTask *tasks, uint32_t n, void *stream, uint32_t f) { return 0; }

CUfileError_t cuFileDriverOpen(void) { return (CUfileError_t){status, CUDA_ERROR_OUT_OF_MEMORY}; }
CUfileError_t cuFileGetVersion(int *out) { return *out = version, (CUfileError_t){0}; }
CUfileError_t cuFileBatchIOGetStatus(CUfileBatchHandle_t b, unsigned least, unsigned *count, CUfileIOEvents_t *events,
                                     struct timespec *timeout) {
    return (CUfileError_t){0};
}

ssize_t cuFileRead(CUfileHandle_t file, void *buffer, size_t size, off_t from, off_t to) {
    errno = ENOSPC;
    return status ? status : size;
}

/* Before 1.19, the level 1 statistics ended before readv_ops. */
CUfileError_t cuFileGetStatsL3(CUfileStatsLevel3_t *stats) {
    size_t lacking = version < 1190 ? sizeof(CUfileStatsLevel1_t) - offsetof(CUfileStatsLevel1_t, readv_ops) : 0;
    CUfileStatsLevel3_t *rest = (void *)((char *)stats - lacking);
    stats->detailed.basic.last_batch_write_bytes = 1;
    rest->detailed.read_size_kb_hist[0] = 2;
    rest->num_gpus = 3;
    rest->per_gpu_stats[15].reg_bytes = 4;
    return (CUfileError_t){0};
}

cudlaStatus cudlaGetLastError(const cudlaDevHandle device) { return status; }
cudlaStatus cudlaDestroyDevice(const cudlaDevHandle device) { return status; }

cudlaStatus cudlaModuleGetAttributes(const cudlaModule module, const cudlaModuleAttributeType type,
                                     cudlaModuleAttribute *const attribute) {
    if (type == CUDLA_NUM_OUTPUT_TENSORS) attribute->numOutputTensors = 2;
    if (type == CUDLA_OUTPUT_TENSOR_DESCRIPTORS) strcpy(attribute->outputTensorDesc[1].name, "scores");
    return cudlaSuccess;
}
