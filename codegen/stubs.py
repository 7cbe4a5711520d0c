"""Writes the .pyi stubs that give the lazily made bindings real types."""

import re
from collections.abc import Iterator

from codegen.emit import HEADER
from codegen.model import Description, Field, Function, Param, Struct

PREAMBLE = f"""\
{HEADER}# fmt: off
from builtins import bytes as _Bytes
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Final, SupportsFloat, SupportsIndex, overload

from cuwire._engine.structs import Struct
from cuwire._engine.values import Handle
from cuwire.bindings._typing import Address, Converting, KernelParams, Text
"""
BYTES = re.compile(r"(char|u8|string)\[\d+\]")
SEQUENCE = re.compile(r"(.+)(\*|\[\d+\])")
# type -> (what Python may give, what Python gets)
BASIC = {
    "bool": ("bool", "bool"),
    "f32": ("SupportsFloat", "float"),
    "f64": ("SupportsFloat", "float"),
    "void*": ("Address", "int"),
    "void**": ("KernelParams", "int"),
    "image": ("Address | str", "int"),
    "char*": ("Text", "_Bytes"),
    "char*?": ("Text | None", "_Bytes"),
}


def raw_stub(description: Description) -> str:
    writer = _Writer(description, "")
    imports = [PREAMBLE, *writer.imports()]
    return "\n".join([*imports, *writer.types(), "def sizeof(objType: type) -> int: ...", *writer.functions(), ""])


def checked_stub(description: Description) -> str:
    name = description.library["name"]
    writer = _Writer(description, f"_{name}.")
    imports = f"from cuwire.bindings import {name} as _{name}\nfrom cuwire.bindings.{name} import (\n"
    imports += "".join(f"    {shared} as {shared},\n" for shared in [*writer.public_types(), "sizeof"]) + ")\n"
    return "\n".join([PREAMBLE + imports, *writer.imports(), *writer.functions(), ""])


