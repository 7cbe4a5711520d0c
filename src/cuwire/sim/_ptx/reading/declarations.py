"""Parses declarations of variables, with their initial values."""

from typing import NamedTuple

from cuwire.sim._ptx.reading.syntax import Reference, Variable
from cuwire.sim._ptx.reading.tokens import Tokens, is_name
from cuwire.sim._ptx.types import SIZES

MAX_GLOBAL_BYTES = 1 << 32  # in a variable, which gets its memory only when it is used
MAX_BYTES = 1 << 20  # in one of another space, which is more than any GPU allows; and in an alignment

SPACES = ("reg", "global", "const", "shared", "local", "param")
_BYTE_MASKS = [0xFF << shift for shift in range(0, 64, 8)]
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
        return _OTHER_SIZES.get(self.type) or SIZES[self.type] or 1


def starts_declaration(token: str) -> bool:
    return token.startswith(".") and token.split(".", 2)[1] in SPACES


def read_kind(tokens: Tokens) -> Kind:
    words: list[str] = []
    align = 0
    while tokens.next.startswith("."):
        words += tokens.take().split(".")[1:]
        if words[-1] == "align":
            number = _size(tokens, tokens.integer(), MAX_BYTES)
            align = align if "ptr" in words else number  # after .ptr it is of what the pointer points to
        elif words[-1] == "attribute":
            while (token := tokens.take()) != ")":
                words.append(token.lstrip("."))
    type_ = next((word for word in words if word in SIZES or word in _OTHER_SIZES), None)
    if not words or words[0] not in SPACES or type_ is None:
        raise tokens.error(f"expected a state space and a type before {tokens.next!r}")
    vector = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    return Kind(words[0], type_, vector, align, "managed" in words)


def read_variable(tokens: Tokens, kind: Kind, is_extern: bool = False) -> Variable:
    name, size = tokens.name(), kind.element_size * kind.vector
    align, most = kind.align or size, MAX_GLOBAL_BYTES if kind.space == "global" else MAX_BYTES
    while tokens.accept("["):
        size = 0 if tokens.next == "]" else _size(tokens, size * tokens.integer(), most)
        tokens.expect("]")
    variable = Variable(name, kind.space, size, align, is_extern, kind.is_managed)
    if tokens.accept("="):
        _read_initial(tokens, variable, kind)
        variable.size = size or len(variable.initial)
        if len(variable.initial) > variable.size:
            raise tokens.error(f"{name} has more initial values than room")
    return variable


def _size(tokens: Tokens, size: int, most: int) -> int:
    if not 0 <= size <= most:
        raise tokens.error(f"a size or an alignment must be from 0 to {most:,} bytes, not {size:,}")
    return size


def _read_initial(tokens: Tokens, variable: Variable, kind: Kind) -> None:
    size = kind.element_size
    if tokens.accept("{"):
        while not tokens.accept("}"):  # as in ptxas, a short row is not padded
            tokens.nested(_read_initial, tokens, variable, kind)
            tokens.accept(",")
        return
    if tokens.next and is_name(tokens.next):
        variable.references.append(Reference(len(variable.initial), min(size, 8), 0, *_read_address(tokens)))
        variable.initial += bytes(size)
        return
    literal = tokens.constant()
    if tokens.accept("("):  # 0xFF00(name) is the second byte of an address, in a packed struct
        if literal.value not in _BYTE_MASKS:
            raise tokens.error(f"{literal.value} is not the mask of one byte of an address")
        first = _BYTE_MASKS.index(int(literal.value))
        variable.references.append(Reference(len(variable.initial), 1, first, *_read_address(tokens)))
        tokens.expect(")")
    if isinstance(literal.value, float) and size not in (2, 4, 8):
        raise tokens.error(f"a .{kind.type} can't hold {literal.value}")
    variable.initial += literal.encode(size, kind.type in ("f32", "f64"))


def _read_address(tokens: Tokens) -> tuple[str, int]:
    name = tokens.name()
    if name == "generic" and tokens.accept("("):
        name = tokens.name()
        tokens.expect(")")
    return name, tokens.integer() if tokens.next in ("+", "-") else 0
