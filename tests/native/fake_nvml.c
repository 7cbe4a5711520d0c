/* A stateful stand-in for NVML, built against the real header. With -DOLDER it lacks the newer functions.
 *
 * GPU 0 has everything. GPU 1 is split by MIG, with instances in slots 0 and 2. GPU 2 is from the future: it answers
 * with values and bits that no header names. Most readings grow with the device's number, so a wrong handle shows.
 *
 * fakeSet(function, status) makes a function fail, and fakeSet(reading, value) changes what KNOB(reading) gives.
 */
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GPUS 3
#define MIG_SLOTS 7
#define LINKS 3
#define NOT_AVAILABLE 0xffffffffu

struct nvmlDevice_st {
    unsigned number, fan_speed[2], manual[2], persistent, mig_pending, replays;
    const char *name, *uuid;
};

static struct nvmlDevice_st devices[] = {
    {0, {30, 31}, {0, 0}, 1, 0, 7, "Fake Whole", "GPU-00000000-0000-0000-0000-0000000000a0"},
    {1, {0, 0}, {0, 0}, 0, 1, 8, "Fake Split", "GPU-00000000-0000-0000-0000-0000000000a1"},
    {2, {50, 51}, {9, 9}, 0, 0, 9, "Fake Future", "GPU-00000000-0000-0000-0000-0000000000a2"},
    {3, {0, 0}, {0, 0}, 0, 0, 0, "Fake Split MIG 1g", "MIG-00000000-0000-0000-0000-0000000000b0"},
    {4, {0, 0}, {0, 0}, 0, 0, 0, "Fake Split MIG 2g", "MIG-00000000-0000-0000-0000-0000000000b2"},
};

#define N (device->number)
#define IS_SPLIT (N == 1)
#define IS_FUTURE (N == 2)
#define IS_INSTANCE (N >= GPUS)

/* ---- What the tests control and observe ---- */

static struct { char name[64]; long long value; } knobs[64];
static int knob_count;
static pid_t started_in;
static int listed_processes;

int fakeStarts, fakeOpenSets, fakeWaiting, fakeLongestWait, fakeTotalWait, fakePinnedTo = -1;

void fakeSet(const char *name, long long value) {
    strcpy(knobs[knob_count].name, name);
    knobs[knob_count++].value = value;
}

static long long knob(const char *name, long long otherwise) {
    for (int i = knob_count - 1; i >= 0; i--)
        if (!strcmp(knobs[i].name, name)) return knobs[i].value;
    return otherwise;
}

#define KNOB(name, otherwise) knob(#name, otherwise)
#define REQUIRE(condition, error) if (!(condition)) return NVML_ERROR_##error
#define ENTER                                           \
    REQUIRE(started_in == getpid(), UNINITIALIZED);     \
    if (knob(__func__, 0)) return knob(__func__, 0)
#define VERSIONED(pointer, expected) REQUIRE((pointer)->version == (expected), ARGUMENT_VERSION_MISMATCH)

/* A function of a device: its further parameters in brackets, then its statements. */
#define PARAMETERS(...) , ##__VA_ARGS__
#define DEVICE(name, parameters, ...)                                               \
    nvmlReturn_t nvmlDevice##name(nvmlDevice_t device PARAMETERS parameters) {      \
        ENTER;                                                                      \
        REQUIRE(device >= devices && device < devices + 5, INVALID_ARGUMENT);       \
        __VA_ARGS__;                                                                \
        return NVML_SUCCESS;                                                        \
    }
#define GET(name, type, value) DEVICE(Get##name, (type *out), *out = (value))
#define TEXT(name, ...) DEVICE(Get##name, (char *out, unsigned size), snprintf(out, size, __VA_ARGS__))
#define SYSTEM(name, parameters, ...) nvmlReturn_t nvml##name parameters { ENTER; __VA_ARGS__; return NVML_SUCCESS; }

/* ---- The library ---- */

nvmlReturn_t nvmlInit_v2(void) {
    if (knob(__func__, 0)) return knob(__func__, 0);
    __sync_fetch_and_add(&fakeStarts, 1);
    usleep(KNOB(start_microseconds, 0));
    started_in = getpid();
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t status) { return "a fake error"; }

SYSTEM(SystemGetDriverVersion, (char *out, unsigned size), snprintf(out, size, "580.95.05"))
SYSTEM(SystemGetNVMLVersion, (char *out, unsigned size), snprintf(out, size, "13.580.95.05"))
SYSTEM(SystemGetCudaDriverVersion, (int *out), *out = KNOB(cuda_version, 13020))

