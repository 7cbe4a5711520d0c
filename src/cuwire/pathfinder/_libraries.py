"""Finds and loads shared libraries."""

import ctypes
import glob
import os
import threading
from collections.abc import Iterator

from cuwire.pathfinder import _dl, _major
from cuwire.pathfinder._catalogue import DRIVER_LIBRARIES, LIBRARIES, Library
from cuwire.pathfinder._roots import SYSTEM, roots


class DynamicLibNotFoundError(RuntimeError):
    """A library is not installed, or would not load."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """The name is not that of a library which pathfinder knows."""


class LoadedDL:
    """A loaded library, and where it came from."""

    def __init__(
        self, abs_path: str | None, was_already_loaded_from_elsewhere: bool, _handle_uint: int, found_via: str
    ) -> None:
        self.abs_path = abs_path
        self.was_already_loaded_from_elsewhere = was_already_loaded_from_elsewhere
        self._handle_uint = _handle_uint
        self.found_via = found_via

    def __repr__(self) -> str:
        return f"LoadedDL(abs_path={self.abs_path!r}, found_via={self.found_via!r})"


_loaded: dict[str, LoadedDL] = {}  # successes only: a failed search can be tried again
_lock = threading.Lock()


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    """Loads a library by its short name, such as "nvrtc". A copy that the process already has is reused."""
    with _lock:
        if libname not in _loaded:
            if libname in DRIVER_LIBRARIES:
                _loaded[libname] = _load_driver_library(DRIVER_LIBRARIES[libname])
            elif libname in LIBRARIES:
                _loaded[libname] = _load_toolkit_library(LIBRARIES[libname])
            else:
                known = ", ".join(sorted({*DRIVER_LIBRARIES, *LIBRARIES}))
                raise DynamicLibUnknownError(f"unknown library {libname!r}; the known ones are {known}")
        return _loaded[libname]


def _record(handle: ctypes.CDLL, found_via: str | None) -> LoadedDL:
    reused = found_via is None
    return LoadedDL(_dl.path_of(handle), reused, handle._handle, found_via or "was-already-loaded-from-elsewhere")


def _load_driver_library(soname: str) -> LoadedDL:
    if handle := _dl.already_loaded(soname):
        return _record(handle, None)
    try:
        return _record(_dl.load(soname), SYSTEM)
    except OSError as error:
        raise DynamicLibNotFoundError(
            f"The NVIDIA driver was not found ({error}). It comes with the display driver, not from pip: install "
            "that, or in a container pass the GPU through (docker run --gpus all). Compiling works without it, and "
            "CUWIRE_SIMULATE=1 runs kernels on a simulated device."
        ) from None


def _load_toolkit_library(library: Library) -> LoadedDL:
    majors = _major.candidates()
    tried = []
    for major in majors:
        soname = library.soname.format(major=major)
        if handle := _dl.already_loaded(soname):
            _major.fix(major)
            return _record(handle, None)
        for found_via, path in _paths(library, major):
            if os.path.isabs(path) and not os.path.isfile(path):
                tried.append(f"{path}: no such file")
                continue
            try:
                loaded = _record(_dl.load(path), found_via)
            except OSError as error:
                tried.append(str(error))
                continue
            _major.fix(major)
            for pattern in library.companions:
                folder = glob.escape(os.path.dirname(loaded.abs_path or ""))
                for companion in glob.glob(os.path.join(folder, pattern.format(major=major))):
                    _dl.load(companion)
            return loaded
    wanted = " or ".join(library.soname.format(major=major) for major in majors)
    raise DynamicLibNotFoundError(
        f"{wanted} was not found. Install cuwire with its cu{majors[0]} extra, or set CUDA_HOME to a toolkit. Tried:"
        + "".join(f"\n  {line}" for line in tried)
    )


def _paths(library: Library, major: int) -> Iterator[tuple[str, str]]:
    soname = library.soname.format(major=major)
    asked_loader = False
    for root in roots():
        if root.found_via == SYSTEM and not asked_loader:
            # A bare name searches LD_LIBRARY_PATH and ldconfig, which outrank our guesses at prefixes.
            asked_loader = True
            yield SYSTEM, soname
        yield from ((root.found_via, os.path.join(folder, soname)) for folder in root.library_dirs(library, major))
    if not asked_loader:
        yield SYSTEM, soname
