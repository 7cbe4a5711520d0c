"""PTX's types, and the arrays that hold values of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A value for each lane or, with a length of 1, the same value for all. Never changed in place once it is in a register.
Array = NDArray[Any]

BITS = ("b8", "b16", "b32", "b64")
UNSIGNED = ("u8", "u16", "u32", "u64")
SIGNED = ("s8", "s16", "s32", "s64")
INTEGERS = UNSIGNED + SIGNED
HALVES = ("f16", "bf16", "f16x2", "bf16x2")
FLOATS = ("f32", "f64", *HALVES)

DTYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(f"uint{name[1:]}") for name in BITS + UNSIGNED},
    **{name: np.dtype(f"int{name[1:]}") for name in SIGNED},
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "pred": np.dtype(np.bool_),
    # These stay raw bits until an instruction computes with them.
    **dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2"), np.dtype(np.uint16)),
    **dict.fromkeys(("f16x2", "bf16x2", "tf32", "u16x2", "s16x2"), np.dtype(np.uint32)),
}
RAW: dict[int, np.dtype[Any]] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def width(type_: str) -> int:
    return 8 * DTYPES[type_].itemsize


def uniform(value: int, type_: str = "u64") -> Array:
    """An integer, wrapped to the type's width, as the value of every lane."""
    dtype = DTYPES[type_]
    return np.array([value % (1 << 8 * dtype.itemsize)], RAW[dtype.itemsize]).view(dtype)


def spread(values: Array, count: int) -> Array:
    return values if len(values) == count else np.repeat(values, count)


def pick(values: Array, positions: Array | None) -> Array:
    return values if positions is None or len(values) == 1 else values.take(positions)


def split(values: Array, parts: int) -> list[Array]:
    """The equal parts of each value, lowest first."""
    columns = np.ascontiguousarray(values).view(RAW[values.itemsize // parts]).reshape(-1, parts)
    return [columns[:, part].copy() for part in range(parts)]


def join(*parts: Array) -> Array:
    size = parts[0].itemsize
    columns = np.empty((max(map(len, parts)), len(parts)), RAW[size])
    for index, part in enumerate(parts):
        columns[:, index] = part.view(RAW[size])
    return columns.view(RAW[size * len(parts)]).reshape(-1)
