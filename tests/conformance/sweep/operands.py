"""The values that instructions are tried on, as raw bits in uint64. A kind is a PTX type or a key of SPECIAL."""

import itertools
import math
import re
from functools import cache

import numpy as np

from conformance import noise

WARP = 32
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}  # bits of exponent and of mantissa
SPECIAL = {
    "pred": [0, 1],
    "count": [0, 1, 7, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 0xFFFFFFFF],
    "field": [0, 1, 8, 31, 32, 40, 64, 255],
    "lane": [0, 1, 5, 16, 30, 31],
    "step": [0, 1, 2, 7, 32, 0xFFFFFFFF, 0xFFFFFFFE, 0xFFFFFFF9],
    "selector": [0, 1, 2, 3, 0x3210, 0x7654, 0x0123, 0x8888, 0xFEDC, 0x5A1F, 0xFFFF4062],
    "pattern32": [0, 0xFFFFFFFF, 0x80F17F02, 0x13579BDF],
    "pattern64": [0, 2**64 - 1, 0x80F17F02C4A5E697, 0x0123456789ABCDEF],
}


def width(kind):
    """Of the register that holds it: bytes live in 16-bit registers."""
    digits = re.search(r"\d+", kind)
    return max(16, int(digits[0]) * (2 if kind.endswith("x2") else 1)) if digits else 32


def encode(values, kind):
    with np.errstate(all="ignore"):
        if kind == "bf16":
            return encode(values, "f32") >> np.uint64(16)
        size = width(kind) // 8
        return np.asarray(values, np.float64).astype(f"f{size}").view(f"u{size}").astype(np.uint64)


def decode(bits, kind):
    """One row for each element of `bits`, with a column for each packed float. Other kinds stay as they are."""
    scalar = kind.removesuffix("x2")
    if scalar not in FLOATS:
        return bits[:, None]
    size = width(scalar) // 8
    parts = bits.astype(f"u{width(kind) // 8}").view(f"u{size}").reshape(len(bits), -1)
    return (parts.astype(np.uint32) << 16).view(np.float32) if scalar == "bf16" else parts.view(f"f{size}")


def _float_edges(kind, arity):
    """The more operands are crossed, the fewer values each has."""
    exponent, mantissa = FLOATS[kind]
    sign, normal, epsilon = 1 << (exponent + mantissa), 1 << mantissa, 2.0**-mantissa
    infinity, one = sign - normal, int(encode([1], kind)[0])
    edges = [0, sign, one, sign | one, one + 1, infinity, sign | infinity, sign - 1, infinity - 1, 1, sign | normal]
    if arity <= 2:
        edges += [sign | 1, normal - 1, normal, normal + 1, sign | (infinity - 1), one - 1, infinity + 1]
        edges += encode([2, 0.5, -1.5, 3, epsilon / 2, -epsilon / 4, 1 / 3], kind).tolist()
    if arity == 1:
        halves = [0.5, 1.5, 2.5, 3.5, 127.5, 255.5, 32767.5, 65535.5, 2**31 - 0.5, 2**32 - 0.5]
        limits = [2.0**power for power in (2, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64)]
        ties = [1 + odd * 2.0**-bit for bit in (8, 11, 24) for odd in (1, 3)]  # of bf16, of f16 and tf32, of f32
        ends = [65504, 65520, 2.0**128 - 2.0**119, 2.0**128 - 2.0**103, 2.0**-126 - 2.0**-150, 3 * 2.0**-25]
        tiny = [2.0**-power for power in (14, 24, 25, 126, 133, 134, 149, 150)]
        marks = [mark for mark in encode(halves + limits + ties + ends + tiny, kind).tolist() if 0 < mark < infinity]
        edges += [negative | (mark + step) for mark in marks for step in (-1, 0, 1) for negative in (0, sign)]
    return edges


