"""Finds NVIDIA's libraries, headers and tools: in wheels, conda, CUDA_PATH or CUDA_HOME, and the system."""

from typing import TYPE_CHECKING

from cuwire._names import publish as _publish
from cuwire.pathfinder._catalogue import SUPPORTED_NVIDIA_LIBNAMES as SUPPORTED_NVIDIA_LIBNAMES
from cuwire.pathfinder._libraries import load_nvidia_dynamic_lib as load_nvidia_dynamic_lib
from cuwire.pathfinder._outcomes import BitcodeLibNotFoundError as BitcodeLibNotFoundError
from cuwire.pathfinder._outcomes import DynamicLibNotAvailableError as DynamicLibNotAvailableError
from cuwire.pathfinder._outcomes import DynamicLibNotFoundError as DynamicLibNotFoundError
from cuwire.pathfinder._outcomes import DynamicLibUnknownError as DynamicLibUnknownError
from cuwire.pathfinder._outcomes import LoadedDL as LoadedDL
from cuwire.pathfinder._outcomes import StaticLibNotFoundError as StaticLibNotFoundError
from cuwire.pathfinder._outcomes import UnsupportedArchError as UnsupportedArchError
from cuwire.pathfinder._roots import get_cuda_path_or_home as get_cuda_path_or_home

if TYPE_CHECKING:
    from cuwire.pathfinder._located import SUPPORTED_BINARY_UTILITIES as SUPPORTED_BINARY_UTILITIES
    from cuwire.pathfinder._located import SUPPORTED_BITCODE_LIBS as SUPPORTED_BITCODE_LIBS
    from cuwire.pathfinder._located import SUPPORTED_HEADERS_CTK as SUPPORTED_HEADERS_CTK
    from cuwire.pathfinder._located import SUPPORTED_STATIC_LIBS as SUPPORTED_STATIC_LIBS
    from cuwire.pathfinder._located import LocatedBitcodeLib as LocatedBitcodeLib
    from cuwire.pathfinder._located import LocatedHeaderDir as LocatedHeaderDir
    from cuwire.pathfinder._located import LocatedStaticLib as LocatedStaticLib
    from cuwire.pathfinder._located import find_bitcode_lib as find_bitcode_lib
    from cuwire.pathfinder._located import find_nvidia_binary_utility as find_nvidia_binary_utility
    from cuwire.pathfinder._located import find_nvidia_header_directory as find_nvidia_header_directory
    from cuwire.pathfinder._located import find_static_lib as find_static_lib
    from cuwire.pathfinder._located import locate_bitcode_lib as locate_bitcode_lib
    from cuwire.pathfinder._located import locate_nvidia_header_directory as locate_nvidia_header_directory
    from cuwire.pathfinder._located import locate_static_lib as locate_static_lib

__version__ = "1.10.2"  # of the API that is offered

# These need dataclasses, whose import would delay the bindings' first call.
_LOCATED = """
SUPPORTED_BINARY_UTILITIES SUPPORTED_BITCODE_LIBS SUPPORTED_HEADERS_CTK SUPPORTED_STATIC_LIBS LocatedBitcodeLib
LocatedHeaderDir LocatedStaticLib find_bitcode_lib find_nvidia_binary_utility find_nvidia_header_directory
find_static_lib locate_bitcode_lib locate_nvidia_header_directory locate_static_lib
"""
_publish(globals(), late={"_located": _LOCATED})
