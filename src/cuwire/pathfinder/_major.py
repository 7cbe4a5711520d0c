"""Chooses the toolkit's major version, once a process."""

import ctypes
import os

from cuwire.pathfinder import _driver
from cuwire.pathfinder._catalogue import DECIDING, HINTING, LIBRARIES, MAJORS
from cuwire.pathfinder._outcomes import DynamicLibNotFoundError
from cuwire.pathfinder._search import library_copies, loaded_copies

_fixed: list[int] = []  # the first entry counts, however threads race to add one
_guess: list[int] = []  # from what is installed. It holds until an answer rests on it, or a search fails


def fix(major: int) -> int:
    _fixed.extend([*_guess[:1], major])  # a dependency that is of the other version does not overrule the guess
    del _fixed[1:]
    return _fixed[0]


def prefer(major: int) -> None:
    """Chooses it, unless something has decided already."""
    if not _fixed and not (_from_environment() or _loaded(DECIDING)):
        _guess.clear()
        fix(major)


def settle(has_found: bool = True) -> None:
    """Ends a search. After a failure the version is chosen anew, since the caller may put the environment right."""
    if not has_found:
        _guess.clear()
    for major in _guess[:1]:
        fix(major)


def candidates() -> tuple[int, ...]:
    """The major version to use; or, while nothing decides it, all of them in order of preference."""
    if _fixed:
        return (_fixed[0],)
    if guess := tuple(_guess[:1]):
        return guess
    if (major := _from_environment() or _loaded(DECIDING)) is not None:
        return (fix(major),)
    newest = _driver_major() or MAJORS[0]
    hinted = [hint] if (hint := _loaded(HINTING)) else []
    runnable = [major for major in MAJORS if major <= newest]
    too_new = [major for major in MAJORS if major > newest]  # these can still compile
    for libname in DECIDING:
        for majors in filter(None, (hinted, runnable, too_new)):
            # The place counts for more than the version: a CUDA 12 wheel wins over the system's CUDA 13.
            for found in library_copies(LIBRARIES[libname], majors):
                if found.major is not None and found.major in majors:
                    _guess.append(found.major)
                    return (found.major,)
    return tuple(dict.fromkeys((*hinted, *runnable, *too_new)))


def _from_environment() -> int | None:
    text = os.environ.get("CUWIRE_CUDA_MAJOR")
    if text and text not in map(str, MAJORS):
        raise ValueError(f"CUWIRE_CUDA_MAJOR is {text!r}; it must be {' or '.join(map(str, sorted(MAJORS)))}")
    return int(text) if text else None


def _loaded(libnames: tuple[str, ...]) -> int | None:
    return next((major for name in libnames for _, major in loaded_copies(LIBRARIES[name], MAJORS) if major), None)


def _driver_major() -> int | None:
    if os.environ.get("CUWIRE_SIMULATE", "").strip().lstrip("0"):
        return None  # a simulated device runs the code of any toolkit
    version = ctypes.c_int()
    try:
        driver = _driver.load("cuda")
        failed = ctypes.CDLL(driver.abs_path, handle=driver._handle_uint).cuDriverGetVersion(ctypes.byref(version))
    except (DynamicLibNotFoundError, AttributeError):
        return None
    return None if failed else version.value // 1000