/* Knows a process only once a device has listed it. */
SYSTEM(SystemGetProcessName, (unsigned pid, char *out, unsigned size),
       REQUIRE(listed_processes && pid == 100, NOT_FOUND);
       snprintf(out, size, "/usr/bin/train"))

/* ---- Finding devices ---- */

static nvmlReturn_t found(int number, nvmlDevice_t *out) {
    *out = &devices[number];
    return NVML_SUCCESS;
}

/* The GPUs in a bit mask, by the two-call protocol. */
static nvmlReturn_t list_gpus(unsigned mask, unsigned *count, nvmlDevice_t *out) {
    unsigned room = *count;
    *count = 0;
    for (int i = 0; i < GPUS; i++)
        if (mask >> i & 1 && ++*count <= room) out[*count - 1] = &devices[i];
    return room && room < *count ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

SYSTEM(DeviceGetCount_v2, (unsigned *out), *out = GPUS)
SYSTEM(DeviceGetHandleByIndex_v2, (unsigned index, nvmlDevice_t *out),
       REQUIRE(index < GPUS, INVALID_ARGUMENT);
       REQUIRE(index != KNOB(forbidden_gpu, -1), NO_PERMISSION);
       return found(index, out))
SYSTEM(DeviceGetHandleByUUID, (const char *uuid, nvmlDevice_t *out),
       for (int i = 0; i < 5; i++)
           if (!strcmp(uuid, devices[i].uuid) || (i < GPUS && !strcmp(uuid, devices[i].uuid + 4))) return found(i, out);
       return NVML_ERROR_NOT_FOUND)
SYSTEM(DeviceGetHandleByPciBusId_v2, (const char *id, nvmlDevice_t *out),
       unsigned domain, bus, slot;
       REQUIRE(sscanf(id, "%x:%x:%x", &domain, &bus, &slot) == 3, INVALID_ARGUMENT);
       REQUIRE(domain == 1 && bus - 0x4a < GPUS && slot == 3, NOT_FOUND);
       return found(bus - 0x4a, out))
SYSTEM(SystemGetTopologyGpuSet, (unsigned cpu, unsigned *count, nvmlDevice_t *out),
       return list_gpus(cpu == 0 ? 0x5 : cpu == 1 ? 0x2 : 0, count, out))

/* ---- Identity and modes ---- */

TEXT(Name, "%s", device->name)
TEXT(UUID, "%s", device->uuid)
TEXT(Serial, "serial-%u", N)
DEVICE(GetIndex, (unsigned *out), REQUIRE(!IS_INSTANCE, INVALID_ARGUMENT); *out = N)
GET(Brand, nvmlBrandType_t, KNOB(brand, IS_FUTURE ? 77 : NVML_BRAND_NVIDIA))
GET(Architecture, nvmlDeviceArchitecture_t, KNOB(arch, IS_FUTURE ? 77 : NVML_DEVICE_ARCH_HOPPER))
GET(ModuleId, unsigned, 10 + N)
GET(MinorNumber, unsigned, 20 + N)
GET(NumaNodeId, unsigned, 30 + N)
GET(DisplayMode, nvmlEnableState_t, N == 0)
GET(DisplayActive, nvmlEnableState_t, N == 1)
GET(PersistenceMode, nvmlEnableState_t, device->persistent)
DEVICE(SetPersistenceMode, (nvmlEnableState_t mode), device->persistent = mode)
DEVICE(GetCudaComputeCapability, (int *major, int *minor), *major = 9, *minor = N)
DEVICE(GetC2cModeInfoV, (nvmlC2cModeInfo_v1_t *out), out->isC2cEnabled = N == 0)
DEVICE(GetAttributes_v2, (nvmlDeviceAttributes_t *out),
       REQUIRE(IS_INSTANCE, NOT_SUPPORTED);
       *out = (nvmlDeviceAttributes_t){16, 2, 3, 4, 5, 6, 7, 8, 9984})

/* ---- Memory, utilization and processes ---- */

DEVICE(GetMemoryInfo_v2, (nvmlMemory_v2_t *out),
       VERSIONED(out, nvmlMemory_v2);
       out->total = 80ull << 30, out->reserved = 1ull << 30, out->used = (9ull + N) << 30;
       out->free = out->total - out->reserved - out->used)
GET(BAR1MemoryInfo, nvmlBAR1Memory_t, ((nvmlBAR1Memory_t){128ull << 30, 127ull << 30, 1ull << 30}))
GET(UtilizationRates, nvmlUtilization_t, ((nvmlUtilization_t){KNOB(utilization, 60 + N), 40 + N}))

DEVICE(GetComputeRunningProcesses_v3, (unsigned *count, nvmlProcessInfo_t *out),
       static const nvmlProcessInfo_t all[] = {
           {100, 5ull << 30, NOT_AVAILABLE, NOT_AVAILABLE}, {101, 1024, NOT_AVAILABLE, NOT_AVAILABLE},
           {102, 2048, 5, 6}};
       unsigned room = *count;
       *count = N == 0 ? 2 : IS_SPLIT || N == 3 ? 1 : 0;
       REQUIRE(room >= *count, INSUFFICIENT_SIZE);
       for (unsigned i = 0; i < *count; i++) out[i] = all[N ? 2 : i];
       listed_processes |= N == 0)

/* ---- Affinity and topology ---- */

static void fill_mask(unsigned long *out, unsigned words, unsigned long first, unsigned long second) {
    for (unsigned i = 0; i < words; i++) out[i] = i == 0 ? first : i == 1 ? second : 0;
}

DEVICE(GetCpuAffinityWithinScope, (unsigned words, unsigned long *out, nvmlAffinityScope_t scope),
       fill_mask(out, words, scope == NVML_AFFINITY_SCOPE_NODE ? 0x5 : 0xf | 1ul << 63, KNOB(high_cpus, 0)))
DEVICE(GetMemoryAffinity, (unsigned words, unsigned long *out, nvmlAffinityScope_t scope),
       fill_mask(out, words, scope == NVML_AFFINITY_SCOPE_NODE ? 0x2 : 0x3, 0))
DEVICE(SetCpuAffinity, (), fakePinnedTo = N)
DEVICE(ClearCpuAffinity, (), fakePinnedTo = -1)
DEVICE(GetTopologyNearestGpus, (nvmlGpuTopologyLevel_t level, unsigned *count, nvmlDevice_t *out),
       return list_gpus((level == NVML_TOPOLOGY_SYSTEM ? 0x7 : level == NVML_TOPOLOGY_NODE ? 0x3 : 0) & ~(1 << N),
                        count, out))
DEVICE(GetTopologyCommonAncestor, (nvmlDevice_t other, nvmlGpuTopologyLevel_t *out),
       *out = KNOB(ancestor, other->number == 2 ? 77 : NVML_TOPOLOGY_NODE))
DEVICE(GetP2PStatus, (nvmlDevice_t other, nvmlGpuP2PCapsIndex_t index, nvmlGpuP2PStatus_t *out),
       *out = other->number == 2 ? 77 : index)

/* ---- PCI and NVLink ---- */

GET(MaxPcieLinkGeneration, unsigned, 4)
GET(GpuMaxPcieLinkGeneration, unsigned, 5)
GET(CurrPcieLinkGeneration, unsigned, 3)
GET(MaxPcieLinkWidth, unsigned, 16)
GET(CurrPcieLinkWidth, unsigned, 8)
GET(PcieReplayCounter, unsigned, device->replays)
DEVICE(GetPcieThroughput, (nvmlPcieUtilCounter_t counter, unsigned *out),
       *out = counter == NVML_PCIE_UTIL_TX_BYTES ? 1000 : 2000)
DEVICE(GetNvLinkState, (unsigned link, nvmlEnableState_t *out),
       REQUIRE(link < LINKS, INVALID_ARGUMENT);
       *out = link != 1)
DEVICE(GetNvLinkVersion, (unsigned link, unsigned *out),
       REQUIRE(link < LINKS, INVALID_ARGUMENT);
       *out = KNOB(nvlink_version, IS_FUTURE ? 77 : NVML_NVLINK_VERSION_4_0))

/* ---- InfoROM ---- */

TEXT(BoardPartNumber, "part-%u", N)
TEXT(InforomImageVersion, "image-%u", N)
DEVICE(GetInforomVersion, (nvmlInforomObject_t object, char *out, unsigned size), snprintf(out, size, "%d.0", object))
GET(InforomConfigurationChecksum, unsigned, 0xfeedbee0 + N)
DEVICE(ValidateInforom, (), REQUIRE(!IS_SPLIT, CORRUPTED_INFOROM))
DEVICE(GetLastBBXFlushTime, (unsigned long long *time, unsigned long *duration), *time = 1ull << 40, *duration = 250)

/* ---- Clocks and performance states ---- */

DEVICE(GetClock, (nvmlClockType_t type, nvmlClockId_t id, unsigned *out), *out = 1000 + 100 * type + id)
DEVICE(GetMaxClockInfo, (nvmlClockType_t type, unsigned *out), *out = 2000 + 100 * type)
DEVICE(GetMaxCustomerBoostClock, (nvmlClockType_t type, unsigned *out), *out = 3000 + 100 * type)
DEVICE(GetMinMaxClockOfPState, (nvmlClockType_t type, nvmlPstates_t pstate, unsigned *low, unsigned *high),
       *low = 300 + pstate, *high = 2000 + 100 * type)
DEVICE(GetAutoBoostedClocksEnabled, (nvmlEnableState_t *now, nvmlEnableState_t *at_first), *now = 1, *at_first = 0)
GET(CurrentClocksEventReasons, unsigned long long, IS_FUTURE ? 1 | 1ull << 40 : N == 0 ? 0x604 : 0)
GET(SupportedClocksEventReasons, unsigned long long, IS_FUTURE ? 0x801 : 0x1ff)
GET(PerformanceState, nvmlPstates_t, IS_FUTURE ? 20 : IS_SPLIT ? NVML_PSTATE_UNKNOWN : NVML_PSTATE_2)
DEVICE(GetSupportedPerformanceStates, (nvmlPstates_t *out, unsigned bytes),
       for (unsigned i = 0; i < bytes / sizeof *out && i < NVML_MAX_GPU_PERF_PSTATES; i++)
           out[i] = i == 0 ? NVML_PSTATE_0 : i == 1 ? (IS_FUTURE ? 20 : NVML_PSTATE_8) : NVML_PSTATE_UNKNOWN)
DEVICE(GetDynamicPstatesInfo, (nvmlGpuDynamicPstatesInfo_t *out),
       for (unsigned i = 0; i < NVML_MAX_GPU_UTILIZATIONS; i++)
           out->utilization[i] = (__typeof__(*out->utilization)){i < 2, 10 + i, 80 + i, 20 + i})

/* ---- Temperature and fans ---- */

#define FANS (IS_SPLIT || IS_INSTANCE ? 0u : 2u)
#define FAN(name, parameters, ...) DEVICE(name, parameters, REQUIRE(fan < FANS, INVALID_ARGUMENT); __VA_ARGS__)

DEVICE(GetTemperatureThreshold, (nvmlTemperatureThresholds_t which, unsigned *out), *out = 95 - which)
DEVICE(GetThermalSettings, (unsigned index, nvmlGpuThermalSettings_t *out),
       out->count = index == NVML_THERMAL_TARGET_ALL ? KNOB(sensors, 2) : 1;
       for (int i = 0; i < NVML_MAX_THERMAL_SENSORS_PER_GPU; i++)
           out->sensor[i] = (__typeof__(*out->sensor)){KNOB(controller, IS_FUTURE ? 77 : 1 + i), -40, 120 + index,
                                                       45 + i, IS_FUTURE ? 77 : 1 + i})
GET(NumFans, unsigned, FANS)
DEVICE(GetMinMaxFanSpeed, (unsigned *low, unsigned *high), *low = 20, *high = 100)
FAN(GetFanSpeed_v2, (unsigned fan, unsigned *out), *out = device->fan_speed[fan])
FAN(GetTargetFanSpeed, (unsigned fan, unsigned *out), *out = device->fan_speed[fan] + 5)
FAN(GetFanControlPolicy_v2, (unsigned fan, nvmlFanControlPolicy_t *out), *out = device->manual[fan])
FAN(SetFanSpeed_v2, (unsigned fan, unsigned speed),
    REQUIRE(speed <= 100, INVALID_ARGUMENT);
    device->fan_speed[fan] = speed, device->manual[fan] = 1)
FAN(SetDefaultFanSpeed_v2, (unsigned fan), device->fan_speed[fan] = 30 + fan, device->manual[fan] = 0)

/* ---- Fields ---- */

static void read_field(nvmlDevice_t device, nvmlFieldValue_t *field) {
    field->timestamp = 1700000000000000, field->latencyUsec = 12, field->nvmlReturn = NVML_SUCCESS;
    field->value.sllVal = -1; /* so that reading too wide a member shows */
#define VALUE(type, member, number) field->valueType = NVML_VALUE_TYPE_##type, field->value.member = number; return
    switch (field->fieldId) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT:
        if (IS_INSTANCE) break;
        VALUE(UNSIGNED_INT, uiVal, IS_SPLIT ? 0 : LINKS);
    case NVML_FI_DEV_PCIE_REPLAY_COUNTER: VALUE(UNSIGNED_INT, uiVal, device->replays);
    case NVML_FI_DEV_POWER_INSTANT: VALUE(UNSIGNED_INT, uiVal, 250000 + field->scopeId);
    case NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION: VALUE(UNSIGNED_LONG_LONG, ullVal, 1ull << 63);
    case NVML_FI_DEV_MEMORY_TEMP: VALUE(SIGNED_INT, siVal, -5);
    case 1: VALUE(DOUBLE, dVal, 0.5);
    case 2: VALUE(UNSIGNED_LONG, ulVal, 1ul << 40);
    case 3: VALUE(SIGNED_LONG_LONG, sllVal, -(1ll << 40));
    case 4: VALUE(UNSIGNED_SHORT, usVal, 65000);
    case 9000: VALUE(UNSIGNED_INT, uiVal, 9); /* a field from the future */
    case 9001: field->valueType = 77; return; /* and a type */
    }
    field->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
}

