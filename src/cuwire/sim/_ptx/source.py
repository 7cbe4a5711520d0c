"""Where in the source an instruction came from, and what things are called there."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cuwire._images.demangle import demangle
from cuwire._images.ptx import SOURCE_COPY
from cuwire.pathfinder import DynamicLibNotFoundError
from cuwire.pathfinder._headers import compiler_include_dirs
from cuwire.sim._ptx.reading.linkage import PRIVATE
from cuwire.sim._ptx.reading.syntax import Instruction

if TYPE_CHECKING:
    from cuwire.sim._ptx.program import Program

BUILTIN_HEADER = "__nv_nvrtc_builtin_header.h"


class Site(NamedTuple):
    """An instruction, and then the calls that led to it."""

    program: Program
    instructions: tuple[Instruction, ...]

    def lines(self) -> Iterator[tuple[str, int]]:
        """Files and lines, innermost first."""
        for instruction in self.instructions:
            location = instruction.location
            while location is not None:
                yield self.program.files.get(location.file, "?"), location.line
                location = location.inlined_at

    def users_lines(self) -> list[tuple[str, int]]:
        """Without the toolkit's headers: a line of atomicAdd's would help nobody."""
        lines = list(self.lines())
        own = [(file, line) for file, line in lines if not _is_toolkits(file)] or lines
        return [(_as_named(file), line) for file, line in own]

    def __str__(self) -> str:
        lines = [f"{file}:{line}" for file, line in self.users_lines()]
        if not lines:
            return self.program.place_of(self.instructions[0])
        return lines[0] if lines[0] == lines[-1] else f"{lines[0]} (called from {lines[-1]})"


def _as_named(file: str) -> str:
    """Source that was given as text has a folder before its name: the working directory, or that of its copy."""
    return file if os.path.exists(file) and not SOURCE_COPY.search(file) else os.path.basename(file)


def _is_toolkits(file: str) -> bool:
    try:
        return file.endswith(BUILTIN_HEADER) or file.startswith(tuple(compiler_include_dirs()))
    except DynamicLibNotFoundError:  # PTX can be run with no compiler installed
        return False


def readable(symbol: str) -> str:
    """A function's or a variable's name as the source has it, as far as that can be told."""
    symbol = symbol.partition(PRIVATE)[0]
    if symbol.startswith("_ZZ"):  # a variable inside a function: its name comes last, after its length
        for length in re.finditer(r"E([0-9]{1,9})", symbol):
            end = length.end() + int(length[1])
            if end == len(symbol) or symbol.startswith("_", end):
                return symbol[length.end() : end]
    found = demangle(symbol)
    return found.name.text if found else symbol
