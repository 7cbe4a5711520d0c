"""What a library's headers declare, and what the rules make of it.

Types are strings in the notation that the descriptions use:

    i8 u8 ... i64 u64 f32 f64 bool char void    C's own types
    CUstream, CUresult, CUmemLocation           a handle, callback, enum or struct, by name
    T*  T[3]                                    pointers and arrays
"""

from dataclasses import dataclass, field
from typing import Any

Options = dict[str, Any]
HIDDEN_KINDS = ("value_size", "constant", "ignored", "count", "length", "request")  # neither an argument nor a result


class GeneratorError(Exception):
    """The headers and the rules don't add up to a complete description."""


@dataclass(frozen=True)
class Declared:
    """A C parameter."""

    name: str
    type: str
    const: bool = False  # whether what it points to is const


@dataclass(frozen=True)
class Prototype:
    result: str
    params: tuple[Declared, ...]
    abi: str  # the type with every typedef expanded: equal for interchangeable functions


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    type: str
    options: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Struct:
    size: int
    align: int
    fields: tuple[Field, ...]


@dataclass
class Types:
    constants: dict[str, int] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)
    handles: dict[str, str] = field(default_factory=dict)  # name -> "void*" or an integer type
    callbacks: dict[str, Prototype] = field(default_factory=dict)
    structs: dict[str, Struct] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # typedef -> the type it renames

    def root(self, name: str) -> str:
        """The type at the end of a chain of typedefs."""
        while name in self.aliases:
            name = self.aliases[name]
        return name


@dataclass
class Headers(Types):
    """One library in one CUDA release."""

    functions: dict[str, Prototype] = field(default_factory=dict)  # by symbol
    renames: dict[str, str] = field(default_factory=dict)  # macro name -> symbol
    entry_points: dict[str, str] = field(default_factory=dict)  # PFN_ typedef -> its Prototype.abi

    def public_functions(self) -> dict[str, str]:
        """Maps each name that C programmers write to the symbol it reaches."""
        hidden = set(self.renames.values()) | set(self.renames)
        return {**{symbol: symbol for symbol in self.functions if symbol not in hidden}, **self.renames}


@dataclass(frozen=True)
class Param:
    name: str
    kind: str
    type: str
    options: Options = field(default_factory=dict)

    @property
    def is_argument(self) -> bool:
        return not self.kind.startswith("out") and self.kind not in HIDDEN_KINDS

    @property
    def is_result(self) -> bool:
        return self.kind.startswith("out") or self.kind in ("inout", "update")


@dataclass(frozen=True)
class Function:
    symbol: str
    result: str
    params: tuple[Param, ...]
    since: int  # the oldest CUDA version known to have this ABI, as 1000 * major + 10 * minor
    options: Options = field(default_factory=dict)

    @property
    def arguments(self) -> list[Param]:
        return [param for param in self.params if param.is_argument]


@dataclass
class Description(Types):
    """One library over all supported releases, as Python sees it."""

    library: Options = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    older_forms: dict[str, Function] = field(default_factory=dict)
    earlier: dict[str, Function] = field(default_factory=dict)  # for a driver that lacks a function's newest form
    older_structs: dict[int, dict[str, Struct]] = field(default_factory=dict)  # by CUDA major version
    value_types: dict[str, dict[int, str]] = field(default_factory=dict)
    joint_setters: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    records: dict[str, tuple[str, bool]] = field(default_factory=dict)  # its dtype's name, and whether it is an array
    notes: dict[str, list[str]] = field(default_factory=dict)  # for the report, by heading