DEVICE(GetFieldValues, (int count, nvmlFieldValue_t *fields),
       REQUIRE(count > 0, INVALID_ARGUMENT);
       for (int i = 0; i < count; i++) read_field(device, &fields[i]))
DEVICE(ClearFieldValues, (int count, nvmlFieldValue_t *fields),
       REQUIRE(count > 0, INVALID_ARGUMENT);
       for (int i = 0; i < count; i++)
           if (fields[i].fieldId == NVML_FI_DEV_PCIE_REPLAY_COUNTER) device->replays = 0)

/* ---- MIG ---- */

DEVICE(IsMigDeviceHandle, (unsigned *out), *out = IS_INSTANCE)
DEVICE(GetMigMode, (unsigned *now, unsigned *pending),
       REQUIRE(N < 2, NOT_SUPPORTED);
       *now = IS_SPLIT, *pending = device->mig_pending)
DEVICE(SetMigMode, (unsigned mode, nvmlReturn_t *activation),
       device->mig_pending = mode, *activation = KNOB(activation, 0))
GET(MaxMigDeviceCount, unsigned, N < 2 ? MIG_SLOTS : 0)
DEVICE(GetMigDeviceHandleByIndex, (unsigned slot, nvmlDevice_t *out),
       REQUIRE(slot < MIG_SLOTS, INVALID_ARGUMENT);
       REQUIRE(IS_SPLIT && (slot == 0 || slot == 2), NOT_FOUND);
       return found(GPUS + slot / 2, out))
