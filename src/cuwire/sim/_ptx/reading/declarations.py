"""Parses declarations of variables, with their initial values."""

from math import prod
from typing import NamedTuple

from cuwire.sim._ptx.reading.syntax import Reference, Variable
from cuwire.sim._ptx.reading.tokens import Tokens, is_name
from cuwire.sim._ptx.values import DTYPES

SPACES = ("reg", "global", "const", "shared", "local", "param")
_OTHER_SIZES = {"b128": 16, "texref": 8, "surfref": 8, "samplerref": 8}


class Kind(NamedTuple):
    """What the directives before a name say."""

    space: str
    type: str
    vector: int
    align: int
    is_managed: bool

    @property
    def element_size(self) -> int:
        return _OTHER_SIZES.get(self.type) or DTYPES[self.type].itemsize


def starts_declaration(token: str) -> bool:
    return token.startswith(".") and token.split(".")[1] in SPACES


def read_kind(tokens: Tokens) -> Kind:
    words: list[str] = []
    align = 0
    while tokens.next.startswith("."):
        words += tokens.take().split(".")[1:]
        if words[-1] == "align":
            number = tokens.integer()
            align = align if "ptr" in words else number  # after .ptr it is of what the pointer points to
        elif words[-1] == "attribute":
            while (token := tokens.take()) != ")":
                words.append(token.lstrip("."))
    type_ = next((word for word in words if word in DTYPES or word in _OTHER_SIZES), None)
    if not words or words[0] not in SPACES or type_ is None:
        raise tokens.error(f"expected a state space and a type before {tokens.next!r}")
    vector = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    return Kind(words[0], type_, vector, align, "managed" in words)


def read_variable(tokens: Tokens, kind: Kind, is_extern: bool = False) -> Variable:
    name, shape = tokens.name(), []
    while tokens.accept("["):
        shape.append(0 if tokens.next == "]" else tokens.integer())
        tokens.expect("]")
    shape += [kind.vector] * (kind.vector > 1)
    size, align = prod(shape) * kind.element_size, kind.align or kind.element_size * kind.vector
    variable = Variable(name, kind.space, size, align, is_extern, kind.is_managed)
    if tokens.accept("="):
        _read_initial(tokens, variable, kind)
        variable.size = size or len(variable.initial)
        if len(variable.initial) > variable.size:
            raise tokens.error(f"{name} has more initial values than room")
    return variable


def _read_initial(tokens: Tokens, variable: Variable, kind: Kind) -> None:
    size = kind.element_size
    if tokens.accept("{"):
        while not tokens.accept("}"):  # as in ptxas, a short row is not padded
            _read_initial(tokens, variable, kind)
            tokens.accept(",")
        return
    if tokens.next and is_name(tokens.next):
        variable.references.append(Reference(len(variable.initial), size, 0, *_read_address(tokens)))
        variable.initial += bytes(size)
        return
    literal = tokens.constant()
    if tokens.accept("("):  # 0xFF00(name) is the second byte of an address, in a packed struct
        first = int(literal.value).bit_length() // 8 - 1
        variable.references.append(Reference(len(variable.initial), 1, first, *_read_address(tokens)))
        tokens.expect(")")
    variable.initial += literal.encode(size, kind.type in ("f32", "f64"))


def _read_address(tokens: Tokens) -> tuple[str, int]:
    name = tokens.name()
    if name == "generic" and tokens.accept("("):
        name = tokens.name()
        tokens.expect(")")
    return name, tokens.integer() if tokens.next in ("+", "-") else 0
