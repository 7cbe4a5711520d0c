"""Combines what the driver, mangled names, debugging information and PTX say into one type for each parameter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from cuwire._images.demangle import Node, demangle
from cuwire.core._launch.c_types import ADDRESS, SCALARS, VOID, CType, complex_of, integer, pointer_to, vector

UNKNOWN = CType("unknown", "", is_exact=False)
ANY_POINTER = pointer_to(UNKNOWN, "a pointer", False)


class Parameter(NamedTuple):
    offset: int
    type: CType


def classify(node: Node) -> CType:
    text = node.text
    while node.kind in ("const", "array"):
        node = node.inner[0]
    if node.kind == "pointer":
        target = node.inner[0]
        while target.kind == "array":
            target = target.inner[0]
        return pointer_to(_target(target), text, target.kind not in ("const", "function"))
    if known := SCALARS.get(node.text) or vector(node.text):
        return known
    if node.kind != "name":
        return UNKNOWN._replace(name=text)
    if node.base == "complex" and len(node.inner) == 1 and node.inner[0].text in ("float", "double"):
        return complex_of(SCALARS[node.inner[0].text])
    return CType("named", text, is_exact=False)


def _target(node: Node) -> CType:
    while node.kind in ("const", "array"):
        node = node.inner[0]
    if node.kind == "pointer":
        return ADDRESS._replace(name=node.text)
    return VOID if node.kind == "function" or node.text == "void" else classify(node)


def _refine(type_: CType, ptx: str, size: int) -> CType:
    """Adds what PTX says, which is float or integer but not the sign, to a type that C++ left open."""
    if type_.kind == "named" and ptx != "unknown":
        return type_._replace(kind="struct", size=size) if ptx == "aggregate" else integer(type_.name, size, None)
    if type_.kind == "unknown" and ptx == "pointer":
        return ANY_POINTER
    if type_.kind == "unknown" and ptx in ("f32", "f64"):
        return SCALARS["float" if ptx == "f32" else "double"]
    if type_.kind == "unknown" and ptx[0] in "us" and ptx != "unknown":
        if size == 8:  # pointers look like this too
            return ANY_POINTER._replace(kind="int", name="a 64-bit integer or a pointer")
        return CType("int", f"a {8 * size}-bit integer", size, is_exact=False)
    return type_._replace(size=size, name=type_.name or f"{size} bytes of unknown type")


def mangled_types(symbol: str, probe: str | None) -> tuple[Node, ...] | None:
    if probe is not None and (found := demangle(probe)) and found.name.inner:
        function = found.name.inner[0]
        function = function.inner[0] if function.kind == "pointer" else function
        if function.kind == "function":
            return function.inner
    found = demangle(symbol)
    return found.params if found else None


def needs_layouts(symbol: str, probe: str | None) -> bool:
    nodes = mangled_types(symbol, probe)
    return nodes is None or not all(classify(node).is_exact for node in nodes)


def _candidates(symbol: str, probe: str | None, layouts: str | None) -> Iterator[list[CType]]:
    """The fullest first."""
    nodes = mangled_types(symbol, probe)
    if layouts is not None:
        from cuwire.core._launch.described import parameter_types

        with suppress(ValueError, LookupError, TypeError):  # damaged in a user's cache; a launch then warns
            yield parameter_types(layouts, nodes or ())
    if nodes is not None:
        yield [classify(node) for node in nodes]


def type_names(
    symbol: str, probe: str | None = None, ptx: tuple[str, ...] | None = None, layouts: str | None = None
) -> list[str] | None:
    """Of the parameters, as far as the code alone tells."""
    if (types := next(_candidates(symbol, probe, layouts), None)) is not None:
        return [each.name for each in types]
    return None if ptx is None else [{"f32": "float", "f64": "double"}.get(kind, kind) for kind in ptx]


def signature(
    symbol: str,
    places: list[tuple[int, int]],
    probe: str | None = None,
    ptx: tuple[str, ...] | None = None,
    layouts: str | None = None,
) -> list[Parameter]:
    """`places` is the driver's (offset, size) for each parameter. Other sources count only if they agree with it."""
    sizes = [size for _, size in places]

    def agree(types: list[CType]) -> bool:
        return len(types) == len(sizes) and all(t.size in (0, size) for t, size in zip(types, sizes, strict=True))

    types = next(filter(agree, _candidates(symbol, probe, layouts)), [])
    if ptx is None or len(ptx) != len(sizes):
        ptx = ("unknown",) * len(sizes)
    if not agree(types):  # numba-cuda, for one, mangles an array as one parameter and passes seven
        types = [UNKNOWN] * len(sizes)
    return [
        Parameter(offset, _refine(type_, declared, size))
        for (offset, size), type_, declared in zip(places, types, ptx, strict=True)
    ]
