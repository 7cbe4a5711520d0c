"""Puts a finding into words: the kernel, the thread and the source line."""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cuwire.sim._errors import KernelError, Triple
from cuwire.sim._ptx.reading.syntax import Location
from cuwire.sim._ptx.running.code import Step
from cuwire.sim._ptx.running.cohort import Frame
from cuwire.sim._ptx.running.threads import unravel

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine


class Site(NamedTuple):
    """A step, with the calls that led to it, innermost first."""

    steps: tuple[Step, ...]

    @staticmethod
    def of(frame: Frame, step: Step) -> Site:
        steps = [step]
        while frame.caller is not None and frame.call is not None:
            steps.append(frame.call.steps[-1])
            frame = frame.caller
        return Site(tuple(steps))

    def _locations(self) -> Iterator[Location]:
        for step in self.steps:
            location = step.instruction.location
            while location is not None:
                yield location
                location = location.inlined_at

    def source(self, machine: Machine) -> tuple[str, int] | tuple[None, None]:
        """The innermost line in the kernel's own file: a line of atomicAdd's header would help nobody."""
        locations = list(self._locations())
        for location in locations:
            if location.file == locations[-1].file:
                return machine.instance.program.files.get(location.file, "?"), location.line
        return None, None

    def describe(self, machine: Machine) -> str:
        file, line = self.source(machine)
        if file is None:
            return f"line {machine.instance.program.line_of(self.steps[0].instruction)} of the PTX"
        return f"{file}:{line}"


def here(machine: Machine) -> Site:
    return Site.of(machine.frame, machine.step)


def block_of(machine: Machine, lane: int) -> Triple:
    return unravel(machine.first_block + int(lane) // machine.threads.per_block, machine.launch.grid)


def thread_of(machine: Machine, lane: int) -> Triple:
    return unravel(int(lane) % machine.threads.per_block, machine.launch.block)


def error(machine: Machine, kind: type[KernelError], lane: int, problem: str, site: Site | None = None) -> KernelError:
    site = site or here(machine)
    kernel, block, thread = readable(machine.launch.kernel), block_of(machine, lane), thread_of(machine, lane)
    file, line = site.source(machine)
    message = f"{kernel}(), block {block}, thread {thread}, at {site.describe(machine)}: {problem}."
    if file and line:
        linecache.checkcache(file)
        if text := linecache.getline(file, line).strip():
            message += f"\n    {text}"
    return kind(message, kernel=kernel, block=block, thread=thread, file=file, line=line)


def readable(symbol: str) -> str:
    """A function's or a variable's name as the source has it, as far as that can be told."""
    from cuwire.core._checking.demangle import demangle

    if symbol.startswith("_ZZ"):  # a variable inside a function: its name comes last, after its length
        for start in range(len(symbol)):
            digits = symbol[start:].removeprefix("E")
            name = digits.lstrip("0123456789")
            if symbol[start] == "E" and name != digits:
                length = int(digits[: len(digits) - len(name)])
                if length <= len(name) and name[length : length + 1] in ("", "_"):
                    return name[:length]
    found = demangle(symbol)
    return found.name.text if found else symbol
