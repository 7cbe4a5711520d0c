"""Reads of texture objects, and reads and writes of surface objects."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Taint, Value
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Address, Operand, Register
from cuwire.sim._ptx.types import BITS, SIZES

RANKS = {"1d": 1, "2d": 2, "3d": 3}
SAMPLE, FETCH = -2, -1  # as in native/textures.c


def _geometry(form: Form) -> int:
    rank = form.choice(*RANKS)
    if rank is None or "grad" in form.modifiers:
        raise form.refuse("texture instruction")
    return RANKS[rank]


def _place(form: Form, operand: Operand, rank: int, type_: str) -> list[Value]:
    """The object and three coordinates. Those that an instruction lacks are 0."""
    if not isinstance(operand, Address) or not isinstance(operand.base, Register) or len(operand.coordinates) != 1:
        raise form.refuse("operands of the texture instruction")
    given = form.items(operand.coordinates[0])
    if len(given) < rank:
        raise form.invalid(f"expected {rank} coordinates, found {len(given)}")
    kind = "surface" if form.opcode.startswith("su") else "texture"
    point = [form.source(item, type_, "is used as a coordinate") for item in given[:rank]]
    handle = form.source(operand.base, "u64", f"is used as a {kind} object")
    return [handle, *point, *[form.constant(0, type_)] * (3 - rank)]


def _results(form: Form, target: Operand, type_: str, count: int) -> list[Value]:
    if len(form.items(target)) != count:
        raise form.refuse("operands of the texture instruction")
    return [form.result(item, type_) for item in form.items(target)]


def _tex(form: Form) -> None:
    """And tld4."""
    rank, has_level = _geometry(form), form.flag("level")
    action = form.index(*"rgba") if form.opcode == "tld4" else SAMPLE
    form.ignore("base")
    form.need("v4")
    type_, coordinate = form.need("u32", "s32", "f32"), form.need("s32", "f32")
    if len(form.instruction.operands) != 2 + has_level or (coordinate == "s32" and rank > 1):
        raise form.refuse("operands of the texture instruction")
    target, address, *level = form.instruction.operands
    sources = _place(form, address, rank, coordinate)
    sources += [form.source(operand, coordinate, "is used as a level of detail") for operand in level]
    results = _results(form, target, type_, 4)
    form.emit("read_texture", results, sources, FETCH if coordinate == "s32" else action, taint=Taint.OWN)


def _surface(form: Form) -> None:
    rank, (first, second) = _geometry(form), form.operands(2)
    form.need("b")
    form.ignore("ca", "cg", "cs", "cv", "wb", "wt")
    count, type_ = form.vector_length(2, 4), form.need(*BITS)
    settings = 0, SIZES[type_], count, form.index("trap", "clamp", "zero")
    if form.opcode == "suld":
        sources = _place(form, second, rank, "s32")
        form.emit("read_surface", _results(form, first, type_, count), sources, *settings, taint=Taint.OWN)
    else:
        values = [form.source(item, type_, "is stored in a surface") for item in form.elements(second, count)]
        form.emit("write_surface", [], [*_place(form, first, rank, "s32"), *values], *settings)


HANDLERS: dict[str, Callable[[Form], None]] = {"tex": _tex, "tld4": _tex, "suld": _surface, "sust": _surface}
