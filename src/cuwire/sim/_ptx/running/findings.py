"""Puts a finding into words: the kernel, the thread and the source line."""

from __future__ import annotations

import linecache
from typing import TYPE_CHECKING

from cuwire.sim._errors import KernelError, Triple
from cuwire.sim._ptx.running.code import Step
from cuwire.sim._ptx.running.cohort import Frame
from cuwire.sim._ptx.running.threads import unravel
from cuwire.sim._ptx.source import Site, readable

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine


def site_of(frame: Frame, step: Step) -> Site:
    program, instructions = frame.routine.program, [step.instruction]
    while frame.caller is not None and frame.call is not None:
        instructions.append(frame.call.steps[-1].instruction)
        frame = frame.caller
    return Site(program, tuple(instructions))


def here(machine: Machine) -> Site:
    return site_of(machine.frame, machine.step)


def block_of(machine: Machine, lane: int) -> Triple:
    return unravel(machine.first_block + int(lane) // machine.threads.per_block, machine.launch.grid)


def thread_of(machine: Machine, lane: int) -> Triple:
    return unravel(int(lane) % machine.threads.per_block, machine.launch.block)


def error(machine: Machine, kind: type[KernelError], lane: int, problem: str, site: Site | None = None) -> KernelError:
    site = site or here(machine)
    kernel, block, thread = readable(machine.launch.kernel), block_of(machine, lane), thread_of(machine, lane)
    file, line = next(iter(site.users_lines()), (None, None))
    message = f"{kernel}(), block {block}, thread {thread}, at {site}: {problem}."
    if file and line:
        linecache.checkcache(file)
        if text := linecache.getline(file, line).strip():
            message += f"\n    {text}"
    return kind(message, kernel=kernel, block=block, thread=thread, file=file, line=line)
