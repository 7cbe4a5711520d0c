"""Combines what the driver, mangled names and PTX say into one type for each of a kernel's parameters."""

from __future__ import annotations

from typing import NamedTuple

from cuwire._images.demangle import Node, demangle
from cuwire._patterns import pattern
from cuwire.core._interop import elements as e


class CType(NamedTuple):
    """A parameter's type, as far as it is known.

    The kinds are int, bool, float, bfloat, complex, vector, pointer and struct; "named" for a struct or an enum, we
    can't tell which; and "unknown" where there is only a size.
    """

    kind: str
    name: str
    size: int = 0  # 0 until the driver has said
    signed: bool | None = None  # None takes both ranges
    lane: CType | None = None  # of a vector or a complex number
    elements: tuple[int, ...] = ()  # the element types that an array of these may have; none means any
    alignment: int = 1
    target: CType | None = None  # of a pointer
    writes: bool = False  # a pointer to something that is not const


class Parameter(NamedTuple):
    offset: int
    type: CType


def _integer(name: str, size: int, signed: bool | None) -> CType:
    families = (e.INT, e.UINT) if signed is None else (e.INT if signed else e.UINT,)
    elements = tuple(family | 8 * size for family in families) if size <= 8 else ()
    return CType("int", name, size, signed, elements=elements, alignment=size)


def _real(kind: str, name: str, size: int) -> CType:
    return CType(kind, name, size, elements=((e.BFLOAT if kind == "bfloat" else e.FLOAT) | 8 * size,), alignment=size)


_WIDTHS = {"short": 2, "int": 4, "long": 8, "long long": 8, "__int128": 16}
SCALARS = {
    type_.name: type_
    for type_ in (
        *(_integer(name, size, True) for name, size in _WIDTHS.items()),
        *(_integer(f"unsigned {name}", size, False) for name, size in _WIDTHS.items()),
        *(_integer(f"char{bits}_t", bits // 8, False) for bits in (8, 16, 32)),
        _integer("char", 1, None),
        _integer("signed char", 1, True),
        _integer("unsigned char", 1, False),
        _integer("wchar_t", 4, None),
        CType("bool", "bool", 1, elements=(e.BOOL | 8,)),
        _real("float", "float", 4),
        _real("float", "double", 8),
        *(_real("float", name, 2) for name in ("__half", "_Float16")),
        *(_real("bfloat", name, 2) for name in ("__nv_bfloat16", "__bf16")),
        CType("struct", "__nv_fp8_e4m3", 1, elements=(e.FLOAT8_E4M3,)),
        CType("struct", "__nv_fp8_e5m2", 1, elements=(e.FLOAT8_E5M2,)),
        CType("struct", "__nv_fp8_e8m0", 1, elements=(e.FLOAT8_E8M0,)),
    )
}
_VECTOR = pattern(r"(u?)(char|short|int|long|longlong|float|double|__half|__nv_bfloat16)([1-4])(?:_(16|32)a)?")
ANY_POINTER = CType("pointer", "a pointer", 8, target=CType("unknown", "void"))


def _vector(name: str) -> CType | None:
    found = _VECTOR.fullmatch("uint3" if name == "dim3" else name)
    if found is None:
        return None
    unsigned, base, count, aligned = found.groups()
    base = base.replace("longlong", "long long")
    lane = SCALARS.get(f"unsigned {base}" if unsigned else "signed char" if base == "char" else base)
    if lane is None:
        return None
    size, elements = lane.size * int(count), lane.elements
    if base in ("float", "double") and count == "2":  # cuComplex and cuDoubleComplex
        elements += (e.COMPLEX | 8 * size,)
    alignment = int(aligned) if aligned else lane.size if count == "3" else min(size, 16)
    return CType("vector", name, size, lane=lane, elements=elements, alignment=alignment)


def classify(node: Node) -> CType:
    text = node.text
    while node.kind in ("const", "array"):
        node = node.inner[0]
    if node.kind == "pointer":
        target = node.inner[0]
        while target.kind == "array":
            target = target.inner[0]
        writes = target.kind not in ("const", "function")
        return CType("pointer", text, 8, target=_target(target), writes=writes)
    if known := SCALARS.get(node.text) or _vector(node.text):
        return known
    if node.kind != "name":
        return CType("unknown", text)
    if node.base == "complex" and len(node.inner) == 1 and node.inner[0].text in ("float", "double"):
        lane = SCALARS[node.inner[0].text]
        elements = (e.COMPLEX | 16 * lane.size,)
        return CType("complex", f"complex<{lane.name}>", 2 * lane.size, None, lane, elements, lane.size)
    return CType("named", text)


def _target(node: Node) -> CType:
    """What a pointer points to. A pointer to pointers needs no more than that, however deep it goes."""
    while node.kind in ("const", "array"):
        node = node.inner[0]
    if node.kind == "pointer":
        return CType("pointer", node.text, 8, elements=(e.INT | 64, e.UINT | 64), alignment=8)
    return classify(node)


def _refine(type_: CType, ptx: str, size: int) -> CType:
    """Adds what PTX says, which is float or integer but not the sign, to a type that C++ left open."""
    if type_.kind == "named" and ptx != "unknown":
        return type_._replace(kind="struct" if ptx == "aggregate" else "int", size=size)
    if type_.kind == "unknown" and ptx == "pointer":
        return ANY_POINTER
    if type_.kind == "unknown" and ptx in ("f32", "f64"):
        return SCALARS["float" if ptx == "f32" else "double"]
    if type_.kind == "unknown" and ptx[0] in "us" and ptx != "unknown":
        if size == 8:  # pointers look like this too
            return ANY_POINTER._replace(kind="int", name="a 64-bit integer or a pointer")
        return CType("int", f"a {8 * size}-bit integer", size)
    return type_._replace(size=size, name=type_.name or f"{size} bytes of unknown type")


def _cpp_types(symbol: str, probe: str | None) -> tuple[Node, ...] | None:
    if probe is not None and (found := demangle(probe)) and found.name.inner:
        function = found.name.inner[0]
        function = function.inner[0] if function.kind == "pointer" else function
        if function.kind == "function":
            return function.inner
    found = demangle(symbol)
    return found.params if found else None


def signature(
    symbol: str, layout: list[tuple[int, int]], probe: str | None, ptx: tuple[str, ...] | None
) -> list[Parameter]:
    """`layout` is the driver's (offset, size) for each parameter. Other sources count only if they agree with it."""
    sizes = [size for _, size in layout]
    types = [classify(node) for node in _cpp_types(symbol, probe) or ()]
    if ptx is None or len(ptx) != len(sizes):
        ptx = ("unknown",) * len(sizes)
    # numba-cuda, for one, mangles an array as one parameter and passes seven.
    if len(types) != len(sizes) or any(t.size not in (0, size) for t, size in zip(types, sizes, strict=True)):
        types = [CType("unknown", "")] * len(sizes)
    return [
        Parameter(offset, _refine(type_, declared, size))
        for (offset, size), type_, declared in zip(layout, types, ptx, strict=True)
    ]
