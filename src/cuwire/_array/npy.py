"""The header of a .npy file."""

from __future__ import annotations

import io
import re
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as numpy_format

MAGIC = b"\x93NUMPY"
VERSIONS = {b"\1\0": (2, "latin-1"), b"\2\0": (4, "latin-1"), b"\3\0": (4, "utf-8")}  # the length's width, the encoding
MAX_HEADER = 1 << 18  # parsing a longer one could take any time
MAX_DIMENSIONS = 64  # NumPy's
ALIGNMENT = 64
SHOWN = 300  # characters of a damaged header
DIVIDED_UNIT = rb"(?:[Mm]8|datetime64|timedelta64)\[[^][/]*/"  # NumPy writes none, and a divisor of 0 kills the process


def is_named_so(path: str) -> bool:
    return path.lower().endswith(".npy")


def read_header(file: BinaryIO, path: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is Fortran's, and the dtype. The file is left where the data starts."""

    def take(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise ValueError(f"{path!r} is too short: it ends within its .npy header")
        return data

    if not MAGIC.startswith(file.read(len(MAGIC))):
        raise ValueError(f"{path!r} is not a .npy file: it doesn't start as one. To read its bytes, give an offset")
    if (version := take(2)) not in VERSIONS:
        raise ValueError(f"{path!r} has version {version[0]}.{version[1]} of the .npy format, and 1.0 to 3.0 are known")
    width, encoding = VERSIONS[version]
    if (length := int.from_bytes(take(width), "little")) > MAX_HEADER:
        raise ValueError(f"{path!r} has a damaged .npy header: it claims to be {length:,} bytes long")
    if re.search(DIVIDED_UNIT, header := take(length)):
        raise ValueError(f"{path!r} has a damaged .npy header: a unit of time has a divisor")
    try:
        # NumPy has no public reader for version 3. With its text escaped, any header is one of version 2.
        text = header.decode(encoding).encode("ascii", "backslashreplace")
        stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
        shape, is_fortran, dtype = numpy_format.read_array_header_2_0(stream, max_header_size=len(text))
    except (ValueError, TypeError, IndexError, SyntaxError, TokenError, RecursionError, MemoryError) as error:
        raise ValueError(f"{path!r} has a damaged .npy header: {error!s:.{SHOWN}}") from None
    if len(shape) > MAX_DIMENSIONS or any(type(length) is not int or not 0 <= length < 1 << 63 for length in shape):
        raise ValueError(f"{path!r} has a damaged .npy header: its shape is impossible, in {header[:SHOWN]!r}")
    return shape, is_fortran, dtype


def make_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    try:
        described = numpy_format.dtype_to_descr(dtype)
        is_kept = numpy_format.descr_to_dtype(described) == dtype
    except (TypeError, ValueError):
        is_kept = False
    if not is_kept:
        raise TypeError(f"a .npy file can't record the dtype {dtype}: write a raw file, by giving it another suffix")
    text = ascii({"descr": described, "fortran_order": False, "shape": shape}).encode()
    version = b"\1\0" if len(text) + ALIGNMENT < 1 << 16 else b"\2\0"
    width = VERSIONS[version][0]
    text += b" " * (-(len(MAGIC) + len(version) + width + len(text) + 1) % ALIGNMENT) + b"\n"
    return MAGIC + version + len(text).to_bytes(width, "little") + text
