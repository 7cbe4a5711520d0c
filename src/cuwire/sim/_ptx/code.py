"""Decoded code: routines made of steps. The enumerations have twins in native/code.h."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from cuwire.sim._ptx.reading import flow
from cuwire.sim._ptx.reading.syntax import Function, Instruction

if TYPE_CHECKING:
    from cuwire.sim._ptx.native.executor import Code

WARP = 32
SPACE, ELEMENT_SIZE, LENGTH, VARIANT = range(4)  # the settings of a step that uses memory
NEXT = -1  # as a target: the step that follows


class Taint(IntEnum):
    """Which of a step's sources make its results undefined."""

    ANY = 0
    ALL = 1  # it puts parts together, and one may be a struct's padding
    MOVE = 2
    AND = 3
    OR = 4
    SELECT = 5
    OWN = 6  # the operation sees to it


class Flag:
    """Bits that say what kind of access a step makes. Plain numbers, since an IntFlag's operators are slow."""

    STRONG, ATOMIC, SWAPS, COUNTS, ACQUIRES, RELEASES, NARROW, COMPARED, PEEKS, RAISES, MERGED, ASYNC = (
        1 << bit for bit in range(12)
    )
    PASSES_ON, IS_SIGNED_REDUCTION = 1 << 12, 1 << 13


class Value(NamedTuple):
    """A register or, with a negative number, a constant."""

    number: int
    size: int  # in bytes, or 0 for a predicate
    is_signed: bool = False
    decides: str | None = None  # what it is used for, if it is a bug for it to be undefined


@dataclass(eq=False, slots=True)
class Step:
    instruction: Instruction
    operation: str
    results: Sequence[Value] = ()
    sources: Sequence[Value] = ()
    settings: list[int] = field(default_factory=list)
    constant: int = 0
    flags: int = 0
    taint: Taint = Taint.ANY
    targets: list[int] | None = None  # if it ends a block: the indexes of the instructions that it can go to

    @property
    def reads(self) -> list[int]:
        return [value.number for value in self.sources if value.number >= 0]

    @property
    def writes(self) -> list[int]:
        return [value.number for value in self.results]


@dataclass(eq=False)
class Routine:
    function: Function
    steps: list[Step] = field(default_factory=list)
    block_of: list[int] = field(default_factory=list)  # by step
    graph: list[list[int]] = field(default_factory=list)  # each block's successors
    code: Code = field(init=False)

    def can_reach(self, start: int, end: int) -> bool:
        return self.block_of[end] in flow.reachable(self.graph, self.block_of[start])

    def must_reach(self, start: int, end: int) -> bool:
        """Whether lanes that leave one step will come to a later one before they return."""
        first, last = self.block_of[start], self.block_of[end]
        if end <= start or first == last:
            return end > start
        found = flow.reachable([[] if block == last else edges for block, edges in enumerate(self.graph)], first)
        returns = {self.block_of[at] for at, step in enumerate(self.steps) if step.operation == "return_to_caller"}
        return last in found and returns.isdisjoint(found - {last})
