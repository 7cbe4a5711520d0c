"""Every read-only query agrees with cuda.core on a real GPU, or fails as it does.

Nothing here may change a setting: only the expressions below are evaluated, with `d` for each device in turn.
"""

import importlib
import os
import re
import warnings

import pytest

from cuwire.core import Device, system
from support.build import run_python
from system.plain import Raised, outcome

CHANGES_A_SETTING = {"clear_cpu_affinity", "clear_field_values", "set_cpu_affinity", "set_default_speed"}


def each(prefix, names):
    return [f"{prefix}.{name}" for name in names.split()]


def of_items(items, names):
    return [f"[x.{name} for x in {items}]" for name in names.split()]


CLOCKS = [f"d.get_clock('{name}')" for name in ("graphics", "sm", "memory", "video")]
SENSORS = "d.temperature.get_thermal_settings('all')"
FIELDS = "d.get_field_values([f for f in range(1, 270) if f in list(FieldId)])"

STEADY = [
    *each("system", "get_driver_branch() get_kernel_mode_driver_version() get_user_mode_driver_version()"),
    *each("system", "get_nvml_version() get_num_devices() get_process_name(os.getpid())"),
    *each("Device", "get_device_count() get_all_devices() get_all_devices_with_cpu_affinity(0)"),
    *(f"Device({name}=d.{name}).uuid" for name in ("index", "uuid", "pci_bus_id")),
    "Device(uuid=d.uuid_without_prefix).uuid",
    *each("d", "index uuid uuid_without_prefix name brand arch serial module_id minor_number pci_bus_id numa_node_id"),
    *each("d", "cuda_compute_capability addressing_mode is_c2c_enabled is_persistence_mode_enabled num_fans"),
    *each("d", "is_display_connected is_display_active is_auto_boosted_clocks_enabled supported_pstates"),
    *each("d", "supported_clock_event_reasons get_supported_event_types() get_nvlink_count() to_cuda_device()"),
    *(f"d.get_{what}_affinity('{scope}')" for what in ("cpu", "memory") for scope in ("node", "socket")),
    *each("d.attributes", "multiprocessor_count shared_copy_engine_count shared_decoder_count shared_encoder_count"),
    *each("d.attributes", "shared_jpeg_count shared_ofa_count gpu_instance_slice_count compute_instance_slice_count"),
    *each("d", "attributes.memory_size_mb memory_info.total memory_info.reserved bar1_memory_info.total"),
    *each("d.repair_status", "channel_repair_pending tpc_repair_pending"),
    *each("d.cooler", "signal_type target"),
    *each("d.get_fan()", "min_max_speed control_policy"),
    *each("d.inforom", "image_version configuration_checksum board_part_number validate()"),
    *(f"d.inforom.get_version('{name}')" for name in ("oem", "ecc", "power", "den")),
    *each("d.mig", "is_mig_device mode pending_mode device_count parent get_all_devices() get_device_by_index(0)"),
    *each("d.pci_info", "bus_id domain bus device vendor_id device_id subsystem_id base_class sub_class"),
    *each("d.pci_info", "link_generation max_link_generation max_link_width"),
    *each("d.get_nvlink(0)", "state version"),
    *of_items("d.get_nvlinks()", "state version"),
    *(f"{clock}.{name}" for clock in CLOCKS for name in ("get_max_mhz()", "get_max_customer_boost_mhz()")),
    *(f"{clock}.get_min_max_clock_of_pstate_mhz(0)" for clock in CLOCKS),
    *(f"{clock}.get_offsets(0).{name}_offset_mhz" for clock in CLOCKS for name in ("clock", "min", "max")),
    *(f"d.temperature.get_threshold('{name}')" for name in system.typing.TemperatureThresholds),
    *of_items(SENSORS, "controller target default_min_temp default_max_temp"),
    *of_items("d.dynamic_pstates_info", "is_present inc_threshold dec_threshold"),
    *of_items(FIELDS, "field_id scope_id"),
    *(f"d.get_topology_nearest_gpus('{level}')" for level in system.typing.GpuTopologyLevel),
    "[get_topology_common_ancestor(d, other) for other in Device.get_all_devices()]",
    *(f"[get_p2p_status(d, x, '{index}') for x in Device.get_all_devices()]" for index in ("read", "nvlink", "pci")),
    "[x.to_system_device().uuid for x in core.Device.get_all_devices()]",
    # A subscription is this process's own. No such event is expected, so these time out.
    "d.register_events('gpu_unavailable_error').wait(1).event_type",
]
# NVML refuses a process's second subscription to the system's events, so each package gets a process for this.
ONCE = "register_events('unbind').wait(1)[0].gpu_id"
# These must have the same types.
MOVING = [
    *each("d", "performance_state utilization.gpu utilization.memory inforom.bbx_flush_time"),
    *each("d", "memory_info.free memory_info.used bar1_memory_info.free bar1_memory_info.used"),
    *each("d.temperature", "get_sensor() margin"),
    *each("d.get_fan()", "speed speed_rpm target_speed"),
    *each("d.pci_info", "current_link_generation current_link_width rx_throughput tx_throughput replay_counter"),
    *(f"{clock}.get_current_mhz('{name}')" for clock in CLOCKS for name in ("current", "customer_boost_max")),
    *of_items(SENSORS, "current_temp"),
    *of_items("d.dynamic_pstates_info", "percentage"),
    *of_items(FIELDS, "timestamp latency_usec"),
    f"[outcome(lambda: x.value) for x in {FIELDS}]",
    "d.get_field_values([FieldId.DEV_POWER_INSTANT]).get_all_values()",
    "sum(x in d.supported_clock_event_reasons for x in d.current_clock_event_reasons)",
    "sum(x.pid + x.used_gpu_memory for x in d.compute_running_processes)",
]


