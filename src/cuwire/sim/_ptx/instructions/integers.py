"""Integer arithmetic."""

from collections.abc import Callable

import numpy as np

from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.values import DTYPES, INTEGERS, RAW, SIGNED, Array, join, split, width

Function = Callable[..., Array]


def _doubled(type_: str) -> str:
    return f"{type_[0]}{2 * width(type_)}"


def _clamp(wide: Array) -> Array:
    return np.clip(wide, -(1 << 31), (1 << 31) - 1).astype(np.int32)


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return (np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}") >> 8 * a.itemsize).astype(a.dtype)
    x, y, word = a.view(np.uint64), b.view(np.uint64), np.uint64(0xFFFF_FFFF)
    middle = (x >> 32) * (y & word) + ((x & word) * (y & word) >> 32)
    other = (x & word) * (y >> 32) + (middle & word)
    high = (x >> 32) * (y >> 32) + (middle >> 32) + (other >> 32)
    return (high - y * (a < 0) - x * (b < 0)).view(a.dtype)


def _product(form: Form, type_: str) -> tuple[Function, str]:
    """The function, and the type of its result."""
    if form.opcode.endswith("24"):
        shift = 16 * (form.need("lo", "hi") == "hi")
        return lambda a, b: ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(a.dtype), type_
    part = form.need("lo", "hi", "wide")
    if part != "wide":
        return np.multiply if part == "lo" else _high_product, type_
    if _doubled(type_) not in DTYPES:
        raise form.invalid("there is no wider type")
    wide = DTYPES[_doubled(type_)]
    return lambda a, b: a.astype(wide) * b.astype(wide), _doubled(type_)


def _add(form: Form) -> Run:
    type_, function = form.need(*INTEGERS), np.subtract if form.opcode.startswith("sub") else np.add
    if form.opcode.endswith("c") or "cc" in form.modifiers:
        return _with_carry(form, type_, None)
    if form.flag("sat"):
        return form.compute(lambda a, b: _clamp(function(a, b, dtype=np.int64)), type_, type_, type_)
    return form.compute(function, type_, type_, type_)


def _mul(form: Form) -> Run:
    type_ = form.need(*INTEGERS)
    product, result = _product(form, type_)
    return form.compute(product, result, type_, type_)


def _mad(form: Form) -> Run:
    type_ = form.need(*INTEGERS)
    product, result = _product(form, type_)
    if form.opcode == "madc" or "cc" in form.modifiers:
        return _with_carry(form, type_, product)
    if form.flag("sat"):
        return form.compute(lambda a, b, c: _clamp(product(a, b).astype(np.int64) + c), result, type_, type_, result)
    return form.compute(lambda a, b, c: product(a, b) + c, result, type_, type_, result)


def _with_carry(form: Form, type_: str, product: Function | None) -> Run:
    """As on a GPU, subtraction adds the complement, so the flag means that there was no borrow."""
    target, *operands = form.operands(4 if product else 3)
    readers, raw = [form.reader(operand, type_) for operand in operands], RAW[width(type_) // 8]
    subtracts = form.opcode.startswith("sub")
    read_carry = form.reader(form.carry, "pred") if form.opcode.endswith("c") else lambda cohort: np.array([subtracts])
    write, write_carry = form.writer(target, type_), form.writer(form.carry, "pred") if form.flag("cc") else None

    def run(cohort: Cohort) -> None:
        *factors, last = (read(cohort) for read in readers)
        a, b = (product(*factors) if product else factors[0]).view(raw), last.view(raw)
        partial = a + (~b if subtracts else b)
        total = partial + read_carry(cohort)
        write(cohort, total)
        if write_carry is not None:
            write_carry(cohort, (partial < a) | (total < partial))

    return run


def _remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, ~b, a - _quotient(a, b) * b)


def _quotient(a: Array, b: Array) -> Array:
    """Toward zero, where NumPy's goes down. A GPU gives all ones for a division by zero."""
    if a.dtype.kind == "i" and (a.min() < 0 or b.min() < 0):
        raw = RAW[a.itemsize]
        size = (np.abs(a).view(raw) // np.abs(b).view(raw)).view(a.dtype)
        quotient = np.where((a < 0) != (b < 0), -size, size)
    else:
        quotient = a // b
    return quotient if b.all() else np.where(b == 0, ~b, quotient)


def _plain(function: Function, count: int, types: tuple[str, ...] = INTEGERS) -> Callable[[Form], Run]:
    return lambda form: form.compute(function, *[form.need(*types)] * (count + 1))


def _dot(form: Form) -> Run:
    first, second = form.need("u32", "s32"), form.need("u32", "s32")
    parts = 4 if form.opcode == "dp4a" else 2
    start = 2 * (parts == 2 and form.need("lo", "hi") == "hi")

    def fields(values: Array, count: int) -> list[Array]:
        return [part.view(f"{values.dtype.kind}{4 // count}").astype(np.int32) for part in split(values, count)]

    def dot(a: Array, b: Array, total: Array) -> Array:
        for x, y in zip(fields(a, parts), fields(b, 4)[start:], strict=False):
            total = total + x * y
        return total

    return form.compute(dot, "s32", first, second, "s32")


def _vabsdiff(form: Form) -> Run:
    """The one video instruction that the SIMD intrinsics compile to."""
    for _ in range(3):
        form.need("u32")
    parts, sums = int(form.opcode[-1]), form.flag("add")

    def differences(a: Array, b: Array, c: Array) -> Array:
        each = [np.maximum(x, y) - np.minimum(x, y) for x, y in zip(split(a, parts), split(b, parts), strict=True)]
        return sum(each, c) if sums else join(*each)

    return form.compute(differences, *["u32"] * 4)


HANDLERS: dict[str, Callable[[Form], Run]] = {
    **dict.fromkeys(("add", "sub", "addc", "subc"), _add),
    **dict.fromkeys(("mul", "mul24"), _mul),
    **dict.fromkeys(("mad", "madc", "mad24"), _mad),
    "div": _plain(_quotient, 2),
    "rem": _plain(_remainder, 2),
    "sad": _plain(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, 3),
    "min": _plain(np.minimum, 2),
    "max": _plain(np.maximum, 2),
    "abs": _plain(np.abs, 1, SIGNED),
    "neg": _plain(np.negative, 1, SIGNED),
    "dp4a": _dot,
    "dp2a": _dot,
    "vabsdiff2": _vabsdiff,
    "vabsdiff4": _vabsdiff,
}
