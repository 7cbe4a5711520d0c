"""Element types as one number: DLPack's type code times 256, plus the bits."""

from functools import cache
from itertools import count
from typing import Any

INT, UINT, FLOAT, OPAQUE, BFLOAT, COMPLEX, BOOL = (code << 8 for code in range(7))
FLOAT8_E4M3, FLOAT8_E5M2, FLOAT8_E8M0 = (code << 8 | 8 for code in (10, 12, 14))

FAMILIES = {INT: "int", UINT: "uint", FLOAT: "float", BFLOAT: "bfloat", COMPLEX: "complex"}
NAMES = {
    BOOL | 8: "bool",
    BFLOAT | 16: "bfloat16",
    FLOAT8_E4M3: "float8_e4m3fn",
    FLOAT8_E5M2: "float8_e5m2",
    FLOAT8_E8M0: "float8_e8m0fnu",
}
KINDS = {"i": INT, "u": UINT, "f": FLOAT, "c": COMPLEX, "b": BOOL}


def name_of(element: int) -> str:
    if element in NUMBERED:
        return str(NUMBERED[element])
    family = FAMILIES.get(element & ~255)
    return NAMES.get(element) or (f"{family}{element & 255}" if family else "records or another opaque type")


class _OfDtype(dict[Any, int]):
    def __missing__(self, dtype: Any) -> int:
        element = next((element for element, name in NAMES.items() if name == dtype.name), OPAQUE)
        # A third-party float has NumPy's kind but not its format; so has a long double.
        is_standard = dtype.char in "?bhilqpBHILQPefdFD" and dtype.isnative
        if element == OPAQUE and is_standard:
            element = KINDS[dtype.kind] | 8 * dtype.itemsize
        self[dtype] = element
        return element


class _ForLaunch(dict[Any, int]):
    """Each dtype that DLPack lacks gets a number of its own, so that a launch needn't compare fields."""

    def __missing__(self, dtype: Any) -> int:
        element = OF_DTYPE[dtype]
        if element == OPAQUE and (number := next(_numbers)) < NO_ELEMENT:
            element, NUMBERED[number] = number, dtype
        return self.setdefault(dtype, element)


OF_DTYPE, FOR_LAUNCH = _OfDtype(), _ForLaunch()
NUMBERED: dict[int, Any] = {}
NO_ELEMENT = 0xFFFF
_numbers = count(0x8000)


@cache
def dtype_of(element: int) -> Any:
    import numpy as np

    name = name_of(element)
    if element in NAMES and name != "bool":
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    if name not in np.sctypeDict:
        raise NotImplementedError(f"NumPy has no dtype for the view's elements, which are {name}")
    return np.dtype(name)


def filled_ranges(dtype: Any) -> list[range]:
    """The bytes of a record that are in fields. In a view such as table[["x", "y"]], the rest are other columns."""
    record, merged = dtype.base, [range(0)]
    if record.names is None:
        return [range(dtype.itemsize)]
    inner = [
        range(record.fields[name][1] + each.start, record.fields[name][1] + each.stop)
        for name in record.names
        for each in filled_ranges(record[name])
    ]
    for start in range(0, dtype.itemsize, record.itemsize or 1):
        for each in sorted(inner, key=lambda each: each.start):
            joins = start + each.start <= merged[-1].stop
            first = merged.pop() if joins else range(start + each.start, 0)
            merged.append(range(first.start, max(first.stop, start + each.stop)))
    return [each for each in merged if each]


def has_gaps(dtype: Any) -> bool:
    return filled_ranges(dtype) != [range(dtype.itemsize)]
