"""Lists the copies of a library or file that are installed, without loading any."""

import os
from collections.abc import Iterable, Iterator, Sequence
from ctypes import CDLL
from typing import NamedTuple

from cuwire.pathfinder import _dl
from cuwire.pathfinder._catalogue import Entry, Library, Package
from cuwire.pathfinder._roots import WHEELS, Root, chosen_roots, system_roots

LOADER = "system-search"
UNSUPPORTED = 0  # in place of a major version


class Found(NamedTuple):
    path: str  # from the system's loader, the bare name
    found_via: str
    major: int | None  # of CUDA, if anything tells


def sonames(library: Library, majors: Iterable[int]) -> dict[str, int | None]:
    """A library's names in these major versions, each with the version that it implies."""
    is_telling = len(set(library.sonames.values())) > 1
    return {name: major if is_telling else None for major in majors for name in library.sonames[major]}


def library_copies(library: Library, majors: Sequence[int]) -> Iterator[Found]:
    """In the order of places. A file that has the right name may still be of another major version."""
    names = sonames(library, majors)
    yield from _copies_below(chosen_roots(), library, names, majors)
    # LD_LIBRARY_PATH and ldconfig outrank our guesses at prefixes.
    for name, major in names.items():
        if _dl.can_find(name):
            yield Found(name, LOADER, major)
    yield from _copies_below(system_roots(), library, names, majors)


def _copies_below(
    roots: Iterable[Root], library: Library, names: dict[str, int | None], majors: Sequence[int]
) -> Iterator[Found]:
    for root in roots:
        for folder in root.folders(library, majors):
            for name, major in names.items():
                if not os.path.isfile(path := f"{root.path}/{folder}/{name}"):
                    continue
                if root.found_via != WHEELS:
                    path = os.path.join(os.path.realpath(os.path.dirname(path)), name)
                    major = major_by_signs(path, library) if library.signs else major  # a wheel's folder saves this
                yield Found(path, root.found_via, root.major(library.package, folder) if major is None else major)


def loaded_copies(library: Library, majors: Iterable[int]) -> Iterator[tuple[CDLL, int | None]]:
    """Those that the process has, each with its major version."""
    for name, major in sonames(library, majors).items():
        if handle := _dl.already_loaded(name):
            yield handle, major_by_signs(_dl.path_of(handle), library) if library.signs else major


def major_by_signs(path: str, library: Library) -> int:
    """The file is read, as loading is for good."""
    import mmap

    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return next((major for major, sign in library.signs if content.rfind(sign) >= 0), UNSUPPORTED)
    except (OSError, ValueError):  # mmap refuses an empty file with the latter
        return UNSUPPORTED


def coherent_first(copies: Iterable[Found], majors: Sequence[int]) -> Iterator[Found]:
    """A copy of another major version gives way, but only to one that is known to be of a wanted version."""
    passed_over: list[Found] = []
    for found in copies:
        if found.major in majors or (found.major is None and not passed_over):
            yield found
        else:
            passed_over.append(found)
    yield from passed_over


def remedy(package: Package, major: int) -> str:
    if name := package.names.get(major):
        return f"Run `pip install {name}`, or set CUDA_HOME to a folder that has it."
    return f"No wheel for CUDA {major} has it: install it with conda, or set CUDA_HOME to a toolkit that has it."


def places(roots: Iterable[Root], entry: Entry, majors: Sequence[int]) -> list[str]:
    """Where a search looks, as lines for an error's message."""
    searched = ((root, root.folders(entry, majors)) for root in roots)
    return [f"{root.found_via}: {root.path} ({', '.join(folders)})" for root, folders in searched if folders]
