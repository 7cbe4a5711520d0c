"""Everything that changes a device. These run on the fake NVML only: worker.py refuses any other."""

from system.plain import Raised


def test_persistence_mode(either):
    code = """
    before = whole.is_persistence_mode_enabled, split.is_persistence_mode_enabled
    whole.is_persistence_mode_enabled, split.is_persistence_mode_enabled = False, True
    before, (whole.is_persistence_mode_enabled, split.is_persistence_mode_enabled)
    """
    assert either(code) == (("True", "False"), ("False", "True"))


def test_a_fans_speed(either):
    code = """
    other, fan = whole.get_fan(0), whole.get_fan(1)
    fan.speed = 80
    manual = fan.speed, fan.control_policy, other.speed
    fan.set_default_speed()
    manual, (fan.speed, fan.control_policy)
    """
    assert either(code) == ((80, "FanControlPolicy.MANUAL", 30), (31, "FanControlPolicy.TEMPERATURE_CONTROLLED"))


def test_a_refused_setting_raises(either):
    assert either("whole.get_fan().speed = 101; None") == Raised("InvalidArgumentError")
    code = "knob('nvmlDeviceSetPersistenceMode', 4); whole.is_persistence_mode_enabled = True; None"
    assert either(code) == Raised("NoPermissionError")


def test_mig_mode(either):
    code = "whole.mig.mode, split.mig.mode = True, False; [(d.mig.mode, d.mig.pending_mode) for d in (whole, split)]"
    assert either(code) == [("False", "True"), ("True", "False")]


def test_a_mig_mode_that_cannot_be_activated_warns(ours):
    code = "knob('activation', 19); warned(lambda: setattr(whole.mig, 'mode', True))[1:], whole.mig.pending_mode"
    assert ours(code) == (("CUDAWarning: the MIG mode is pending: activating it gave ERROR_IN_USE",), "True")


def test_cpu_affinity(either):
    code = "split.set_cpu_affinity(), seen('fakePinnedTo'), split.clear_cpu_affinity(), seen('fakePinnedTo')"
    assert either(code) == (None, 1, None, -1)


def test_clearing_counters(either):
    code = """
    whole.clear_field_values([])
    split.clear_field_values([1, (FieldId.DEV_PCIE_REPLAY_COUNTER, 0)])
    whole.pci_info.replay_counter, split.pci_info.replay_counter
    """
    assert either(code) == (7, 0)


def test_a_misspelt_or_read_only_setting_is_an_error(either):
    code = """
    targets = [(whole, "persistence"), (whole.mig, "pending_mode"), (whole.get_fan(), "sped"), (whole.pci_info, "bus")]
    [raised(lambda: setattr(*target, 1)) for target in targets]
    """
    assert either(code) == ["AttributeError"] * 4
