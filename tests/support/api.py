"""The `core` under test: ours, or NVIDIA's when CUWIRE_TEST_REFERENCE=1, which runs the tests marked `both` on it."""

import os
from importlib import import_module

IS_REFERENCE = os.environ.get("CUWIRE_TEST_REFERENCE") == "1"


def _load_core():
    from cuwire import sim

    if IS_REFERENCE and sim.is_enabled():
        import_module("cuwire.compat._simulated").load()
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