class _Writer:
    def __init__(self, description: Description, prefix: str) -> None:
        self.d, self.prefix = description, prefix
        self.checked = bool(prefix)

    def public_types(self) -> list[str]:
        d = self.d
        names = {*d.constants, *d.enums, *d.handles, *d.callbacks, *d.structs, *d.aliases}
        return sorted(name for name in names if not name.startswith("_"))

    def imports(self) -> Iterator[str]:
        library = self.d.library
        if "base" in library:
            yield f"from cuwire.bindings import {library['base']} as _base"
        for name in library.get("handwritten", ()):
            module = "checked_" * self.checked + library["name"]
            yield f"from cuwire.bindings._handwritten.{module} import {name} as {name}"

    def types(self) -> Iterator[str]:
        yield from (f"{name}: Final = {value}" for name, value in sorted(self.d.constants.items()))
        for name, members in sorted(self.d.enums.items()):
            yield f"class {name}(IntEnum):"
            yield from (f"    {member} = {value}" for member, value in members.items())
        bases = {name: f"_base.{base}" for name, base in self.d.library.get("subclasses", {}).items()}
        for name in sorted({*self.d.handles, *self.d.callbacks}):
            streams = "\n    def __cuda_stream__(self) -> tuple[int, int]: ..." if name == "CUstream" else ""
            yield f"class {name}({bases.get(name, 'Handle')}):{streams or ' ...'}"
        for name, struct in sorted(self.d.structs.items()):
            yield f"class {name}(Struct):"
            yield from (f"    {line}" for line in self.struct(name, struct))
        for name, target in sorted(self.d.aliases.items()):
            yield f"{name} = {target}" if self.d.root(name) in self.d.enums else f"class {name}({target}): ..."

    def struct(self, name: str, struct: Struct) -> Iterator[str]:
        keywords = "".join(f", {field.name}: {self.field_input(field)} = ..." for field in struct.fields)
        yield f"def __init__(self, _ptr: int = 0, *{keywords}) -> None: ..."
        for field in struct.fields:
            given, got = self.field_input(field), self.output(field.type)
            yield f"{field.name}: {got}" if given == got else f"{field.name}: Converting[{got}, {given}]"
        types = {field.name: field.type for field in struct.fields}
        for setter, names in self.d.joint_setters.get(name, {}).items():
            yield f"def {setter}(self, {', '.join(f'{n}: {self.input(types[n])}' for n in names)}) -> None: ..."

    def field_input(self, field: Field) -> str:
        return self.input(field.type).replace("SupportsIndex", "int").replace("SupportsFloat", "float")

    def input(self, type_: str) -> str:
        root = self.d.root(type_)
        if type_ in BASIC:
            return BASIC[type_][0]
        if BYTES.fullmatch(type_):
            return "_Bytes | bytearray | Sequence[int]"
        if match := SEQUENCE.fullmatch(type_):
            return f"Sequence[{self.input(match[1])}]"
        if root in self.d.structs:
            return self.prefix + root
        if root in self.d.enums:
            return f"{self.prefix}{root} | int"
        if root in self.d.callbacks:
            params = ", ".join("Any" if "*" in p.type else self.output(p.type) for p in self.d.callbacks[root].params)
            return f"{self.prefix}{root} | Callable[[{params}], object] | int | None"
        if root in self.d.handles:
            classes = [self.prefix + name for name in (root, *self.d.library.get("stand_ins", {}).get(root, ()))]
            if base := self.d.library.get("subclasses", {}).get(root):
                classes[0] = f"_base.{base}"
            return " | ".join(classes) + " | int | None"
        return "SupportsIndex"

    def output(self, type_: str) -> str:
        if type_ in BASIC:
            return BASIC[type_][1]
        if BYTES.fullmatch(type_):
            return "_Bytes"
        if match := SEQUENCE.fullmatch(type_):
            return f"list[{self.output(match[1])}]"
        return "int" if re.fullmatch(r"[iu]\d+|char", type_) else self.prefix + type_

    def functions(self) -> Iterator[str]:
        for name, function in self.d.functions.items():
            if name in self.d.older_forms:
                yield from ("@overload", self.function(name, function))
                yield from ("@overload", self.function(name, self.d.older_forms[name]))
            else:
                yield self.function(name, function)

    def function(self, name: str, function: Function) -> str:
        arguments = ", ".join(self.argument(param) for param in function.arguments)
        results = [self.result(param) for param in function.params if param.is_result]
        status = self.d.library["status"]
        if function.result != status:
            results.insert(0, self.output(function.result))
        if not self.checked:
            returns = f"tuple[{', '.join([status, *results])}]"
        elif len(results) > 1:
            returns = f"tuple[{', '.join(results)}]"
        else:
            returns = results[0] if results else "bool" if function.options.get("query") else "None"
        return f"def {name}({arguments}) -> {returns}: ..."

    def argument(self, param: Param) -> str:
        annotation = self.input(param.type)
        if param.kind == "array":
            annotation = f"Sequence[{annotation}] | " + annotation.removesuffix(" | None") + " | None"
        elif param.kind == "buffer":
            annotation = self.input("image" if param.type == "image" else "void*")
        elif param.kind in ("value", "options"):
            annotation = "Any" if param.kind == "value" else "Sequence[Any] | None"
        elif "adapt" in param.options:
            annotation += " | int | Sequence[int]" if param.options["adapt"] == "dimensions" else " | int"
        elif param.options.get("optional") and not annotation.endswith("None"):
            annotation += " | None"
        default = f" = {param.options['default']}" if "default" in param.options else ""
        return f"{param.name}: {annotation}{default}"

    def result(self, param: Param) -> str:
        if param.kind in ("out_value", "out_values"):
            return "Any" if param.kind == "out_value" else "list[Any]"
        if param.kind in ("out_array", "out_borrowed"):
            return "_Bytes" if param.type == "char" else f"list[{self.output(param.type)}]"
        return self.output(param.type)
