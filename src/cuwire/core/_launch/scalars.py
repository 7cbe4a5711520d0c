"""Converts numbers to the bytes of a parameter, by value. Errors say what was wrong but not where."""

import ctypes
import math
import operator
import struct
import sys
from typing import Any

from cuwire.core._interop import elements as e
from cuwire.core._interop.foreign import is_from
from cuwire.core._launch.c_types import CType

Number = int | float | complex
_CTYPES_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer)
_CTYPES_FAMILIES = {"bhilq": e.INT, "BHILQ": e.UINT, "fd": e.FLOAT, "?": e.BOOL}


def is_numpy(cls: type, name: str) -> bool:
    return is_from(cls, "numpy", name)


def element_of_scalar(cls: type) -> int | None:
    """For a NumPy or ctypes scalar type; 0 if it is no element type. None for any other type."""
    if issubclass(cls, _CTYPES_POINTERS):
        return e.UINT | 64
    if issubclass(cls, ctypes._SimpleCData):
        code = getattr(cls, "_type_", "") if getattr(cls, "__ctype_le__", cls) is cls else "big-endian"
        family = next((family for codes, family in _CTYPES_FAMILIES.items() if code in codes), None)
        return 0 if family is None else family | 8 * ctypes.sizeof(cls)
    if is_numpy(cls, "generic") and not is_numpy(cls, "flexible"):
        element = e.OF_DTYPE[sys.modules["numpy"].dtype(cls)]
        return 0 if element == e.OPAQUE else element
    return None


def as_number(value: Any) -> Number | None:
    """The Python number that a scalar of any library stands for."""
    cls = type(value)
    if isinstance(value, _CTYPES_POINTERS):
        return ctypes.cast(value, ctypes.c_void_p).value or 0
    if isinstance(value, ctypes._SimpleCData):
        value = ord(value.value) if isinstance(value.value, bytes | str) else value.value
    elif is_numpy(cls, "ndarray") and value.ndim == 0:
        value = value.item()
    elif is_numpy(cls, "generic") and value.dtype.kind not in "mM":
        value = {"f": float, "c": complex}.get(value.dtype.kind, cls.item)(value)
    elif hasattr(value, "getPtr") and hasattr(value, "__int__"):  # a handle, ours or cuda.bindings'
        value = int(value)
    elif hasattr(value, "__index__") and not hasattr(value, "shape"):  # not an array: reading it would wait for the GPU
        value = operator.index(value)
    return value if isinstance(value, int | float | complex) else None


def is_masked(value: Any) -> bool:
    cls, masked = type(value), sys.modules.get("numpy.ma")
    return is_from(cls, "numpy.ma", "MaskedArray") and bool(masked and masked.flatten_mask(value.mask).any())


def integer_range(type_: CType) -> tuple[int, int]:
    bits = type_.bits
    if type_.kind in ("bool", "pointer"):
        return 0, 1 if type_.kind == "bool" else (1 << bits) - 1
    return 0 if type_.signed is False else -(1 << bits - 1), (1 << bits - bool(type_.signed)) - 1


def pack_number(type_: CType, number: Number) -> bytes:
    if type_.kind in ("int", "bool", "pointer"):
        if not isinstance(number, int) or (type_.kind == "pointer" and isinstance(number, bool)):
            raise TypeError("expected an address or an array" if type_.kind == "pointer" else "expected an integer")
        low, high = integer_range(type_)
        if not low <= number <= high:
            raise OverflowError(f"expected a value from {low} to {high}")
        return number.to_bytes(type_.size, "little", signed=number < 0)
    if type_.lane is not None:
        return pack_number(type_.lane, number.real) + pack_number(type_.lane, number.imag)
    if isinstance(number, complex):
        raise TypeError("expected a real number")
    try:
        if type_.kind == "fp8":
            return _float8(float(number), type_.elements[0])
        if type_.kind == "bfloat":
            return _bfloat16(float(number))
        return struct.pack({2: "<e", 4: "<f", 8: "<d"}[type_.size], float(number))
    except OverflowError:
        raise OverflowError("the value is too large for the type") from None


def _bfloat16(number: float) -> bytes:
    """Rounds once, to nearest even. Going through float would round twice."""
    if math.isfinite(number):
        step = math.ldexp(1.0, max(math.frexp(number)[1], -125) - 8)
        number = math.copysign(round(number / step) * step, number)
    return struct.pack("<f", number)[2:]


def _float8(number: float, element: int) -> bytes:
    rounded = e.dtype_of(element).type(number)
    if element == e.FLOAT8_E8M0 and float(rounded) != number:
        raise TypeError("expected a power of two from 2**-127 to 2**127")
    if (math.isnan(rounded), math.isinf(rounded)) != (math.isnan(number), math.isinf(number)):
        raise OverflowError
    return bytes(rounded.tobytes())


def guess_type(number: Number, size: int) -> CType:
    """Where only the size is known, a number keeps its kind and takes that width."""
    if isinstance(number, int):
        return CType("int", "", size)
    if isinstance(number, float) and size in (2, 4, 8):
        return CType("float", "", size)
    if isinstance(number, complex) and size in (8, 16):
        return CType("complex", "", size, lane=CType("float", "", size // 2))
    raise TypeError(f"no {type(number).__name__} has {size} bytes")
