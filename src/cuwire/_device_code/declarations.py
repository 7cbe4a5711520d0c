"""Finds where each declaration begins and ends, what it declares, and whether it is for the device.

It knows no types, and takes any text. What it can't make sense of is UNKNOWN, and is left for the compiler to judge.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from cuwire._device_code.brackets import Bracketed
from cuwire._device_code.preprocessor import LASTING_PRAGMA
from cuwire._device_code.tokens import is_name


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MAX_DEPTH = 100  # of namespaces and classes

KERNEL, DEVICE, HOST = "__global__", "__device__", "__host__"
_SPACES = {KERNEL: KERNEL, HOST: HOST, **dict.fromkeys((DEVICE, "__constant__", "__shared__", "__managed__"), DEVICE)}
_LIBRARY_ANNOTATION = re.compile(r"[A-Z_0-9]*(?:DEVICE|GLOBAL|KERNEL|_API|_HD|INLINE)[A-Z_0-9]*")
_MISSPELLED = re.compile(r"_+(?:glo|dev|cons|sha)[a-z]*_+")
_CLASS_KEYS = _words("struct class union enum")
# What stands in the brackets after these is no list of parameters.
_ATTRIBUTES = _words("""
    __attribute__ __attribute __declspec __align__ __builtin_align__ alignas _Alignas __launch_bounds__ __maxnreg__
    __cluster_dims__ __block_size__ __location__ _Pragma asm __asm __asm__ decltype typeof __typeof__ explicit
    noexcept throw requires
""")
_TYPES = _words("void bool char wchar_t short int long float double signed unsigned auto")
_SPECIFIERS = _words("""
    const constexpr consteval constinit volatile static extern inline __inline__ __inline __forceinline__ __noinline__
    virtual friend mutable typedef typename template thread_local register override final try public private protected
    __restrict__ __restrict __grid_constant__
