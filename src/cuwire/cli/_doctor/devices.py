"""Probes of the driver: the devices as CUDA and NVML see them, and a kernel on each."""

import ctypes
import os
from contextlib import suppress

import cuwire
from cuwire import core, pathfinder
from cuwire.bindings._errors import dotted
from cuwire.bindings._symbols import SIMULATION
from cuwire.cli._doctor.facts import Device, Interface, Trial
from cuwire.pathfinder import _dl

DRIVER = "libcuda.so.1"
THREADS = 64
# The header makes it a test of the toolkit's headers too.
SOURCE = """
#include <cuda_fp16.h>
extern "C" __global__ void halve(float* x) {
    x[threadIdx.x] = __half2float(__hmul(__float2half(x[threadIdx.x]), __float2half(0.5f)));
}"""


def see_cuda(facts: Interface) -> None:
    from cuwire.bindings import driver
    from cuwire.bindings.checked import CUDAError
    from cuwire.bindings.checked import driver as cu

    if SIMULATION.devices:
        facts.version = dotted(cu.cuDriverGetVersion())
    else:
        # Not through the bindings, which refuse a stub and a driver that is too old.
        if _dl.can_find(DRIVER):
            facts.path = _dl.likely_file(DRIVER) or DRIVER  # in case it won't load
        try:
            loaded, version = pathfinder.load_nvidia_dynamic_lib("cuda"), ctypes.c_int()
        except pathfinder.DynamicLibNotFoundError as error:
            facts.load_error = str(error.__context__)
            raise
        facts.path = loaded.abs_path
        if status := ctypes.CDLL(loaded.abs_path).cuDriverGetVersion(ctypes.byref(version)):
            facts.status = driver.CUresult(status).name
            raise RuntimeError(f"cuDriverGetVersion failed with {facts.status}")
        facts.version = dotted(version.value)
    try:
        cu.cuInit(0)
    except CUDAError as error:
        facts.status = error.status.name if error.status else None
        raise
    facts.status = "CUDA_SUCCESS"
    for device in core.Device.get_all_devices():
        memory, capability = cu.cuDeviceTotalMem(device.device_id), "{}.{}".format(*device.compute_capability)
        facts.devices.append(Device(device.device_id, device.name, device.uuid, memory, capability))


def see_cuda_unmasked(facts: Interface) -> None:
    del os.environ["CUDA_VISIBLE_DEVICES"]
    see_cuda(facts)


def see_nvml(facts: Interface) -> None:
    from cuwire.bindings import nvml

    facts.path = pathfinder.load_nvidia_dynamic_lib("nvml").abs_path
    try:
        nvml.init_v2()
    except nvml.NvmlError as error:
        facts.status = nvml.Return(error.status).name
        raise
    facts.status, facts.version = "SUCCESS", nvml.system_get_driver_version()
    for index in range(nvml.device_get_count_v2()):
        try:
            handle = nvml.device_get_handle_by_index_v2(index)
            device = Device(index, nvml.device_get_name(handle), nvml.device_get_uuid(handle).removeprefix("GPU-"))
        except nvml.NvmlError as error:  # a lost or forbidden GPU must not hide the rest
            facts.error = f"GPU {index}: {error}"
            continue
        with suppress(nvml.NvmlError):
            device.memory = nvml.device_get_memory_info_v2(handle).total
        with suppress(nvml.NvmlError):
            device.compute_capability = "{}.{}".format(*nvml.device_get_cuda_compute_capability(handle))
        facts.devices.append(device)


def try_kernel(facts: Trial) -> None:
    import numpy as np

    if facts.device is None:
        facts.arch = "sm_80"  # both major versions know it
    else:
        device = core.Device(facts.device)
        facts.arch = f"sm_{device.arch}"
    module = cuwire.compile(SOURCE, arch=facts.arch, no_cache=True)
    facts.is_compiled = True
    if facts.device is not None:
        device.set_current()
        given = np.arange(THREADS, dtype=np.float32)
        x = cuwire.to_device(given)
        module.halve[1, THREADS](x)
        if not np.array_equal(x.to_numpy(), given / 2):
            raise RuntimeError("the kernel ran, and gave wrong results")
        facts.has_run = True
