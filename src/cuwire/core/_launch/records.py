"""Compares the layout of a C++ type with that of a NumPy dtype, a ctypes type or a struct of the bindings."""

from __future__ import annotations

import ctypes
from functools import reduce
from typing import Any

from cuwire._engine import values
from cuwire._engine.structs import StructType
from cuwire.core._interop import elements as e
from cuwire.core._launch.c_types import ADDRESS, CType, Field, array_of, complex_of, integer, leaves, real
from cuwire.core._launch.scalars import element_of_scalar

MAX_SHOWN = 24  # fields

# A type's pattern has, for each byte, a set of what may be there: a bit for each element type that starts there, or:
PADDING, ANYTHING, CONTINUED, FOREIGN = 0, -1, 1, 2
_BITS = {
    element: 4 << index
    for index, element in enumerate([*(f | n for f in e.FAMILIES for n in (8, 16, 32, 64)), *e.NAMES])
}
_INTEGER_BITS = CONTINUED + sum(bit for element, bit in _BITS.items() if element < e.FLOAT)


def of_element(element: int) -> CType:
    if element in e.NUMBERED:
        return of_dtype(e.NUMBERED[element])
    size = (element & 255) // 8
    if element & ~255 == e.COMPLEX:
        return complex_of(real("float", f"float{4 * size}", size // 2))._replace(name=e.name_of(element))
    return CType("number", e.name_of(element), size, elements=(element,))


def shaped(element: CType, shape: tuple[int, ...]) -> CType:
    return reduce(array_of, reversed(shape), element)


def of_dtype(dtype: Any) -> CType:
    if dtype.subdtype:
        return shaped(of_dtype(dtype.base), dtype.shape)
    if dtype.names is not None:
        fields = (Field(name, dtype.fields[name][1], of_dtype(dtype[name])) for name in dtype.names)
        return CType("struct", "records", dtype.itemsize, fields=tuple(fields))
    if (element := e.OF_DTYPE[dtype]) != e.OPAQUE:
        return of_element(element)
    if dtype.kind == "S":
        return array_of(integer("char", 1, None), dtype.itemsize)
    if dtype.kind in "mM" and dtype.isnative:
        return integer(str(dtype), 8, True)
    return CType("bytes" if dtype.name.startswith("void") else "number", str(dtype), dtype.itemsize)


def of_ctypes(cls: Any) -> CType:
    size = ctypes.sizeof(cls)
    if issubclass(cls, ctypes.Array):
        lane: Any = cls._type_
        return array_of(of_ctypes(lane), size // max(ctypes.sizeof(lane), 1))
    if issubclass(cls, ctypes.Structure | ctypes.Union):
        fields = (
            Field(name, getattr(cls, name).offset, CType("number", "a bit-field", 1) if width else of_ctypes(inner))
            for name, inner, *width in fields_of_ctypes(cls)
        )
        return CType("struct", cls.__name__, size, fields=tuple(fields))
    if cls is ctypes.c_char:
        return integer("char", 1, None)
    if issubclass(cls, ctypes._Pointer | ctypes.c_void_p | ctypes.c_char_p):
        return ADDRESS
    element = element_of_scalar(cls)
    return CType("number", cls.__name__, size, elements=(element,) if element else ())


def fields_of_ctypes(cls: type) -> list[tuple[Any, ...]]:
    return [field for base in reversed(cls.__mro__) for field in vars(base).get("_fields_", ())]


def of_bindings(ctype: values.CType) -> CType:
    if isinstance(ctype, StructType):
        fields = (Field(name, field.layout[0], of_bindings(field.ctype)) for name, field in ctype.fields.items())
        return CType("struct", ctype.cls.__name__, ctype.size, fields=tuple(fields))
    if isinstance(ctype, values.IntegerType):
        return integer(f"int{8 * ctype.size}", ctype.size, None)
    if isinstance(ctype, values.FloatType):
        return real("float", f"float{8 * ctype.size}", ctype.size)
    return CType("bytes", f"{ctype.size} bytes", ctype.size)


def matches(declared: CType, given: CType) -> bool:
    """Whether the bytes of `given` mean the same as a `declared`. Names may differ, but not be in other places."""
    if declared.size != given.size:
        return False
    if is_storage(declared):
        return True
    pairs = set(zip(_pattern(declared), _pattern(given), strict=True))
    return all(ours == PADDING or ours & theirs for ours, theirs in pairs) and _parts_agree(declared, given)


def is_storage(type_: CType) -> bool:
    """A struct that is nothing but an array of bytes, or whose fields are unknown, says nothing of what they hold."""
    parts = [leaf.type for leaf in leaves(type_)]
    lane = parts[0].lane if len(parts) == 1 and parts[0].kind == "array" else None
    is_bytes = lane is not None and lane.kind == "int" and lane.size == 1
    return type_.kind in ("struct", "named", "unknown") and (type_.fields is None or not parts or is_bytes)


def has_padding(type_: CType) -> bool:
    return PADDING in _pattern(type_)


def _pattern(type_: CType) -> list[int]:
    if type_.kind in ("array", "complex") and type_.lane:
        return _pattern(type_.lane) * type_.length
    if type_.fields is None and (type_.kind in ("bytes", "struct") or type_.size > 8):  # or __int128, which NumPy lacks
        return [FOREIGN if type_.kind == "number" else ANYTHING] * type_.size
    if type_.fields is None:
        return [sum(_BITS.get(each, 0) for each in type_.elements) or FOREIGN, *[CONTINUED] * type_.size][: type_.size]
    pattern = [PADDING] * type_.size
    for field in type_.fields:
        width = field.type.width
        own = [_INTEGER_BITS] * ((field.shift + width + 7) // 8) if width else _pattern(field.type)
        span = slice(field.offset, field.offset + len(own))
        pattern[span] = [new | old for new, old in zip(own, pattern[span], strict=False)]
    return pattern


def _parts_agree(declared: CType, given: CType) -> bool:
    if declared.lane and given.lane and declared.kind == given.kind == "array":
        is_reshaped = declared.lane.kind == given.lane.kind == "array" and declared.length != given.length
        return not is_reshaped and _parts_agree(declared.lane, given.lane)
    theirs = {field.name: field for field in given.fields or ()}
    return all(
        field.offset == other.offset and _parts_agree(field.type, other.type)
        for field in declared.fields or ()
        if (other := theirs.get(field.name)) and not field.type.width
    )


def comparison(declared: CType, given: CType) -> str:
    """The end of an error."""
    lines = f"\n  expected: {_shown(declared)}\n  given:    {_shown(given)}"
    return f'{lines}\ncuwire.dtype_of(module, "{declared.name.removeprefix("const ")}") gives the dtype that fits.'


def _shown(type_: CType) -> str:
    parts = [f"{leaf.type.name} {leaf.name} at {leaf.offset}" for leaf in leaves(type_)] if type_.fields else []
    listed = ", ".join(parts[:MAX_SHOWN] + ["..."] * (len(parts) > MAX_SHOWN))
    return f"{type_.name}, {type_.size} bytes" + f": {listed}" * bool(parts)
