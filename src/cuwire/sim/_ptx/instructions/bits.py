"""Logic, shifts and bit fields."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Taint
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.types import BITS, INTEGERS, SIGNED, width

LOGIC = {"and": Taint.AND, "or": Taint.OR, "xor": Taint.ANY}
# Each mode of prmt is four ordinary selectors, chosen among by the low two bits. The first is lowest.
_PERMUTE_MODES = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


def _logic(form: Form) -> None:
    type_ = form.need("pred", *BITS)
    form.compute(f"{form.opcode}_{width(type_) or 'pred'}", [type_] * 3, taint=LOGIC[form.opcode])


def _not(form: Form) -> None:
    type_ = form.need("pred", *BITS)
    result, (value,) = form.values(type_, type_)
    if form.opcode == "not":
        form.inverted(value, result)
    else:
        form.move(result, form.derive(f"eq_u{width(type_)}", "pred", [value, form.constant(0, type_)]))


def _lop3(form: Form) -> None:
    type_, (target, *operands, table) = form.need("b32"), form.operands(5)
    sources = [form.source(operand, type_) for operand in operands]
    form.emit("look_up", [form.result(target, type_)], sources, form.number(table, "the table") & 0xFF)


def _shift(form: Form) -> None:
    type_ = form.need(*BITS, *INTEGERS)
    sign = "" if form.opcode == "shl" else "s" if type_ in SIGNED else "u"
    form.compute(f"{form.opcode}_{sign}{width(type_)}", [type_, type_, "u32"])


def _clamps(form: Form) -> int:
    return form.index("wrap", "clamp")


def _funnel(form: Form) -> None:
    form.compute("funnel", [form.need("b32")] * 4, _clamps(form), form.index("r", "l"))


def _bmsk(form: Form) -> None:
    form.compute("bit_mask", [form.need("b32")] * 3, _clamps(form))


def _szext(form: Form) -> None:
    type_ = form.need("u32", "s32")
    form.compute("extend_field", [type_, type_, "u32"], _clamps(form))


def _prmt(form: Form) -> None:
    selectors, type_ = _PERMUTE_MODES.get(form.choice(*_PERMUTE_MODES) or "", 0), form.need("b32")
    result, sources = form.values(*[type_] * 4)
    form.emit("permute", [result], sources, constant=selectors, taint=Taint.ALL)


HANDLERS: dict[str, Callable[[Form], None]] = {
    **dict.fromkeys(LOGIC, _logic),
    **dict.fromkeys(("not", "cnot"), _not),
    **dict.fromkeys(("shl", "shr"), _shift),
    "lop3": _lop3,
    "shf": _funnel,
    "popc": lambda form: form.compute("count_ones", ["u32", form.need("b32", "b64")]),
    "clz": lambda form: form.compute("leading_zeros", ["u32", form.need("b32", "b64")]),
    "bfind": lambda form: form.compute("highest_bit", ["u32", form.need(*INTEGERS)], form.flag("shiftamt")),
    "brev": lambda form: form.compute("reverse_bits", [form.need("b32", "b64")] * 2),
    "fns": lambda form: form.compute("nth_set_bit", [form.need("b32"), "u32", "u32", "s32"]),
    "bfe": lambda form: form.compute("extract_field", [form.need(*INTEGERS)] * 2 + ["u32"] * 2),
    "bfi": lambda form: form.compute("insert_field", [form.need("b32", "b64")] * 3 + ["u32"] * 2, taint=Taint.ALL),
    "bmsk": _bmsk,
    "szext": _szext,
    "prmt": _prmt,
}
