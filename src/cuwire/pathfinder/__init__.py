"""Finds NVIDIA's libraries, headers and tools: in wheels, conda, CUDA_PATH or CUDA_HOME, and the system."""

from typing import TYPE_CHECKING

from cuwire.pathfinder._catalogue import SUPPORTED_NVIDIA_LIBNAMES
from cuwire.pathfinder._libraries import load_nvidia_dynamic_lib
from cuwire.pathfinder._outcomes import (
    BitcodeLibNotFoundError,
    DynamicLibNotAvailableError,
    DynamicLibNotFoundError,
    DynamicLibUnknownError,
    LoadedDL,
    StaticLibNotFoundError,
    UnsupportedArchError,
)
from cuwire.pathfinder._roots import get_cuda_path_or_home

__version__ = "1.10.2"  # of the API that is offered

__all__ = [
    "SUPPORTED_BINARY_UTILITIES",
    "SUPPORTED_BITCODE_LIBS",
    "SUPPORTED_HEADERS_CTK",
    "SUPPORTED_NVIDIA_LIBNAMES",
    "SUPPORTED_STATIC_LIBS",
    "BitcodeLibNotFoundError",
    "DynamicLibNotAvailableError",
    "DynamicLibNotFoundError",
    "DynamicLibUnknownError",
    "LoadedDL",
    "LocatedBitcodeLib",
    "LocatedHeaderDir",
    "LocatedStaticLib",
    "StaticLibNotFoundError",
    "UnsupportedArchError",
    "find_bitcode_lib",
    "find_nvidia_binary_utility",
    "find_nvidia_header_directory",
    "find_static_lib",
    "get_cuda_path_or_home",
    "load_nvidia_dynamic_lib",
    "locate_bitcode_lib",
    "locate_nvidia_header_directory",
    "locate_static_lib",
]

# These need dataclasses, whose import would delay the bindings' first call.
if TYPE_CHECKING:
    from cuwire.pathfinder._located import (
        SUPPORTED_BINARY_UTILITIES,
        SUPPORTED_BITCODE_LIBS,
        SUPPORTED_HEADERS_CTK,
        SUPPORTED_STATIC_LIBS,
        LocatedBitcodeLib,
        LocatedHeaderDir,
        LocatedStaticLib,
        find_bitcode_lib,
        find_nvidia_binary_utility,
        find_nvidia_header_directory,
        find_static_lib,
        locate_bitcode_lib,
        locate_nvidia_header_directory,
        locate_static_lib,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from cuwire.pathfinder import _located

        return globals().setdefault(name, getattr(_located, name))

    def __dir__() -> list[str]:
        return sorted({*__all__, "__version__"})
