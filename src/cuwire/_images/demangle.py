"""Reads the parameter types out of an Itanium C++ mangled name.

It knows the part of the grammar that kernels use. For anything else, or anything too long or deep, it gives up.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from cuwire._patterns import pattern

MAX_LENGTH = 1 << 16
MAX_DEPTH = 100  # a template's argument takes two levels
MAX_TEXT = 200  # of a type's spelling
MAX_ITEMS = 1 << 16  # that come of packs and lists, all told: three letters can stand for a whole pack

BUILTINS = {
    "v": "void",
    "b": "bool",
    "c": "char",
    "a": "signed char",
    "h": "unsigned char",
    "s": "short",
    "t": "unsigned short",
    "i": "int",
    "j": "unsigned int",
    "l": "long",
    "m": "unsigned long",
    "x": "long long",
    "y": "unsigned long long",
    "n": "__int128",
    "o": "unsigned __int128",
    "f": "float",
    "d": "double",
    "e": "long double",
    "g": "__float128",
    "w": "wchar_t",
    "Ds": "char16_t",
    "Di": "char32_t",
    "Du": "char8_t",
    "Dn": "std::nullptr_t",
    "DF16_": "_Float16",
    "DF16b": "__bf16",
}
_BUILTIN = pattern("|".join(BUILTINS))
_NUMBER = pattern(r"[0-9]{1,9}")
_INDEX = pattern(r"([0-9A-Z]{0,6})_")
_LITERAL = pattern(r"(n?)([0-9a-f]*)E")
_QUALIFIERS = pattern("r?V?K?")
_PRIVATE_SCOPE = pattern(r"([0-9]{1,4})(?=_INTERNAL_|_GLOBAL__N_)")


class Node(NamedTuple):
    """A type. `inner` holds what it points to or qualifies, its template arguments, or a function's parameters."""

    kind: str  # builtin, name, dependent, const, pointer, array, function, value or pack
    text: str  # as C++ spells it
    inner: tuple[Node, ...] = ()
    base: str = ""  # a name's last part, without template arguments


class Demangled(NamedTuple):
    name: Node
    params: tuple[Node, ...]


class _Unreadable(Exception):
    pass


def demangle(symbol: str) -> Demangled | None:
    """A function's name and parameters. For a variable there are no parameters."""
    if not symbol.startswith("_Z") or len(symbol) > MAX_LENGTH:
        return None
    try:
        return _Parser(symbol).encoding()
    except (_Unreadable, IndexError):
        return None


def name_of(symbol: str) -> str:
    """As the source has it, even where the parameters can't be read."""
    if symbol.startswith("_Z"):
        with suppress(_Unreadable, IndexError):
            return _Parser(symbol[:MAX_LENGTH]).name(is_type=False).text
    return symbol


def demangle_type(symbol: str, template: str = "") -> Node | None:
    """A type's name. With `template`, the symbol may be a member's, and the result is its class."""
    if symbol.startswith("_Z"):
        with suppress(_Unreadable, IndexError):
            return _Parser(re.sub("^_ZNV?K?[RO]?", "_ZN", symbol[:MAX_LENGTH])).name(is_type=True, last=template)
    return None


def by_plain_name(symbols: Iterable[str]) -> dict[str, list[str]]:
    """The symbols that each name may mean. A name in the global namespace hides the same one in others."""
    full: dict[str, list[str]] = {}
    short: dict[str, list[str]] = {}
    for symbol in symbols:
        full.setdefault(symbol, []).append(symbol)
        if (name := name_of(symbol)) != symbol and "<" not in name:
            full.setdefault(name, []).append(symbol)
            short.setdefault(name.rpartition("::")[2], []).append(symbol)
    return short | full


def portable(symbol: str) -> str:
    """Without the scopes of static and unnamed things, whose names differ from one compile to the next."""
    while found := _PRIVATE_SCOPE.search(symbol):
        symbol = symbol[: found.start()] + symbol[found.end() + int(found[1]) :]
    return symbol


def _node(kind: str, text: str, inner: tuple[Node, ...] = (), base: str = "") -> Node:
    # Substitutions can double a name's length at each step, so cap it.
    return Node(kind, text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "...", inner, base)


def _listed(nodes: tuple[Node, ...]) -> str:
    return ", ".join(node.text for node in nodes[:MAX_TEXT])


def _wrap(kind: str, before: str, target: Node, after: str) -> Node:
    if before and target.kind == "pointer":
        before, after = "", " " + before.strip()
    return _node(kind, before + target.text + after, (target,))