DEVICE(GetDeviceHandleFromMigDeviceHandle, (nvmlDevice_t *out),
       REQUIRE(IS_INSTANCE, INVALID_ARGUMENT);
       return found(1, out))

/* ---- Events. A set has one event waiting for each type that was registered, the lowest bit first. ---- */

struct nvmlEventSet_st { nvmlDevice_t device; unsigned long long pending; };

static void *new_set(void) {
    fakeOpenSets++;
    return calloc(1, sizeof(struct nvmlEventSet_st));
}

static void free_set(void *set) {
    if (fakeWaiting) abort();
    fakeOpenSets--;
    free(set);
}

static unsigned long long next_event(nvmlEventSet_t set) {
    unsigned long long lowest = set->pending & -set->pending;
    set->pending ^= lowest;
    return lowest;
}

static nvmlReturn_t time_out(unsigned milliseconds) {
    if ((int)milliseconds > fakeLongestWait) fakeLongestWait = milliseconds;
    __sync_fetch_and_add(&fakeWaiting, 1);
    usleep(KNOB(microseconds_a_millisecond, 1000) * milliseconds);
    __sync_fetch_and_sub(&fakeWaiting, 1);
    fakeTotalWait += milliseconds;
    return NVML_ERROR_TIMEOUT;
}

