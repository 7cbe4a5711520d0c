"""Every query, on the fake NVML. cuda.core is held to the same answers."""

import pytest

from system.plain import Raised

GIB = 1 << 30
WHOLE, SPLIT, FUTURE, SMALL, LARGE = (f"Fake {n}" for n in ("Whole", "Split", "Future", "Split MIG 1g", "Split MIG 2g"))
UUID = "00000000-0000-0000-0000-0000000000"
NOT_SUPPORTED, NOT_FOUND, INVALID = map(Raised, ("NotSupportedError", "NotFoundError", "InvalidArgumentError"))
BAD_VALUE, BAD_TYPE = Raised("ValueError"), Raised("TypeError")


def members(enum, names):
    return [f"{enum}.{name}" for name in names.split()]


DRIVER = {
    "get_kernel_mode_driver_version(), get_nvml_version()": ((580, 95, 5), (13, 580, 95, 5)),
    "sweep('cuda_version', [13020, 12090], get_user_mode_driver_version)": [(13, 2), (12, 9)],
    "get_driver_branch(), CUDA_BINDINGS_NVML_IS_COMPATIBLE": ("r580_fake", "True"),
    "get_num_devices(), Device.get_device_count()": (3, 3),
}
FINDING = {
    "Device.get_all_devices()": [WHOLE, SPLIT, FUTURE],
    "next(Device.get_all_devices()), Device(index=np.int64(2))": (WHOLE, FUTURE),
    "Device(uuid=split.uuid), Device(uuid=split.uuid.encode()), Device(uuid=split.uuid_without_prefix)": (SPLIT,) * 3,
    "Device(uuid=instance.uuid)": SMALL,
    "Device(pci_bus_id='0001:4c:03.0'), Device(pci_bus_id=split.pci_bus_id.encode())": (FUTURE, SPLIT),
    "[whole.get_all_devices_with_cpu_affinity(cpu) for cpu in range(3)]": [[WHOLE, FUTURE], [SPLIT], []],
    "Device()": BAD_VALUE,
    "Device(index=0, uuid='x')": BAD_VALUE,
    "Device(0)": BAD_TYPE,
    "Device(uuid=0)": BAD_TYPE,
    "Device(index=3)": INVALID,
    "Device(index=-1)": Raised("OverflowError"),
    "Device(uuid='GPU-0')": NOT_FOUND,
    "Device(pci_bus_id='0000:01:00.0')": NOT_FOUND,
}
COUNTERPARTS = {
    "core.Device(1).to_system_device(), whole.to_cuda_device()": (WHOLE, "CUDA device 1"),
    "split.mig.get_device_by_index(2).to_cuda_device()": "CUDA device 0",
    "core.Device(2).to_system_device()": NOT_FOUND,
    "[raised(each.to_cuda_device) for each in (future, split, instance)]": ["RuntimeError"] * 3,
}
IDENTITY = {
    "split.index, split.module_id, split.minor_number, split.numa_node_id": (1, 11, 21, 31),
    "split.serial, split.brand, split.arch": ("serial-1", "NVIDIA", "DeviceArch.HOPPER"),
    "split.cuda_compute_capability, int(split.arch), f'{split.arch}'": ((9, 1), 9, "<DeviceArch.HOPPER: 9>"),
    "split.uuid, split.uuid_without_prefix": (f"GPU-{UUID}a1", f"{UUID}a1"),
    "instance.uuid, instance.uuid_without_prefix": (f"MIG-{UUID}b0", f"{UUID}b0"),
    "'|'.join(sweep('brand', range(21), lambda: whole.brand))": (
        "Unknown|Quadro|Tesla|NVS|GRID|GeForce|Titan|NVIDIA vApps|NVIDIA VPC|NVIDIA VCS|NVIDIA VWS|NVIDIA vGaming|"
        "Quadro RTX|NVIDIA RTX|NVIDIA|GeForce RTX|Titan RTX|NVIDIA DLA|NVIDIA vGameDev|NVIDIA NPU|Unknown"
    ),
    "future.arch, future.brand": ("DeviceArch.UNKNOWN", "Unknown"),
    "whole.is_display_connected, whole.is_display_active, whole.is_c2c_enabled": ("True", "False", "True"),
    "split.is_display_connected, split.is_display_active, split.is_c2c_enabled": ("False", "True", "False"),
    "sweep('addressing', range(3), lambda: whole.addressing_mode)": [None, *members("AddressingMode", "HMM ATS")],
    "split.inforom": {
        "bbx_flush_time": (1 << 40, 250),
        "board_part_number": "part-1",
        "configuration_checksum": 0xFEEDBEE1,
        "image_version": "image-1",
    },
    "[whole.inforom.get_version(each) for each in InforomObject]": ["0.0", "1.0", "2.0", "3.0"],
    "whole.inforom.validate(), raised(split.inforom.validate)": (None, "CorruptedInforomError"),
    "knob('nvmlDeviceGetSerial', 15), whole.serial": Raised("GpuIsLostError"),
}
MEMORY_AND_LOAD = {
    "split.memory_info": {"total": 80 * GIB, "reserved": GIB, "used": 10 * GIB, "free": 69 * GIB},
    "info = whole.bar1_memory_info; info.total, info.free, info.used": (128 * GIB, 127 * GIB, GIB),
    "whole.repair_status": {"channel_repair_pending": "True", "tpc_repair_pending": "False"},
    "split.utilization": {"gpu": 61, "memory": 41},
    "before = whole.utilization; knob('utilization', 5); before.gpu, whole.utilization.gpu": (60, 5),
    "whole.compute_running_processes, future.compute_running_processes": (
        [
            {
                "pid": pid,
                "used_gpu_memory": size,
                "gpu_instance_id": NOT_SUPPORTED,
                "compute_instance_id": NOT_SUPPORTED,
            }
            for pid, size in [(100, 5 * GIB), (101, 1024)]
        ],
        [],
    ),
    "instance.compute_running_processes": [
        {"pid": 102, "used_gpu_memory": 2048, "gpu_instance_id": 5, "compute_instance_id": 6}
    ],
    "knob('forbidden_gpu', 1); get_process_name(100)": "/usr/bin/train",
    "get_process_name(1)": NOT_FOUND,
}
CLOCKS = {
    "[whole.get_clock(each).get_current_mhz() for each in ClockType]": [1000, 1100, 1200, 1300],
    "whole.get_clock('sm').get_current_mhz('customer_boost_max')": 1103,
    "clock = whole.get_clock('memory'); clock.get_max_mhz(), clock.get_max_customer_boost_mhz()": (2200, 3200),
    "whole.get_clock('video').get_min_max_clock_of_pstate_mhz(15)": (315, 2300),
    "whole.get_clock('sm').get_offsets(2)": {"clock_offset_mhz": 12, "min_offset_mhz": -200, "max_offset_mhz": 300},
    "whole.get_clock('sm').get_offsets(16)": BAD_VALUE,
    "whole.get_clock('sm').get_offsets(None)": BAD_TYPE,
    "whole.get_clock('sm').get_min_max_clock_of_pstate_mhz(-1)": BAD_VALUE,
    "whole.get_clock(0)": BAD_VALUE,
    "whole.is_auto_boosted_clocks_enabled": ("True", "False"),
    "whole.current_clock_event_reasons": members("ClocksEventReasons", "SW_POWER_CAP BOARD_LIMIT RELIABILITY"),
    "split.current_clock_event_reasons": [],
    "whole.supported_clock_event_reasons": members(
        "ClocksEventReasons",
        "GPU_IDLE APPLICATIONS_CLOCKS_SETTING SW_POWER_CAP HW_SLOWDOWN SYNC_BOOST SW_THERMAL_SLOWDOWN "
        "HW_THERMAL_SLOWDOWN HW_POWER_BRAKE_SLOWDOWN DISPLAY_CLOCK_SETTING",
    ),
    "whole.performance_state, split.performance_state, whole.supported_pstates": (2, None, [0, 8]),
    "whole.dynamic_pstates_info": [
        {"is_present": str(n < 2), "percentage": 10 + n, "inc_threshold": 80 + n, "dec_threshold": 20 + n}
        for n in range(8)
    ],
}
HEAT = {
    "split.temperature.get_sensor(), split.temperature.margin": (56, 33),
    "knob('arch', 7); [whole.temperature.get_threshold(each) for each in TemperatureThresholds]": [*range(95, 87, -1)],
    "[raised(lambda: whole.temperature.get_threshold(each)) for each in TemperatureThresholds]": (
        ["DeprecationWarning"] * 4 + [None] * 4
    ),
    "warned(lambda: whole.temperature.get_threshold('slowdown'))[0]": 94,
    "whole.temperature.get_thermal_settings('all')": [
        {
            "controller": f"ThermalController.{controller}",
            "target": f"ThermalTarget.{target}",
            "current_temp": temperature,
            "default_min_temp": -40,
            "default_max_temp": 135,
        }
        for controller, target, temperature in [("GPU_INTERNAL", "GPU", 45), ("ADM1032", "MEMORY", 46)]
    ],
    "[each.default_max_temp for each in whole.temperature.get_thermal_settings(ThermalTarget.BOARD)]": [128],
    "sweep('sensors', [0, 3, 4], lambda: len(whole.temperature.get_thermal_settings('all')))": [0, 3, 3],
    "whole.cooler": {
        "signal_type": "CoolerControl.VARIABLE",
        "target": members("CoolerTarget", "GPU MEMORY POWER_SUPPLY"),
    },
    "split.cooler": {"signal_type": None, "target": ["CoolerTarget.NONE"]},
    "whole.num_fans, split.num_fans, whole.get_fan().speed": (2, 0, 30),
    "whole.get_fan(1)": {
        "speed": 31,
        "speed_rpm": 1240,
        "target_speed": 36,
        "min_max_speed": (20, 100),
        "control_policy": "FanControlPolicy.TEMPERATURE_CONTROLLED",
    },
    "[raised(lambda: whole.get_fan(fan)) for fan in (-1, 2)]": ["ValueError"] * 2,
    "split.get_fan()": BAD_VALUE,
}
FIELDS = {
    "whole.get_field_values([(FieldId.DEV_POWER_INSTANT, 1)])": [
        {
            "field_id": "FieldId.DEV_POWER_INSTANT",
            "scope_id": 1,
            "timestamp": 1700000000000000,
            "latency_usec": 12,
            "value": 250001,
        }
    ],
    "whole.get_field_values([1, 3, 4, FieldId.DEV_MEMORY_TEMP]).get_all_values()": [0.5, -(1 << 40), 65000, -5],
    "whole.get_field_values([FieldId.DEV_TOTAL_ENERGY_CONSUMPTION])[0].value": 1 << 63,
    "read = whole.get_field_values([5, 1]); len(read), read[-1].value, raised(lambda: read[2])": (2, 0.5, "IndexError"),
    "whole.get_field_values([1, 5])[1].value": NOT_SUPPORTED,
    "whole.get_field_values([1, 5]).get_all_values()": NOT_SUPPORTED,
    "whole.get_field_values([1, 5]).validate()": NOT_SUPPORTED,
    "whole.get_field_values([1]).validate(), whole.get_field_values([])": (None, []),
    "whole.get_field_values(['power'])": BAD_VALUE,
    "whole.get_field_values([(1, 2, 3)])": BAD_VALUE,
    "whole.get_field_values(1)": BAD_TYPE,
}
CONNECTIONS = {
    "split.pci_bus_id": "00000001:4B:03.0",
    "split.pci_info": {
        "bus_id": "00000001:4B:03.0",
        "domain": 1,
        "bus": 0x4B,
        "device": 3,
        "vendor_id": 0x10DE,
        "device_id": 0x2330,
        "subsystem_id": 0x16C110DE,
        "base_class": 3,
        "sub_class": 2,
        "link_generation": 4,
        "max_link_generation": 5,
        "current_link_generation": 3,
        "max_link_width": 16,
        "current_link_width": 8,
        "rx_throughput": 2000,
        "tx_throughput": 1000,
        "replay_counter": 8,
    },
    "whole.get_nvlink_count(), split.get_nvlink_count(), split.get_nvlinks()": (3, 0, []),
    "whole.get_nvlinks()": [{"state": state, "version": (4, 0)} for state in ("True", "False", "True")],
    "sweep('nvlink_version', range(1, 9), lambda: whole.get_nvlink(2).version)": (
        [(1, 0), (2, 0), (2, 2), (3, 0), (3, 1), (4, 0), (5, 0), (6, 0)]
    ),
    "knob('nvlink_version', 0), whole.get_nvlink(0).version": Raised("RuntimeError"),
    "[raised(lambda: whole.get_nvlink(link)) for link in (-1, 3)]": ["ValueError"] * 2,
    "instance.get_nvlink_count()": NOT_SUPPORTED,
    "count, warning = warned(lambda: NvlinkInfo.max_links); count, warning.split(':')[0]": (18, "DeprecationWarning"),
    "[whole.get_topology_nearest_gpus(level) for level in ('single', 'node', 'system')]": [
        [],
        [SPLIT],
        [SPLIT, FUTURE],
    ],
    "sweep('ancestor', range(0, 60, 10), lambda: get_topology_common_ancestor(whole, split))": members(
        "GpuTopologyLevel", "INTERNAL SINGLE MULTIPLE HOSTBRIDGE NODE SYSTEM"
    ),
    "[get_p2p_status(whole, split, each) for each in GpuP2PCapsIndex]": members(
        "GpuP2PStatus",
        "OK CHIPSET_NOT_SUPPORTED GPU_NOT_SUPPORTED IOH_TOPOLOGY_NOT_SUPPORTED DISABLED_BY_REGKEY DISABLED_BY_REGKEY "
        "NOT_SUPPORTED",
    ),
    "get_p2p_status(whole, future, 'read')": "GpuP2PStatus.UNKNOWN",
    "get_p2p_status(whole, core.Device(0), 'read')": BAD_TYPE,
    "whole.get_cpu_affinity(), whole.get_cpu_affinity('socket')": ([0, 2], [0, 1, 2, 3, 63]),
    "whole.get_memory_affinity(), whole.get_memory_affinity(AffinityScope.SOCKET)": ([1], [0, 1]),
}
MIG = {
    "split.mig": {
        "is_mig_device": "False",
        "mode": "True",
        "pending_mode": "True",
        "device_count": 7,
        "parent": INVALID,
    },
    "instance.mig.is_mig_device, instance.mig.parent, whole.mig.mode": ("True", SPLIT, "False"),
    "split.mig.get_all_devices(), whole.mig.get_all_devices(), future.mig.get_all_devices()": ([SMALL, LARGE], [], []),
    "split.mig.get_device_by_index(1)": NOT_FOUND,
    "future.mig.mode": NOT_SUPPORTED,
    "whole.attributes": NOT_SUPPORTED,
    "instance.attributes": {
        "multiprocessor_count": 16,
        "shared_copy_engine_count": 2,
        "shared_decoder_count": 3,
        "shared_encoder_count": 4,
        "shared_jpeg_count": 5,
        "shared_ofa_count": 6,
        "gpu_instance_slice_count": 7,
        "compute_instance_slice_count": 8,
        "memory_size_mb": 9984,
    },
}
CASES = DRIVER | FINDING | COUNTERPARTS | IDENTITY | MEMORY_AND_LOAD | CLOCKS | HEAT | FIELDS | CONNECTIONS | MIG


@pytest.mark.parametrize("code", CASES)
def test_a_query(either, code):
    assert either(code) == CASES[code]
