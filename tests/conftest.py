"""Chooses the driver: the machine's own if it has a GPU, otherwise the stub in native/stub_driver.c."""

import ctypes
import os
import tempfile
from pathlib import Path

import pytest

from support import build

STUB = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--stub-driver", action="store_true", help="use the stub driver even where there is a GPU")


def pytest_configure(config):
    has_gpu = build.run_python("import cuwire; print(cuwire.is_available())").stdout.strip() == "True"
    # A worker of pytest-xdist inherits the stub, which then looks like a GPU.
    if has_gpu and not config.getoption("--stub-driver") and "CUWIRE_TEST_STUB" not in os.environ:
        config.stash[STUB] = None
        return
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    path = Path(folder.name, "libcuda.so.1")
    build.shared_library(build.NATIVE / "stub_driver.c", path, "-I", build.cuda_include_dir())
    config.stash[STUB] = ctypes.CDLL(str(path))  # loading by this name now finds it
    os.environ.setdefault("CUWIRE_TEST_STUB", os.environ.get("LD_LIBRARY_PATH", ""))  # the path without the stub
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [folder.name, os.environ["CUWIRE_TEST_STUB"]]))


def pytest_report_header(config):
    return "driver: " + ("the stub (no kernel runs)" if config.stash[STUB] else "a real GPU")


def pytest_runtest_setup(item):
    stub = item.config.stash[STUB]
    if stub and item.get_closest_marker("gpu"):
        pytest.skip("needs a real GPU")
    if not stub and item.get_closest_marker("stub"):
        pytest.skip("needs the stub driver: run with --stub-driver")


@pytest.fixture
def device():
    """Device 0, made current."""
    from cuwire.core import Device

    Device(0).set_current()
    return Device(0)


@pytest.fixture
def stream(device):
    return device.create_stream()


@pytest.fixture
def calls(request):
    """A function that gives the stub's (call, stream) log since it was last called."""
    stub = request.config.stash[STUB]
    stub.stub_log.restype = ctypes.c_char_p

    def take():
        lines = stub.stub_log().decode().splitlines()
        stub.stub_clear_log()
        return [(line.split()[0], int(line.split()[1])) for line in lines]

    take()
    return take


@pytest.fixture(scope="session")
def cuda_include():
    return build.cuda_include_dir()


@pytest.fixture(scope="session")
def no_driver():
    """The environment for a process that finds no driver."""
    environment = {"LD_LIBRARY_PATH": os.environ.get("CUWIRE_TEST_STUB") or None}
    probe = "import ctypes\ntry: ctypes.CDLL('libcuda.so.1'); print('found')\nexcept OSError: pass"
    if build.run_python(probe, **environment).stdout:
        pytest.skip("this machine has a driver")
    return environment
