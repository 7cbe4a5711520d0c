"""The public functions for headers, static and bitcode libraries, and tools."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from cuwire.pathfinder import _files, _major
from cuwire.pathfinder._file_catalogue import BITCODE_LIBRARIES, CRT_HEADERS, HEADERS, STATIC_LIBRARIES, TOOLS, File
from cuwire.pathfinder._outcomes import BitcodeLibNotFoundError, StaticLibNotFoundError
from cuwire.pathfinder._roots import SYSTEM
from cuwire.pathfinder._search import Found

SUPPORTED_HEADERS_CTK = {name: headers.name for name, headers in HEADERS.items() if headers.package.in_toolkit}
SUPPORTED_STATIC_LIBS = tuple(STATIC_LIBRARIES)
SUPPORTED_BITCODE_LIBS = tuple(BITCODE_LIBRARIES)
SUPPORTED_BINARY_UTILITIES = tuple(TOOLS)

_found: dict[str, Found] = {}  # by file name, and successes only: a failed search can be tried again


class UnsupportedBinaryError(ValueError):
    """The name is not that of a tool which pathfinder knows."""

    utility: str


@dataclass
class LocatedHeaderDir:
    """A folder to give a compiler with -I, and how it was found."""

    abs_path: str | None
    found_via: str

    def __post_init__(self) -> None:
        if self.abs_path is not None:
            self.abs_path = os.path.abspath(self.abs_path)


@dataclass(frozen=True)
class _LocatedFile:
    name: str
    abs_path: str
    filename: str
    found_via: str


@dataclass(frozen=True)
class LocatedStaticLib(_LocatedFile):
    """A static library, and how it was found."""


@dataclass(frozen=True)
class LocatedBitcodeLib(_LocatedFile):
    """A library of LLVM bitcode, and how it was found."""


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    """The folder with a set of headers, such as "cudart" or "cccl", and how it was found."""
    known = {**HEADERS, "crt": CRT_HEADERS}
    if libname not in known:
        raise RuntimeError(_unknown("set of headers", libname, known))
    found = _find(known[libname])
    if found is None:
        return None
    is_apart = found.found_via == SYSTEM and not known[libname].package.in_toolkit
    folder = os.path.realpath(_files.folder_of(found, known[libname]))
    return LocatedHeaderDir(folder, "supported_install_dir" if is_apart else found.found_via)


def find_nvidia_header_directory(libname: str) -> str | None:
    """The folder with a set of headers, such as "cudart" or "cccl"."""
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


def locate_static_lib(name: str) -> LocatedStaticLib:
    """A static library, such as "cudadevrt", and how it was found."""
    return LocatedStaticLib(name, *_require("static library", name, STATIC_LIBRARIES, StaticLibNotFoundError))


def find_static_lib(name: str) -> str:
    """The path of a static library, such as "cudadevrt"."""
    return locate_static_lib(name).abs_path


def locate_bitcode_lib(name: str) -> LocatedBitcodeLib:
    """A bitcode library, such as "device", and how it was found."""
    return LocatedBitcodeLib(name, *_require("bitcode library", name, BITCODE_LIBRARIES, BitcodeLibNotFoundError))


def find_bitcode_lib(name: str) -> str:
    """The path of a bitcode library, such as "device"."""
    return locate_bitcode_lib(name).abs_path


def find_nvidia_binary_utility(utility_name: str) -> str | None:
    """The path of a tool, such as "nvcc" or "nvdisasm"."""
    if utility_name not in TOOLS:
        error = UnsupportedBinaryError(_unknown("tool", utility_name, TOOLS))
        error.utility = utility_name
        raise error
    found = _find(TOOLS[utility_name], os.X_OK)
    return os.path.realpath(found.path) if found else None


def _unknown(kind: str, name: str, known: Mapping[str, File]) -> str:
    return f"unknown {kind} {name!r}; the known ones are {', '.join(sorted(known))}"


def _find(file: File, access: int = os.F_OK) -> Found | None:
    if file.name in _found:
        return _found[file.name]
    found = next((found for found in _files.copies(file) if os.access(found.path, access)), None)
    _major.settle(found is not None)
    return found and _found.setdefault(file.name, found)


def _require(kind: str, name: str, known: Mapping[str, File], error: type[Exception]) -> tuple[str, str, str]:
    if name not in known:
        raise ValueError(_unknown(kind, name, known))
    if found := _find(known[name]):
        return os.path.realpath(found.path), known[name].name, found.found_via
    message = _files.why_missing(known[name])
    _major.settle(has_found=False)
    raise error(message)
