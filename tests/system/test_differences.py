"""Where cuwire answers and cuda.core fails or answers otherwise; and what cuwire's errors say."""

import pytest

from system.plain import Raised

NEWER_LIBRARY = {
    "future.current_clock_event_reasons": ["ClocksEventReasons.GPU_IDLE", f"ClocksEventReasons.UNKNOWN_{1 << 40}"],
    "future.supported_clock_event_reasons": ["ClocksEventReasons.GPU_IDLE", "ClocksEventReasons.UNKNOWN_2048"],
    "future.get_supported_event_types()": ["EventType.XID_CRITICAL_ERROR", "EventType.UNKNOWN_1048576"],
    "future.register_events(future.get_supported_event_types()[1:]).wait().event_type": "EventType.UNKNOWN_1048576",
    "knob('system_events', 4); register_events('bind').wait()[0].event_type": "SystemEventType.UNKNOWN_4",
    "future.performance_state, future.supported_pstates": (20, [0, 20]),
    "future.addressing_mode": "AddressingMode.UNKNOWN_77",
    "future.cooler": {
        "signal_type": "CoolerControl.UNKNOWN_77",
        "target": ["CoolerTarget.GPU", "CoolerTarget.UNKNOWN_64"],
    },
    "future.get_fan().control_policy": "FanControlPolicy.UNKNOWN_9",
    "future.get_nvlink(0).version": None,
    "future.temperature.get_thermal_settings('gpu')[0].target": "ThermalTarget.UNKNOWN",
    "get_topology_common_ancestor(whole, future)": "GpuTopologyLevel.UNKNOWN_77",
    "[(each.field_id, each.value) for each in whole.get_field_values([9000])]": [("FieldId.UNKNOWN_9000", 9)],
    "read = whole.get_field_values([9001, 1]); raised(lambda: read[0].value), read[1].value": (
        "NotSupportedError",
        0.5,
    ),
}
MORE_MEMBERS = {
    "[arch.name for arch in sweep('arch', [11, 12, 13, 15], lambda: whole.arch)]": ["DLA", "DLA2", "RUBIN", "NPU3"],
    "[whole.get_clock('sm').get_current_mhz(each) for each in ('app_clock_target', 'app_clock_default')]": [1101, 1102],
    "knob('controller', 0); whole.temperature.get_thermal_settings('gpu')[0].controller": "ThermalController.NONE",
}
CORRECTED = {
    "knob('nvmlInit_v2', 9), get_num_devices()": Raised("DriverNotLoadedError"),
    "Device.get_all_devices_with_cpu_affinity(1)": ["Fake Split"],  # as the first call
    "future.register_events('xid_critical_error').wait().device": "Fake Future",
    "core.Device(0).to_system_device()": "Fake Split MIG 2g",
    "[(each.gpu_instance_id, each.compute_instance_id) for each in split.compute_running_processes]": [(5, 6)],
    "whole.get_field_values([2])[0].value": 1 << 40,
    "whole.get_field_values([np.int32(1), [186, np.int64(2)]]).get_all_values()": [0.5, 250002],
    "whole.register_events(('clock',)).wait().event_type": "EventType.CLOCK",
    "whole == Device(index=0), len({whole, split, instance, instance.mig.parent}), whole == 0": ("True", 3, "False"),
    "import pickle; instance.uuid.encode() in pickle.dumps(instance), pickle.loads(pickle.dumps(instance))": (
        ("True", "Fake Split MIG 1g")
    ),
    "import pickle; pickle.loads(pickle.dumps(whole.memory_info)) == whole.memory_info": "True",
    "repr(whole)": "<system.Device GPU-00000000-0000-0000-0000-0000000000a0 (Fake Whole)>",
    "knob('nvmlDeviceGetUUID', 15); repr(whole.mig)": "<MigInfo of <system.Device (GpuIsLostError)>>",
    "repr(whole.get_field_values([1, 5]))": (
        "(<FieldValue DEV_ECC_CURRENT, scope 0: 0.5>, <FieldValue DEV_ECC_SBE_AGG_TOTAL, scope 0: ERROR_NOT_SUPPORTED>)"
    ),
    "register_events('bind').wait(buffer_size=0)": Raised("ValueError"),
}
CASES = NEWER_LIBRARY | MORE_MEMBERS | CORRECTED

MESSAGES = {
    "core.Device(2).to_system_device()": "NVML lists no GPU or MIG instance with the UUID 00000000-0000-0000-0000-0",
    "future.to_cuda_device()": "0a2) among the 3 that CUDA sees. CUDA_VISIBLE_DEVICES may hide it",
    "import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''; whole.to_cuda_device()": "among the 0 that CUDA sees",
    "Device(index=0, uuid='x')": "exactly one of index, uuid and pci_bus_id, got 2",
    "Device(pci_bus_id=1)": "pci_bus_id must be a str or bytes, got int",
    "whole.get_clock('core')": "'core' is not a valid ClockType: choose from 'graphics', 'sm', 'memory', 'video'",
    "whole.get_fan(2)": "Fan index 2 is out of range [0, 2)",
    "whole.get_nvlink('1')": "Link index must be an integer, got str",
    "whole.get_field_values([(5, 2)])[0].value": "field DEV_ECC_SBE_AGG_TOTAL, scope 2, gave ERROR_NOT_SUPPORTED",
    "whole.get_field_values(['power'])": "a FieldId or a pair (FieldId, scope), got 'power'",
    "whole.compute_running_processes[0].gpu_instance_id": "process 100 is not running on a MIG instance",
    "whole.temperature.get_threshold('gpu_max')": "FieldId.DEV_TEMPERATURE_GPU_MAX_TLIMIT",
    "whole.temperature.get_thermal_settings('unknown')": "selects no sensor",
    "get_topology_common_ancestor(core.Device(1), whole)": "a core.Device has to_system_device()",
}


@pytest.mark.parametrize("code", CASES)
def test_our_answer(ours, code):
    assert ours(code) == CASES[code]


def test_these_are_differences(reference):
    assert [code for code, answer in CASES.items() if reference(code) == answer] == []


@pytest.mark.parametrize("code", MESSAGES)
def test_an_error_names_the_cause(ours, code):
    assert MESSAGES[code] in ours(code).message


def test_cpus_beyond_the_first_word(ours):
    code = "import os; os.sysconf = lambda name: 65; knob('high_cpus', 1); whole.get_cpu_affinity()"
    assert ours(code) == [0, 2, 64]


def test_an_older_library_fails_only_what_it_lacks(ours_on_an_older_library):
    run = ours_on_an_older_library
    missing = run("whole.repair_status")
    assert missing == Raised("FunctionNotFoundError")
    assert "repair" in missing.message.lower()
    code = "raised(lambda: register_events('bind')), whole.temperature, whole.get_fan().speed, whole.to_cuda_device()"
    assert run(code) == ("FunctionNotFoundError", {"margin": missing}, 30, "CUDA device 1")
