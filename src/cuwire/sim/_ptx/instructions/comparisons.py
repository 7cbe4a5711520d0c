"""Comparing and selecting."""

from collections.abc import Callable
from typing import NamedTuple

from cuwire.sim._ptx.code import Taint, Value
from cuwire.sim._ptx.instructions.bits import LOGIC
from cuwire.sim._ptx.instructions.floats import flushed
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import join, split
from cuwire.sim._ptx.types import BITS, FLOATS, INTEGERS, SIGNED, SIZES, width

TYPES = (*BITS, *INTEGERS, *FLOATS)
_ONE = {"f32": 0x3F80_0000, "f16": 0x3C00, "bf16": 0x3F80}


class Test(NamedTuple):
    operation: str
    swaps: bool = False
    inverts: bool = False


_OF_INTEGERS = {
    "eq": Test("eq"),
    "ne": Test("eq", inverts=True),
    **dict.fromkeys(("lt", "lo"), Test("lt")),
    **dict.fromkeys(("le", "ls"), Test("lt", swaps=True, inverts=True)),
    **dict.fromkeys(("gt", "hi"), Test("lt", swaps=True)),
    **dict.fromkeys(("ge", "hs"), Test("lt", inverts=True)),
}
# With a NaN, a test whose name ends in u is true, and the others are false.
_OF_FLOATS = {
    **{name: Test(name) for name in ("eq", "ne", "lt", "le", "nan")},
    "gt": Test("lt", swaps=True),
    "ge": Test("le", swaps=True),
    "equ": Test("ne", inverts=True),
    "neu": Test("eq", inverts=True),
    "ltu": Test("le", swaps=True, inverts=True),
    "leu": Test("lt", swaps=True, inverts=True),
    "gtu": Test("le", inverts=True),
    "geu": Test("lt", inverts=True),
    "num": Test("nan", inverts=True),
}


def _compare(form: Form, test: Test, type_: str, values: list[Value], flushes: bool) -> Value:
    if flushes and type_ in FLOATS:
        values = [flushed(form, value, type_) for value in values]
    if type_ in ("f16", "bf16"):
        values, type_ = [form.derive(f"f32_from_{type_}", "f32", [value]) for value in values], "f32"
    elif type_ not in FLOATS and (type_ not in SIGNED or test.operation == "eq"):
        type_ = f"u{width(type_)}"
    return form.derive(f"{test.operation}_{type_}", "pred", values[::-1] if test.swaps else values, -test.inverts)


def _outcomes(form: Form, type_: str, with_opposite: bool) -> list[Value]:
    """A comparison's truth: for each half of a pair; or else once, and perhaps its opposite."""
    tests = _OF_FLOATS if type_ in FLOATS else _OF_INTEGERS
    test, flushes, how = tests[form.need(*tests)], form.flag("ftz"), form.choice(*LOGIC)
    operands, scalar = form.operands(4 if how else 3), type_.removesuffix("x2")
    values = [form.source(operand, type_) for operand in operands[1:3]]
    if scalar == type_:
        truths = [_compare(form, test, type_, values, flushes)]
        truths += [form.inverted(truths[0])] if with_opposite else []
    else:
        halves = [[form.temporary(scalar), form.temporary(scalar)] for _ in values]
        for value, parts in zip(values, halves, strict=True):
            split(form, value, parts)
        truths = [_compare(form, test, scalar, [a, b], flushes) for a, b in zip(*halves, strict=True)]
    if how:
        other = form.source(operands[3], "pred")
        for truth in truths:
            form.emit(f"{how}_pred", [truth], [truth, other], taint=LOGIC[how])
    return truths


def _setp(form: Form) -> None:
    targets = form.items(form.operands(3, 4)[0])
    truths = _outcomes(form, form.need(*TYPES), len(targets) > 1)
    results = [form.result(target, "pred") for target in targets]
    if len(results) == len(truths) == 1:
        form.steps[-1].results = results
        return
    for result, truth in zip(results, truths, strict=False):
        form.move(result, truth)


def _select(form: Form, result: Value, first: Value, second: Value, truth: Value) -> Value:
    form.emit(f"select_{8 * result.size}", [result], [first, second, truth], taint=Taint.SELECT)
    return result


def _set(form: Form) -> None:
    result_type, type_ = form.need(*TYPES), form.need(*TYPES)
    truths, result = _outcomes(form, type_, False), form.result(form.operands(3, 4)[0], result_type)
    part = f"b{width(result_type) // len(truths)}"
    if part not in BITS[1:]:
        raise form.refuse("form")
    true, false = form.constant(_ONE.get(result_type.removesuffix("x2"), -1), part), form.constant(0, part)
    if len(truths) == 1:
        _select(form, result, true, false, truths[0])
    else:
        join(form, result, [_select(form, form.temporary(part), true, false, truth) for truth in truths])


def _selp(form: Form) -> None:
    type_ = form.need(*SIZES)
    result, sources = form.values(type_, type_, type_, "pred")
    _select(form, result, *sources)


def _slct(form: Form) -> None:
    type_, chooser_type, flushes = form.need(*TYPES), form.need("s32", "f32"), form.flag("ftz")
    result, (first, second, chooser) = form.values(type_, type_, type_, chooser_type)
    test = (_OF_FLOATS if chooser_type == "f32" else _OF_INTEGERS)["ge"]
    truth = _compare(form, test, chooser_type, [chooser, form.constant(0, chooser_type)], flushes)
    _select(form, result, first, second, truth)


HANDLERS: dict[str, Callable[[Form], None]] = {"setp": _setp, "set": _set, "selp": _selp, "slct": _slct}
