"""Which of a launch's arguments a kernel gets the address of, and whether it may write there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from cuwire.core._launch.c_types import CType
from cuwire.core._launch.checker import OPEN
from cuwire.core._launch.launch import UNUSED
from cuwire.core._launch.signature import ANY_POINTER, Parameter
from cuwire.core._launch.structs import Converter


def reached(parameters: Sequence[Parameter], args: Sequence[Any]) -> Iterator[tuple[Any, bool]]:
    """Each value for a pointer or a span, in structs too. It may be an array, an address or None."""
    for parameter, value in zip(parameters, args, strict=False):
        yield from _reached(parameter.type, value)


def _reached(type_: CType, value: Any) -> Iterator[tuple[Any, bool]]:
    if type_.kind == "span" and type_.fields:
        yield value, type_.fields[0].type.writes
    elif type_.kind == "pointer":
        yield value, type_.writes or type_ is ANY_POINTER  # PTX alone doesn't say what is const
    elif type_.kind in OPEN or (type_.kind == "int" and type_.size == 8):
        yield value, True
    elif type_.kind in ("struct", "array") and has_pointers(type_):
        parts = Converter(type_).convert(value)
        types = [field.type for field in type_.fields or ()] or [type_.lane or type_] * type_.length
        for inner, part in zip(types, parts if isinstance(parts, tuple) else (), strict=False):
            yield from _reached(inner, part) if part is not UNUSED else ()


def has_pointers(type_: CType) -> bool:
    inner = [type_.lane, *(field.type for field in type_.fields or ())]
    return type_.kind == "pointer" or any(each is not None and has_pointers(each) for each in inner)
