"""What a caller gives as host data, and cutting it into blocks that a copy can take."""

from __future__ import annotations

import cmath
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire._array.layout import is_native, native
from cuwire.core._interop.elements import has_gaps
from cuwire.core._interop.foreign import is_from

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK_BYTES = 8 << 20


def host_array(data: Any, name: str) -> NDArray[Any]:
    is_tensor = is_from(type(data), "torch", "Tensor")
    if data.is_cuda if is_tensor else hasattr(data, "__cuda_array_interface__"):
        raise TypeError(f"{name} is a {type(data).__name__} on a device already; a kernel takes it as it is")
    if "numpy.ma" in sys.modules and isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and the mask would be lost: call filled()")
    return _of_tensor(data) if is_tensor else np.asarray(data)


def _of_tensor(tensor: Any) -> NDArray[Any]:
    """PyTorch gives NumPy no tensor that needs a gradient, has work pending, or has a dtype of ml_dtypes."""
    tensor, name = tensor.detach().resolve_conj().resolve_neg(), str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor)
    import ml_dtypes

    bits = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))
    array: NDArray[Any] = np.asarray(bits).view(getattr(ml_dtypes, name))
    return array


def one_element(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As NumPy would store it, with any padding zeroed; but a number is checked."""
    element = np.zeros((), dtype)
    if dtype.names and isinstance(value, tuple) and len(value) == len(dtype.names):
        for name, part in zip(dtype.names, value, strict=True):
            element[name] = part if dtype[name].shape else one_element(part, dtype[name])
    elif dtype.names or dtype.kind in "SUmM" or dtype.name.startswith("void"):
        element[()] = value
    else:
        _store_number(value, element)
    return element


def _store_number(value: Any, element: NDArray[Any]) -> None:
    given, dtype = host_array(value, "the value"), element.dtype
    number = None if given.ndim else given.item()
    if not isinstance(number, int | float | complex) or (isinstance(number, complex) and dtype.kind != "c"):
        raise TypeError(f"an array of {dtype} is filled with one such number, got {value!r:.80}")
    is_whole = dtype.kind in "iub"
    if is_whole and isinstance(number, float) and not number.is_integer():
        raise TypeError(f"{dtype} can't hold {number}")
    with np.errstate(all="ignore"), suppress(OverflowError):
        element[()] = number
        if element.item() == number if is_whole else cmath.isfinite(element.item()) == cmath.isfinite(number):
            return
    raise OverflowError(f"{dtype} can't hold {number}")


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
    if array.flags.c_contiguous and is_native(array.dtype) and (upward or not has_gaps(array.dtype)):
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
