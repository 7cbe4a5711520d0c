"""cvt."""

from collections.abc import Callable

import numpy as np

from cuwire.sim._ptx.instructions import rounding
from cuwire.sim._ptx.instructions.floats import finishers
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.values import DTYPES, FLOATS, INTEGERS, Array, join, uniform, width

Convert = Callable[[Array], Array]
_TO_WHOLE = ("rni", "rzi", "rmi", "rpi")


def _cvt(form: Form) -> Run:
    if form.flag("pack"):
        return _pack(form)
    result, source = form.need(*INTEGERS, *FLOATS, "tf32"), form.need(*INTEGERS, "f16", "bf16", "f32", "f64")
    if result in INTEGERS:
        convert = _between_integers(form, result, source) if source in INTEGERS else _to_integer(form, result, source)
    else:
        convert = _to_float(form, result.removesuffix("x2"), source)
    if result.endswith("x2"):
        return form.compute(lambda high, low: join(convert(low), convert(high)), result, source, source)
    return form.compute(convert, result, source)


def _between_integers(form: Form, result: str, source: str) -> Convert:
    dtype, own, other = DTYPES[result], np.iinfo(DTYPES[source]), np.iinfo(DTYPES[result])
    if not form.flag("sat"):
        return lambda a: a.astype(dtype)
    low, high = np.array([max(own.min, other.min), min(own.max, other.max)], DTYPES[source])
    return lambda a: np.clip(a, low, high).astype(dtype)


def _to_integer(form: Form, result: str, source: str) -> Convert:
    """It always saturates, where NumPy's conversion of a value out of range gives whatever the processor does."""
    whole, flushes = rounding.TO_INTEGER[form.need(*_TO_WHOLE)[:2]], form.flag("ftz") and source == "f32"
    form.ignore("sat")
    limits = np.iinfo(DTYPES[result])
    of_nan = uniform(1 << limits.bits - 1 if 64 in (width(source), limits.bits) else 0, result)

    def convert(bits: Array) -> Array:
        number = rounding.unpack(bits, source)
        number = whole(rounding.flush(number, source) if flushes else number)
        converted = number.astype(limits.dtype)
        is_low, is_high = ~(number >= float(limits.min)), number >= float(limits.max + 1)
        if is_low.any() or is_high.any():
            converted[is_low], converted[is_high], converted[np.isnan(number)] = limits.min, limits.max, of_nan[0]
        return converted

    return convert


def _from_integer(a: Array, result: str, mode: str) -> Array:
    if a.itemsize < 8:
        return rounding.narrow(a.astype(np.float64), result, mode)
    low = a & a.dtype.type(0xFFFF_FFFF)
    nearest, error = rounding.two_sum((a - low).astype(np.float64), low.astype(np.float64))
    if result == "f64":
        return rounding.direct(nearest, error, mode)
    return rounding.narrow(rounding.to_odd(nearest, error), result, mode)


def _to_float(form: Form, result: str, source: str) -> Convert:
    mode = form.choice(*rounding.MODES, *_TO_WHOLE, "rna") or "rn"
    flushes, last = form.flag("ftz") and result != "f16", finishers(form)
    rounds_to = "f32.ftz" if flushes and result == "f32" else result
    if form.flag("satfinite"):
        largest = rounding.FORMATS[result].largest
        last.append(lambda x: np.clip(x, -largest, largest))

    def convert(bits: Array) -> Array:
        if source in INTEGERS:
            number = _from_integer(bits, result, mode)
        else:
            number = rounding.unpack(bits, source)
            number = rounding.flush(number, source) if flushes and source == "f32" else number
            if mode in _TO_WHOLE:
                number = rounding.TO_INTEGER[mode[:2]](number)
            if source != result:
                number = rounding.narrow(number.astype(np.float64), rounds_to, mode.removesuffix("i"))
        for finish in last:
            number = finish(number)
        if mode == "rna":  # even a NaN just loses its low bits
            return np.where(np.isnan(bits), bits, number).view(np.uint32) >> 13 << 13
        return rounding.pack(number, result)

    return convert


def _pack(form: Form) -> Run:
    form.need("sat")
    field = form.need("u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2")
    bits, source = int(field[1:]), form.need("s32")
    low = -(1 << bits - 1) if field[0] == "s" else 0

    def pack(a: Array, b: Array, rest: Array | None = None) -> Array:
        first, second = (np.clip(x, low, low + (1 << bits) - 1).view(np.uint32) & (1 << bits) - 1 for x in (a, b))
        both = first << bits | second
        return both if rest is None else rest << 2 * bits | both

    return form.compute(pack, "u32", source, source, *["b32"] * form.flag("b32"))


HANDLERS: dict[str, Callable[[Form], Run]] = {"cvt": _cvt}
