"""Integer arithmetic."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Value
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import join, split
from cuwire.sim._ptx.types import INTEGERS, SIGNED, SIZES, width

Product = tuple[str, list[int], str]  # its operation, its settings and the type of its result


def _product(form: Form, type_: str) -> Product:
    if form.opcode.endswith("24"):
        return "product_of_24", [16 * form.index("lo", "hi")], type_
    part = form.need("lo", "hi", "wide")
    if part == "lo":
        return f"mul_{width(type_)}", [], type_
    if part == "hi":
        return f"mul_hi_{type_}" if width(type_) == 32 else "high_product", [], type_
    if (wide := f"{type_[0]}{2 * width(type_)}") not in SIZES:
        raise form.invalid("there is no wider type")
    return f"mul_wide_{type_}", [], wide


def _in_pairs(form: Form, operation: str) -> bool:
    """Says whether the type is a pair. The operation's name takes that of a half."""
    if not (type_ := form.choice("u16x2", "s16x2")):
        return False
    (result, sources), half = form.values(type_, type_, type_), type_.removesuffix("x2")
    parts = [[form.temporary(half), form.temporary(half)] for _ in sources]
    for source, halves in zip(sources, parts, strict=True):
        split(form, source, halves)
    halves = [form.derive(operation.format(half), half, pair) for pair in zip(*parts, strict=True)]
    if form.flag("relu"):
        halves = [form.derive("max_s16", half, [value, form.constant(0, half)]) for value in halves]
    join(form, result, halves)
    return True


def _extreme(form: Form) -> None:
    if _in_pairs(form, form.opcode + "_{}"):
        return
    type_ = form.need(*INTEGERS)
    result, sources = form.values(type_, type_, type_)
    form.emit(f"{form.opcode}_{type_}", [result], sources)
    if form.flag("relu"):
        form.emit(f"max_{type_}", [result], [result, form.constant(0, type_)])


def _add(form: Form) -> None:
    if form.opcode == "add" and _in_pairs(form, "add_16"):
        return
    type_, name = form.need(*INTEGERS), form.opcode.removesuffix("c")
    if form.opcode.endswith("c") or "cc" in form.modifiers:
        _with_carry(form, *form.values(type_, type_, type_))
    elif form.flag("sat"):
        form.compute("saturated_sum", [type_] * 3, -1 if name == "sub" else 1)
    else:
        form.compute(f"{name}_{width(type_)}", [type_] * 3)


def _mul(form: Form) -> None:
    type_ = form.need(*INTEGERS)
    operation, settings, result = _product(form, type_)
    form.compute(operation, [result, type_, type_], *settings)


def _mad(form: Form) -> None:
    type_ = form.need(*INTEGERS)
    operation, settings, wide = _product(form, type_)
    result, (a, b, c) = form.values(wide, type_, type_, wide)
    if form.opcode == "mad" and not form.modifiers and operation == f"mul_{width(type_)}":
        form.emit(f"mad_{width(type_)}", [result], [a, b, c])
        return
    product = form.derive(operation, wide, [a, b], *settings)
    if form.opcode == "madc" or "cc" in form.modifiers:
        _with_carry(form, result, [product, c])
    else:
        form.emit("saturated_sum" if form.flag("sat") else f"add_{width(wide)}", [result], [product, c], 1)


def _with_carry(form: Form, result: Value, terms: list[Value]) -> None:
    """As on a GPU, subtraction adds the complement, so the flag means that there was no borrow."""
    a, b = (term._replace(is_signed=False) for term in terms)
    subtracts = form.opcode.startswith("sub")
    carry_in = form.source(form.carry, "pred") if form.opcode.endswith("c") else form.constant(subtracts, "pred")
    sources = [a, form.inverted(b) if subtracts else b, carry_in]
    carry_out = form.derive("carry", "pred", sources) if form.flag("cc") else None
    form.emit("sum_with_carry", [result], sources)
    if carry_out is not None:
        form.move(form.result(form.carry, "pred"), carry_out)


def _plain(operation: str, count: int, types: tuple[str, ...] = INTEGERS) -> Callable[[Form], None]:
    def handle(form: Form) -> None:
        type_ = form.need(*types)
        form.compute(operation.format(type_), [type_] * (count + 1))

    return handle


def _neg(form: Form) -> None:
    type_ = form.need(*SIGNED)
    result, sources = form.values(type_, type_)
    form.emit(f"sub_{width(type_)}", [result], [form.constant(0, type_), *sources])


def _dot(form: Form) -> None:
    first, second = form.need("u32", "s32"), form.need("u32", "s32")
    settings = (4, 0) if form.opcode == "dp4a" else (2, 2 * form.index("lo", "hi"))
    form.compute("dot_product", ["s32", first, second, "s32"], *settings)


def _vabsdiff(form: Form) -> None:
    """The one video instruction that the SIMD intrinsics compile to."""
    for _ in range(3):
        form.need("u32")
    form.compute("packed_differences", ["u32"] * 4, int(form.opcode[-1]), form.flag("add"))


HANDLERS: dict[str, Callable[[Form], None]] = {
    **dict.fromkeys(("add", "sub", "addc", "subc"), _add),
    **dict.fromkeys(("mul", "mul24"), _mul),
    **dict.fromkeys(("mad", "madc", "mad24"), _mad),
    "div": _plain("quotient", 2),
    "rem": _plain("rest", 2),
    "sad": _plain("absolute_difference", 3),
    **dict.fromkeys(("min", "max"), _extreme),
    "abs": _plain("abs_{}", 1, SIGNED),
    "neg": _neg,
    "dp4a": _dot,
    "dp2a": _dot,
    "vabsdiff2": _vabsdiff,
    "vabsdiff4": _vabsdiff,
}
