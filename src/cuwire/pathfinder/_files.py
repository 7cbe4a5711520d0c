"""Finds the files that are not loaded: headers, static and bitcode libraries, and tools."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain

from cuwire.pathfinder import _major, _search
from cuwire.pathfinder._file_catalogue import File
from cuwire.pathfinder._libraries import locate_library
from cuwire.pathfinder._roots import SYSTEM, Root, roots, toolkit_of
from cuwire.pathfinder._search import Found


def toolkits_of(library: str) -> list[str]:
    """A library that is a link has two: where the link lies, and where it leads."""
    return list(dict.fromkeys(map(toolkit_of, (library, os.path.realpath(library)))))


def copies(file: File, toolkits: list[str] | None = None) -> Iterator[Found]:
    """The best first: those in the toolkits given, by default the compiler's; then those of its major version."""
    if toolkits is None:
        compiler = locate_library(file.goes_with) if file.package.in_toolkit else None
        toolkits = toolkits_of(compiler.path) if compiler and os.path.isabs(compiler.path) else []
    majors = _major.candidates()
    others = []
    # A compiler that was loaded by its path may be in a toolkit that nothing else names.
    for found in _below(chain(roots(), (Root(SYSTEM, toolkit) for toolkit in toolkits)), file, majors):
        if found.major in (None, *majors) and toolkit_of(folder_of(found, file)) in toolkits:
            yield found
        else:
            others.append(found)
    yield from _search.coherent_first(others, majors)


def _below(places: Iterable[Root], file: File, majors: tuple[int, ...]) -> Iterator[Found]:
    for root in places:
        for folder in root.folders(file, majors):
            if os.path.isfile(path := f"{root.path}/{folder}/{file.name}"):
                yield Found(path, root.found_via, root.major(file.package, folder))


def folder_of(found: Found, file: File) -> str:
    return found.path.removesuffix(f"/{file.name}")


def why_missing(file: File) -> str:
    majors = _major.candidates()
    places = "".join(f"\n  {place}" for place in _search.places(roots(), file, majors))
    return f"{file.name} was not found. {_search.remedy(file.package, majors[0])}\nSearched:{places}"


def for_compiler(file: File, toolkits: list[str]) -> Found | None:
    """A compiler can't use the files of another major version."""
    return next((found for found in copies(file, toolkits) if found.major in (None, *_major.candidates())), None)
