"""Recognizes correct code that the checks would otherwise take for a bug, and flags its steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Sequence

from cuwire.sim._ptx.code import SPACE, VARIANT, Flag, Step, Taint
from cuwire.sim._ptx.instructions.memory import SPACE_NUMBERS
from cuwire.sim._ptx.reading import flow

Blocks = Sequence[Sequence[Step]]
MOVES = ("mov", "selp", "shfl", "prmt")
LOADS = ("load", "load_argument", "load_parameter")
VARYING = (
    *("load", "load_argument", "atomic", "mbarrier_arrive", "mbarrier_test", "read_texture", "read_surface"),
    *("collective", "barrier", "load_rows"),
)
OWN_SPACES = SPACE_NUMBERS[None], SPACE_NUMBERS["local"]
INDEXES = ("thread_index", "special", "local_address")


def flag_idioms(blocks: Blocks, graph: flow.Graph, varying_constants: Container[int]) -> None:
    steps = [step for block in blocks for step in block]
    definitions = Counter(register for step in steps for register in step.writes)
    _find_copies(blocks, steps)
    _find_moves(steps)
    _find_tests(steps)
    address_of = _number_values(steps, definitions)
    _find_peeks(steps, address_of)
    _find_merges(steps, definitions)
    _find_raised_flags(blocks, graph, _uniformity(steps, definitions, varying_constants), address_of)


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


def _find_copies(blocks: Blocks, steps: list[Step]) -> None:
    """A struct is copied by loading several values in a row that are only ever moved and stored."""
    used = _used(steps, _is_move, lambda step: step.instruction.opcode == "st")
    for block in blocks:
        loads = [step for step in block if step.operation in LOADS and step.instruction.opcode != "wmma"]
        copied = [[at for at, register in enumerate(step.writes) if register not in used] for step in loads]
        if sum(map(len, copied)) > 1:
            for step, elements in zip(loads, copied, strict=True):
                step.settings[VARIANT] = sum(1 << element for element in elements)


def _find_moves(steps: list[Step]) -> None:
    """The compiler moves wgmma's results before their wait, and a debug build keeps them in local memory."""
    for step in steps:
        is_spill = step.operation == "store_argument" or (
            step.operation == "store" and step.settings[SPACE] in OWN_SPACES
        )
        if is_spill or step.taint is Taint.MOVE or step.instruction.opcode in ("mov", "selp"):
            step.flags |= Flag.PASSES_ON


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


def _number_values(steps: list[Step], definitions: Counter[int]) -> Callable[[Step], Hashable]:
    """Gives what stands for a step's address. A debug build computes an address anew for each access."""
    first: dict[Hashable, int] = {}
    same: dict[int, int] = {}
    for step in steps:
        if len(step.results) == 1 and definitions[step.results[0].number] == 1 and step.operation not in VARYING:
            sources = [same.get(value.number, value.number) for value in step.sources]
            key = step.operation, step.constant, *step.settings, *sources
            same[step.results[0].number] = first.setdefault(key, step.results[0].number)
    return lambda step: (same.get(step.sources[0].number, step.sources[0].number), step.constant)


def _find_peeks(steps: list[Step], address_of: Callable[[Step], Hashable]) -> None:
    swapped = {address_of(step) for step in steps if step.flags & Flag.SWAPS}
    for step in steps if swapped else ():
        if step.operation == "load" and address_of(step) in swapped:
            step.flags |= Flag.PEEKS


def _find_merges(steps: list[Step], definitions: Counter[int]) -> None:
    merged = {step.instruction for step in steps if any(definitions[register] > 1 for register in step.reads)}
    for step in steps:
        if step.instruction in merged and not step.flags & Flag.ATOMIC:
            step.flags |= Flag.MERGED


def _find_raised_flags(
    blocks: Blocks, graph: flow.Graph, uniform: Callable[[int], bool], address_of: Callable[[Step], Hashable]
) -> None:
    """As in a breadth-first search: `if (level[v] < 0) level[v] = next`."""
    tested_in: dict[Hashable, int] = {}
    for number, block in enumerate(blocks):
        for step in block:
            if step.flags & Flag.COMPARED:
                tested_in[address_of(step)] = number
            elif step.operation == "store" and all(uniform(value.number) for value in step.sources[1:]):
                test = tested_in.get(address_of(step))
                if test is not None and number in flow.reachable(graph, test):
                    step.flags |= Flag.RAISES


def _uniformity(
    steps: list[Step], definitions: Counter[int], varying_constants: Container[int]
) -> Callable[[int], bool]:
    """Gives whether a value is made of constants and the kernel's parameters alone."""
    found: set[int] = set()

    def uniform(number: int) -> bool:
        return number in found if number >= 0 else number not in varying_constants

    for step in steps:
        if step.operation not in (*VARYING, *INDEXES) and all(uniform(value.number) for value in step.sources):
            found.update(register for register in step.writes if definitions[register] == 1)
    return uniform
