"""CUDA's C libraries, with the names and conventions of cuda.bindings."""

_RELEASES = {12: "12.9.1", 13: "13.5.1"}  # whose headers the bindings describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cuwire.bindings import utils as utils

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":  # clients read the major version from it, so asking is what fixes that
            from cuwire.pathfinder._libraries import major_in_use

            return _RELEASES[major_in_use()]
        if name == "utils":
            from importlib import import_module

            return import_module("cuwire.bindings.utils")
        raise AttributeError(f"module 'cuwire.bindings' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), "__version__", "utils"} - {"TYPE_CHECKING"})
