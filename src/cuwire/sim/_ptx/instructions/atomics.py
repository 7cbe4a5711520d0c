"""Atomic operations."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Flag
from cuwire.sim._ptx.instructions import memory
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.types import BITS, FLOATS, HALVES, INTEGERS, SIZES

# In the order of native/atomics.c.
_OF_INTEGERS = ("add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec")
_OF_FLOATS = ("add.f32", "add.f64", "add.f16", "add.bf16", "min.f16", "min.bf16", "max.f16", "max.bf16")
REDUCTIONS = tuple(name for name in _OF_INTEGERS if name not in ("exch", "cas"))
_FLAGS = {
    **dict.fromkeys(("add", "xor", "inc", "dec"), Flag.COUNTS),
    "exch": Flag.RELEASES,  # either may let go of a lock
    "cas": Flag.RELEASES | Flag.SWAPS,
}


def variant_of(form: Form, name: str, type_: str) -> int:
    key = f"{name}.{type_.removesuffix('x2')}" if type_ in FLOATS else name
    if key not in (*_OF_INTEGERS, *_OF_FLOATS):
        raise form.refuse("form")
    return (*_OF_INTEGERS, *_OF_FLOATS).index(key)


def _atom(form: Form) -> None:
    """Each element of a vector is updated by itself."""
    name, type_, has_result = form.need(*_OF_INTEGERS), form.need(*BITS, *INTEGERS, *FLOATS), form.opcode == "atom"
    flags = memory.read_order(form) | Flag.STRONG | Flag.ATOMIC | Flag.ACQUIRES * has_result | _FLAGS.get(name, 0)
    count, space = 2 + has_result + (name == "cas"), read_space(form)
    operands = form.operands(count + memory.ignore_hints(form))[:count]
    length, size = form.vector_length(2, 4, 8), SIZES[type_]
    if type_ in HALVES:
        form.need("noftz")
    address, offset = memory.read_address(form, operands[has_result], space)
    if length > 1:  # a result may overwrite it
        address = form.move(form.tables.temporary(address.size), address)._replace(decides=address.decides)
    given = [form.elements(operand, length) for operand in operands[has_result + 1 :]]
    settings = memory.SPACE_NUMBERS[space], size, 1, variant_of(form, name, type_)
    for at in range(length):
        sources = [form.source(items[at], type_, "is an atomic's operand") for items in given]
        results = [form.result(form.elements(operand, length)[at], type_) for operand in operands[:has_result]]
        form.emit("atomic", results, [address, *sources], *settings, constant=offset + at * size, flags=flags)


HANDLERS: dict[str, Callable[[Form], None]] = {"atom": _atom, "red": _atom}
