"""Chooses the toolkit's major version, once a process."""

import ctypes
import os

from cuwire.pathfinder import _dl
from cuwire.pathfinder._catalogue import DRIVER_LIBRARIES, LIBRARIES, MAJORS, Library
from cuwire.pathfinder._roots import roots, serves

_fixed: list[int] = []  # the first entry counts, however threads race to add one


def fix(major: int) -> int:
    _fixed.append(major)
    del _fixed[1:]
    return _fixed[0]


def candidates() -> tuple[int, ...]:
    """The major version to use; or, while nothing decides it, all of them in order of preference."""
    if _fixed:
        return (_fixed[0],)
    if (major := _from_environment() or _loaded()) is not None:
        return (fix(major),)
    newest = _driver_major() or MAJORS[0]
    runnable = [major for major in MAJORS if major <= newest]
    too_new = [major for major in MAJORS if major > newest]  # these can still compile
    for library in _deciding():
        if (major := _installed(library, runnable) or _installed(library, too_new)) is not None:
            return (fix(major),)
    return (*runnable, *too_new)


def _from_environment() -> int | None:
    text = os.environ.get("CUWIRE_CUDA_MAJOR")
    if text and text not in map(str, MAJORS):
        raise ValueError(f"CUWIRE_CUDA_MAJOR is {text!r}; it must be {' or '.join(map(str, sorted(MAJORS)))}")
    return int(text) if text else None


def loaded_copy(library: Library, major: int) -> ctypes.CDLL | None:
    handle = _dl.already_loaded(library.soname.format(major=major))
    return handle if handle and serves(_dl.path_of(handle), library, major) else None


def _deciding() -> list[Library]:
    return [library for library in LIBRARIES.values() if library.has_major]


def _loaded() -> int | None:
    return next((major for library in _deciding() for major in MAJORS if loaded_copy(library, major)), None)


def _installed(library: Library, majors: list[int]) -> int | None:
    """The place counts for more than the version: a CUDA 12 wheel wins over the system's CUDA 13."""
    for root in roots():
        for major in majors:
            if any(root.holds(path, library, major) for path in root.library_files(library, major)):
                return major
    return None


def _driver_major() -> int | None:
    if os.environ.get("CUWIRE_SIMULATE", "").strip().lstrip("0"):
        return None  # a simulated device runs the code of any toolkit
    version = ctypes.c_int()
    try:
        failed = _dl.load(DRIVER_LIBRARIES["cuda"].soname).cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        return None
    return None if failed else version.value // 1000