""")
KEYWORDS = _TYPES | _CLASS_KEYS | _ATTRIBUTES | _SPECIFIERS | _SPACES.keys()


class Kind(Enum):
    FUNCTION = auto()
    VARIABLE = auto()  # or a data member
    TYPE = auto()  # a class or an enum, with any typedefs or variables after its brace
    ALIAS = auto()  # a typedef, a using, a concept or a namespace's other name
    DIRECTIVE = auto()  # using namespace, static_assert or a pragma
    UNKNOWN = auto()


@dataclass(slots=True, eq=False)
class Declaration:
    """Its places are indexes of words."""

    start: int
    namespace: tuple[str, ...]
    owner: Declaration | None  # the class that it is a member of
    kind: Kind = Kind.VARIABLE
    head: int = 0  # after template<...>
    body: int | None = None  # the brace, or the colon of a constructor's initializers
    stop: int = 0
    names: list[str] = field(default_factory=list)
    named_at: int = 0  # the last of them, or a class's own
    qualifier: str | None = None  # A, in void A::f()
    spaces: set[str] = field(default_factory=set)
    specifiers: set[str] = field(default_factory=set)  # the keywords outside all brackets
    is_specialization: bool = False
    is_instantiation: bool = False  # explicit
    is_constant: bool = False
    may_be_marked: bool = False  # by a library's macro, such as CUTE_HOST_DEVICE
    after_body: int = 0  # of a class
    members: list[Declaration] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.names[-1] if self.names else ""


def parse(words: list[str]) -> list[Declaration]:
    """Those at the scope of a namespace, in order."""
    return _Parser(words).scope(0, len(words), (), None, 0)


def is_identifier(word: str) -> bool:
    return is_name(word) and word not in KEYWORDS


class _Parser(Bracketed):
    def scope(
        self, at: int, stop: int, namespace: tuple[str, ...], owner: Declaration | None, depth: int
    ) -> list[Declaration]:
        if depth > MAX_DEPTH:
            raise ValueError(f"namespaces and classes are nested more than {MAX_DEPTH} deep, which is the limit")
        words, found = self.words, []
        while at < stop:
            if words[at] == ";":
                at += 1
            elif words[at] in ("public", "private", "protected") and words[at + 1] == ":":
                at += 2
            elif (brace := self.opening_of_scope(at, stop)) is not None:
                inner = [word for word in words[at:brace] if is_identifier(word) and word != "namespace"]
                is_linkage = "namespace" not in words[at:brace]
                end = min(self.closers[brace] + (words[self.closers[brace]] != "}"), stop)
                found += self.scope(brace + 1, end, namespace + (() if is_linkage else tuple(inner)), owner, depth + 1)
                at = end + 1
            else:
                found.append(declaration := Declaration(at, namespace, owner))
                self.read(declaration, stop, depth)
                at = declaration.stop = min(max(declaration.stop, at + 1), stop)
        return found

    def opening_of_scope(self, at: int, stop: int) -> int | None:
        words = self.words
        if words[at] == "extern" and words[at + 1].startswith('"'):
            return at + 2 if words[at + 2] == "{" else None
        if words[at + (words[at] == "inline")] != "namespace":
            return None
        while at < stop and words[at] not in ("{", "=", ";"):
            at = self.after(at)
        return at if at < stop and words[at] == "{" else None

    def read(self, declaration: Declaration, stop: int, depth: int) -> None:
        words, at = self.words, declaration.start
        if words[at] == "_Pragma" and LASTING_PRAGMA.match(words[at + 2][1:]):
            declaration.kind, declaration.stop = Kind.DIRECTIVE, self.after(at + 1)
            return
        while at < stop and words[at].startswith("_Pragma"):
            at = self.after(at + 1) if words[at] == "_Pragma" else at + 1
        at += words[at] == "extern" and words[at + 1] == "template"
        while at < stop and words[at] == "template":
            declaration.is_instantiation = words[at + 1] != "<"
            declaration.is_specialization = words[at + 1 : at + 3] == ["<", ">"]
            at = at + 1 if declaration.is_instantiation else self.after_angles(at + 1, stop)
        declaration.head = at
        if words[at] in ("using", "namespace", "concept", "static_assert"):
            self.read_alias(declaration, stop)
        else:
            self.read_specifiers_and_declarators(declaration, stop, depth)
        if declaration.may_be_marked and declaration.spaces <= {HOST}:
            declaration.spaces = {HOST, DEVICE}

    def read_alias(self, declaration: Declaration, stop: int) -> None:
        words, at = self.words, declaration.head
        declaration.stop = self.end_of(at, stop, (";",)) + 1
        if words[at] == "static_assert" or words[at + 1] in ("namespace", "enum"):
            declaration.kind = Kind.DIRECTIVE
            return
        declaration.kind = Kind.ALIAS
        own = words[at : declaration.stop]
        declaration.named_at = at + 1 if "=" in own and "operator" not in own else declaration.stop - 2
        declaration.names = ["operator" if "operator" in own else words[declaration.named_at]]

    def read_specifiers_and_declarators(self, declaration: Declaration, stop: int, depth: int) -> None:
        words, at = self.words, declaration.head
        name: int | None = None  # the last so far, which is the one declared if nothing but brackets follows
        has_type = False
        while at < stop and (word := words[at]) != ";":
            following = self.after(at)
            is_function = declaration.kind is Kind.FUNCTION
            may_define = word in _CLASS_KEYS and not is_function and _CLASS_KEYS.isdisjoint(declaration.specifiers)
            if may_define and (brace := self.brace_of_type(at, stop)) is not None:
                self.read_type(declaration, at, brace, depth)
                name, following = None, declaration.after_body
            elif word in KEYWORDS:
                has_type |= word in _TYPES
                following = self.read_keyword(declaration, at)
            elif word == "namespace" or (word == "template" and at > declaration.head):
                # What came before can only be a library's macro.
                declaration.kind, declaration.stop = Kind.UNKNOWN, at
                return
            elif word == "operator":
                name = at
                following = self.end_of(at + 3 if words[at + 1] == "(" else at + 2, stop, ("(", ";"))
            elif is_name(word):
                if _LIBRARY_ANNOTATION.fullmatch(word) and words[following] not in ("=", ";", "[", ","):
                    declaration.may_be_marked = True
                elif _MISSPELLED.fullmatch(word) and is_name(words[following]):
                    declaration.spaces.add(DEVICE)
                if has_type and name == at - 1 and not is_function and words[following] == ";":
                    declaration.kind = Kind.UNKNOWN  # as in `int a b;`
                name = at
            elif word == "<" and is_name(words[at - 1]):
                following = self.after_angles(at, stop)
            elif word == "(":
                name = self.read_brackets(declaration, at, name)
            elif is_function and word in ("{", ":"):
                declaration.body, declaration.stop = at, self.after_function(at, stop)
                return
            elif is_function and word == "=":
                declaration.specifiers.add(f"={words[following]}")
            elif word in ("=", ",", "{", ":") or (word == "[" and words[at + 1] != "["):
                self.declare(declaration, name)
                name, following = None, self.end_of(at, stop, (",", ";")) + (word == ",")
                declaration.is_constant |= word == "," and "const" in declaration.specifiers and words[following] != "*"
            elif word == "*":
                declaration.is_constant &= bool(declaration.names) or "constexpr" in declaration.specifiers
            elif word == "}":
                declaration.kind, declaration.stop = Kind.UNKNOWN, at + 1
                declaration.spaces = {DEVICE}  # a brace too many may have ended a kernel early
                return
            elif word in (")", "]") or not (word[0] in '&:~.-["_' or is_function):
                declaration.kind = Kind.UNKNOWN
            at = following
        if declaration.kind is not Kind.FUNCTION:
            self.declare(declaration, name)
        declaration.stop = at + 1
        has_no_type = is_identifier(words[declaration.head]) and words[declaration.head + 1] in ("=", ";", "(", "[")
        has_no_type &= words[declaration.head] in declaration.names
        if declaration.kind is Kind.VARIABLE and name is not None and words[name - 1] in _CLASS_KEYS:
            declaration.kind = Kind.TYPE  # it is only declared
        elif declaration.kind is Kind.VARIABLE and has_no_type:
            declaration.kind = Kind.UNKNOWN
        elif "typedef" in declaration.specifiers and declaration.kind in (Kind.VARIABLE, Kind.FUNCTION):
            declaration.kind = Kind.ALIAS

    def read_keyword(self, declaration: Declaration, at: int) -> int:
        words, word = self.words, self.words[at]
        declaration.specifiers.add(word)
        declaration.is_constant |= word in ("const", "constexpr") and not declaration.names
        if word in _SPACES:
            declaration.spaces.add(_SPACES[word])
        if word not in _ATTRIBUTES or words[at + 1] != "(":
            return at + 1
        end = self.after(at + 1)
        if word in ("__attribute__", "__location__"):
            declaration.spaces |= {_SPACES[name] for each in words[at:end] if (name := f"__{each}__") in _SPACES}
        return end

    def read_brackets(self, declaration: Declaration, at: int, name: int | None) -> int | None:
        """Round ones: parameters, a variable's initial value, or those of (*pointer). Returns the name that holds."""
        words, end = self.words, self.after(at)
        first = words[at + 1]
        if words[at - 1].isupper() and (words[end] in _TYPES | _CLASS_KEYS or is_identifier(words[end])):
            return None  # a library's macro, as in ALIGNED(16) float x
        is_grouping = words[end] in ("(", "[") and words[end + 1] != "[" and not declaration.names
        if first in ("*", "&") or (is_grouping and "*" in words[at:end]):
            inner = [each for each in range(at, end) if is_identifier(words[each])]
            is_pointer = words[end] in ("(", "[") or name is None or words[at - 1] in KEYWORDS
            if is_pointer and inner and words[inner[0] + 1] != "(":
                self.declare(declaration, inner[0] if first in ("*", "&") else inner[-1])
                return None
            name = inner[0] if is_pointer and inner else name
        if name is None:
            return None
        self.declare(declaration, name)
        is_value = not (is_name(first) or first in (")", "::", "...", "[", "*", "&")) or first in ("true", "false")
        if not is_value or words[end] not in (";", ","):
            declaration.kind = Kind.FUNCTION if declaration.kind is not Kind.TYPE else Kind.TYPE
        return None

    def declare(self, declaration: Declaration, at: int | None) -> None:
        if at is None:
            return
        words = self.words
        declaration.names.append(words[at])
        if declaration.kind is not Kind.TYPE:
            declaration.named_at = at
            declaration.qualifier = self.qualifier_of(at - (words[at - 1] == "~"), declaration.head)
            declaration.is_specialization |= words[at + 1] == "<" and words[at] != "operator"

    def qualifier_of(self, at: int, start: int) -> str | None:
        words = self.words
        if words[at - 1] != "::":
            return None
        at, level = at - 2, 0
        while at > start and (level > 0 or not is_name(words[at])):
            level += len(words[at]) * (words[at] in (">", ">>", ">>>")) - (words[at] == "<")
            at -= 1
        return words[at] if words[at] not in KEYWORDS else None

    def brace_of_type(self, at: int, stop: int) -> int | None:
        """If the class or enum is defined here, and not only named."""
        words = self.words
        while at < stop and words[at] not in ("{", ":"):
            word = words[at]
            is_attribute = word == "(" and (words[at - 1] in _ATTRIBUTES or words[at - 1].isupper())
            if word == "<":
                at = self.after_angles(at, stop)
            elif is_attribute or is_name(word) or word == "::" or word + words[at + 1] == "[[":
                at = self.after(at)
            else:
                return None
        at = self.end_of(at, stop, ("{", ";", "="))
        return at if at < stop and words[at] == "{" else None

    def read_type(self, declaration: Declaration, key: int, brace: int, depth: int) -> None:
        words, at, end = self.words, key + 1, self.closers[brace]
        declaration.kind, declaration.body, declaration.after_body = Kind.TYPE, brace, self.after_attributes(end + 1)
        declaration.specifiers.add(words[key])
        declaration.names, declaration.named_at = [], 0
        while at < brace and words[at] not in (":", "<"):
            if is_identifier(words[at]) and words[at + 1] != "(":
                declaration.names, declaration.named_at = [words[at]], at
                declaration.qualifier = self.qualifier_of(at, key)
            at = self.after(at)
        declaration.is_specialization = words[at] == "<"
        if words[key] != "enum":
            declaration.members = self.scope(brace + 1, end, declaration.namespace, declaration, depth + 1)
            return
        at = brace
        while at + 1 < end:
            declaration.names.append(words[at + 1])
            at = self.end_of(at + 1, end, (",",))

    def after_function(self, at: int, stop: int) -> int:
        words = self.words
        if words[at] == ":":  # a brace after a name holds a member's value
            while at < stop and not (words[at] == "{" and words[at - 1] in (")", "}", "...")):
                at = self.after(at)
        at = self.after(at)
        while words[at] == "catch":
            at = self.after(self.after(at + 1))
        return at
