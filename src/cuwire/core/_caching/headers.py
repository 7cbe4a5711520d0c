"""Learns which headers a compile reads, and where a new file would have been found instead.

NVRTC has no option for this, but its front end has two: -H lists each header, indented by its depth, and --error_output
sends that list to a file instead of the process's stderr. The log is not affected. Neither option is documented, so
whatever is unexpected makes the compile one that is not cached.
"""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, NamedTuple, Self

from cuwire.core._caching import directives, files

FIRST, LAST = "__nv_nvrtc_builtin_header.h", "__nv_name_map"  # NVRTC's own, and in no file
TOOLKIT_SIGNS = "cuda_runtime_api.h", "cuda/std/version"
SYSTEM_FOLDERS = "/usr/include", "/usr/local/include"  # their C library is of no use to NVRTC


def is_system(folder: str) -> bool:
    return os.path.normpath(folder) in SYSTEM_FOLDERS


def is_toolkit(folder: str) -> bool:
    return not is_system(folder) and any(os.path.isfile(os.path.join(folder, sign)) for sign in TOOLKIT_SIGNS)


def users_folders(path: Iterable[str]) -> list[str]:
    return [each for each in path if not (is_system(each) or is_toolkit(each))]


class Search(NamedTuple):
    """Where NVRTC looks: for a name in quotes beside the file that has it, and then along `path`."""

    source_dir: str
    path: list[str]
    pre_included: list[str]  # these are first looked for in the working directory
    in_memory: Collection[str]  # the names of headers that are found before any file


class Watch:
    """Surrounds a compile, which must be given `flags`. `texts` is what it reads besides files."""

    def __init__(self, search: Search, texts: Sequence[bytes]) -> None:
        self.search, self.texts = search, texts
        self.flags: list[bytes] = []
        self.listing: IO[bytes] | None = None

    def __enter__(self) -> Self:
        with suppress(OSError):
            self.listing = tempfile.TemporaryFile(buffering=0)  # it has no name, so that a kill leaves nothing behind
            if os.access(path := f"/proc/self/fd/{self.listing.fileno()}", os.W_OK):
                self.working_dir, self.start = os.stat("."), files.begin()
                self.before = self._users_texts()
                self.flags = [b"-Xcudafe=-H", f"-Xcudafe=--error_output={path}".encode()]
        return self

    def __exit__(self, *exception: object) -> None:
        if self.listing is not None:
            self.listing.close()

    def inputs(self) -> files.Inputs | None:
        """None if they can't be learned."""
        with suppress(files.Unknowable, OSError):
            if self.listing is not None and self.flags and os.path.samestat(self.working_dir, os.stat(".")):
                return self._inputs(os.fsdecode(self.listing.read()).split("\n"))
        return None

    def _users_texts(self) -> list[bytes]:
        first = os.fsencode("".join(f'#include "{each}"\n' for each in self.search.pre_included))
        folders = [*users_folders(self.search.path), *["."] * bool(first)]
        return [*self.texts, *directives.nearby(first + self.texts[0], self.search.source_dir, folders)]

    def _inputs(self, lines: list[str]) -> files.Inputs:
        if lines[0] != FIRST or lines[-2:] != [LAST, ""]:
            raise files.Unknowable("the list of headers is not whole")
        includes = set(self._includes(lines[1:-2]))
        headers = {path: files.read(path) for path in {path for _, path in includes}}
        texts = [*self.texts, *headers.values()]
        if not all(map(directives.is_repeatable, texts)) or directives.may_paste_a_builtin(self.before):
            raise files.Unknowable("the code depends on when it is compiled")
        if self._users_texts() != self.before:  # a file's time may not show it, if a server's clock is behind
            raise files.Unknowable("a header changed during the compile")
        passed_over = [other for beside, path in includes for other in _rivals(path, [beside, *self.search.path])]
        everywhere = {self.search.source_dir, *map(os.path.dirname, headers)}  # a macro may ask from any file
        tested = [
            os.path.join(folder, name[1:-1])
            for name in directives.tested(texts)
            for folder in [*(everywhere if name.startswith('"') else ()), *self.search.path]
        ]
        return files.record(headers, [*passed_over, *self.search.pre_included], tested, self.start)

    def _includes(self, lines: list[str]) -> Iterator[tuple[str, str]]:
        """Each header, after the folder of the file that included it."""
        folders = [self.search.source_dir]
        for line in lines:
            path = line.lstrip(" ")
            depth = len(line) - len(path)
            if depth >= len(folders):
                raise files.Unknowable(f"unexpected line {line!r}")
            if not os.path.isabs(path) and any(files.kind(line[start:]) for start in range(depth)):
                raise files.Unknowable(f"the spaces in {line!r} may be part of a name")
            if path not in self.search.in_memory:
                yield folders[depth], path
            folders[depth + 1 :] = [os.path.dirname(path)]


def _rivals(path: str, folders: list[str]) -> Iterator[str]:
    """The paths that may have been tried before this one. The list has no names, so each that fits is assumed."""
    for index, folder in enumerate(folders):
        start = os.path.join(folder, "")
        if path.startswith(start) and os.path.isabs(path) == os.path.isabs(folder):
            yield from (os.path.join(earlier, path[len(start) :].lstrip("/")) for earlier in folders[:index])
