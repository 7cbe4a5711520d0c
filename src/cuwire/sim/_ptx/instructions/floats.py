"""Floating-point arithmetic. The approximate instructions give the correctly rounded value, or nearly."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cuwire.sim._ptx.instructions import rounding
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.values import FLOATS, RAW, Array, join, split

Function = Callable[..., Array]

_NATIVE: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
_ROUNDED: dict[str, tuple[int, Function]] = {
    "add": (2, rounding.add),
    "sub": (2, lambda a, b, **how: rounding.add(a, -b, **how)),
    "mul": (2, rounding.multiply),
    "fma": (3, rounding.fma),
    "mad": (3, rounding.fma),
    "div": (2, rounding.divide),
    "rcp": (1, lambda a, **how: rounding.divide(np.ones(1, a.dtype), a, **how)),
    "sqrt": (1, rounding.sqrt),
}
_APPROXIMATE: dict[str, Function] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


def by_halves(function: Function) -> Function:
    """Applies a function to the low halves of its operands, and to the high ones."""
    return lambda *pairs: join(*(function(*halves) for halves in zip(*(split(pair, 2) for pair in pairs), strict=True)))


def finishers(form: Form) -> list[Function]:
    """What .sat and .relu do to a result."""
    found: list[Function] = [rounding.saturate] * form.flag("sat")
    return found + [lambda x: np.where(x <= 0, 0, x)] * form.flag("relu")


def _on_numbers(form: Form, function: Function, type_: str, count: int) -> Run:
    """Makes an instruction of a function of numbers, whose results are already rounded to the type."""
    scalar, flushes, last = type_.removesuffix("x2"), form.flag("ftz"), finishers(form)
    if scalar in ("f32", "f64") and not flushes and not last:
        return form.compute(function, type_, *[type_] * count)

    def on_bits(*operands: Array) -> Array:
        numbers = [rounding.unpack(operand, scalar) for operand in operands]
        if flushes:
            result = rounding.flush(function(*(rounding.flush(number, scalar) for number in numbers)), scalar)
        else:
            result = function(*numbers)
        for finish in last:
            result = finish(result)
        return rounding.pack(result, scalar)

    return form.compute(on_bits if scalar == type_ else by_halves(on_bits), type_, *[type_] * count)


def _arithmetic(form: Form) -> Run:
    if "approx" in form.modifiers and form.opcode in _APPROXIMATE:
        return _approximate(form)
    rough = ("approx", "full") if form.opcode == "div" else ()
    type_, mode = form.need(*FLOATS), form.choice(*rounding.MODES, *rough) or "rn"
    scalar, (count, rounded) = type_.removesuffix("x2"), _ROUNDED[form.opcode]
    if mode in rough:
        return _on_numbers(form, _divide_roughly if mode == "approx" else np.divide, type_, count)
    is_native = mode == "rn" and type_ in ("f32", "f64") and form.opcode in _NATIVE
    function = _NATIVE[form.opcode] if is_native else partial(rounded, type_=scalar, mode=mode)
    if "ftz" not in form.modifiers or f"{scalar}.ftz" not in rounding.FORMATS:
        return _on_numbers(form, function, type_, count)

    def without_denormals(*numbers: Array) -> Array:
        result = function(*numbers)
        is_on_edge = (np.abs(result) == rounding.FORMATS[scalar].tiny).any()
        return rounded(*numbers, type_=f"{scalar}.ftz", mode=mode) if is_on_edge else result

    return _on_numbers(form, without_denormals, type_, count)


def _divide_roughly(a: Array, b: Array) -> Array:
    """A GPU multiplies by the reciprocal, which is 0 for the largest divisors."""
    return np.where(np.abs(b) > 2.0**126, a * np.copysign(0, b), a / b)


def _approximate(form: Form) -> Run:
    form.need("approx")
    type_, exact = form.need(*FLOATS), _APPROXIMATE[form.opcode]
    scalar = type_.removesuffix("x2")
    if type_ == "f64" and "ftz" in form.modifiers:  # these work on the upper word alone
        return _on_numbers(form, lambda x: _upper_word(exact(_upper_word(x))), type_, 1)
    return _on_numbers(form, lambda x: rounding.narrow(exact(x.astype(np.float64)), scalar, "rn"), type_, 1)


def _upper_word(x: Array) -> Array:
    return (x.view(np.uint64) >> 32 << 32).view(np.float64)


def _sign(form: Form) -> Run:
    return _on_numbers(form, np.abs if form.opcode == "abs" else np.negative, form.need(*FLOATS), 1)


def _extreme(form: Form) -> Run:
    is_min, keeps_nan = form.opcode == "min", form.flag("NaN")
    choose: np.ufunc = (np.minimum if is_min else np.maximum) if keeps_nan else (np.fmin if is_min else np.fmax)

    def extreme(a: Array, b: Array) -> Array:
        raw_a, raw_b = a.view(RAW[a.itemsize]), b.view(RAW[a.itemsize])
        if_equal = (raw_a | raw_b if is_min else raw_a & raw_b).view(a.dtype)  # -0 counts as less than +0
        chosen = choose(a, b)
        if not keeps_nan:  # fmin lets a signalling NaN through
            chosen = np.where(np.isnan(a), b, np.where(np.isnan(b), a, chosen))
        return np.where(a == b, if_equal, chosen)

    return _on_numbers(form, extreme, form.need(*FLOATS), 2)


def _copysign(form: Form) -> Run:
    return _on_numbers(form, lambda sign, size: np.copysign(size, sign), form.need("f32", "f64"), 2)


def _testp(form: Form) -> Run:
    type_ = form.need("f32", "f64")
    tiny = rounding.FORMATS[type_].tiny
    tests: dict[str, Function] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda x: ~np.isnan(x),
        "notanumber": np.isnan,
        "normal": lambda x: np.isfinite(x) & ((np.abs(x) >= tiny) | (x == 0)),
        "subnormal": lambda x: (np.abs(x) < tiny) & (x != 0),
    }
    return form.compute(tests[form.need(*tests)], "pred", type_)


HANDLERS: dict[str, Callable[[Form], Run]] = {
    **dict.fromkeys(_APPROXIMATE, _approximate),
    **dict.fromkeys(_ROUNDED, _arithmetic),
    "abs": _sign,
    "neg": _sign,
    "min": _extreme,
    "max": _extreme,
    "copysign": _copysign,
    "testp": _testp,
}
