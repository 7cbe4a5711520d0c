"""Checks the shape and the dtype that a caller asks for."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

Shape = SupportsIndex | Sequence[SupportsIndex]


def lengths_of(shape: Shape) -> tuple[int, ...]:
    """They may be negative."""
    if type(shape) is int:
        return (shape,)
    lengths = tuple(shape) if isinstance(shape, Sequence) or np.ndim(shape) else (shape,)  # type: ignore[arg-type]
    if any(isinstance(length, bool) or not hasattr(length, "__index__") for length in lengths):
        raise TypeError(f"shape must be an integer or a tuple of them, got {shape!r}")
    return tuple(map(operator.index, lengths))


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether it is in this machine's byte order. NumPy's `isnative` overlooks a field that is an array."""
    return dtype.isnative and (dtype.kind != "V" or dtype == dtype.newbyteorder("="))


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if is_native(dtype) else dtype.newbyteorder("=")


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject or not dtype.itemsize or not is_native(dtype):
        raise TypeError(f"a device can't hold the dtype {dtype}: it needs fixed-size data in native byte order")


def description_of(dtype: np.dtype[Any]) -> list[Any]:
    """For an array interface, which can't have fields that overlap or are out of order."""
    try:
        return dtype.descr
    except ValueError:
        return [("", dtype.str)]
