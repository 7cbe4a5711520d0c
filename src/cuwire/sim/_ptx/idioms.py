"""Recognizes correct code that the checks would otherwise take for a bug, and flags its steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence

from cuwire.sim._ptx.code import Flag, Step, Taint

MOVES = ("mov", "selp", "shfl", "prmt")
LOADS = ("load", "load_argument", "load_parameter")
VARYING = (
    *("load", "load_argument", "atomic", "mbarrier_arrive", "mbarrier_test", "read_texture", "read_surface"),
    *("thread_index", "special", "local_address", "collective", "barrier"),
)
VARIANT = 3  # among the settings of an access


def flag_idioms(blocks: Sequence[Sequence[Step]], varying_constants: Container[int]) -> None:
    steps = [step for block in blocks for step in block]
    definitions = Counter(register for step in steps for register in step.writes)
    _find_copies(blocks, steps)
    _find_tests(steps)
    _find_peeks(steps)
    _find_merges(steps, definitions)
    _find_uniform_stores(steps, definitions, varying_constants)


def _is_move(step: Step) -> bool:
    return step.taint is Taint.MOVE or step.instruction.opcode in MOVES


def _used(steps: list[Step], passes_on: Callable[[Step], bool], is_no_use: Callable[[Step], bool]) -> set[int]:
    """The registers whose values reach a use, perhaps through steps that only pass them on."""
    sources: defaultdict[int, list[int]] = defaultdict(list)
    used: set[int] = set()
    for step in steps:
        used.update(value.number for value in step.sources if value.decides)
        if passes_on(step):
            for register in step.writes:
                sources[register] += step.reads
        elif not is_no_use(step):
            used.update(step.reads)
    more = used
    while more := {source for register in more for source in sources[register]} - used:
        used |= more
    return used


def _find_copies(blocks: Sequence[Sequence[Step]], steps: list[Step]) -> None:
    """A struct is copied by loading several values in a row that are only ever moved and stored."""
    used = _used(steps, _is_move, lambda step: step.instruction.opcode == "st")
    for block in blocks:
        loads = [step for step in block if step.operation in LOADS]
        copied = [[at for at, register in enumerate(step.writes) if register not in used] for step in loads]
        if sum(map(len, copied)) > 1:
            for step, elements in zip(loads, copied, strict=True):
                step.settings[VARIANT] = sum(1 << element for element in elements)


def _find_tests(steps: list[Step]) -> None:
    """Loads whose values are only compared. And an atomic whose result goes unused learns nothing."""
    used = _used(
        steps,
        lambda step: _is_move(step) or step.instruction.opcode in ("and", "cvt"),
        lambda step: step.instruction.opcode == "setp",
    )
    read = {register for step in steps for register in step.reads}
    for step in steps:
        if step.operation == "load" and used.isdisjoint(step.writes):
            step.flags |= Flag.COMPARED
        elif step.operation == "atomic" and read.isdisjoint(step.writes):
            step.flags &= ~Flag.ACQUIRES


def _find_peeks(steps: list[Step]) -> None:
    swapped = {step.sources[0].number for step in steps if step.flags & Flag.SWAPS}
    for step in steps if swapped else ():
        if step.operation == "load" and step.sources[0].number in swapped:
            step.flags |= Flag.PEEKS


def _find_merges(steps: list[Step], definitions: Counter[int]) -> None:
    merged = {step.instruction for step in steps if any(definitions[register] > 1 for register in step.reads)}
    for step in steps:
        if step.instruction in merged and not step.flags & Flag.ATOMIC:
            step.flags |= Flag.MERGED


def _find_uniform_stores(steps: list[Step], definitions: Counter[int], varying_constants: Container[int]) -> None:
    """Of values that are made of constants and the kernel's parameters alone."""
    uniform: set[int] = set()
    for step in steps:
        sources = (value.number for value in step.sources[step.operation == "store" :])
        if all(number in uniform if number >= 0 else number not in varying_constants for number in sources):
            if step.operation == "store":
                step.flags |= Flag.UNIFORM
            elif step.operation not in VARYING:
                uniform.update(register for register in step.writes if definitions[register] == 1)
