"""What a function's steps refer to by number, gathered while its instructions are decoded."""

from __future__ import annotations

from collections.abc import Iterable

from cuwire.sim._ptx.addresses import LocalLayout, Span
from cuwire.sim._ptx.code import WARP, Value
from cuwire.sim._ptx.reading.syntax import Function, Scope, Variable
from cuwire.sim._ptx.registers import ROW_UNIT, row_bytes


class Tables:
    def __init__(self, function: Function) -> None:
        self.function, self.locals = function, LocalLayout(function)
        self.sizes: dict[int, int] = {}  # of the registers
        self.constants = bytearray()  # their rows. A constant's number is the complement of its offset
        self.varying_constants: set[int] = set()  # those with a different value in each lane
        self.variables = [self.locals.span_of(variable) for variable in self.locals.signature]  # those with addresses
        self.arguments: list[Span] = []  # of its calls
        self.jumps: list[int] = []
        self._known: dict[bytes, int] = {}
        self._numbers = {variable: number for number, variable in enumerate(self.locals.signature)}
        self._next_register = function.register_count + 1  # after the carry flag

    def temporary(self, size: int, is_signed: bool = False) -> Value:
        number, self._next_register = self._next_register, self._next_register + 1
        self.sizes[number] = size
        return Value(number, size, is_signed)

    def _row(self, content: bytes, size: int) -> int:
        row = content.ljust(row_bytes(size), b"\0")
        if row not in self._known:
            self._known[row] = ~len(self.constants)
            self.constants += row
        return self._known[row]

    def constant(self, value: int, size: int, is_signed: bool = False) -> Value:
        """The value is wrapped to the size."""
        each = (value % (1 << 8 * size)).to_bytes(size, "little")
        return Value(self._row(each * WARP if size else b"\xff" * 4 * bool(value), size), size, is_signed)

    def by_lane(self, words: Iterable[int]) -> Value:
        number = self._row(b"".join((word % (1 << 32)).to_bytes(4, "little") for word in words), 4)
        self.varying_constants.add(number)
        return Value(number, 4)

    def table(self, content: bytes) -> Value:
        """Bytes that an operation reads as it likes."""
        number = self._row(content + bytes(-len(content) % ROW_UNIT), 4)
        self.varying_constants.add(number)
        return Value(number, 4)

    def bytes_of(self, value: Value) -> bytes:
        """Of a constant's first lane; or none, of a register."""
        return bytes(self.constants[~value.number : ~value.number + value.size]) if value.number < 0 else b""

    def number_of(self, variable: Variable, scope: Scope) -> int:
        """For a local variable whose address is taken."""
        if variable not in self._numbers:
            self._numbers[variable] = len(self.variables)
            self.variables.append(self.locals.span_of(variable, scope))
        return self._numbers[variable]
