"""The `core` under test: ours, or NVIDIA's when CUWIRE_TEST_REFERENCE=1, which runs the tests marked `both` on it."""

import ctypes
import os
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

from support import build

IS_REFERENCE = os.environ.get("CUWIRE_TEST_REFERENCE") == "1"
UNKNOWN_ERROR = 999


def _printing(function):
    """NVIDIA's bindings know nothing of the simulator's exceptions, so they get a status."""

    def call(*words):
        try:
            return function(*words)
        except Exception:
            traceback.print_exc(limit=-2)
            return UNKNOWN_ERROR

    return call


def _put_reference_on_simulator():
    from cuwire.bindings import driver
    from cuwire.sim import _thunks

    _thunks.Catcher = _printing
    with tempfile.TemporaryDirectory() as folder:
        path = build.shared_library(build.NATIVE / "simulated_driver.c", Path(folder) / "libcuda.so.1", "-O0")
        library = ctypes.CDLL(path)
    ctypes.c_void_p.in_dll(library, "simulated_get_proc_address").value = driver.cuGetProcAddress.__self__.resolve()


def _load_core():
    from cuwire import sim

    if IS_REFERENCE and sim.is_enabled():
        _put_reference_on_simulator()
    package = "cuda.core" if IS_REFERENCE else "cuwire.core"
    if IS_REFERENCE:
        for name in ("checkpoint", "graph", "texture", "typing", "utils"):
            import_module(f"{package}.{name}")
    return import_module(package)


def compile_code(source, *name_expressions, **options):
    """A cubin for the current device. Line information puts its PTX in it, which the simulator runs."""
    core = __getattr__("core")
    options = {"arch": f"sm_{core.Device().arch}", "lineinfo": True, **options}
    return core.Program(source, "c++", core.ProgramOptions(**options)).compile("cubin", name_expressions)


def __getattr__(name):
    """`core` is loaded on first use, by when the driver has been chosen."""
    if name != "core":
        raise AttributeError(name)
    if "core" not in globals():
        globals()["core"] = _load_core()
    return globals()["core"]
