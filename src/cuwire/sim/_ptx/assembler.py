"""Turns a function's instructions into a routine that the executor can run."""

from __future__ import annotations

from collections import Counter
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from cuwire.sim._ptx import registers
from cuwire.sim._ptx.code import NEXT, Routine, Step, Taint, Value
from cuwire.sim._ptx.folding import fold
from cuwire.sim._ptx.idioms import flag_idioms
from cuwire.sim._ptx.instructions import decode
from cuwire.sim._ptx.instructions.control import skip_unless
from cuwire.sim._ptx.instructions.form import Form, move_for
from cuwire.sim._ptx.instructions.tables import Tables
from cuwire.sim._ptx.native.executor import Code
from cuwire.sim._ptx.reading import flow
from cuwire.sim._ptx.reading.syntax import Function, Instruction

if TYPE_CHECKING:
    from cuwire.sim._ptx.program import Program

START, END = (Instruction(name, (), None, None, 0) for name in ("bra", "ret"))
JUMPS = ("jump", "branch", "branch_by_table")


def assemble(program: Program, function: Function) -> Routine:
    tables, routine = Tables(function), Routine(function)
    rows, end = _assemble_body(program, routine, tables) if function.body is not None else ({}, 0)
    for step in routine.steps:
        if step.operation == "call":
            step.settings[0] += len(tables.variables)
    routine.code = Code(routine, tables, rows, end)
    return routine


def _assemble_body(program: Program, routine: Routine, tables: Tables) -> tuple[dict[int, int], int]:
    """Gives each register's row, and where the last one ends."""
    pieces, graph = _cut(*_decode(program, routine.function, tables))
    order = flow.running_order(graph)
    rank = {node: position for position, node in enumerate(order)}
    blocks, routine.graph = [pieces[node] for node in order], [[rank[each] for each in graph[node]] for node in order]
    flag_idioms(blocks, routine.graph, tables.varying_constants)
    fold(blocks, tables)

    live = registers.live_on_entry(blocks, routine.graph)
    for number in registers.members(live[0]):  # read before they are set. Their rows may hold anything
        size = tables.sizes[number]
        blocks[0].insert(
            0, Step(START, move_for(size), [Value(number, size)], [tables.constant(0, size)], taint=Taint.MOVE)
        )
    rows, end = registers.allocate(blocks, routine.graph, live, tables.sizes, len(tables.constants))
    _lay_out(routine, blocks, tables)
    return rows, end


def _decode(program: Program, function: Function, tables: Tables) -> tuple[list[Step], list[int]]:
    """The steps, and the index of each instruction's first."""
    assert function.body is not None
    steps, first_step = [Step(START, "jump", targets=[NEXT])], []  # an entry that no branch leads back to
    for index, instruction in enumerate([*function.body, END]):
        first_step.append(len(steps))
        if instruction.guard is not None and instruction.opcode != "bra":
            steps += skip_unless(Form(program, tables, instruction), index + 1)
        steps += decode(Form(program, tables, instruction))
    return steps, first_step


def _cut(steps: list[Step], first_step: list[int]) -> tuple[list[list[Step]], list[list[int]]]:
    """The basic blocks, each ending with a jump or an exit, and the graph of them."""
    targets = {
        index: [index + 1 if target == NEXT else first_step[target] for target in step.targets]
        for index, step in enumerate(steps)
        if step.targets is not None
    }
    starts = sorted({0, *(index + 1 for index in targets), *(start for each in targets.values() for start in each)})
    node_at = {start: node for node, start in enumerate(starts)}
    pieces, graph = [], []
    for start, end in pairwise(starts):
        last, successors = steps[end - 1], targets.get(end - 1, [end])
        falls_through = bool(successors) and last.operation not in JUMPS
        pieces.append(steps[start:end] + [Step(last.instruction, "jump")] * falls_through)
        graph.append([node_at[target] for target in successors])
    return pieces, graph


def _lay_out(routine: Routine, blocks: list[list[Step]], tables: Tables) -> None:
    """Puts the blocks in a row. A jump to the next one is needed only where other lanes may be waiting to join."""
    entries = Counter(successor for successors in routine.graph for successor in successors)
    for number, (block, successors) in enumerate(zip(blocks, routine.graph, strict=True)):
        if block[-1].operation == "jump" and successors == [number + 1] and entries[number + 1] == 1:
            block.pop()
    starts = [0, *accumulate(map(len, blocks))]
    for number, (block, successors) in enumerate(zip(blocks, routine.graph, strict=True)):
        routine.steps += block
        routine.block_of += [number] * len(block)
        if block and block[-1].operation == "branch_by_table":
            block[-1].settings = [len(tables.jumps), len(successors)]
            tables.jumps += [starts[successor] for successor in successors]
        elif block and block[-1].operation in JUMPS:
            block[-1].settings = [starts[successor] - (len(routine.steps) - 1) for successor in successors]
