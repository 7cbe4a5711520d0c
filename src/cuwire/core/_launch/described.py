"""Makes types of what debugging information says. It has only fields, so library types are known by their names."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from cuwire._images.demangle import Node, demangle_type
from cuwire.core._interop import elements
from cuwire.core._launch import c_types
from cuwire.core._launch.c_types import ADDRESS, SCALARS, VOID, CType, Field, leaves

DYNAMIC = 2**64 - 1  # an extent that is given at run time
LAYOUTS = ("layout_right", "layout_left", "layout_stride")
# Structs of CUDA, PyTorch and CUTLASS that keep a small float's bits in an integer.
WRAPPERS = {
    **dict.fromkeys(("__half_raw", "Half", "half_t"), "__half"),
    **dict.fromkeys(("__nv_bfloat16_raw", "BFloat16", "bfloat16_t"), "__nv_bfloat16"),
    **dict.fromkeys(("Float8_e4m3fn", "float_e4m3_t"), "__nv_fp8_e4m3"),
    **dict.fromkeys(("Float8_e5m2", "float_e5m2_t"), "__nv_fp8_e5m2"),
}


def parameter_types(layouts: str, nodes: Sequence[Node]) -> list[CType]:
    """`nodes` are the same types from a mangled name, if it could be read. They have the fuller names."""
    described = json.loads(layouts)
    if len(nodes) != len(described):
        return [type_of(each) for each in described]
    types = map(type_of, described, nodes)
    return [
        type_ if type_.kind in ("complex", "span") or _is_dependent(node) else type_._replace(name=node.text)
        for type_, node in zip(types, nodes, strict=True)
    ]


def _is_dependent(node: Node) -> bool:
    return node.kind == "dependent" or any(map(_is_dependent, node.inner))


def type_of(described: dict[str, Any], node: Node | None = None) -> CType:
    kind, name, size = described["kind"], described["name"], described.get("size", 0)
    if kind == "scalar":
        return SCALARS.get(name) or CType("struct", name, size)
    if kind in ("struct", "enum") and not size:  # it is only declared, or no code looks into it
        return SCALARS.get(name) or c_types.vector(name) or VOID._replace(name=name)
    if kind == "enum":
        return c_types.integer(name, size, None)  # nothing says what its underlying type is
    if kind == "pointer" and "to" in described:
        writes = not described["is_const"] and described["to"]["name"] != "function"
        return c_types.pointer_to(type_of(described["to"]), name, writes)
    if kind == "array":
        lane = type_of(described["of"])
        return c_types.array_of(lane, size // lane.size) if size else lane
    if kind == "struct":
        struct = CType("struct", name, size, fields=_fields(described), is_exact="fields" in described)
        return _number(struct) or _span(struct, node, described.get("symbol")) or struct
    return ADDRESS if kind == "pointer" else VOID


def _fields(described: dict[str, Any]) -> tuple[Field, ...] | None:
    """Without those that hold nothing. One that a derived class hides gets a mark."""
    if "fields" not in described:
        return None
    fields: dict[str, Field] = {}
    for name, bit, inner, width in reversed(described["fields"]):
        type_ = type_of(inner)
        if width:
            is_signed = bool(type_.signed or inner.get("is_signed"))
            type_ = type_._replace(name=f"{type_.name} : {width}", width=width, signed=is_signed, elements=())
        if inner.get("size") and type_.fields != ():
            while name in fields:
                name = f"base::{name}"
            fields[name] = Field(name, bit // 8, type_, bit % 8)
    return tuple(reversed(fields.values()))


def _number(struct: CType) -> CType | None:
    """The name may be a user's too, in a namespace, so the fields must agree."""
    name, parts = struct.name, [leaf.type for leaf in leaves(struct)]
    if (known := c_types.vector(name)) and known.size == struct.size and known.fields:
        return known if [each.elements for each in parts] == [each.type.elements for each in known.fields] else None
    if (
        name.startswith("complex<")
        and len(parts) == 2
        and parts[0] == parts[1]
        and parts[0].name in ("float", "double")
    ):
        return c_types.complex_of(parts[0])
    if len(parts) != 1 or parts[0].kind != "int":
        return None
    if name in SCALARS:
        return SCALARS[name]
    if (known := SCALARS.get(WRAPPERS.get(name, ""))) and known.size == struct.size:
        return known._replace(
            name=name, elements=(*known.elements, elements.UINT | known.bits, elements.INT | known.bits)
        )
    if (several := re.fullmatch(r"(__nv_fp8)x[24](_\w+)", name)) and (known := SCALARS.get(several[1] + several[2])):
        return struct._replace(elements=known.elements)
    return None


def _span(struct: CType, node: Node | None, symbol: str | None) -> CType | None:
    """However the library nests them, its fields are the pointer, then the dynamic extents, then any strides."""
    parts = sorted(_numbers(struct), key=lambda part: part.offset)
    is_of_a_library = all(field.name.rpartition("::")[2].startswith("_") for field in struct.fields or ())
    if not (parts and is_of_a_library and parts[0].type.target and all(each.type.kind == "int" for each in parts[1:])):
        return None
    if found := re.fullmatch(r"span<.*,\s*(\d+)(?:UL)?\s*>", struct.name):
        lengths, order = [found[1]], ""
    else:
        lengths, order = _mdspan_arguments(struct, node, symbol)
        if order not in LAYOUTS:
            return None
    extents = tuple(None if int(length) == DYNAMIC else int(length) for length in lengths)
    if len(parts) != 1 + extents.count(None) + len(extents) * (order == "layout_stride"):
        return None
    element, shown = parts[0].type.name.removesuffix("*"), ["any" if each is None else str(each) for each in extents]
    name = f"mdspan<{element}, [{', '.join(shown)}], {order}>" if order else f"span<{element}, {shown[0]}>"
    return struct._replace(
        kind="span", name=name.replace(", any>", ">"), fields=tuple(parts), extents=extents, order=order
    )


def _numbers(struct: CType) -> Iterator[Field]:
    for leaf in leaves(struct):
        lane = leaf.type.lane if leaf.type.kind == "array" and leaf.type.lane else leaf.type
        yield from (Field("", leaf.offset + at, lane) for at in range(0, leaf.type.size, lane.size))


def _mdspan_arguments(struct: CType, node: Node | None, symbol: str | None) -> tuple[list[str], str]:
    """The extents and the layout. A mangled name has them for sure; the struct's own name may have typedefs."""
    for found in (node, demangle_type(symbol, "mdspan") if symbol else None):
        if found and found.base == "mdspan" and len(found.inner) == 4 and found.inner[1].base == "extents":
            lengths = [each.text for each in found.inner[1].inner[1:]]
            if all(map(str.isdigit, lengths)):
                return lengths, found.inner[2].base
    names = " ".join(_names(struct))
    extents = re.search(r"\bextents<[^<>,]+((?:,\s*\d+UL)*)\s*>", names)
    layout = re.search(r"\blayout_\w+", struct.name)
    return (re.findall(r"\d+", extents[1]), layout[0]) if "mdspan<" in struct.name and extents and layout else ([], "")


def _names(struct: CType) -> Iterator[str]:
    """The innermost first."""
    for field in struct.fields or ():
        yield from _names(field.type)
    yield struct.name
