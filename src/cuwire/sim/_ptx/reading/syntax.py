"""What the parser makes."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import NamedTuple


class Location(NamedTuple):
    file: tuple[int, int]  # the unit's number, and the file's in that unit
    line: int
    inlined_at: Location | None = None
    outermost: Location | None = None  # the end of that chain, which may be long


class Reference(NamedTuple):
    """An address in a variable's initial value: `size` of its bytes, from byte `first`, go at `position`."""

    position: int
    size: int
    first: int
    symbol: str
    offset: int


@dataclass(eq=False)
class Variable:
    name: str
    space: str  # global, const, shared, local or param; "kernel" for a kernel's parameter
    size: int
    align: int
    is_extern: bool = False
    is_managed: bool = False
    initial: bytearray = field(default_factory=bytearray)
    references: list[Reference] = field(default_factory=list)
    offset: int = 0  # among a kernel's parameters
    is_weak: bool = False


class Register(NamedTuple):
    number: int
    type: str
    negated: bool = False


class Literal(NamedTuple):
    value: int | float
    raw: bytes = b""  # of a float written in hexadecimal, whose NaN payload counts

    def encode(self, size: int, as_float: bool) -> bytes:
        if len(self.raw) == size:
            return self.raw
        if isinstance(self.value, int) and not as_float:
            return (self.value % (1 << 8 * size)).to_bytes(size, "little")
        code = {2: "<e", 4: "<f"}.get(size, "<d")
        try:
            return struct.pack(code, float(self.value))
        except OverflowError:
            return struct.pack(code, self.value * float("inf"))


class Symbol(NamedTuple):
    """A variable; or else a label, a function, a special register or the sink `_`."""

    name: str
    variable: Variable | None
    scope: Scope
    offset: int = 0


class Address(NamedTuple):
    base: Register | Symbol | None
    offset: int
    coordinates: tuple[Operand, ...] = ()  # in a texture, a surface or a tensor


class Group(NamedTuple):
    """{a, b}, (a, b) or a|b."""

    items: tuple[Operand, ...]


Operand = Register | Literal | Symbol | Address | Group


@dataclass(eq=False, slots=True)
class Instruction:
    name: str  # with its modifiers, as in ld.global.f32
    operands: tuple[Operand, ...]
    guard: Register | None
    location: Location | None
    position: int  # of its first token
    unit: int = 0

    @property
    def opcode(self) -> str:
        return self.name.partition(".")[0]


@dataclass(eq=False)
class Scope:
    parent: Scope | None
    names: dict[str, Variable | Register] = field(default_factory=dict)
    ranges: dict[str, tuple[int, str]] = field(default_factory=dict)  # %r<9> gives "%r": (9, type)
    labels: dict[str, int | list[str]] = field(default_factory=dict)  # an instruction's index, or a table of labels

    def label(self, name: str) -> int | list[str] | None:
        if name in self.labels:
            return self.labels[name]
        return self.parent.label(name) if self.parent else None


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    params: list[Variable | Register] = field(default_factory=list)
    results: list[Variable | Register] = field(default_factory=list)
    directives: dict[str, list[int]] = field(default_factory=dict)  # such as ".maxntid"
    body: list[Instruction] | None = None  # None where it is only declared
    symbols: dict[str | Variable, None] = field(default_factory=dict)  # what the body mentions, in order
    register_count: int = 0
    is_weak: bool = False


@dataclass
class Module:
    parameters_at: int  # in the constant bank. It is there that a kernel's parameter is aligned
    version: tuple[int, int] = (0, 0)
    target: int = 0
    files: dict[tuple[int, int], str] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    duplicates: list[str] = field(default_factory=list)  # names with two definitions, of which the first counts
