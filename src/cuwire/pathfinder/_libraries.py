"""Loads shared libraries."""

import os
from _thread import allocate_lock
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cuwire.pathfinder import _dl, _driver, _major, _search
from cuwire.pathfinder._catalogue import DECIDING, DRIVER_LIBRARIES, LIBRARIES, MAJORS
from cuwire.pathfinder._folders import names_in
from cuwire.pathfinder._outcomes import DynamicLibNotFoundError, DynamicLibUnknownError, LoadedDL, record
from cuwire.pathfinder._roots import chosen_roots, system_roots
from cuwire.pathfinder._search import LOADER, Found

_loaded: dict[str, LoadedDL] = {}  # successes only: a failed search can be tried again
_lock = allocate_lock()
os.register_at_fork(after_in_child=lambda: globals().update(_lock=allocate_lock()))  # its holder did not come along


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    """Loads a library by its short name, such as "cublas", after those it needs. A loaded copy is reused."""
    with _lock:
        if libname not in _loaded:
            if libname in DRIVER_LIBRARIES:
                loaded = _driver.load(libname)
            elif libname in LIBRARIES:
                loaded = _load_or_explain(libname)
            else:
                known = ", ".join(sorted({*DRIVER_LIBRARIES, *LIBRARIES}))
                raise DynamicLibUnknownError(f"unknown library {libname!r}; the known ones are {known}")
            if loaded.abs_path and not loaded.was_already_loaded_from_elsewhere:
                _dl.share(loaded.abs_path)
            _loaded[libname] = loaded
        return _loaded[libname]


def library_path(libname: str) -> str:
    """The file of a toolkit's library that is or would be loaded. Only asking the system's loader loads it."""
    if libname not in _loaded and (found := _first_copy(libname)) and found.found_via != LOADER:
        _major.settle()
        return found.path
    return load_nvidia_dynamic_lib(libname).abs_path or ""


def locate_library(libname: str) -> Found | None:
    """The copy that is or would be loaded. Without loading it, the system loader's choice is a forecast."""
    found = _first_copy(libname)
    if found is None or os.path.isabs(found.path):
        return found
    return found._replace(path=_dl.likely_file(found.path) or found.path)


def major_in_use() -> int:
    """Fixes the toolkit's major version if any of its libraries can be found, and gives the preferred one if not."""
    for libname in DECIDING:
        if LIBRARIES[libname].signs and len(_major.candidates()) > 1:  # the system's loader may yet know of one
            with _lock:
                _load(libname, _major.candidates(), _allowed(libname), [])
    major = _major.candidates()[0]
    _major.settle()
    return major


def _allowed(libname: str) -> tuple[int, ...]:
    """The major versions that a library may come in, the best first."""
    majors = _major.candidates()
    return majors if libname in DECIDING else tuple(dict.fromkeys((*majors, *MAJORS)))


def _fits(libname: str, major: int | None, allowed: Sequence[int]) -> bool:
    return libname not in DECIDING or major is None or major in allowed


def _reusable(libname: str, wanted: Sequence[int], allowed: Sequence[int]) -> tuple[LoadedDL, int | None] | None:
    """A copy that the process has, with its major version."""
    for handle, major in _search.loaded_copies(LIBRARIES[libname], allowed):
        if _fits(libname, major, allowed):
            loaded = record(handle)
            # One of another version that is here only to serve another library says nothing of what the caller wants.
            if loaded.was_already_loaded_from_elsewhere or major in (None, *wanted):
                return loaded, major
    return None


def _installed(libname: str, wanted: Sequence[int], allowed: Sequence[int]) -> Iterator[Found]:
    return _search.coherent_first(_search.library_copies(LIBRARIES[libname], allowed), wanted)


def _first_copy(libname: str) -> Found | None:
    wanted, allowed = _major.candidates(), _allowed(libname)
    if reusable := _reusable(libname, wanted, allowed):
        loaded, major = reusable
        return Found(loaded.abs_path or "", loaded.found_via, major)
    copies = _installed(libname, wanted, allowed)
    return next((found for found in copies if _fits(libname, found.major, allowed)), None)


def _load_or_explain(libname: str) -> LoadedDL:
    library, wanted, allowed = LIBRARIES[libname], _major.candidates(), _allowed(libname)
    problems: list[str] = []
    loaded = _load(libname, wanted, allowed, problems)
    _major.settle(loaded is not None)
    if loaded:
        return loaded
    lines = [f"{' or '.join(_search.sonames(library, allowed))} {'would not load' if problems else 'was not found'}."]
    if len(allowed) == 1:
        lines[0] += f" This process uses CUDA {allowed[0]} (CUWIRE_CUDA_MAJOR chooses)."
    lines += [*(f"  {problem}" for problem in dict.fromkeys(problems)), _search.remedy(library.package, wanted[0])]
    places = [
        *_search.places(chosen_roots(), library, allowed),
        f"{LOADER}: LD_LIBRARY_PATH and ldconfig's folders",
        *_search.places(system_roots(), library, allowed),
    ]
    raise DynamicLibNotFoundError("\n".join([*lines, "Searched:", *(f"  {place}" for place in places)]))


def _load(libname: str, wanted: Sequence[int], allowed: Sequence[int], problems: list[str]) -> LoadedDL | None:
    """Adds to `problems` why each copy that it came across would not do."""
    if reusable := _reusable(libname, wanted, allowed):
        loaded, major = reusable
        if loaded.was_already_loaded_from_elsewhere:
            _load_needs(libname, major or wanted[0])  # it may not have opened them yet
        return loaded
    for found in _installed(libname, wanted, allowed):
        # A copy whose major version doesn't show is tried with the dependencies of each.
        for major in [found.major] if found.major in MAJORS else allowed:
            missing = _load_needs(libname, major)
            try:
                return _open(libname, found, allowed)
            except OSError as error:
                problems += [str(error), *missing]
    return None


def _load_needs(libname: str, major: int) -> list[str]:
    """Says what is missing. That is no error yet: the loader may find it by the library's own search path."""
    missing = []
    for name in LIBRARIES[libname].needs:
        problems: list[str] = []
        if not _load(name, [major], [major], problems):
            remedy = _search.remedy(LIBRARIES[name].package, major)
            missing += problems or [f"{libname} needs {name}, which was not found. {remedy}"]
    return missing


def _open(libname: str, found: Found, allowed: Sequence[int]) -> LoadedDL:
    library, major = LIBRARIES[libname], found.major
    wrong_version = f"not of CUDA {' or '.join(map(str, allowed))}"
    if not _fits(libname, major, allowed):
        raise OSError(f"{found.path}: {wrong_version}")
    handle = _dl.load(found.path)
    path = _dl.path_of(handle)
    if major is None and library.signs:  # only loading showed which file the system's loader takes
        major = _search.major_by_signs(path, library)
        if major not in allowed:
            _dl.unload(handle)
            raise OSError(f"{path}: {wrong_version}")
    if library.companions:
        folder = os.path.dirname(path)
        for name in names_in(folder):
            if name.startswith(library.companions.format(major=major)):
                with suppress(OSError):  # such as what an interrupted update left
                    _dl.load(os.path.join(folder, name))
    if libname in DECIDING and major is not None:
        _major.fix(major)
    if major in (None, *_major.candidates()):  # a dependency of another version must not hide this one's symbols
        _dl.share(path)
    return record(handle, found.found_via)
