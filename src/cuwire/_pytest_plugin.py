"""The `cuwire_device` fixture.

pytest loads this wherever cuwire is installed, so until a test asks for the fixture it neither loads the driver nor
imports more of cuwire than the simulator's switch.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from cuwire.bindings._symbols import SIMULATION

if TYPE_CHECKING:
    from cuwire.core import Device

FIXTURE = "cuwire_device"
DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu", "/dev/nvhost-gpu")  # of Linux, WSL and Jetson


@pytest.fixture
def cuwire_device(request: pytest.FixtureRequest) -> Iterator[Device]:
    """Device 0, made current: a real GPU if there is one, and otherwise a simulated one.

    The test's work is waited for when it ends, so that a finding in one of its kernels fails it and no other test.
    """
    from cuwire import core, is_available, sim

    if not sim.is_enabled() and not is_available():
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)  # it was meant for real cards; the driver reads it once
            sim.enable(devices=1)
            core.Device(0)
    _recover_devices()
    device = core.Device(0)
    device.set_current()
    request.node.user_properties.append((FIXTURE, device.name))  # reports carry these out of pytest-xdist's workers
    yield device
    try:
        _wait_for_devices()
    finally:
        _recover_devices()


def _recover_devices() -> None:
    """A failed assertion of a simulated kernel is reported once, and then costs no other test."""
    if SIMULATION.devices:
        from cuwire.sim._driver.api.contexts import recover_devices

        recover_devices()


def _wait_for_devices() -> None:
    from cuwire.bindings.checked import driver
    from cuwire.core import Device

    _recover_devices()
    for device in Device.get_all_devices():
        if driver.cuDevicePrimaryCtxGetState(device.device_id)[1]:  # a wait would start an unused one
            device.sync()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after a test that passed. Left to the teardown, a finding would be an error beside a passed test."""
    if getattr(item, "funcargs", {}).get(FIXTURE) is not None:
        _wait_for_devices()


def _finds_no_gpu() -> bool:
    """Goes by what can be seen without starting the driver."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    return is_hidden or not any(map(os.path.exists, DEVICE_FILES))


def _expect_simulation(is_expected: bool) -> None:
    if SIMULATION.is_expected != is_expected:
        SIMULATION.is_expected = is_expected
        if not SIMULATION.fixed:
            SIMULATION.announce()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Modules compile kernels when they are imported, before it is known whether a test will ask for the fixture."""
    _expect_simulation(_finds_no_gpu())


def pytest_collection_finish(session: pytest.Session) -> None:
    _expect_simulation(
        SIMULATION.is_expected and any(FIXTURE in getattr(item, "fixturenames", ()) for item in session.items)
    )


def pytest_unconfigure() -> None:
    _expect_simulation(False)


def pytest_report_header() -> str:
    """The summary names the device that tests did get."""
    if os.environ.get("CUWIRE_SIMULATE", "0") not in ("", "0") or SIMULATION.fixed:
        return f"{FIXTURE}: simulated, as requested"
    return f"{FIXTURE}: simulated, since no GPU was found" if _finds_no_gpu() else f"{FIXTURE}: a real GPU"


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [report for group in terminalreporter.stats.values() for report in group]
    calls = [report for report in reports if getattr(report, "when", None) == "call"]
    devices = Counter(name for report in calls for key, name in report.user_properties if key == FIXTURE)
    for name, count in devices.items():
        terminalreporter.write_line(f"{FIXTURE}: {count} {'test' if count == 1 else 'tests'} ran on {name}")
