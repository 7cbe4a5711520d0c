"""Where the reference behaves otherwise, and why we don't follow it. Each entry must go on matching something."""

import re
from typing import NamedTuple

# The reference overruns its stack in these, so it is not called.
UNSAFE = {"device_get_gsp_firmware_version"}


class Difference(NamedTuple):
    why: str
    functions: str
    pattern: str  # of the line that reports it

    def explains(self, function, line):
        return function in self.functions.split() and bool(re.search(self.pattern, line))


ONE_ITEM = "We take a list as well as one item; the reference takes one item, whatever the count."
EGLINT = "EGLint is signed; the reference has it unsigned."

DELIBERATE = {
    "driver": [
        Difference(
            ONE_ITEM,
            "cuGraphicsMapResources cuGraphicsUnmapResources cuMemBatchDecompressAsync cuMemGetLocationInfo",
            r"^call: .*TypeError.*list",
        ),
        Difference(EGLINT, "cuEGLStreamProducerConnect", r"^call: .*negative value"),
        Difference(
            "CUdevice is signed; the reference fails on a negative one.", "cuGLGetDevices", r"^call: .*Overflow"
        ),
        Difference("The border colour has four floats.", "cuTexRefGetBorderColor", r"^result: \.1: .*'list'"),
        Difference("The border colour has four floats.", "cuTexRefSetBorderColor", r"^call: .*not list"),
        Difference("A LUID has eight bytes; the reference stops at a zero.", "cuDeviceGetLuid", r"^result: \.1: "),
        Difference("What the driver writes to the groups comes back.", "cuDevSmResourceSplit", r"^in place: .group"),
        Difference(
            "A callback's address goes to the driver as it is; the reference puts its own in between.",
            "cuDeviceRegisterAsyncNotification cuLogsRegisterCallback cuStreamAddCallback",
            r"^arguments: C saw (callback|callbackFunc|userData):",
        ),
        Difference(
            "We give the arrays that the driver owns; the reference gives empty lists.",
            "cuCheckpointProcessRestore cuGraphAddMemAllocNode cuGraphBatchMemOpNodeGetParams "
            "cuGraphMemAllocNodeGetParams "
            "cuGraphExternalSemaphoresSignalNodeGetParams cuGraphExternalSemaphoresWaitNodeGetParams",
            r"^result: \.1\.\w+\.length: 3 against 0|^in place: \.(nodeParams|args)",
        ),
        Difference(
            "A Windows handle has 64 bits; the reference reads 32 of the KMT kind.",
            "cuMemExportToShareableHandle cuMemPoolExportToShareableHandle",
            r"^result: \.1: 'int \d{19,}'",
        ),
    ],
    "runtime": [
        Difference(
            ONE_ITEM,
            "cudaGraphicsMapResources cudaGraphicsUnmapResources cudaMemGetLocationInfo",
            r"^call: .*TypeError.*list",
        ),
        Difference(EGLINT, "cudaEGLStreamProducerConnect", r"^call: .*negative value"),
        Difference(
            "The header's names for cudaLaunchAttributeValue are one type; the reference takes only its subclass.",
            "cudaGraphKernelNodeSetAttribute cudaStreamSetAttribute",
            r"^call: .*TypeError.*cudaLaunchAttributeValue",
        ),
    ],
    "cufile": [
        Difference("A failed transfer raises.", "read readv write writev", r"^failure: .*against 'int -"),
        Difference("The count comes back.", "use_count", r"^result: .*against 'NoneType"),
    ],
    "cudla": [
        Difference("The library decides which modes it has.", "create_device", r"^call: .*UNSUPPORTED_OPERATION"),
    ],
    "nvml": [
        Difference(
            "An unsigned long has 64 bits; the reference's arrays read 32.",
            "device_get_field_values device_get_samples device_get_vgpu_instances_utilization_info "
            "device_get_vgpu_utilization device_read_prm_counters_v1",
            r"^result: \S*\.ul_val\b",
        ),
        Difference(
            "The reference's integer is narrower than the header's.",
            "device_get_vgpu_processes_utilization_info device_set_vgpu_heterogeneous_mode",
            r"^call: .*OverflowError",
        ),
        Difference(
            "The reference loses the argument.",
            "device_get_vgpu_type_supported_placements device_set_nvlink_device_low_power_threshold",
            r"^arguments: C saw (mode|threshold):|^(result|no items): \.mode:",
        ),
        Difference("The caller's records go to NVML unchanged.", "device_get_field_values", r"nvmlReturn: 999"),
        Difference("We give all cliques; the reference the first.", "device_get_gpu_fabric_info_v4", r"^result: .cliq"),
        Difference(
            "A pointer to no records gives an empty record array, where the reference has an empty list.",
            "device_get_nv_link_telemetry_samples_v1 device_get_processes_utilization_info "
            "device_get_running_process_detail_list device_get_sram_unique_uncorrected_ecc_error_counts "
            "device_get_vgpu_instances_utilization_info",
            r"^(result|no items): \.\w+\.class: .* against 'list'",
        ),
        Difference(
            "The field has the value of its enum's member, which the reference reads as negative.",
            "get_vgpu_compatibility",
            r"^result: \.compatibility_limit_code: 'int 2147483648'",
        ),
        Difference("The text ends before its NUL.", "vgpu_type_get_name", r"^result: .*x00"),
    ],
}
