"""When NVML is loaded and started."""

import pytest

from cuwire import core, sim
from support.build import run_python
from system.plain import Raised


def test_importing_needs_no_library_and_core_does_not_import_system():
    code = """
    import sys
    import cuwire.core

    assert "system" in dir(cuwire.core) and not hasattr(cuwire.core, "systems")
    assert not [name for name in sys.modules if "nvml" in name or name.startswith("cuwire.core.system")]
    print(cuwire.core.system.typing.ClockType.SM, "libnvidia-ml" in open("/proc/self/maps").read())
    """
    assert run_python(code).stdout.split() == ["sm", "False"]


@pytest.mark.simulator("only simulated devices have no NVML")
def test_simulated_devices_are_not_in_nvml():
    with pytest.raises(sim.NotSimulatedError, match="NVML is not simulated"):
        core.Device(0).to_system_device()


def test_threads_start_nvml_once(ours):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    before = seen("fakeStarts")
    knob("start_microseconds", 50_000)
    before, list(ThreadPoolExecutor(4).map(lambda _: get_num_devices(), range(4))), seen("fakeStarts")
    """
    assert ours(code) == (0, [3] * 4, 1)


def test_a_failed_start_is_tried_again(ours):
    code = "knob('nvmlInit_v2', 9), raised(get_num_devices), knob('nvmlInit_v2', 0), get_num_devices()"
    assert ours(code) == (None, "DriverNotLoadedError", None, 3)


@pytest.mark.parametrize(
    "call",
    [
        "get_driver_branch()",
        "get_kernel_mode_driver_version()",
        "get_user_mode_driver_version()",
        "get_nvml_version()",
        "register_events('bind').wait()",
    ],
)
def test_any_call_can_be_the_first(ours, call):
    assert not isinstance(ours(call), Raised)


# Like a real library at its strictest, the fake answers only the process that started it.
FORK = """
import os, warnings
def in_a_child(function):
    with warnings.catch_warnings(action="ignore"):  # forking with threads is the point
        child = os.fork()
    if not child:
        try:
            os._exit(function())
        finally:
            os._exit(255)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


def test_objects_work_after_a_fork(ours):
    code = "fan = whole.get_fan(1); in_a_child(lambda: fan.speed), in_a_child(lambda: whole.module_id), fan.speed"
    assert ours(FORK + code) == (31, 10, 31)


def test_a_child_does_not_free_its_parents_subscription(ours):
    code = "events = whole.register_events('clock'); in_a_child(lambda: events.close() or seen('fakeOpenSets'))"
    assert ours(FORK + code) == 1


def test_forking_while_another_thread_starts_nvml(ours):
    code = """
import signal, threading
knob("start_microseconds", 300_000)
threading.Thread(target=get_num_devices).start()
while not seen("fakeStarts"):
    pass
in_a_child(lambda: signal.alarm(10) or knob("start_microseconds", 0) or get_num_devices())
"""
    assert ours(FORK + code) == 3