def types_in(value):
    if isinstance(value, list | tuple):
        return [type(value), *map(types_in, value)]
    return value if isinstance(value, Raised) else type(value)


def read_everything(package):
    core, api = (importlib.import_module(f"{package}.{name}") for name in ("core", "core.system"))
    names = {**vars(api), "FieldId": api.typing.FieldId, "system": api, "core": core, "outcome": outcome, "os": os}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return {
            code: [outcome(eval, code, {**names, "d": device}) for device in api.Device.get_all_devices()]
            for code in STEADY + MOVING
        }


def assert_alike(codes, ours, theirs):
    unlike = [f"{code}: {ours[code]}, not {theirs[code]}" for code in codes if ours[code] != theirs[code]]
    assert not unlike, "\n".join(unlike)


@pytest.fixture(scope="module")
def readings(has_reference):
    return read_everything("cuwire"), read_everything("cuda")


@pytest.mark.gpu("NVML is not simulated")
def test_steady_readings_are_equal(readings):
    ours, theirs = readings
    assert ours["d.name"] and all(isinstance(name, str) for name in ours["d.name"])
    assert_alike(STEADY, ours, theirs)


@pytest.mark.gpu("NVML is not simulated")
def test_moving_readings_are_alike(readings):
    assert_alike(MOVING, *({code: types_in(read[code]) for code in MOVING} for read in readings))


@pytest.mark.gpu("NVML is not simulated")
def test_waiting_for_the_systems_events(has_reference):
    code = "from {}.core.system import *\ntry: {}\nexcept NvmlError as error: print(type(error).__name__)"
    ours, theirs = (run_python(code.format(package, ONCE)).stdout for package in ("cuwire", "cuda"))
    assert ours == theirs != ""


@pytest.mark.gpu("NVML is not simulated")
def test_cuda_and_nvml_mean_the_same_device():
    device = Device(0)
    counterpart = device.to_system_device()
    assert counterpart.to_cuda_device() is device
    assert counterpart.cuda_compute_capability == device.compute_capability


def test_the_lists_have_every_query_and_no_setting():
    classes = [each for each in vars(system).values() if isinstance(each, type) and not issubclass(each, Exception)]
    public = {name for cls in classes for name in vars(cls) if name[0] != "_"}
    public |= {name for name in system.__all__ if name.islower()}
    listed = set(re.findall(r"\w+", " ".join([*STEADY, *MOVING, ONCE])))
    needs_an_event_or_mig = {"event_data", "gpu_instance_id", "compute_instance_id"}
    assert public - listed == CHANGES_A_SETTING | needs_an_event_or_mig
