"""What a caller gives as host data, and cutting it into blocks that a copy can take."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire._array.layout import is_native, native

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK_BYTES = 8 << 20


def host_array(data: Any, name: str) -> NDArray[Any]:
    if hasattr(data, "__cuda_array_interface__"):
        raise TypeError(f"{name} is a {type(data).__name__} on a device already; a kernel takes it as it is")
    if "numpy.ma" in sys.modules and isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and the mask would be lost: call filled()")
    return np.asarray(data)


def narrowed(numbers: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python numbers have no width of their own, so they take the array's if their kind and value allow."""
    rank = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    if rank.get(numbers.dtype.kind, 9) > rank.get(dtype.kind, -1):
        return numbers
    with np.errstate(over="ignore"):
        narrow = numbers.astype(dtype)
    if np.any(narrow != numbers if dtype.kind in "iu" else np.isinf(narrow) != np.isinf(numbers)):
        raise OverflowError(f"source has a value that is out of range for {dtype}")
    return narrow


def plain_blocks(array: NDArray[Any], upward: bool) -> Iterator[NDArray[Any]]:
    """The array in C order, as contiguous blocks in native byte order: to read if `upward`, and else to fill."""
    if array.flags.c_contiguous and is_native(array.dtype):
        yield array
        return
    scratch = np.empty(min(array.size, max(BLOCK_BYTES // array.itemsize, 1)), native(array.dtype))
    for part in _parts(array, scratch.size):
        block = scratch[: part.size].reshape(part.shape)
        if upward:
            block[...] = part
        yield block
        if not upward:
            part[...] = block


def _parts(array: NDArray[Any], most: int) -> Iterator[NDArray[Any]]:
    """Views of at most so many elements."""
    if array.size <= most:
        yield array
    elif rows := most // (array.size // len(array)):
        for start in range(0, len(array), rows):
            yield array[start : start + rows]
    else:
        for row in array:
            yield from _parts(row, most)