def _integer_edges(kind, arity):
    size = width(kind)
    top = 1 << (size - 1)
    edges = [0, 1, -1, 2, top, top - 1, -7, 0x80F17F02C4A5E697 >> (64 - size)]
    if arity <= 2:
        edges += [3, -2, 10, top + 1, 1 << (size // 2), (1 << (size // 2)) - 1, 0x7FFFFF, 0x800000]
    if arity == 1:
        powers = [power for power in (4, 7, 8, 11, 15, 16, 24, 31, 32, 53, 62) if power < size]
        edges += [sign * ((1 << power) + step) for power in powers for step in (-1, 0, 1, 3) for sign in (1, -1)]
        edges += [65519, 65520, (1 << 60) + (1 << 36) + 1]  # the last rounds wrongly to f32 by way of f64
    return [edge % (1 << size) for edge in edges]


def _edges(kind, arity):
    if kind in SPECIAL:
        return SPECIAL[kind]
    return list(dict.fromkeys((_float_edges if kind in FLOATS else _integer_edges)(kind, arity)))


def _random(kind, count, seed):
    if kind in SPECIAL and not kind.startswith("pattern"):
        return np.array(SPECIAL[kind], np.uint64)[noise.integers(count, 0, len(SPECIAL[kind]), seed)]
    values = noise.bits(count, seed) >> np.uint64(64 - width(kind))
    # Most are of everyday size, since floats with random exponents hardly interact, and quotients would be 0 or 1.
    if kind in FLOATS:
        return np.where(np.arange(count) % 4 == 0, values, encode(noise.reals(count, -4, 4, seed), kind))
    shifts = noise.integers(count, -width(kind), width(kind), (seed, "shift")).clip(0)
    return values >> shifts.astype(np.uint64)


def _hard_triples(kind):
    """Where a fused multiply-add differs from a product and a sum, and from rounding twice."""
    a, b = (encode(noise.reals(48, -4, 4, (kind, name)), kind) for name in "ab")
    product = decode(a, kind)[:, 0].astype(np.float64) * decode(b, kind)[:, 0].astype(np.float64)
    cancelling = np.stack([a, b, encode(-product, kind) + np.arange(48, dtype=np.uint64) % np.uint64(3)], axis=1)
    exponent, mantissa = FLOATS[kind]
    digits, highest = mantissa + 1, 2 ** (exponent - 1) - 1
    x, y = 1 + 2.0 ** -(digits // 2), 1 + 2.0 ** -(digits - digits // 2)  # their product is a tie
    small, large = 2.0 ** (1 - highest), 2.0**highest
    rows = [(sign * x, y, c) for sign in (1, -1) for c in (0, small, -small)]
    rows += [(x * small, y / scale, c) for scale in (2, 8, 2.0**digits) for c in (0, small, -small)]
    rows += [(x * large, 2 * y, -large), (x * large, -2 * y, 1.5 * large), (x * large, y * small, -2)]
    return np.concatenate([cancelling, encode(rows, kind)])


@cache
def crossed(kinds):
    """A row for each thread: every combination of edge values, then random ones up to a whole number of warps."""
    if any(kind.endswith("x2") for kind in kinds):
        halves = crossed(tuple(kind.removesuffix("x2") for kind in kinds))
        packed = halves | (np.roll(halves, 37, axis=0) << np.uint64(16))
        return np.where([kind.endswith("x2") for kind in kinds], packed, halves)
    arity = sum(kind != "pred" for kind in kinds)
    rows = np.array(list(itertools.product(*(_edges(kind, arity) for kind in kinds))), np.uint64)
    if len(kinds) == 3 and len(set(kinds)) == 1 and kinds[0] in FLOATS:
        rows = np.concatenate([rows, _hard_triples(kinds[0])])
    count = 2 * WARP + -len(rows) % WARP
    return np.concatenate([rows, np.stack([_random(kind, count, (kind, at)) for at, kind in enumerate(kinds)], axis=1)])


@cache
def angles():
    """The hardware's sine and cosine promise their accuracy within one turn of zero only."""
    edges = [0.0, -0.0, 1e-40, -1e-40, 1e-20, math.inf, -math.inf, math.nan, *(math.pi * k / 4 for k in range(-8, 9))]
    return encode([*edges, *noise.reals(4 * WARP - len(edges), -2 * math.pi, 2 * math.pi, "angles")], "f32")[:, None]


def every_byte():
    """Each value of both halves of a pair of 8-bit floats."""
    values = np.arange(256, dtype=np.uint64)
    return (values | np.roll(values, 37) << np.uint64(8))[:, None]


@cache
def near_bytes(kind):
    """Pairs of floats at, beside and halfway between the values of both 8-bit formats."""
    values = np.ldexp(np.arange(16, 32) / 16, np.array([[-18, -17, -16, -15, -14, -10, -9, -8, -7, -6, 0, 8, 9, 15]]).T)
    scalar = kind.removesuffix("x2")
    exact = encode([*values.ravel(), 0, math.inf, math.nan], scalar)
    low = np.concatenate([exact, exact[:-3] + np.uint64(1), exact[:-3] - np.uint64(1)])
    low = np.resize(low, len(low) + -len(low) % WARP)
    high = np.roll(low, 37) | np.uint64(1 << (width(scalar) - 1))
    return (low | high << np.uint64(16))[:, None] if kind == "f16x2" else np.stack([low, high], axis=1)
