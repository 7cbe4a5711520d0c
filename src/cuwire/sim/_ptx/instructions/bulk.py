"""Bulk copies and reductions, with and without a tensor map, and stores that an mbarrier tracks."""

from collections.abc import Sequence

from cuwire.sim._ptx.code import Flag, Taint, Value
from cuwire.sim._ptx.instructions import atomics, memory
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.memory import SPACE_NUMBERS
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.reading.syntax import Address, Operand
from cuwire.sim._ptx.types import BITS, FLOATS, INTEGERS, SIGNED, SIZES

CHUNK, NO_REDUCTION = 16, -1  # as in native/bulk.h
COMPLETES = "mbarrier::complete_tx::bytes"


def _emit(
    form: Form,
    operation: str,
    spaces: Sequence[str | None],
    sources: Sequence[Value],
    reduction: str | None,
    type_: str | None,
    length: int = 1,
) -> None:
    """The sources are the target, the source, the barrier, the mask of blocks, and the operation's own."""
    variant = NO_REDUCTION if reduction is None else atomics.variant_of(form, reduction, type_ or "u32")
    flags = (Flag.STRONG | Flag.ATOMIC | Flag.COUNTS) * bool(reduction) | Flag.IS_SIGNED_REDUCTION * (type_ in SIGNED)
    settings = SPACE_NUMBERS[spaces[0]], SIZES[type_] if type_ else CHUNK, length, variant
    form.ignore("noftz")
    form.emit(operation, [], sources, *settings, constant=SPACE_NUMBERS[spaces[1]], flags=flags, taint=Taint.OWN)


def copy(form: Form) -> None:
    """After cp's modifiers `async` and `bulk`."""
    if form.flag("prefetch"):
        memory.no_effect(form)
        return
    reduction, is_tensor = form.need(*atomics.REDUCTIONS) if form.flag("reduce") else None, form.flag("tensor")
    type_ = form.need(*BITS, *INTEGERS, *FLOATS) if reduction and not is_tensor else None
    spaces, is_multicast = (read_space(form), read_space(form)), form.flag("multicast::cluster")
    is_tracked = form.need(COMPLETES, "bulk_group") == COMPLETES
    routes = [("shared", "global"), *[("shared", "shared")] * (not is_tensor)] if is_tracked else [("global", "shared")]
    if spaces not in routes or any(modifier.startswith("im2col") for modifier in form.modifiers):
        raise form.refuse("form")
    target, source, *rest = form.operands(3 - is_tensor + is_tracked + is_multicast + memory.ignore_hints(form))
    ends = [memory.whole_address(form, *each) for each in zip((target, source), spaces, strict=True)]
    own = (
        _corner(form, source if is_tracked else target) if is_tensor else [form.source(rest.pop(0), "u32", "is a size")]
    )
    barrier = memory.whole_address(form, rest.pop(0), "shared") if is_tracked else form.constant(0, "u32")
    mask = form.source(rest[0], "u16", "is a mask of blocks") if is_multicast else form.constant(0, "u16")
    _emit(form, "copy_tensor" if is_tensor else "copy_bulk", spaces, [*ends, barrier, mask, *own], reduction, type_)


def _corner(form: Form, tensor: Operand) -> list[Value]:
    rank = 1 + form.index("1d", "2d", "3d", "4d", "5d")
    form.ignore("tile")
    if not isinstance(tensor, Address) or len(tensor.coordinates) != 1:
        raise form.invalid("expected a tensor map and coordinates in brackets")
    return [form.source(each, "s32", "is a coordinate") for each in form.elements(tensor.coordinates[0], rank)]


def store(form: Form) -> None:
    """st.async and red.async."""
    form.need(COMPLETES)
    reduction = form.need(*atomics.REDUCTIONS) if form.opcode == "red" else None
    type_, length = form.need(*BITS[2:], *INTEGERS, "f32", "f64"), form.vector_length(2, 4)
    form.ignore("weak", "relaxed", *memory.SCOPES)
    target, data, barrier = form.operands(3)
    space, nothing = read_space(form), form.constant(0, "u32")
    places = [memory.whole_address(form, operand, space) for operand in (target, barrier)]
    elements = [form.source(item, type_) for item in form.elements(data, length)]
    _emit(
        form,
        "store_async",
        ("shared", None),
        [places[0], nothing, places[1], nothing, *elements],
        reduction,
        type_,
        length,
    )
