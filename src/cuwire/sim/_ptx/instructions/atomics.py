"""Atomic operations."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Flag
from cuwire.sim._ptx.instructions import memory
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.types import BITS, FLOATS, HALVES, INTEGERS, SIZES

# In the order of native/atomics.c. The sums of floats go by their formats.
_OF_INTEGERS = ("add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec")
_VARIANTS = (*_OF_INTEGERS, "f32", "f64", "f16", "bf16")
_FLAGS = {
    **dict.fromkeys(("add", "xor", "inc", "dec"), Flag.COUNTS),
    "exch": Flag.RELEASES,  # either may let go of a lock
    "cas": Flag.RELEASES | Flag.SWAPS,
}


def _atom(form: Form) -> None:
    name, type_, has_result = form.need(*_OF_INTEGERS), form.need(*BITS, *INTEGERS, *FLOATS), form.opcode == "atom"
    flags = memory.read_order(form) | Flag.STRONG | Flag.ATOMIC | Flag.ACQUIRES * has_result | _FLAGS.get(name, 0)
    count, space = 2 + has_result + (name == "cas"), read_space(form)
    operands = form.operands(count + memory.ignore_hints(form))[:count]
    if type_ in FLOATS and name != "add":
        raise form.refuse("form")
    if type_ in HALVES:
        form.need("noftz")
    address, offset = memory.read_address(form, operands[has_result], space)
    sources = [form.source(operand, type_, "is an atomic's operand") for operand in operands[has_result + 1 :]]
    results = [form.result(operand, type_) for operand in operands[:has_result]]
    variant = _VARIANTS.index(type_.removesuffix("x2") if type_ in FLOATS else name)
    settings = memory.SPACE_NUMBERS[space], SIZES[type_], 1, variant
    form.emit("atomic", results, [address, *sources], *settings, constant=offset, flags=flags)


HANDLERS: dict[str, Callable[[Form], None]] = {"atom": _atom, "red": _atom}
