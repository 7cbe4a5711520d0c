"""Logic, shifts and bit fields. NumPy, like PTX, gives 0 or the sign for a shift by the whole width or more."""

from collections.abc import Callable

import numpy as np

from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Literal
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.values import BITS, INTEGERS, RAW, Array, join, width

_ONES_IN_BYTE = np.array([byte.bit_count() for byte in range(256)], np.uint32)
_REVERSED_BYTE = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
# Each mode of prmt is four ordinary selectors, chosen among by the low two bits.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _bytes(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1)


def _count(shift: Array, like: Array) -> Array:
    return np.minimum(shift, 64).astype(like.dtype)


def _low_ones(count: Array, like: Array) -> Array:
    return ~(~np.zeros(1, like.dtype) << _count(count, like))


def _bit_length(values: Array) -> Array:
    if values.itemsize == 8:
        high = _bit_length((values >> 32).astype(np.uint32))
        return np.where(high, high + 32, _bit_length(values.astype(np.uint32)))
    return np.frexp(values.astype(np.float64))[1].astype(np.uint32)


def _logic(form: Form) -> Run:
    type_ = form.need("pred", *BITS)
    function = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}[form.opcode]
    run = form.compute(function, type_, type_, type_)
    if form.opcode == "xor":
        return run
    a, b = (form.reader(operand, type_) for operand in form.operands(3)[1:])
    of_a, of_b = (form.taint_reader(operand) for operand in form.operands(3)[1:])
    settling = form.opcode == "or"

    def taint(cohort: Cohort) -> Array:
        """One clean operand can settle the result: `i < n && x[i]` often loses its branch."""
        first, second = of_a(cohort), of_b(cohort)
        if form.opcode == "or" and type_ != "pred":  # it may be setting a bit field among unwritten ones
            return np.minimum(first, second)
        is_settled = ((a(cohort) == settling) & (first == 0)) | ((b(cohort) == settling) & (second == 0))
        return np.maximum(first, second) * ~is_settled

    form.step.taint = taint
    return run


def _not(form: Form) -> Run:
    type_ = form.need("pred", *BITS)
    return form.compute(np.invert if form.opcode == "not" else lambda a: (a == 0).astype(a.dtype), type_, type_)


def _lop3(form: Form) -> Run:
    type_, table = form.need("b32"), form.operands(5)[4]
    if not isinstance(table, Literal):
        raise form.invalid("the table must be a constant")
    rows = [row for row in range(8) if int(table.value) >> row & 1]

    def look_up(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = np.zeros(1, np.uint32)
        for row in rows:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return form.compute(look_up, *[type_] * 5)


def _shift(form: Form) -> Run:
    type_, function = form.need(*BITS, *INTEGERS), np.left_shift if form.opcode == "shl" else np.right_shift
    return form.compute(lambda a, shift: function(a, _count(shift, a)), type_, type_, "u32")


def _funnel(form: Form) -> Run:
    is_left, clamps = form.need("l", "r") == "l", form.need("clamp", "wrap") == "clamp"

    def funnel(low: Array, high: Array, shift: Array) -> Array:
        shift = np.minimum(shift, 32) if clamps else shift & 31
        return high << shift | low >> 32 - shift if is_left else high << 32 - shift | low >> shift

    return form.compute(funnel, *[form.need("b32")] * 4)


def _popc(form: Form) -> Run:
    return form.compute(lambda a: _ONES_IN_BYTE[_bytes(a)].sum(axis=1, dtype=np.uint32), "u32", form.need("b32", "b64"))


def _clz(form: Form) -> Run:
    return form.compute(lambda a: 8 * a.itemsize - _bit_length(a), "u32", form.need("b32", "b64"))


def _bfind(form: Form) -> Run:
    type_, as_shift = form.need(*INTEGERS), form.flag("shiftamt")

    def find(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a).view(RAW[a.itemsize]))
        return np.where(length, width(type_) - length, length - 1) if as_shift else length - 1

    return form.compute(find, "u32", type_)


def _brev(form: Form) -> Run:
    type_ = form.need("b32", "b64")
    return form.compute(lambda a: _REVERSED_BYTE[_bytes(a)].view(a.dtype).reshape(-1).byteswap(), type_, type_)


def _fns(form: Form) -> Run:
    def nth_set_bit(mask: int, base: int, offset: int) -> int:
        places = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
        found = [place for place in places if mask >> place & 1] if base < 32 else []
        rank = max(abs(offset), 1) - 1
        return found[rank] if rank < len(found) else 0xFFFF_FFFF

    each = np.frompyfunc(nth_set_bit, 3, 1)
    return form.compute(lambda *operands: np.array(each(*operands), np.uint32), form.need("b32"), "u32", "u32", "s32")


def _bfe(form: Form) -> Run:
    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length = start & 255, length & 255
        mask = _low_ones(length, a)
        field = a >> _count(start, a) & mask
        if a.dtype.kind == "u":
            return field
        is_negative = (a >> _count(start + length - 1, a) & 1 != 0) & (length != 0)
        return np.where(is_negative, field | ~mask, field)

    type_ = form.need(*INTEGERS)
    return form.compute(extract, type_, type_, "u32", "u32")


def _bfi(form: Form) -> Run:
    def insert(field: Array, into: Array, start: Array, length: Array) -> Array:
        shift = _count(start & 255, into)
        mask = _low_ones(length & 255, into) << shift
        return into & ~mask | field << shift & mask

    type_ = form.need("b32", "b64")
    form.packs()
    return form.compute(insert, type_, type_, type_, "u32", "u32")


def _limited(form: Form) -> Callable[[Array], Array]:
    return (lambda count: count) if form.need("clamp", "wrap") == "clamp" else lambda count: count & 31


def _bmsk(form: Form) -> Run:
    limit, type_ = _limited(form), form.need("b32")
    return form.compute(lambda start, length: _low_ones(limit(length), start) << limit(start), type_, type_, type_)


def _szext(form: Form) -> Run:
    limit, type_ = _limited(form), form.need("u32", "s32")

    def extend(a: Array, length: Array) -> Array:
        unused = (32 - np.minimum(limit(length), 32)).astype(a.dtype)
        return a << unused >> unused

    return form.compute(extend, type_, type_, "u32")


def _prmt(form: Form) -> Run:
    mode = form.choice(*_PERMUTE_MODES)

    def permute(low: Array, high: Array, selector: Array) -> Array:
        both, chosen = join(low, high), []
        selector = np.array(_PERMUTE_MODES[mode])[selector & 3] if mode else selector
        for place in range(4):
            nibble = (selector >> 4 * place).astype(np.uint64)
            byte = (both >> (nibble & 7) * 8).astype(np.int8)
            chosen.append(np.where(nibble & 8, byte >> 7, byte))
        return join(*chosen)

    form.packs()
    return form.compute(permute, *[form.need("b32")] * 4)


HANDLERS: dict[str, Callable[[Form], Run]] = {
    **dict.fromkeys(("and", "or", "xor"), _logic),
    **dict.fromkeys(("not", "cnot"), _not),
    **dict.fromkeys(("shl", "shr"), _shift),
    "lop3": _lop3,
    "shf": _funnel,
    "popc": _popc,
    "clz": _clz,
    "bfind": _bfind,
    "brev": _brev,
    "fns": _fns,
    "bfe": _bfe,
    "bfi": _bfi,
    "bmsk": _bmsk,
    "szext": _szext,
    "prmt": _prmt,
}
