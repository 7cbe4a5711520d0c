"""Values that an argument must refuse, going by its type in the header, and odd ones that it may take or refuse."""

import ctypes
import mmap
from fractions import Fraction

import numpy as np

from cuwire.bindings import driver, nvml


class Refusal(Exception):
    """What an awkward object raises. It must come through as it is."""


class Raises:
    def __index__(self):
        raise Refusal


class NoInteger:
    def __index__(self):
        return "1"


class BrokenList:
    def __len__(self):
        return 3

    def __iter__(self):
        yield 0
        raise Refusal


class Huge(int):
    def __repr__(self):
        return "a huge int"


class Unmade(driver.CUlaunchConfig):
    """One that __init__ has given no memory."""

    __repr__ = object.__repr__


class Empties:
    """An item that empties the list that it is in."""

    def __init__(self, value, items):
        self.value, self.items = value, items

    def __index__(self):
        self.items.clear()
        return int(self.value)


def _closed():
    with mmap.mmap(-1, 4096) as mapping:
        return mapping


STRIDED = [memoryview(bytearray(1 << 16))[::2], np.zeros((256, 256))[:, ::2]]
READ_ONLY = memoryview(bytes(1 << 16))
NEVER = [object(), 1j, Raises(), NoInteger(), BrokenList(), Huge(10**5000), Huge(-(10**5000)), [object()], [Raises()]]
NEVER += [..., {"x": 1}, _closed(), "\ud800"]
ODD = [None, 0, False, 1.5, float("nan"), Fraction(1, 2), "", "text", "a\0b", "\udcff", b"", b"x", b"a\0b", bytearray()]
ODD += [bytearray(1), [], (), [None], [[]], [0] * 100, ((), ()), ((1,), (None,)), ((READ_ONLY,), (None,)), {}, set()]
ODD += [((1.5,), (ctypes.c_int,)), ((0,), ([],)), range(4), iter(()), READ_ONLY, *STRIDED, np.float32(1), np.uint8(0)]
ODD += [np.zeros(0), np.zeros(()), np.zeros(64, np.uint32), ctypes.c_int(0), ctypes.c_void_p()]
ODD += [driver.CUstream(), driver.CUuuid(), [driver.CUuuid()], Unmade.__new__(Unmade), nvml.FieldValue(0)]
ODD += [driver.CUlaunchConfig(numAttrs=2), nvml.Memory(), nvml.Memory.from_buffer(bytes(nvml.Memory()))]
HUGE_COUNTS = [-1, -(2**31), 2**31, 2**32 - 1, 2**40, 2**61, 2**63 - 1, 2**64 - 1]


def has_floats(value):
    return isinstance(value[0] if type(value) is list else value, float)


def for_type(ctype, shape):
    """Of the wrong type or out of range."""
    if shape == "buffer" or ctype.kind == "text":
        return [1.5, *STRIDED] if shape != "list" else [[1.5]]
    if ctype.kind in ("int", "enum"):
        bits = 8 * ctype.size
        low = -(1 << bits - 1) if ctype.signed or ctype.kind == "enum" else 0
        wrong = [1.0, np.float64(1), "1", low - 1, 1 << bits - (ctype.signed and ctype.kind == "int")]
    else:
        wrong = {"bool": [2, -1, 1.0], "float": ["1", None], "address": [1.5, -1, 2**64]}.get(ctype.kind, [1.5])
    return [[value] * 100 for value in wrong] if shape == "list" else wrong
