"""Writes the .pyi stub of a library in the "raising" convention."""

from collections.abc import Iterator

from codegen.emit import HEADER
from codegen.model import Description, Field, Function, Param
from codegen.stubs import SEQUENCE

PREAMBLE = f"""\
{HEADER}# fmt: off
from builtins import str as _Str
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Final, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cuwire.bindings._records import Record, RecordArray
from cuwire.bindings._typing import Address, Converting, Text
"""
# type -> (what Python may give, what Python gets)
BASIC = {
    "bool": ("bool | int", "bool"),
    "f32": ("float", "float"),
    "f64": ("float", "float"),
    "handle": ("SupportsIndex | None", "int"),
    "address": ("SupportsIndex | None", "int"),
    "void*": ("Address", "int"),
    "image": ("Address | _Str", "int"),
    "text": ("Text | int", "_Str"),
    "char*": ("Text", "_Str"),
    "char*?": ("Text | None", "_Str"),
}


def raising_stub(description: Description) -> str:
    return "\n".join([PREAMBLE, *_Writer(description).lines(), ""])


class _Writer:
    def __init__(self, description: Description) -> None:
        self.d = description

    def lines(self) -> Iterator[str]:
        d = self.d
        for name in d.library["handwritten"]:
            yield f"from cuwire.bindings._handwritten.{d.library['name']} import {name} as {name}"
        yield from (f"{name}: Final = {value}" for name, value in sorted(d.constants.items()))
        for name, members in sorted(d.enums.items()):
            yield f"class {name}(IntEnum):"
            yield from (f"    {member} = {value}" for member, value in members.items())
        for name, (dtype, is_array) in sorted(d.records.items()):
            yield f"class {name}({'RecordArray' if is_array else 'Record'}):"
            yield from (f"    {line}" for field in d.structs[name].fields for line in self.field(field, is_array))
            if not name.startswith("_"):
                yield f"{dtype}: Final[np.dtype[np.void]]"
        yield from (self.function(name, function) for name, function in d.functions.items())

    def field(self, field: Field, in_array: bool) -> Iterator[str]:
        given, got = self.input(field.type).replace("SupportsIndex", "int"), self.output(field.type)
        match = None if field.type in BASIC else SEQUENCE.fullmatch(field.type)
        if match and match[1] in self.d.records and (field.options or not in_array):
            element = match[1]
            got = element if self.d.records[element][1] else f"list[{element}]"
            given = f"{element} | Sequence[{element}]"
        elif in_array and (match or field.type in self.d.records):
            given, got = "ArrayLike", "NDArray[Any]" if match else "np.recarray[Any, Any]"
        elif match and match[1] != "char":
            given, got = "ArrayLike", "NDArray[Any]" + " | list[int]" * field.type.endswith("*")
        elif in_array:
            given = "Address | ArrayLike" if field.type == "void*" else "ArrayLike"
        elif field.type in self.d.enums:
            given = "int"
        yield f"{field.name}: {got}" if given == got else f"{field.name}: Converting[{got}, {given}]"

    def input(self, type_: str) -> str:
        if type_ in BASIC:
            return BASIC[type_][0]
        if type_.endswith("]"):
            return "_Str | bytes" if type_.startswith("char") else "bytes | bytearray | Sequence[int]"
        return type_ if type_ in self.d.records else f"{type_} | int" if type_ in self.d.enums else "SupportsIndex"

    def output(self, type_: str) -> str:
        if type_ in BASIC:
            return BASIC[type_][1]
        return "_Str" if type_.startswith("char[") else type_ if type_ in self.d.records else "int"

    def function(self, name: str, function: Function) -> str:
        arguments = ", ".join(self.argument(param) for param in function.arguments)
        results = [self.result(param) for param in function.params if param.is_result]
        if function.result not in ("void", self.d.library["status"]) or function.options.get("returns_status"):
            results.insert(0, self.output(function.result))
        returns = f"tuple[{', '.join(results)}]" if len(results) > 1 else results[0] if results else "None"
        return f"def {name}({arguments}) -> {returns}: ..."

    def argument(self, param: Param) -> str:
        annotation = self.input(param.type)
        if param.kind == "array":
            annotation = f"Sequence[{annotation}] | int | None"
        elif param.kind == "buffer":
            annotation = self.input("image" if param.type == "image" else "void*")
        elif param.kind == "pointer":
            annotation = "Address"
        if "default" in param.options:
            default = param.options["default"]
            annotation = annotation.removesuffix(" | None") + " | None" * (default is None) + f" = {default}"
        return f"{param.name}: {annotation}"

    def result(self, param: Param) -> str:
        if param.kind in ("out_array", "out_list"):
            return "_Str" if param.type == "char" else param.type if param.type in self.d.records else "memoryview"
        if "pick" in param.options:
            fields = self.d.structs[param.type].fields
            return self.output(next(field.type for field in fields if field.name == param.options["pick"]))
        return self.output(param.type)
