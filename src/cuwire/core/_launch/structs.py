"""Turns what is given for a struct, a vector or an array into its bytes, or else into a value for each of its parts."""

from __future__ import annotations

import ctypes
import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

from cuwire._engine.structs import Struct
from cuwire.core._launch import records
from cuwire.core._launch.c_types import CType, Field, leaves
from cuwire.core._launch.launch import UNUSED
from cuwire.core._launch.scalars import as_number, element_of_scalar, is_numpy

Parts = tuple[Any, ...]

CTYPES_RECORDS = (ctypes.Structure, ctypes.Union, ctypes.Array)


class Converter:
    """For one type. Errors say what was wrong but not where; a second argument goes at the message's end."""

    def __init__(self, type_: CType) -> None:
        self.type = type_
        self.matching: set[Any] = set()  # the dtypes and classes that have its layout

    def bytes_of(self, value: Any) -> bytes | None:
        """If the value is raw bytes, or has the type's very layout."""
        if _is_raw(value):
            if len(data := bytes(value)) != self.type.size:
                raise TypeError(f"expected {self.type.size} bytes, not {len(data)}")
            return data
        key, value = _typed(value)
        if key is None:
            return None
        if key not in self.matching:
            given = _layout(value)
            if not (records.matches(self.type, given) or (given.size == self.type.size and not self.type.is_exact)):
                return None
            if len(self.matching) < 64:  # classes made on the fly must not pile up
                self.matching.add(key)
        return bytes(value.tobytes() if hasattr(value, "tobytes") else value)

    def convert(self, value: Any) -> bytes | Parts:
        type_ = self.type
        if _is_text(type_) and isinstance(value, str | bytes):
            text = value.encode() if isinstance(value, str) else value
            if len(text) + isinstance(value, str) > type_.size:
                raise TypeError(f"expected at most {type_.size} bytes, with a string's NUL")
            return text.ljust(type_.size, b"\0")
        if (data := self.bytes_of(value)) is not None:
            return data
        if isinstance(value, memoryview):
            value = _typed(value)[1]
        try:
            return self.parts_of(value)
        except TypeError as error:
            if _typed(value)[0] is None:
                raise
            raise TypeError(str(error), records.comparison(type_, _layout(_typed(value)[1]))) from None

    def parts_of(self, value: Any) -> Parts:
        type_, fields, named = self.type, self.type.fields or (), _named(value)
        if type_.kind == "span" or not (type_.is_exact or fields):
            raise TypeError("expected an array" if fields else f"expected a record or bytes, of {type_.size} bytes")
        if isinstance(value, tuple) and not any(field.name in (named or ()) for field in fields):
            named = None  # a namedtuple with names of its own
        if named is not None and type_.kind != "array":
            return _by_name(fields, named)
        if (items := _sequence(value)) is not None:
            return _by_position(type_, items)
        if type_.kind == "vector" and len(fields) == 2 and fields[0].type.kind == "float":
            if isinstance(number := as_number(value), complex):
                return number.real, number.imag
        elif type_.kind == "struct" and len(only := list(leaves(type_))) == 1 and only[0].type.kind != "array":
            return (value,)
        if type_.kind == "struct":
            raise TypeError(f"expected a dict, a tuple, a dataclass or a record with the fields {_listed(fields)}")
        raise TypeError(f"expected a tuple of {type_.length} numbers")


def _is_raw(value: Any) -> bool:
    if isinstance(value, memoryview):
        return value.format in ("B", "b", "c")
    if isinstance(value, ctypes.Array):
        return value._type_ in (ctypes.c_ubyte, ctypes.c_byte, ctypes.c_char)
    return isinstance(value, bytes | bytearray)


def _is_text(type_: CType) -> bool:
    return type_.kind == "array" and type_.lane is not None and type_.lane.name == "char"


def _typed(value: Any) -> tuple[Any, Any]:
    """Something that stands for the value's layout, or None if it has none; and the value in native byte order."""
    if isinstance(value, (*CTYPES_RECORDS, Struct)):
        return type(value), value
    if isinstance(value, memoryview):
        import numpy

        value = numpy.asarray(value)
    if is_numpy(type(value), "generic") or is_numpy(type(value), "ndarray"):
        if value.dtype.hasobject:
            return None, value
        if value.dtype != (native := value.dtype.newbyteorder("=")):
            value = sys.modules["numpy"].asarray(value).astype(native)
        return (value.dtype, value.shape), value
    return (None if element_of_scalar(type(value)) is None else type(value)), value


def _layout(value: Any) -> CType:
    if isinstance(value, Struct):
        return records.of_bindings(value._ctype)
    if not hasattr(value, "tobytes"):
        return records.of_ctypes(type(value))
    one = records.of_dtype(value.dtype)
    return one if value.size == 1 else records.shaped(one, value.shape)


def _named(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names: Any = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, ctypes.Structure):
        names = [field[0] for field in records.fields_of_ctypes(type(value))]
    elif isinstance(value, tuple):
        names = getattr(value, "_fields", None)
    elif (is_numpy(type(value), "void") or is_numpy(type(value), "ndarray")) and value.dtype.names and value.size == 1:
        record = value.flat[0]
        return {name: record[name] for name in value.dtype.names}
    else:
        return None
    return None if names is None else {name: getattr(value, name) for name in names}


def _sequence(value: Any) -> Parts | None:
    is_host_array = is_numpy(type(value), "ndarray") and value.ndim
    return tuple(value) if is_host_array or isinstance(value, tuple | list | range | ctypes.Array) else None


def _by_name(fields: tuple[Field, ...], named: Mapping[Any, Any]) -> Parts:
    if unknown := [name for name in named if not any(field.name == name for field in fields)]:
        raise TypeError(f"it has no field {unknown[0]!r}; its fields are {_listed(fields)}")
    given = [field for field in fields if field.name in named]
    for field in fields:
        sharing = [other for other in given if other is not field and other.overlaps(field)]
        if field.name in named and sharing:
            raise TypeError(f"{field.name} and {sharing[0].name} share their memory, so give one of them")
        if field.name not in named and not sharing:
            raise TypeError(f"the field {field.name!r} is missing; its fields are {_listed(fields)}")
    return tuple(named.get(field.name, UNUSED) for field in fields)


def _by_position(type_: CType, items: Parts) -> Parts:
    """As between braces in C++, a union's value is that of its first member."""
    if type_.kind in ("array", "vector"):
        if len(items) != type_.length:
            raise TypeError(f"expected a tuple of {type_.length} numbers, not {len(items)}")
        return items
    first: list[Field] = []
    for field in type_.fields or ():
        if not any(field.overlaps(other) for other in first):
            first.append(field)
    if len(first) == 1 and first[0].type.kind == "array" and not (len(items) == 1 and _sequence(items[0])):
        items = (items,)  # as for cuda::std::array
    if len(items) != len(first):
        raise TypeError(f"expected {len(first)} values, for {_listed(first)}, not {len(items)}")
    named = {field.name: item for field, item in zip(first, items, strict=True)}
    return tuple(named.get(field.name, UNUSED) for field in type_.fields or ())


def _listed(fields: tuple[Field, ...] | list[Field]) -> str:
    return ", ".join(field.name for field in fields) or "none"
