"""Element types as one number: DLPack's type code times 256, plus the bits."""

from functools import cache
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


OF_DTYPE = _OfDtype()


@cache
def dtype_of(element: int) -> Any:
    import numpy as np

    name = name_of(element)
    if element in NAMES and name != "bool":
        try:
            import ml_dtypes  # type: ignore[import-not-found, unused-ignore]
        except ImportError:
            raise NotImplementedError(f"NumPy has no {name}: install ml_dtypes") from None
        return np.dtype(getattr(ml_dtypes, name))
    if name not in np.sctypeDict:
        raise NotImplementedError(f"NumPy has no dtype for the view's elements, which are {name}")
    return np.dtype(name)
