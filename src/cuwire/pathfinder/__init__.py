"""Finds NVIDIA's libraries and headers: in wheels, conda, CUDA_PATH or CUDA_HOME, and the system, in that order."""

from cuwire.pathfinder._headers import LocatedHeaderDir, find_nvidia_header_directory, locate_nvidia_header_directory
from cuwire.pathfinder._libraries import (
    DynamicLibNotFoundError,
    DynamicLibUnknownError,
    LoadedDL,
    load_nvidia_dynamic_lib,
)
from cuwire.pathfinder._roots import get_cuda_path_or_home

__all__ = [
    "DynamicLibNotFoundError",
    "DynamicLibUnknownError",
    "LoadedDL",
    "LocatedHeaderDir",
    "find_nvidia_header_directory",
    "get_cuda_path_or_home",
    "load_nvidia_dynamic_lib",
    "locate_nvidia_header_directory",
]
