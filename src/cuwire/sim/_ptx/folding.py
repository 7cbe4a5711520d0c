"""Removes steps that a GPU's compiler would remove too."""

from __future__ import annotations

from collections import Counter

from cuwire.sim._ptx.code import LENGTH, Step, Taint
from cuwire.sim._ptx.instructions.tables import Tables

ONE, MINUS_ONE, MINUS_ZERO = (bits.to_bytes(2, "little") for bits in (0x3F80, 0xBF80, 0x8000))  # as bfloat16


def fold(blocks: list[list[Step]], tables: Tables) -> None:
    _fold_constants(blocks, tables)
    _trim_vectors(blocks)


def _trim_vectors(blocks: list[list[Step]]) -> None:
    """The compiler reads three neighbours as a vector of four, whose last may be out of bounds, or another thread's."""
    read = {register for block in blocks for step in block for register in step.reads}
    for block in blocks:
        for step in block:
            if step.operation == "load" and len(step.results) == 4 and step.results[3].number not in read:
                step.results, step.settings[LENGTH] = step.results[:3], 3


def _fold_constants(blocks: list[list[Step]], tables: Tables) -> None:
    """A register that is only ever set to one constant becomes that constant."""
    definitions = Counter(register for block in blocks for step in block for register in step.writes)
    constants = {
        step.results[0].number: step.sources[0].number
        for block in blocks
        for step in block
        if _moves_constant(step) and definitions[step.results[0].number] == 1
    }
    for block in blocks if constants else ():
        block[:] = [step for step in block if not (step.results and step.results[0].number in constants)]
        for step in block:
            step.sources = [
                value._replace(number=constants[value.number]) if value.number in constants else value
                for value in step.sources
            ]
            if step.operation.startswith("fma_bf16"):
                _unfuse(step, tables)


def _moves_constant(step: Step) -> bool:
    return step.taint is Taint.MOVE and step.sources[0].number < 0 and step.sources[0].size == step.results[0].size


def _unfuse(step: Step, tables: Tables) -> None:
    """Before sm_90, the headers make bfloat16's sums and products out of fma, which takes more care to round."""
    a, b, c = step.sources
    factor, addend, count = tables.bytes_of(b), tables.bytes_of(c), b.size // 2
    if addend == MINUS_ZERO * count:
        name, step.sources = "mul", [a, b]
    elif factor == ONE * count:
        name, step.sources = "add", [a, c]
    elif factor == MINUS_ONE * count:
        name, step.sources = "sub", [c, a]
    else:
        return
    step.operation = step.operation.replace("fma", name)
