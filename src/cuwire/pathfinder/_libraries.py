"""Finds and loads shared libraries."""

import contextlib
import ctypes
import glob
import os
import threading
from collections.abc import Iterator

from cuwire.pathfinder import _dl, _major
from cuwire.pathfinder._catalogue import DRIVER_LIBRARIES, LIBRARIES, DriverLibrary, Library
from cuwire.pathfinder._roots import SYSTEM, Root, roots, serves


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


def library_path(libname: str) -> str:
    """The file of a toolkit's library that is or would be loaded. Only asking the system's loader loads it."""
    library, majors = LIBRARIES[libname], _major.candidates()
    if libname not in _loaded and len(majors) == 1 and not _major.loaded_copy(library, majors[0]):
        for root, path in _paths(library, majors[0]):
            if root is None:
                break
            if root.holds(path, library, majors[0]):
                return path
    return load_nvidia_dynamic_lib(libname).abs_path or ""


def major_in_use() -> int:
    """Fixes the toolkit's major version if any of its libraries can be found, and gives the preferred one if not."""
    for libname, library in LIBRARIES.items():
        if library.has_major and len(_major.candidates()) > 1:  # the system's loader may yet know of one
            with contextlib.suppress(DynamicLibNotFoundError):
                load_nvidia_dynamic_lib(libname)
    return _major.candidates()[0]


def _record(handle: ctypes.CDLL, found_via: str | None) -> LoadedDL:
    reused = found_via is None
    return LoadedDL(_dl.path_of(handle), reused, handle._handle, found_via or "was-already-loaded-from-elsewhere")


def _load_driver_library(library: DriverLibrary) -> LoadedDL:
    if handle := _dl.already_loaded(library.soname):
        return _record(handle, None)
    try:
        return _record(_dl.load(library.soname), SYSTEM)
    except OSError as error:
        raise DynamicLibNotFoundError(
            f"{library.title} was not found ({error}). It comes with the display driver, not from pip: install "
            f"that, or in a container pass the GPU through (docker run --gpus all).{library.without_it}"
        ) from None


def _load_toolkit_library(library: Library) -> LoadedDL:
    majors = _major.candidates() if library.has_major else tuple(library.wheel_dirs)
    tried: list[str] = []
    for major in majors:
        if loaded := _load_for(library, major, tried):
            if library.has_major:
                _major.fix(major)
            return loaded
    wanted = " or ".join(dict.fromkeys(library.soname.format(major=major) for major in majors))
    if not library.has_major:
        remedy = "Install its wheel, or set CUDA_HOME to a toolkit that has it."
    else:
        remedy = f"Install cuwire with its cu{majors[0]} extra, or set CUDA_HOME to a toolkit."
        if len(majors) == 1:
            remedy = f"This process uses CUDA {majors[0]} (CUWIRE_CUDA_MAJOR chooses). {remedy}"
    raise DynamicLibNotFoundError(
        f"{wanted} was not found. {remedy} Tried:" + "".join(f"\n  {line}" for line in dict.fromkeys(tried))
    )


def _load_for(library: Library, major: int, tried: list[str]) -> LoadedDL | None:
    if handle := _major.loaded_copy(library, major):
        return _record(handle, None)
    for root, path in _paths(library, major):
        try:
            handle = _load_file(root, path, library, major) if root else _ask_loader(path, library, major)
        except OSError as error:
            tried.append(str(error))
            continue
        folder = glob.escape(os.path.dirname(_dl.path_of(handle)))
        for pattern in library.companions:
            for companion in glob.glob(os.path.join(folder, pattern.format(major=major))):
                _dl.load(companion)
        return _record(handle, root.found_via if root else SYSTEM)
    return None


def _load_file(root: Root, path: str, library: Library, major: int) -> ctypes.CDLL:
    if not root.holds(path, library, major):
        raise OSError(f"{path}: not of CUDA {major}" if os.path.isfile(path) else f"{path}: no such file")
    return _dl.load(path)


def _ask_loader(soname: str, library: Library, major: int) -> ctypes.CDLL:
    """Only loading shows which file the loader takes."""
    handle = _dl.load(soname)
    if not serves(path := _dl.path_of(handle), library, major):
        _dl.unload(handle)
        raise OSError(f"{path}: not of CUDA {major}")
    return handle


def _paths(library: Library, major: int) -> Iterator[tuple[Root | None, str]]:
    """Each file to try, with its root; or the bare name, for the system's loader."""
    soname = library.soname.format(major=major)
    asked_loader = False
    for root in roots():
        if root.found_via == SYSTEM and not asked_loader:
            # A bare name searches LD_LIBRARY_PATH and ldconfig, which outrank our guesses at prefixes.
            asked_loader = True
            yield None, soname
        yield from ((root, path) for path in root.library_files(library, major))
    if not asked_loader:
        yield None, soname
