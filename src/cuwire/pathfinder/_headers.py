"""Finds the toolkit's headers."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from cuwire.pathfinder import _major
from cuwire.pathfinder._catalogue import HEADERS, LIBRARIES
from cuwire.pathfinder._libraries import library_path
from cuwire.pathfinder._roots import Root, roots


class LocatedHeaderDir(NamedTuple):
    abs_path: str
    found_via: str


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    """The folder with a set of headers, such as "cudart" or "cccl", and how it was found."""
    if libname not in HEADERS:
        raise RuntimeError(f"unknown set of headers {libname!r}; the known ones are {', '.join(sorted(HEADERS))}")
    return _search(libname, list(roots()))


def find_nvidia_header_directory(libname: str) -> str | None:
    """The folder with a set of headers, such as "cudart" or "cccl"."""
    found = locate_nvidia_header_directory(libname)
    return found.abs_path if found else None


def compiler_include_dirs() -> list[str]:
    """The headers that kernels may include, from NVRTC's own toolkit wherever it has them."""
    nvrtc_dir = os.path.dirname(os.path.realpath(library_path("nvrtc")))
    major = _major.candidates()[0]

    def is_other(root: Root) -> bool:
        return nvrtc_dir not in map(os.path.realpath, root.library_dirs(LIBRARIES["nvrtc"], major))

    ordered = sorted(roots(), key=is_other)
    found = (_search(name, ordered) for name in ("cudart", "cccl", "crt"))
    return list(dict.fromkeys(located.abs_path for located in found if located))


def _search(libname: str, places: Iterable[Root]) -> LocatedHeaderDir | None:
    headers, majors = HEADERS[libname], _major.candidates()
    for root in places:
        for folder in (folder for major in majors for folder in root.header_dirs(headers, major)):
            if os.path.isfile(os.path.join(folder, headers.anchor)):
                return LocatedHeaderDir(folder, root.found_via)
    return None
