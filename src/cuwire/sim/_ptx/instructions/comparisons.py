"""Comparing and selecting."""

from collections.abc import Callable, Sequence

import numpy as np

from cuwire.sim._ptx.instructions import rounding
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Operand
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.values import BITS, DTYPES, FLOATS, INTEGERS, RAW, Array, join, split, uniform

Test = Callable[[Array, Array], Array]
TYPES = (*BITS, *INTEGERS, *FLOATS)

_ORDERED: dict[str, Test] = {
    "eq": np.equal,
    "ne": np.not_equal,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
}
# With a NaN, a test whose name ends in u is true, and the others are false.
_OF_FLOATS: dict[str, Test] = {
    **_ORDERED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINE: dict[str, Test] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_ONE = {"f32": 0x3F80_0000, "f16": 0x3C00, "bf16": 0x3F80}


def _outcomes(form: Form, type_: str, with_opposite: bool) -> Callable[[Cohort], Sequence[Array]]:
    """A comparison's truth: for each half of a pair; or else once, and perhaps its opposite."""
    tests = _OF_FLOATS if type_ in FLOATS else _ORDERED
    test, flushes, how = tests[form.need(*tests)], form.flag("ftz"), form.choice(*_COMBINE)
    operands, scalar = form.operands(4 if how else 3), type_.removesuffix("x2")
    a, b = form.reader(operands[1], type_), form.reader(operands[2], type_)
    other = form.reader(operands[3], "pred") if how else None

    def number(bits: Array) -> Array:
        value = rounding.unpack(bits, scalar)
        return rounding.flush(value, scalar) if flushes else value

    def outcomes(cohort: Cohort) -> Sequence[Array]:
        if scalar != type_:
            truths = [test(number(x), number(y)) for x, y in zip(split(a(cohort), 2), split(b(cohort), 2), strict=True)]
        else:
            truths = [test(number(a(cohort)), number(b(cohort)))]
            truths += [~truths[0]] if with_opposite else []
        return [_COMBINE[how](truth, other(cohort)) for truth in truths] if how and other else truths

    return outcomes


def _setp(form: Form) -> Run:
    targets = form.items(form.operands(3, 4)[0])
    outcomes = _outcomes(form, form.need(*TYPES), len(targets) > 1)
    writers = [form.writer(target, "pred") for target in targets]

    def run(cohort: Cohort) -> None:
        for write, truth in zip(writers, outcomes(cohort), strict=False):
            write(cohort, truth)

    return run


def _set(form: Form) -> Run:
    result, type_ = form.need(*TYPES), form.need(*TYPES)
    outcomes, write = _outcomes(form, type_, False), form.writer(form.operands(3, 4)[0], result)
    true = uniform(_ONE.get(result.removesuffix("x2"), -1), "b16" if type_.endswith("x2") else result)
    true = true.view(RAW[true.itemsize])
    return lambda cohort: write(cohort, join(*(truth * true for truth in outcomes(cohort))))


def _select(form: Form, type_: str, chooser: Operand, chooser_type: str, test: Callable[[Array], Array]) -> Run:
    _, first, second, _ = form.operands(4)
    choose, of_chooser = form.reader(chooser, chooser_type), form.taint_reader(chooser)
    of_first, of_second = form.taint_reader(first), form.taint_reader(second)
    form.step.taint = lambda c: np.maximum(of_chooser(c), np.where(test(choose(c)), of_first(c), of_second(c)))

    def select(a: Array, b: Array, c: Array) -> Array:
        truth = test(c)
        return np.where(truth, a, b) if len(truth) > 1 else a if truth[0] else b

    return form.compute(select, type_, type_, type_, chooser_type)


def _selp(form: Form) -> Run:
    return _select(form, form.need(*DTYPES), form.operands(4)[3], "pred", lambda truth: truth)


def _slct(form: Form) -> Run:
    type_, chooser_type, flushes = form.need(*TYPES), form.need("s32", "f32"), form.flag("ftz")
    return _select(
        form, type_, form.operands(4)[3], chooser_type, lambda c: (rounding.flush(c, "f32") if flushes else c) >= 0
    )


HANDLERS: dict[str, Callable[[Form], Run]] = {"setp": _setp, "set": _set, "selp": _selp, "slct": _slct}
