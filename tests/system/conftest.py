"""The fake NVML, and functions that run code on it. It is never loaded into the tests' own process."""

import os
import pickle
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import pytest

from support.build import NATIVE, ROOT, shared_library


@pytest.fixture(scope="session")
def build_fake(tmp_path_factory, cuda_include):
    header = Path(cuda_include, "nvml.h")
    if not header.exists() or b"nvmlDeviceGetRepairStatus" not in header.read_bytes():
        pytest.skip("needs the nvml.h of CUDA 13")

    def build(*flags):
        folder = tmp_path_factory.mktemp("nvml")
        shared_library(NATIVE / "fake_cuda_devices.c", folder / "libcuda.so.1", "-I", cuda_include)
        return shared_library(NATIVE / "fake_nvml.c", folder / "libnvidia-ml.so.1", "-O0", "-I", cuda_include, *flags)

    return build


@pytest.fixture(scope="session")
def fake(build_fake):
    return build_fake()


@contextmanager
def worker(package, library):
    environment = {
        **os.environ,
        "CUDA_VISIBLE_DEVICES": "0,1,2",
        "CUWIRE_SIMULATE": "0",
        "LD_LIBRARY_PATH": ":".join(filter(None, [str(library.parent), os.environ.get("LD_LIBRARY_PATH")])),
        "OPENBLAS_NUM_THREADS": "1",  # the worker forks
    }
    command = [sys.executable, "-m", "system.worker", package, library]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT / "tests", env=environment, **pipes) as process:

        def run(code):
            process.stdin.write(pickle.dumps(textwrap.dedent(code)))
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield run


@pytest.fixture(scope="session")
def ours(fake):
    """Runs code as worker.py describes, and gives its outcome as plain data."""
    with worker("cuwire", fake) as run:
        yield run


@pytest.fixture(scope="session")
def ours_on_an_older_library(build_fake):
    with worker("cuwire", build_fake("-DOLDER")) as run:
        yield run


@pytest.fixture(scope="session")
def has_reference():
    installed = {(each.name, each.version) for each in metadata.distributions()}
    if not {("cuda-core", "1.3.1"), ("cuda-bindings", "13.5.1")} <= installed:
        pytest.skip("needs cuda-core 1.3.1 and cuda-bindings 13.5.1")


@pytest.fixture(scope="session")
def reference(has_reference, fake):
    with worker("cuda", fake) as run:
        yield run


@pytest.fixture(params=["ours", "reference"])
def either(request):
    """For what both packages must do."""
    return request.getfixturevalue(request.param)
