"""Finds out what a run is made on."""

import os
import platform
import sys
from importlib import metadata
from pathlib import Path

import cuwire
from benchmarks.results import Setup
from cuwire.bindings import nvml
from cuwire.bindings.checked import driver, nvrtc

PACKAGES = {  # by their names in the docs
    "NumPy": ["numpy"],
    "cuda-bindings": ["cuda-bindings"],
    "cuda-core": ["cuda-core"],
    "CuPy": ["cupy-cuda13x", "cupy-cuda12x", "cupy"],
    "PyTorch": ["torch"],
    "Triton": ["triton"],
    "numba-cuda": ["numba-cuda"],
}


def processor() -> str:
    name = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    return name if name not in ("", "unknown") else platform.machine()


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version(), "NVRTC": ".".join(map(str, nvrtc.nvrtcVersion()))}
    for title, names in PACKAGES.items():
        if installed := [each for name in names for each in metadata.distributions(name=name)]:
            found[title] = installed[0].version
    return found


def driver_release() -> str:
    try:
        nvml.init_v2()
        return nvml.system_get_driver_version()
    except Exception as error:  # most parts don't need NVML, so its absence should not end the run
        print(f"NVML did not give the driver's version: {error}", file=sys.stderr)
        return "unknown"


def find_setup(with_gpu: bool) -> Setup:
    setup = Setup(processor(), len(os.sched_getaffinity(0)), versions())
    if with_gpu:
        cuda = driver.cuDriverGetVersion()
        setup.gpu, setup.cuda = cuwire.core.Device(0).name, f"{cuda // 1000}.{cuda % 1000 // 10}"
        setup.driver = driver_release()
    return setup