#define SUPPORTED_EVENTS (IS_FUTURE ? 0x100008ull : 0x1cull)

GET(SupportedEventTypes, unsigned long long, SUPPORTED_EVENTS)
SYSTEM(EventSetCreate, (nvmlEventSet_t *out), *out = new_set())
SYSTEM(EventSetFree, (nvmlEventSet_t set), free_set(set))
DEVICE(RegisterEvents, (unsigned long long types, nvmlEventSet_t set),
       REQUIRE(!(types & ~SUPPORTED_EVENTS), NOT_SUPPORTED);
       set->device = device, set->pending |= types)
SYSTEM(EventSetWait_v2, (nvmlEventSet_t set, nvmlEventData_t *out, unsigned milliseconds),
       if (!set->pending) return time_out(milliseconds);
       *out = (nvmlEventData_t){set->device, next_event(set), 79, 5, 6})

/* ---- What an older library lacks ---- */

#ifndef OLDER
SYSTEM(SystemGetDriverBranch, (nvmlSystemDriverBranchInfo_t *out, unsigned size),
       VERSIONED(out, nvmlSystemDriverBranchInfo_v1);
       snprintf(out->branch, size, "r580_fake"))
DEVICE(GetAddressingMode, (nvmlDeviceAddressingMode_t *out),
       VERSIONED(out, nvmlDeviceAddressingMode_v1);
       out->value = KNOB(addressing, IS_FUTURE ? 77 : IS_SPLIT ? 0 : NVML_DEVICE_ADDRESSING_MODE_HMM))