class _Parser:
    def __init__(self, symbol: str) -> None:
        self.text, self.at, self.depth, self.items = symbol, 2, 0, 0
        self.substitutions: list[Node] = []
        self.template_args: list[Node] = []  # the function's own, which T_ refers to
        self.is_template = False  # whether the last name read ends in template arguments

    def take(self, prefix: str) -> bool:
        found = self.text.startswith(prefix, self.at)
        self.at += len(prefix) if found else 0
        return found

    def match(self, expected: re.Pattern[str]) -> re.Match[str]:
        found = expected.match(self.text, self.at)
        if found is None:
            raise _Unreadable
        self.at = found.end()
        return found

    def remember(self, node: Node) -> Node:
        self.substitutions.append(node)
        return node

    def flatten(self, nodes: list[Node]) -> tuple[Node, ...]:
        groups = [node.inner if node.kind == "pack" else (node,) for node in nodes]
        self.items += sum(map(len, groups))
        if self.items > MAX_ITEMS:
            raise _Unreadable
        return tuple(item for group in groups for item in group)

    def wrap(self, kind: str, before: str, target: Node, after: str) -> Node:
        if target.kind == "pack":  # const T*... is a pack of const T*
            return _node("pack", "", tuple(_wrap(kind, before, item, after) for item in self.flatten([target])))
        return _wrap(kind, before, target, after)

    def encoding(self) -> Demangled:
        name = self.name(is_type=False)
        if self.at < len(self.text) and self.is_template:
            self.type()  # a template's return type
        return Demangled(name, self.parameters(""))

    def parameters(self, end: str) -> tuple[Node, ...]:
        params = []
        while not (self.take(end) if end else self.at == len(self.text)):
            params.append(self.type())
        return tuple(param for param in self.flatten(params) if param.text != "void")

    def name(self, is_type: bool, last: str = "") -> Node:
        """Each prefix of a name can be referred to later; the whole of it only if it names a type."""
        nested = self.take("N")
        node, is_new, is_template = None, False, False
        while True:
            if node is not None and is_new:
                self.remember(node)
            head, is_new, is_template = self.text[self.at], True, False
            if head == "I" and node is not None:
                node, is_template = self.instantiate(node, is_type), True
            elif node is None and self.take("St"):
                node, is_new = _node("name", "std"), False
                continue
            elif node is None and self.take("S"):
                node, is_new = self.substitutions[self.index(36)], False
            elif node is None and self.take("T"):
                node = self.template_args[self.index(10)]._replace(kind="dependent")
            else:
                node = self.component(node)
            if last and is_template and node.base == last:
                return node
            if self.take("E") if nested else is_template or not self.text.startswith("I", self.at):
                break
        self.is_template = is_template
        return self.remember(node) if is_type and is_new else node

    def component(self, scope: Node | None) -> Node:
        self.take("L")  # internal linkage
        base = self.identifier()
        while self.take("B"):  # ABI tags
            self.identifier()
        if scope is None or scope.base.startswith(("_GLOBAL__N", "_INTERNAL_")):
            return _node("name", base, (), base)
        # With T a template parameter, T::x may be any type at all; so may Box<T>::x.
        is_dependent = scope.kind == "dependent" or (bool(scope.inner) and bool(self.template_args))
        return _node("dependent" if is_dependent else "name", f"{scope.text}::{base}", (), base)

    def identifier(self) -> str:
        length = int(self.match(_NUMBER)[0])
        self.at += length
        if self.at > len(self.text):
            raise _Unreadable
        return self.text[self.at - length : self.at]

    def index(self, base: int) -> int:
        digits = self.match(_INDEX)[1]
        if base == 10 and digits and not digits.isdigit():
            raise _Unreadable
        return int(digits, base) + 1 if digits else 0

    def instantiate(self, template: Node, is_type: bool) -> Node:
        if template.kind not in ("name", "dependent"):
            raise _Unreadable
        self.take("I")
        args = self.arguments()
        if not is_type:
            self.template_args = args
        flat = self.flatten(args)
        return _node(template.kind, f"{template.text}<{_listed(flat)}>", flat, template.base)

    def arguments(self) -> list[Node]:
        args = []
        while not self.take("E"):
            args.append(self.nested(self.argument))
        return args

    def argument(self) -> Node:
        if self.take("J"):
            return _node("pack", "", self.flatten(self.arguments()))
        if self.take("L"):
            self.type()
            sign, digits = self.match(_LITERAL).groups()
            return _node("value", "-" * len(sign) + digits)
        if self.take("XT"):  # an expression that is just a template parameter
            value = self.template_args[self.index(10)]
            if not self.take("E"):
                raise _Unreadable
            return value
        return self.type()

    def nested(self, parse: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _Unreadable
        node = parse()
        self.depth -= 1
        return node

    def type(self) -> Node:
        return self.nested(self.any_type)

    def any_type(self) -> Node:
        if _BUILTIN.match(self.text, self.at):
            return _node("builtin", BUILTINS[self.match(_BUILTIN)[0]])
        if qualifiers := self.match(_QUALIFIERS)[0]:
            target = self.type()
            return self.remember(self.wrap("const", "const ", target, "") if "K" in qualifiers else target)
        for code, spelling in (("P", "*"), ("R", "&"), ("O", "&&")):
            if self.take(code):
                return self.remember(self.wrap("pointer", "", self.type(), spelling))
        if self.take("A"):
            length = self.template_args[self.index(10)].text if self.take("T") else self.match(_NUMBER)[0]
            if not self.take("_"):
                raise _Unreadable
            return self.remember(self.wrap("array", "", self.type(), f"[{length}]"))
        if self.take("F"):
            self.take("Y")  # extern "C"
            result, params = self.type(), self.parameters("E")
            return self.remember(_node("function", f"{result.text}({_listed(params)})", params))
        if self.take("Dp"):
            pack = self.type()
            if pack.kind != "pack":
                raise _Unreadable
            return self.remember(pack)
        if self.take("T"):
            return self.remember(self.template_args[self.index(10)])
        return self.name(is_type=True)
