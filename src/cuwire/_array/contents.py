"""Which array a file holds, and where."""

from __future__ import annotations

import math
import operator
import os
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, SupportsIndex

import numpy as np

from cuwire._array import npy
from cuwire._array.layout import Shape, check_dtype, lengths_of, native

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Contents(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    is_fortran: bool = False
    is_npy: bool = False


def describe(
    file: BinaryIO, path: str, dtype: DTypeLike | None, shape: Shape | None, offset: SupportsIndex | None
) -> Contents:
    """The last three are what the caller said. With an offset, any file is raw."""
    element, lengths = None if dtype is None else np.dtype(dtype), None if shape is None else lengths_of(shape)
    if lengths and (min(lengths) < -1 or lengths.count(-1) > 1):
        raise ValueError(f"shape can have one length of -1, and no other negative one, got {shape!r}")
    size, start = os.fstat(file.fileno()).st_size, os.pread(file.fileno(), len(npy.MAGIC), 0)
    if offset is None and start.startswith(b"PK\3\4"):
        raise ValueError(
            f"{path!r} is a zip archive, such as a .npz file: give numpy.load()'s arrays to to_device(), "
            "or offset=0 for its bytes"
        )
    if offset is None and (npy.is_named_so(path) or (start == npy.MAGIC and element is None)):
        found = _of_npy(file, path, element, lengths)
    elif element is None:
        reason = "it is not a .npy file" if offset is None else "an offset is given"
        raise TypeError(f"{path!r} is read as raw data, as {reason}, and that needs a dtype")
    elif offset is None and start == npy.MAGIC:
        raise ValueError(f"{path!r} starts as a .npy file: give no dtype to read it as one, or offset=0 for its bytes")
    else:
        found = _of_raw(path, size, element, lengths, _checked_offset(offset, path, size))
    needed, there = math.prod(found.shape) * found.dtype.itemsize, size - found.offset
    if there < needed:
        raise ValueError(
            f"{path!r} is too short: shape {found.shape} of {found.dtype} takes {needed:,} bytes, "
            f"and it has {there:,} from offset {found.offset:,}"
        )
    return found._replace(shape=found.shape + found.dtype.shape, dtype=found.dtype.base)


def _of_npy(file: BinaryIO, path: str, expected: np.dtype[Any] | None, lengths: tuple[int, ...] | None) -> Contents:
    shape, is_fortran, dtype = npy.read_header(file, path)
    if dtype.hasobject:
        raise TypeError(f"{path!r} holds pickled Python objects, which a device can't hold")
    if expected is not None and native(expected) != native(dtype):
        raise TypeError(f"{path!r} has dtype {dtype}, but {expected} was asked for")
    if lengths is not None and (
        len(lengths) != len(shape) or any(asked not in (-1, has) for asked, has in zip(lengths, shape, strict=True))
    ):
        raise ValueError(f"{path!r} has shape {shape}, but {lengths} was asked for")
    return Contents(shape, dtype, file.tell(), is_fortran, is_npy=True)


def _checked_offset(offset: SupportsIndex | None, path: str, size: int) -> int:
    if isinstance(offset, bool) or not (offset is None or hasattr(offset, "__index__")):
        raise TypeError(f"offset must be a number of bytes, got {offset!r}")
    start = 0 if offset is None else operator.index(offset)
    if not 0 <= start <= size:
        raise ValueError(f"offset must be within the {size:,} bytes of {path!r}, got {start:,}")
    return start


def _of_raw(path: str, size: int, dtype: np.dtype[Any], lengths: tuple[int, ...] | None, offset: int) -> Contents:
    check_dtype(native(dtype.base))
    shape = (-1,) if lengths is None else lengths
    if -1 in shape:
        step = -math.prod(shape) * dtype.itemsize
        if not step:
            raise ValueError(f"a length of -1 can't be worked out beside one of 0, in shape {shape}")
        count, over = divmod(size - offset, step)
        if over:
            raise ValueError(
                f"{path!r} has {size - offset:,} bytes from offset {offset:,}, and shape {shape} of {dtype} needs a "
                f"multiple of {step:,}: the file is cut short, or the dtype, the shape or the offset is wrong"
            )
        shape = tuple(count if length == -1 else length for length in shape)
    return Contents(shape, dtype, offset)