DEVICE(GetRepairStatus, (nvmlRepairStatus_t *out),
       VERSIONED(out, nvmlRepairStatus_v1);
       out->bChannelRepairPending = 1, out->bTpcRepairPending = 0)
DEVICE(GetPciInfoExt, (nvmlPciInfoExt_t *out),
       VERSIONED(out, nvmlPciInfoExt_v1);
       *out = (nvmlPciInfoExt_t){out->version, 1, 0x4a + N, 3, 0x233010de, 0x16c110de, 3, 2};
       snprintf(out->busId, sizeof out->busId, "%08X:%02X:03.0", out->domain, out->bus))
DEVICE(GetClockOffsets, (nvmlClockOffset_t *out),
       VERSIONED(out, nvmlClockOffset_v1);
       out->clockOffsetMHz = 10 * out->type + out->pstate, out->minClockOffsetMHz = -200, out->maxClockOffsetMHz = 300)
DEVICE(GetTemperatureV, (nvmlTemperature_t *out),
       VERSIONED(out, nvmlTemperature_v1);
       out->temperature = 55 + N + 10 * out->sensorType)
DEVICE(GetMarginTemperature, (nvmlMarginTemperature_t *out),
       VERSIONED(out, nvmlMarginTemperature_v1);
       out->marginTemperature = 33)
DEVICE(GetFanSpeedRPM, (nvmlFanSpeedInfo_t *out),
       VERSIONED(out, nvmlFanSpeedInfo_v1);
       REQUIRE(out->fan < FANS, INVALID_ARGUMENT);
       out->speed = 40 * device->fan_speed[out->fan])
DEVICE(GetCoolerInfo, (nvmlCoolerInfo_t *out),
       VERSIONED(out, nvmlCoolerInfo_v1);
       out->signalType = IS_FUTURE ? 77 : IS_SPLIT ? 0 : NVML_THERMAL_COOLER_SIGNAL_VARIABLE;
       out->target = IS_FUTURE ? 0x42 : IS_SPLIT ? 1 : NVML_THERMAL_COOLER_TARGET_GPU_RELATED)

SYSTEM(SystemEventSetCreate, (nvmlSystemEventSetCreateRequest_t *request),
       VERSIONED(request, nvmlSystemEventSetCreateRequest_v1);
       request->set = new_set())
SYSTEM(SystemEventSetFree, (nvmlSystemEventSetFreeRequest_t *request),
       VERSIONED(request, nvmlSystemEventSetFreeRequest_v1);
       free_set(request->set))
SYSTEM(SystemRegisterEvents, (nvmlSystemRegisterEventRequest_t *request),
       VERSIONED(request, nvmlSystemRegisterEventRequest_v1);
       ((nvmlEventSet_t)request->set)->pending |= KNOB(system_events, request->eventTypes))
SYSTEM(SystemEventSetWait, (nvmlSystemEventSetWaitRequest_t *request),
       VERSIONED(request, nvmlSystemEventSetWaitRequest_v1);
       nvmlEventSet_t set = (nvmlEventSet_t)request->set;
       if (!set->pending) return time_out(request->timeoutms);
       for (request->numEvent = 0; set->pending && request->numEvent < request->dataSize; request->numEvent++)
           request->data[request->numEvent] = (nvmlSystemEventData_v1_t){next_event(set), 0x14b03})
#endif
