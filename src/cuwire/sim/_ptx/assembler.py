"""Turns a function's instructions into a routine of ordered blocks."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire.sim._ptx.instructions import decode
from cuwire.sim._ptx.instructions.control import jump, skip_unless
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading import flow
from cuwire.sim._ptx.reading.syntax import Function, Instruction
from cuwire.sim._ptx.running.code import NEXT, Block, Routine, Step

if TYPE_CHECKING:
    from cuwire.sim._ptx.program import Program

MOVES = ("mov", "selp", "shfl", "prmt")
START, END = (Instruction(name, (), None, None, 0) for name in ("bra", "ret"))


def assemble(program: Program, function: Function) -> Routine:
    assert function.body is not None
    dtypes: dict[int, np.dtype[Any]] = {}
    steps, first_step = [Step(START, jump, targets=[NEXT])], []  # an entry that no branch leads back to
    for index, instruction in enumerate([*function.body, END]):
        first_step.append(len(steps))
        if instruction.guard is not None and instruction.opcode != "bra":
            steps.append(skip_unless(Form(program, function, instruction, dtypes), index + 1))
        steps.append(decode(Form(program, function, instruction, dtypes)))

    pieces, graph = _cut(steps, first_step)
    order, back_edges = flow.running_order(graph)
    blocks = {node: Block(rank, pieces[node]) for rank, node in enumerate(order)}
    for node, block in blocks.items():
        block.successors = [blocks[target] for target in graph[node]]
    polling = {node for node in order if any(step.polls for step in pieces[node])}
    for (source, head), loop in back_edges.items():
        if not loop.isdisjoint(polling):
            blocks[source].spins.append(blocks[head])
    routine = Routine(program, list(blocks.values()), dtypes)
    _find_lifetimes(routine.blocks)
    _find_copies(routine.blocks)
    _find_merges(steps)
    return routine


def _cut(steps: list[Step], first_step: list[int]) -> tuple[list[list[Step]], list[list[int]]]:
    """The basic blocks, each ending with a step that has targets, and the graph of them."""
    targets = {
        index: [index + 1 if target == NEXT else first_step[target] for target in step.targets]
        for index, step in enumerate(steps)
        if step.targets is not None
    }
    starts = sorted({0, *(index + 1 for index in targets), *(start for each in targets.values() for start in each)})
    node_at = {start: node for node, start in enumerate(starts)}
    pieces, graph = [], []
    for start, end in pairwise(starts):
        falls_through = end - 1 not in targets
        pieces.append(steps[start:end] + [Step(steps[end - 1].instruction, jump)] * falls_through)
        graph.append([node_at[target] for target in targets.get(end - 1, [end])])
    return pieces, graph


def _find_copies(blocks: list[Block]) -> None:
    """A struct is copied by loading several values in a row that are only ever moved and stored."""
    steps = [step for block in blocks for step in block.steps]
    sources: defaultdict[int, list[int]] = defaultdict(list)
    for step in steps:
        for register in step.writes if step.instruction.opcode in MOVES else ():
            sources[register] += step.reads
    used = {register for step in steps for register, _ in step.decides}
    used.update(register for step in steps if step.instruction.opcode not in (*MOVES, "st") for register in step.reads)
    more = used
    while more := {source for register in more for source in sources[register]} - used:
        used |= more
    for block in blocks:
        loads = [step for step in block.steps if step.instruction.opcode == "ld"]
        copied = [{at for at, register in enumerate(step.writes) if register not in used} for step in loads]
        if sum(map(len, copied)) > 1:
            for step, elements in zip(loads, copied, strict=True):
                step.copied = elements


def _find_merges(steps: list[Step]) -> None:
    definitions = Counter(register for step in steps for register in step.writes)
    for step in steps:
        step.may_be_merged = any(definitions[register] > 1 for register in step.reads)


def _bits(registers: list[int]) -> int:
    return sum(1 << register for register in set(registers))


def _find_lifetimes(blocks: list[Block]) -> None:
    used, defined = [0] * len(blocks), [0] * len(blocks)
    for block in blocks:
        for step in reversed(block.steps):
            used[block.order] = used[block.order] & ~_bits(step.writes) | _bits(step.reads)
            defined[block.order] |= _bits(step.writes)
    graph = [[successor.order for successor in block.successors] for block in blocks]
    for block, live in zip(blocks, flow.live_registers(graph, used, defined), strict=True):
        block.live = live
    for block in blocks:
        live = 0
        for successor in block.successors:
            live |= successor.live
        for step in reversed(block.steps):
            step.dead = tuple(register for register in {*step.reads, *step.writes} if not live >> register & 1)
            live = live & ~_bits(step.writes) | _bits(step.reads)
