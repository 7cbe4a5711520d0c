"""Correctly rounded arithmetic in each of PTX's formats and modes. NumPy rounds to nearest only, and has no fma.

Numbers are float64 arrays for f64, and float32 arrays for every narrower format.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from cuwire.sim._ptx.values import Array

MODES = ("rn", "rz", "rm", "rp")
TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}


class Format(NamedTuple):
    precision: int
    max_exponent: int
    has_denormals: bool = True

    @property
    def tiny(self) -> float:
        """The smallest normal number."""
        return 2.0 ** (1 - self.max_exponent)

    @property
    def largest(self) -> float:
        return (2 - 2.0 ** (1 - self.precision)) * 2.0**self.max_exponent


FORMATS = {
    "f64": Format(53, 1023),
    "f32": Format(24, 127),
    "tf32": Format(11, 127),
    "f16": Format(11, 15),
    "bf16": Format(8, 127),
    # With .ftz a result is rounded to full precision before it is judged too small.
    "f32.ftz": Format(24, 127, has_denormals=False),
    "f16.ftz": Format(11, 15, has_denormals=False),
}


def unpack(bits: Array, type_: str) -> Array:
    if type_ == "f16":
        return bits.view(np.float16).astype(np.float32)
    return (bits.astype(np.uint32) << 16).view(np.float32) if type_ == "bf16" else bits


def pack(numbers: Array, type_: str) -> Array:
    """The numbers must be ones that the format has."""
    if type_ not in ("f16", "bf16"):
        return numbers
    bits = numbers.astype(np.float16) if type_ == "f16" else (numbers.view(np.uint32) >> 16).astype(np.uint16)
    return np.where(np.isnan(numbers), np.uint16(0x7FFF), bits.view(np.uint16))


def flush(numbers: Array, type_: str) -> Array:
    """Denormals become zeros of their sign."""
    is_tiny = np.abs(numbers) < FORMATS[type_].tiny
    return np.where(is_tiny, numbers * 0, numbers) if is_tiny.any() else numbers


def saturate(numbers: Array) -> Array:
    return np.where(numbers > 0, np.minimum(numbers, 1), 0)


def narrow(exact: Array, type_: str, mode: str) -> Array:
    """Rounds float64 values, which must be exact or rounded to odd."""
    if type_ == "f64":
        return exact
    if type_ == "f32" and mode == "rn":
        return exact.astype(np.float32)
    form = FORMATS[type_]
    exponent = np.frexp(exact)[1]
    last_place = (np.maximum(exponent, 2 - form.max_exponent) if form.has_denormals else exponent) - form.precision
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(exact, -last_place)), last_place)
    if mode in ("rm", "rp"):  # scaling may have lost a value far below the format's range
        is_lost = (rounded == 0) & (exact < 0 if mode == "rm" else exact > 0)
        rounded = np.where(is_lost, np.copysign(np.ldexp(1.0, last_place), exact), rounded)
    if not form.has_denormals:
        rounded = flush(rounded, type_)
    towards_zero: dict[str, Array | bool] = {"rz": True, "rm": exact > 0, "rp": exact < 0}
    stays_finite = np.isfinite(exact) & towards_zero.get(mode, False)
    limit = np.copysign(np.where(stays_finite, form.largest, np.inf), exact)
    return np.where(np.abs(rounded) > form.largest, limit, rounded).astype(np.float32)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The sum, and exactly what rounding it lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    def halves(x: Array) -> tuple[Array, Array]:
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    return product, a_low * b_low - (((product - a_high * b_high) - a_low * b_high) - a_high * b_low)


def to_odd(nearest: Array, error: Array) -> Array:
    """Of the two neighbours of an inexact value, the one whose last bit is set. Rounding that again does no harm."""
    is_even = nearest.view(np.uint64) & 1 == 0
    return np.where(is_even & (np.abs(error) > 0), np.nextafter(nearest, np.copysign(np.inf, error)), nearest)


def direct(nearest: Array, error: Array, mode: str) -> Array:
    """From the nearest float64 and the sign of the exact value's excess over it, to another mode's result."""
    if mode == "rn":
        return nearest
    if mode == "rz":
        return np.where(np.sign(nearest) * np.sign(error) < 0, np.nextafter(nearest, 0), nearest)
    sign = 1 if mode == "rp" else -1
    return np.where(sign * error > 0, np.nextafter(nearest, sign * np.inf), nearest)


def fma(a: Array, b: Array, c: Array, type_: str, mode: str) -> Array:
    if type_ == "f32" and mode == "rn":
        return _fma_f32(a, b, c)
    if mode == "rm":  # by symmetry, which also gives an exact zero its minus sign
        return -fma(-a, b, -c, type_, "rp")
    if type_ == "f64":
        return direct(*_fma_f64(a, b, c), mode)
    return narrow(to_odd(*two_sum(a.astype(np.float64) * b, c.astype(np.float64))), type_, mode)


def multiply(a: Array, b: Array, type_: str, mode: str) -> Array:
    zero = np.array([0.0 if mode == "rm" else -0.0], a.dtype)  # adding this keeps the sign of a zero product
    return fma(a, b, zero, type_, mode)


def add(a: Array, b: Array, type_: str, mode: str) -> Array:
    return fma(a, np.ones(1, a.dtype), b, type_, mode)


def _fma_f32(a: Array, b: Array, c: Array) -> Array:
    """The product is exact in float64. Rounding the sum twice can go wrong only at a tie, or among the denormals."""
    product = np.multiply(a, b, dtype=np.float64)
    total = product + c
    result = total.astype(np.float32)
    is_tie = total.view(np.uint64).astype(np.uint32) << 3 == 1 << 31
    is_tiny = (result.view(np.uint32) << 1) - 1 < 1 << 24
    doubtful = np.flatnonzero(is_tie | is_tiny | ((result == 0) & (total != 0)))
    if len(doubtful):
        product, c = (np.broadcast_to(x, total.shape).take(doubtful) for x in (product, c))
        result[doubtful] = to_odd(*two_sum(product, c.astype(np.float64)))
    return result


def _fma_f64(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """Boldo and Melquiond's emulation, giving the nearest value and its error's sign. It needs room in the exponent."""
    product, product_error = _two_product(a, b)
    total, total_error = two_sum(c, product)
    result, error = two_sum(total, to_odd(*two_sum(total_error, product_error)))
    is_safe = np.isfinite(error) & (np.abs(product) > 2.0**-900)
    if is_safe.all():
        return result, error
    is_product_plain = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    is_plain = is_product_plain | ~np.isfinite(c)
    result = np.where(is_plain, np.where(is_product_plain, total, c), result)
    error = np.where(is_plain, 0.0, error)
    _exactly(lambda x, y, z: x * y + z, (a, b, c), ~(is_safe | is_plain), result, error)
    return result, error


def _exactly(
    function: Callable[..., Fraction], given: tuple[Array, ...], where: Array, result: Array, error: Array
) -> None:
    """Fills in the few lanes that need exact fractions."""
    columns = [np.broadcast_to(operand, where.shape)[where].tolist() for operand in given]
    for lane, *operands in zip(np.flatnonzero(where), *columns, strict=True):
        exact = function(*map(Fraction, operands))
        try:
            nearest = float(exact)
        except OverflowError:
            nearest = math.inf if exact > 0 else -math.inf
        result[lane], error[lane] = nearest, (exact > nearest) - (exact < nearest)


def divide(a: Array, b: Array, type_: str, mode: str) -> Array:
    if type_ != "f64":  # an inexact quotient of two float32s is too far from any float32 for float64 to hide that
        return narrow(a.astype(np.float64) / b, type_, mode)
    result = a / b
    error = np.zeros_like(result)
    _exactly(lambda x, y: x / y, (a, b), np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0), result, error)
    return direct(result, error, mode)


def sqrt(a: Array, type_: str, mode: str) -> Array:
    if type_ != "f64":
        return narrow(np.sqrt(a.astype(np.float64)), type_, mode)
    root = np.sqrt(a)
    residual, error = _fma_f64(-root, root, a)
    return direct(root, np.where(residual == 0, error, residual), mode)
