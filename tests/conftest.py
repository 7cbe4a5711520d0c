"""Chooses the driver: the machine's own if it has a GPU, otherwise two simulated devices.

It also backs up the time limit that pytest-timeout gives each test.
"""

import faulthandler
import gc
import os
import sys
import tempfile
from functools import cache

import pytest
import pytest_timeout

from cuwire import sim
from cuwire._pytest_plugin import _wait_for_devices
from support import api, build
from support.recorder import Recorder

TERMINAL = pytest.StashKey[int]()
TIME_LIMIT = pytest.StashKey[pytest_timeout.Settings]()


def pytest_addoption(parser):
    parser.addoption("--simulate", action="store_true", help="use two simulated devices even where there is a GPU")


def pytest_configure(config):
    config.stash[TERMINAL] = os.dup(2)  # pytest redirects 2 during a test
    cache_folder = tempfile.TemporaryDirectory(prefix="cuwire-cache-")
    config.add_cleanup(cache_folder.cleanup)
    os.environ["CUWIRE_CACHE_DIR"] = cache_folder.name  # never the user's own
    for setting in ("CUWIRE_CACHE", "CUWIRE_CACHE_SIZE"):
        os.environ.pop(setting, None)
    if config.getoption("dist", None) == "load":  # or each of pytest-xdist's workers repeats a module's costly set-up
        config.option.dist = "loadfile"
        # In that mode each new worker would run the test that crashed or hung once more.
        config.option.maxworkerrestart = config.option.maxworkerrestart or "0"
    if sim.is_enabled():
        return
    has_gpu = "import cuwire; print(cuwire.is_available())"
    if config.getoption("--simulate") or build.run_python(has_gpu).stdout.strip() != "True":
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # it was meant for real cards
        sim.enable(devices=2)


def pytest_collection_finish():
    """Many tests call gc.collect(), which would otherwise go through all that pytest has collected."""
    gc.collect()
    gc.freeze()


def pytest_report_header():
    return f"driver: simulated, with {device_count()} device(s)" if sim.is_enabled() else "driver: a real GPU's"


@cache
def device_count():
    from cuwire.core import Device

    return len(Device.get_all_devices())


def pytest_runtest_setup(item):
    # Both markers must say why, even where they skip nothing.
    for marker in item.iter_markers("gpu"):
        (why,) = marker.args
        if sim.is_enabled():
            pytest.skip(f"needs a real GPU: {why}")
    for marker in item.iter_markers("simulator"):
        (why,) = marker.args
        if not sim.is_enabled():
            pytest.skip(f"needs --simulate: {why}")
    if item.get_closest_marker("hopper") and api.core.Device(0).arch != "90":
        pytest.skip("needs compute capability 9.0: sim/test_architectures.py runs it on such a simulated device")
    if item.get_closest_marker("two_devices") and device_count() < 2:
        pytest.skip("needs two devices: run with --simulate")


def pytest_timeout_set_timer(item, settings):
    """The plugin's signal can't stop native code, and its thread needs the GIL. faulthandler needs neither.

    If the signal has not ended the test a little after the limit, this prints every stack and ends the process.
    """
    item.stash[TIME_LIMIT] = settings
    if not pytest_timeout.is_debugging():
        faulthandler.dump_traceback_later(1.1 * settings.timeout, exit=True, file=item.config.stash[TERMINAL])


def pytest_timeout_cancel_timer():
    faulthandler.cancel_dump_traceback_later()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    """A failure stops both timers, and the teardown may wait for the very work that hung."""
    if TIME_LIMIT in item.stash:
        item.ihook.pytest_timeout_set_timer(item=item, settings=item.stash[TIME_LIMIT])


@pytest.fixture(autouse=True)
def no_work_left_over():
    """Simulated work runs only when it is waited for, and a finding must fail the test that caused it."""
    yield
    if sim.is_enabled():
        _wait_for_devices()


@pytest.fixture
def device():
    """Device 0, made current."""
    api.core.Device(0).set_current()
    return api.core.Device(0)


@pytest.fixture
def stream(device):
    return device.create_stream()


@pytest.fixture
def calls(device):
    """A function that gives the (call, stream) log of the driver in use, since it was last called."""
    with Recorder() as recorder:
        yield recorder.take


@pytest.fixture
def eager_switches():
    """Threads take the GIL from each other as often as they can."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.fixture(scope="session")
def cuda_include():
    return build.cuda_include_dir()


@pytest.fixture(scope="session")
def no_driver():
    """The environment for a process that finds no driver, and does not simulate one."""
    probe = "import ctypes\ntry: ctypes.CDLL('libcuda.so.1'); print('found')\nexcept OSError: pass"
    if build.run_python(probe).stdout:
        pytest.skip("this machine has a driver")
    return {"CUWIRE_SIMULATE": None}


@pytest.fixture
def no_pageable_access(monkeypatch):
    """Some machines' devices reach ordinary host memory."""
    monkeypatch.setattr(type(api.core.Device(0).properties), "pageable_memory_access", False)
