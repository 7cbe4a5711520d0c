"""C++ types, as far as a launch must know them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cuwire._patterns import pattern
from cuwire.core._interop import elements as e


class CType(NamedTuple):
    """The kinds are int, bool, float, bfloat, fp8, complex, pointer, array, vector, struct and span; "named" for a
    struct or an enum, we can't tell which; and "unknown" where there is at most a size.
    """

    kind: str
    name: str
    size: int = 0  # 0 until the driver has said
    signed: bool | None = None  # None takes both ranges
    lane: CType | None = None  # of an array, a vector or a complex number
    elements: tuple[int, ...] = ()  # the element types that are this type
    alignment: int = 1
    target: CType | None = None  # of a pointer
    writes: bool = False  # a pointer to something that is not const
    fields: tuple[Field, ...] | None = None  # None if they are not known. In a union they overlap
    width: int = 0  # of a bit-field
    extents: tuple[int | None, ...] = ()  # of a span; None where one is given at run time
    order: str = ""  # of a span: the layout of an mdspan, as "layout_left", or else nothing
    is_exact: bool = True  # false if the code has lost something that the source said

    @property
    def bits(self) -> int:
        return self.width or 8 * self.size

    @property
    def length(self) -> int:
        return self.size // self.lane.size if self.lane else 0


class Field(NamedTuple):
    name: str
    offset: int
    type: CType
    shift: int = 0  # of a bit-field, within the byte at `offset`

    def overlaps(self, other: Field) -> bool:
        start, others = 8 * self.offset + self.shift, 8 * other.offset + other.shift
        return start < others + other.type.bits and others < start + self.type.bits


def integer(name: str, size: int, signed: bool | None) -> CType:
    families = (e.INT, e.UINT) if signed is None else (e.INT if signed else e.UINT,)
    elements = tuple(family | 8 * size for family in families) if size <= 8 else ()
    return CType("int", name, size, signed, elements=elements, alignment=size)


def real(kind: str, name: str, size: int) -> CType:
    return CType(kind, name, size, elements=((e.BFLOAT if kind == "bfloat" else e.FLOAT) | 8 * size,), alignment=size)


def complex_of(lane: CType) -> CType:
    return CType(
        "complex", f"complex<{lane.name}>", 2 * lane.size, None, lane, (e.COMPLEX | 16 * lane.size,), lane.size
    )


def array_of(lane: CType, length: int) -> CType:
    base, bracket, inner = lane.name.partition("[") if lane.kind == "array" else (lane.name, "", "")
    return CType("array", f"{base}[{length}]{bracket}{inner}", lane.size * length, lane=lane)


def pointer_to(target: CType, name: str, writes: bool) -> CType:
    """An array of arrays is one of their elements, and a pointer to pointers needs no more than that."""
    while target.kind == "array" and target.lane:
        target = target.lane
    if target.kind == "pointer":
        target = ADDRESS._replace(name=target.name)
    return CType("pointer", name, 8, elements=ADDRESS.elements, target=target, writes=writes, is_exact=target.is_exact)


def leaves(type_: CType, path: str = "", offset: int = 0) -> Iterator[Field]:
    """The fields that have none of their own, by their paths. An array counts as one."""
    if type_.fields is None:
        yield Field(path, offset, type_)
    for field in type_.fields or ():
        yield from leaves(field.type, f"{path}.{field.name}" if path else field.name, offset + field.offset)


VOID = CType("unknown", "void")
ADDRESS = CType("pointer", "pointer", 8, elements=(e.INT | 64, e.UINT | 64), alignment=8)
_WIDTHS = {"short": 2, "int": 4, "long": 8, "long long": 8, "__int128": 16}
_FLOAT8 = {"e4m3": e.FLOAT8_E4M3, "e5m2": e.FLOAT8_E5M2, "e8m0": e.FLOAT8_E8M0}
SCALARS = {
    type_.name: type_
    for type_ in (
        *(integer(name, size, True) for name, size in _WIDTHS.items()),
        *(integer(f"unsigned {name}", size, False) for name, size in _WIDTHS.items()),
        *(integer(f"char{bits}_t", bits // 8, False) for bits in (8, 16, 32)),
        integer("char", 1, None),
        integer("signed char", 1, True),
        integer("unsigned char", 1, False),
        integer("wchar_t", 4, None),
        CType("bool", "bool", 1, elements=(e.BOOL | 8,)),
        real("float", "float", 4),
        real("float", "double", 8),
        *(real("float", name, 2) for name in ("__half", "_Float16")),
        *(real("bfloat", name, 2) for name in ("__nv_bfloat16", "__bf16")),
        *(CType("fp8", f"__nv_fp8_{name}", 1, elements=(element,)) for name, element in _FLOAT8.items()),
    )
}
_VECTOR = pattern(r"(u?)(char|short|int|long|longlong|float|double|__half|__nv_bfloat16)([1-4])(?:_(16|32)a)?")


def vector(name: str) -> CType | None:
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
    fields = tuple(Field(axis, index * lane.size, lane) for index, axis in enumerate("xyzw"[: int(count)]))
    return CType("vector", name, size, lane=lane, elements=elements, alignment=alignment, fields=fields)
