"""The emulated fused multiply-add against exact fractions, on many more values than the GPU's record holds."""

import math
from fractions import Fraction

import numpy as np
import pytest

from cuwire.sim._ptx.instructions import rounding

TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def rounded(exact, type_, mode):
    precision, top = {"f32": (24, 127), "f64": (53, 1023)}[type_]
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 1 - top) - precision + 1)
    value, largest = TO_INTEGER[mode](exact / unit) * unit, (2**precision - 1) * 2 ** (top + 1 - precision)
    if abs(value) <= largest:
        return float(value)
    is_toward_zero = mode == "rz" or mode == ("rm" if exact > 0 else "rp")
    return (float(largest) if is_toward_zero else math.inf) * (1 if exact > 0 else -1)


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize(("type_", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_fma(type_, dtype, mode):
    chance, info, count = np.random.default_rng(5), np.finfo(dtype), 6000

    def numbers(exponents):
        """Mantissas with few bits set, which make ties."""
        bits = sum(chance.choice([-1, 0, 1], count) * 2.0 ** -chance.integers(1, info.nmant + 1, count) for _ in "ab")
        return np.ldexp((1 + bits) * chance.choice([-1, 1], count), exponents).astype(dtype)

    with np.errstate(all="ignore"):
        total = chance.choice([info.minexp - info.nmant, info.minexp, 0, info.maxexp], count)
        first = total // 2 + chance.integers(-20, 20, count)
        a, b = numbers(first), numbers(total - first + chance.integers(-3, 3, count))
        c = numbers(total + chance.choice([-2, -1, 0, 0, 1], count) * (info.nmant + 1) + chance.integers(-1, 2, count))
        c[::5] = -(a * b)[::5]
        c[~np.isfinite(c)] = info.max
        got = rounding.fma(a, b, c, type_, mode)
    exact = [
        Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    ]
    assert got.tolist() == [rounded(value, type_, mode) for value in exact]
