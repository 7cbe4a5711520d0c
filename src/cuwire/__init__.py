"""All of CUDA for Python. Not affiliated with NVIDIA.

PYTEST_DONT_REWRITE: `cuwire run` imports the package before pytest can, which pytest would otherwise warn of.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing the bindings alone must not pay for typing, core or NumPy
if TYPE_CHECKING:
    from cuwire import bindings as bindings
    from cuwire import compat as compat
    from cuwire import core as core
    from cuwire import pathfinder as pathfinder
    from cuwire import sim as sim
    from cuwire._array import DeviceArray, empty, from_file, to_device, zeros
    from cuwire._availability import is_available
    from cuwire._benchmark import benchmark
    from cuwire._module import compile, object_code
    from cuwire._reporting import CompilerWarning

__all__ = [
    "CompilerWarning",
    "DeviceArray",
    "benchmark",
    "compile",
    "empty",
    "from_file",
    "is_available",
    "object_code",
    "to_device",
    "zeros",
]

_HOMES = {
    "CompilerWarning": "_reporting",
    "DeviceArray": "_array",
    "benchmark": "_benchmark",
    "compile": "_module",
    "empty": "_array",
    "from_file": "_array",
    "is_available": "_availability",
    "object_code": "_module",
    "to_device": "_array",
    "zeros": "_array",
}
_PACKAGES = ("bindings", "compat", "core", "pathfinder", "sim")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _PACKAGES:
            return import_module(f"cuwire.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'cuwire' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"cuwire.{_HOMES[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*__all__, *_PACKAGES, "__version__"})
