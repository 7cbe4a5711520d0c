"""The words of PTX, and constant expressions."""

import operator
import re
import struct
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

from cuwire.sim._errors import InvalidPTX
from cuwire.sim._ptx.reading.syntax import Literal

Result = TypeVar("Result")

MAX_SIZE = 256 << 20  # characters in a unit
MAX_DEPTH = 64  # of braces, brackets and operators
MAX_BITS = 128  # in a constant
MAX_PROBLEM = 400  # characters in a message, as a word may have any length

# What is left open runs to the end as one word. Failing to match it would scan the rest again for each such start.
_TOKEN = re.compile(
    r"""
    \s* (?: (?: //[^\n]* | /\*.*?\*/ ) \s* )*+
    (   \.(?:loc|file)\s[^\n]*          # these end with the line
      | \.section\s[^}]*\}?             # debugging data, of no use here
      | [A-Za-z_$%.][\w$.]*(?:::[\w$.]*)*
      | 0[xXfFdDbB][0-9A-Fa-f]+U? | \d+\.?\d*(?:[eE][+-]?\d+)?U?
      | "(?:[^"\\]|\\.)*+"? | /\*.*
      | << | >> | \S | \Z
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_BINARY: dict[str, tuple[int, Callable[[Any, Any], Any]]] = {
    "*": (6, operator.mul),
    "/": (6, lambda a, b: a / b if isinstance(a * b, float) else abs(a) // abs(b) * (-1 if a * b < 0 else 1)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, operator.rshift),
    "&": (3, operator.and_),
    "^": (2, operator.xor),
    "|": (1, operator.or_),
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": lambda value: int(not value),
}


def is_name(token: str) -> bool:
    return token[0].isalpha() or token[0] in "_$%"


class Tokens:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_SIZE:
            raise InvalidPTX(f"the PTX has {len(text):,} characters, and the simulator reads up to {MAX_SIZE:,}")
        self._text, self._depth = text, 0
        self._tokens: list[str] = [*_TOKEN.findall(text), ""]
        self.position = 0

    @property
    def next(self) -> str:
        """Empty at the end."""
        return self._tokens[self.position]

    def words(self) -> set[str]:
        return set(self._tokens)

    def take(self) -> str:
        token = self._tokens[self.position]
        if not token:
            raise self.error("the text ends too soon")
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        found = self._tokens[self.position] == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(f"expected {token!r}, found {self.next or 'the end'!r}")

    def name(self) -> str:
        if not self.next or not is_name(self.next):
            raise self.error(f"expected a name, found {self.next or 'the end'!r}")
        return self.take()

    def skip_past(self, token: str) -> None:
        while self.take() != token:
            pass

    def nested(self, read: Callable[..., Result], *arguments: Any) -> Result:
        """Every reader that can lead back to itself is called through this."""
        if self._depth == MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep")
        self._depth += 1
        result = read(*arguments)
        self._depth -= 1
        return result

    @cached_property
    def _lines(self) -> list[int]:
        return list(accumulate(found[0].count("\n") for found in _TOKEN.finditer(self._text)))

    def line_of(self, position: int) -> int:
        return self._lines[min(position, len(self._lines) - 1)] + 1

    def error(self, problem: str, position: int | None = None) -> InvalidPTX:
        line = self.line_of(self.position if position is None else position)
        return InvalidPTX(f"error in line {line} of the PTX: {problem[:MAX_PROBLEM]}")

    def integer(self) -> int:
        value = self.constant().value
        if not isinstance(value, int):
            raise self.error(f"expected an integer, found {value}")
        return value

    def constant(self, above: int = 0) -> Literal:
        left = self._term()
        while self.next in _BINARY and _BINARY[self.next][0] > above:
            rank, function = _BINARY[self.take()]
            left = self._apply(function, left, self.nested(self.constant, rank))
        return left

    def _apply(self, function: Callable[..., Any], *operands: Literal) -> Literal:
        try:
            return self._bounded(Literal(function(*(operand.value for operand in operands))))
        except (ArithmeticError, TypeError, ValueError) as error:
            raise self.error(f"bad constant: {error}") from None

    def _bounded(self, literal: Literal) -> Literal:
        if isinstance(literal.value, int) and literal.value.bit_length() > MAX_BITS:
            raise self.error(f"a constant has more than {MAX_BITS} bits")
        return literal

    def _term(self) -> Literal:
        token = self.take()
        if token in _UNARY:
            return self._apply(_UNARY[token], self.nested(self._term))
        if token == "(":
            inner = self.nested(self.constant)
            self.expect(")")
            return inner
        try:
            return Literal(32) if token == "WARP_SZ" else self._bounded(_number(token.removesuffix("U").lower()))
        except (ValueError, struct.error):
            raise self.error(f"expected a number, found {token!r}", self.position - 1) from None


def _number(text: str) -> Literal:
    if text.startswith(("0f", "0d")):
        raw = bytes.fromhex(text[2:])
        return Literal(struct.unpack(">" + text[1], raw)[0], raw[::-1])
    if text.startswith(("0x", "0b")):
        return Literal(int(text, 0))
    if text.isdigit():
        return Literal(int(text, 8 if text[0] == "0" else 10))
    if not text[0].isdigit():
        raise ValueError(text)
    return Literal(float(text))
