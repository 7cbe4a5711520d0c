"""Probes of the toolkit: where each part is, and its version."""

import mmap
import os
import re
import subprocess
from importlib import import_module

from cuwire import pathfinder
from cuwire.bindings._errors import dotted
from cuwire.bindings._symbols import SIMULATION
from cuwire.cli._doctor.facts import Part
from cuwire.pathfinder import _catalogue, _files, _located, _search
from cuwire.pathfinder._file_catalogue import HEADERS, TOOLS
from cuwire.pathfinder._libraries import locate_library, major_in_use
from cuwire.pathfinder._roots import toolkit_of

LIBRARIES = (*_catalogue.DECIDING, "cudla")
# For each set of headers, a file with its version, and the macro.
MACROS = {"cudart": ("cuda_runtime_api.h", "CUDART_VERSION"), "cccl": ("cuda/std/__cccl/version.h", "CCCL_VERSION")}
TOOL_NAMES = ("nvcc", "ptxas", "nvdisasm")
RELEASE = rb"tools, release (\d+\.\d+)"


def parts() -> list[Part]:
    return [
        *(Part(name, "library") for name in LIBRARIES),
        *(Part(name, "headers") for name in MACROS),
        *(Part(name, "tool") for name in TOOL_NAMES),
    ]


def see_major(answer: list[int]) -> None:
    answer.append(major_in_use())


def locate(part: Part) -> None:
    major = major_in_use()
    if part.kind == "library":
        found, library = locate_library(part.name), _catalogue.LIBRARIES[part.name]
        if found and found.major is None and library.signs and _search.major_by_signs(found.path, library) != major:
            found = None  # the system's loader has one by that name, for the other major version
    elif part.kind == "tool":
        found = _located._find(TOOLS[part.name], os.X_OK)
    elif found := _located._find(HEADERS[part.name]):
        found = found._replace(path=_files.folder_of(found, HEADERS[part.name]))
    if found:
        part.path, part.found_via, part.toolkit = found.path, found.found_via, toolkit_of(found.path)


def examine(part: Part) -> None:
    major_in_use()
    SIMULATION.fixed = 0  # the simulator has had its say in that choice; the rest is about the real libraries
    {"library": _see_library, "headers": _see_headers, "tool": _see_tool}[part.kind](part, part.path or "")


def _see_library(part: Part, path: str) -> None:
    loaded = pathfinder.load_nvidia_dynamic_lib(part.name)
    if loaded.abs_path and os.path.realpath(loaded.abs_path) != os.path.realpath(path):  # the first would not load
        path = loaded.abs_path
        part.path, part.found_via, part.toolkit = path, loaded.found_via, toolkit_of(path)
    if part.name in ("nvrtc", "cudart"):
        from cuwire.bindings.checked import nvrtc, runtime

        is_runtime = part.name == "cudart"
        part.version = dotted(runtime.cudaRuntimeGetVersion()) if is_runtime else "{}.{}".format(*nvrtc.nvrtcVersion())
    elif part.name == "nvvm":  # its own version is that of its interface, which says nothing
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            part.version = _first(RELEASE, content)
    elif part.name == "cufile":
        part.version = dotted(import_module("cuwire.bindings.cufile").get_version())
    elif part.name == "cudla":
        part.version = _dotted_millions(import_module("cuwire.bindings.cudla").get_version())
    else:
        part.version = "{}.{}".format(*import_module(f"cuwire.bindings.{part.name.lower()}").version())
    if part.name not in ("cufile", "cudla"):  # those have numbers of their own
        part.release = part.version


def _see_headers(part: Part, folder: str) -> None:
    name, macro = MACROS[part.name]
    if not os.path.isfile(path := os.path.join(folder, name)):
        return
    with open(path, "rb") as file:
        number = _first(rb"#\s*define\s+%s\s+(\d+)" % macro.encode(), file.read())
    if number and part.name == "cudart":
        part.version = part.release = dotted(int(number))
    elif number:
        part.version = _dotted_millions(int(number))


def _see_tool(part: Part, path: str) -> None:
    # A stray colon in LD_LIBRARY_PATH would have it take its libraries from the current folder.
    done = subprocess.run([path, "--version"], cwd="/", stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"it exits with status {done.returncode}. {done.stderr.decode(errors='replace')}".strip())
    part.version = part.release = _first(RELEASE, done.stdout)


def _dotted_millions(version: int) -> str:
    """cuDLA and CCCL give three digits to the minor version and three to the patch."""
    return f"{version // 1_000_000}.{version // 1000 % 1000}"


def _first(pattern: bytes, content: bytes | mmap.mmap) -> str | None:
    found = re.search(pattern, content)
    return found[1].decode() if found else None
