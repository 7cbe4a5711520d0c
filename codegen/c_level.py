"""Writes a library's Cython-level module: the .pxd that extensions cimport, and the signatures of its capsules.

An extension finds a function by its name and by Cython's spelling of its type. So each type has the name in C that it
has for extensions that were built against cuda.bindings.
"""

import keyword
from collections.abc import Iterator
from dataclasses import replace

from codegen import entry_points
from codegen.c_types import CType, Declarations, Named, Signature
from codegen.emit import HEADER, table
from codegen.model import GeneratorError, Headers
from codegen.rules import Rules

CIMPORTED = {
    **dict.fromkeys(("int32_t", "int64_t", "uint8_t", "uint16_t", "uint32_t", "uint64_t"), "libc.stdint"),
    "off_t": "posix.types",
    "timespec": "posix.time",
}
BUILT_IN = {"size_t": "size_t", "ssize_t": "Py_ssize_t"}  # and how Cython spells each in C
RESERVED = {*keyword.kwlist, "include", "print", "exec"}
INT = range(-(2**31), 2**31)
EXCEPTION_VALUE = -42  # that of the libraries whose statuses have none to spare


class CLevel:
    def __init__(self, releases: dict[int, Headers], spelled: list[Declarations], rules: Rules) -> None:
        self.releases, self.rules = releases, rules.tables["c_level"]
        *_, self.newest = releases.values()
        self.name, self.status = rules.library["name"], rules.library["status"]
        self.included: list[str] = self.rules.get("included", [])
        self.types, self.macros = dict(spelled[-1].types), spelled[-1].macros
        self.cimported = {name: module for name, module in CIMPORTED.items() if name in self.types}
        self.cimported |= dict.fromkeys(self.rules.get("from_driver", ()), "cuwire.bindings.cydriver")
        symbols = self.newest.public_functions() | self.rules.get("also", {})
        declared = {symbol: signature for each in spelled for symbol, signature in each.functions.items()}
        self.functions = {name: declared[symbol] for name, symbol in symbols.items()}
        for name, (result, *params) in self.rules.get("inline", {}).items():
            typed = tuple((param, _parsed(type_)) for type_, param in map(str.split, params))
            self.functions[name] = Signature(_parsed(result), typed)
        for name, original in self.rules.get("typedefs", {}).items():
            self.types[name] = Named("typedef", "", target=CType(original))
        for name, changed in self.rules.get("params", {}).items():
            params = dict(self.functions[name].params)
            if not changed.keys() <= params.keys():
                raise GeneratorError(f"the rule [c_level.params] {name} matches nothing")
            params |= {param: _parsed(type_) for param, type_ in changed.items()}
            self.functions[name] = replace(self.functions[name], params=tuple(params.items()))

    def module(self) -> str:
        missing = self._status_members()[self.rules["missing"]]
        raised = missing if self.included else EXCEPTION_VALUE
        library = self.name.upper()
        lines = [
            HEADER + "# mypy: ignore-errors\n# fmt: off",
            "from cuwire.bindings._c_level import capsules",
            f"from cuwire.bindings._catalogue import {library}",
            *table("_SIGNATURES", {name: self._spelled(each) for name, each in self.functions.items()}),
            *table("_OTHER_SYMBOLS", dict(self._other_symbols())),
            "",
            f"__pyx_capi__ = capsules({library}, _SIGNATURES, _OTHER_SYMBOLS, missing={missing}, raised={raised})",
        ]
        return "\n".join(lines) + "\n"

    def _status_members(self) -> dict[str, int]:
        (members,) = (members for members in self.newest.enums.values() if self.rules["missing"] in members)
        return members

    def _other_symbols(self) -> Iterator[tuple[str, tuple[str, int]]]:
        """Those of an older release, or under a second name."""
        for name, symbol in self.rules.get("also", {}).items():
            version, headers = next(each for each in self.releases.items() if symbol in each[1].functions)
            yield name, (symbol, entry_points.versions(headers, symbol)[0] if headers.entry_points else version)

    def _spelled(self, signature: Signature) -> str:
        params = ", ".join(self._spelled_type(type_) for _, type_ in signature.params)
        result = self._spelled_type(signature.result)
        return f"{result}{'' if result.endswith('*') else ' '}({params or 'void'})"

    def _spelled_type(self, type_: CType) -> str:
        named = self.types.get(type_.base)
        if type_.base in BUILT_IN or not named:
            text = BUILT_IN.get(type_.base) or type_.base.replace("long long", "PY_LONG_LONG").replace("_Bool", "bool")
        else:
            text = f"{named.kind} " * named.has_tag + self._c_name(type_.base)
        stars = "".join("*const " if is_const else "*" for is_const in type_.pointers)
        return f"{text} {'const ' * type_.is_const}{stars}" if stars or type_.is_const else text

    def _is_included(self, header: str) -> bool:
        """cufile.h brings the types of the C library that sys/socket.h stands in for."""
        return header in (*self.included, "socket.h")

    def _c_name(self, name: str) -> str:
        is_plain = name in self.cimported or name in self.rules.get("unmangled", ())
        if is_plain or not self.included or self._is_included(self.types[name].header):
            return name
        return f"__pyx_t_4cuda_8bindings_{len(self.name) + 2}cy{self.name}_{name}"

    def pxd(self) -> str:
        lines = [HEADER.rstrip(), ""]
        for module in sorted(set(self.cimported.values())):
            names = sorted(name for name, source in self.cimported.items() if source == module)
            lines.append(f"from {module} cimport {', '.join(names)}")
        if self.included:
            lines += ["", f'cdef extern from "{self.included[0]}":', '    ctypedef bint c_bool "bool"']
            lines += (f"    {line}" for line in (*self._types(is_included=True), *self._constants(is_included=True)))
        lines += ["", *self._types(is_included=False), *self._constants(is_included=False)]
        lines += ["", *(self._function(name, each) for name, each in sorted(self.functions.items()))]
        return "\n".join(lines) + "\n"

    def _types(self, is_included: bool) -> Iterator[str]:
        """Those that come from the included header, or else those that the .pxd defines."""
        borrowed = {self.types[name].header for name in self.rules.get("from_driver", ())}
        for name, named in self.types.items():
            is_own = name not in self.cimported and name not in BUILT_IN and named.header not in borrowed
            if is_own and self._is_included(named.header) == is_included:
                yield from self._declaration(name, named, is_included)

    def _constants(self, is_included: bool) -> Iterator[str]:
        for name, value in self.newest.constants.items():
            if value in INT and self._is_included(self.macros[name]) == is_included:
                yield f"enum: {name}" if is_included else f"cdef enum: {name} = {value}"
            elif value not in INT and not is_included:
                yield f'cdef extern from *:\n    const unsigned long long {name} "{value % 2**64}ULL"'

    def _declaration(self, name: str, named: Named, is_included: bool) -> Iterator[str]:
        label = name if is_included else f'{name} "{self._c_name(name)}"'
        opening = "cdef" if named.has_tag else "ctypedef"
        if named.signature and named.target:
            declarator = f"(*{label})" if named.target.pointers else label
            yield f"ctypedef {self._prototype(declarator, named.signature)} noexcept"
        elif named.target:
            yield f"ctypedef {self._declarator(named.target, label)}"
        elif named.kind == "enum":
            yield f"{opening} enum {label}:"
            yield from (f"    {member}{f' = {value}' * (not is_included)}" for member, value in named.members.items())
        elif named.fields is None:
            yield f"{opening} {named.kind} {label}"
        else:
            yield f"{opening} {named.kind} {label}:"
            yield from (f"    {field}" for field in self._fields(named, is_included))

    def _fields(self, named: Named, is_included: bool) -> Iterator[str]:
        """Cython has no unnamed members. Where C lays the struct out, their fields can pass for its own."""
        for number, (name, type_) in enumerate(named.fields or ()):
            if not name and is_included:
                yield from self._fields(self.types[type_.base], is_included)
            else:
                yield self._declarator(type_, f'{name}_ "{name}"' if name in RESERVED else name or f"unnamed{number}")

    def _declarator(self, type_: CType, name: str) -> str:
        stars = "".join("* const" if is_const else "*" for is_const in type_.pointers)
        lengths = "".join(f"[{length}]" for length in type_.lengths)
        return f"{'const ' * type_.is_const}{type_.base.replace('_Bool', 'c_bool')}{stars} {name}{lengths}".rstrip()

    def _prototype(self, name: str, signature: Signature) -> str:
        params = (self._declarator(type_, param + "_" * (param in RESERVED)) for param, type_ in signature.params)
        return f"{self._declarator(signature.result, name)}({', '.join(params)})"

    def _function(self, name: str, signature: Signature) -> str:
        """The simulator's findings are exceptions, which come with a status that Cython looks out for."""
        if signature.result != CType(self.status) or self.newest.root(self.status) not in self.newest.enums:
            return f"cdef {self._prototype(name, signature)} noexcept nogil"
        value = self.rules["missing"] if self.included else f"<{self.status}>{EXCEPTION_VALUE}"
        return f"cdef {self._prototype(name, signature)} except? {value} nogil"


def _parsed(text: str) -> CType:
    return CType(text.removeprefix("const ").rstrip("*"), text.startswith("const "), (False,) * text.count("*"))
