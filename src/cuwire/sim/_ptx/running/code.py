"""Decoded code: routines made of blocks made of steps."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire.sim._ptx.reading import flow
from cuwire.sim._ptx.reading.syntax import Instruction
from cuwire.sim._ptx.values import Array

if TYPE_CHECKING:
    from cuwire.sim._ptx.program import Program
    from cuwire.sim._ptx.running.cohort import Cohort

Run = Callable[["Cohort"], None]
Reader = Callable[["Cohort"], Array]
Writer = Callable[["Cohort", Array], None]

NEXT = -1  # as a target: the step that follows


def _nothing(cohort: Cohort) -> None:
    pass


@dataclass(eq=False, slots=True)
class Step:
    instruction: Instruction
    run: Run = _nothing
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    dead: tuple[int, ...] = ()  # registers that nothing needs afterwards
    targets: list[int] | None = None  # if it ends a block: the indexes of the instructions that it can go to
    polls: bool = False  # whether a loop around it may be waiting for another thread
    # For values from unwritten memory: the registers that must not hold one, with what they decide; and the taint of
    # the results, where it isn't simply that of any operand.
    decides: list[tuple[int, str]] = field(default_factory=list)
    taint: Reader | None = None
    copied: Container[int] = ()  # the elements of a load that look like part of a struct's copy
    may_be_merged: bool = False  # its operands depend on the path taken, as when the compiler makes one store of two


@dataclass(eq=False, slots=True)
class Block:
    order: int  # lanes at a lower one run first
    steps: list[Step]
    successors: list[Block] = field(default_factory=list)
    spins: list[Block] = field(default_factory=list)  # successors that begin another round of a loop that polls
    live: int = 0  # a bit for each register that is needed on entry


@dataclass(eq=False)
class Routine:
    program: Program
    blocks: list[Block]
    dtypes: dict[int, np.dtype[Any]]  # of the registers

    _answers: dict[tuple[int, int], bool] = field(default_factory=dict)

    def must_reach(self, start: int, end: int) -> bool:
        """Whether lanes that leave one block will come to another before they return. Blocks go by their orders."""
        if (start, end) not in self._answers:
            graph = [[successor.order for successor in block.successors] for block in self.blocks]
            found = flow.reachable([[] if order == end else edges for order, edges in enumerate(graph)], start)
            ends = (self.blocks[order].steps[-1].instruction.opcode for order in found - {end})
            self._answers[start, end] = end in found and "ret" not in ends
        return self._answers[start, end]
