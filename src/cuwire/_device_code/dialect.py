"""What nvcc takes from GCC's dialect of C++, and NVRTC refuses or reads another way."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cuwire._device_code.brackets import Bracketed
from cuwire._device_code.tokens import Token, is_name

MAX_STATEMENTS = 2000  # tokens, in an expression that is made of statements

_JUMPS = frozenset(("return", "break", "continue", "goto"))
_CONTROL = frozenset(("if", "else", "for", "while", "do", "switch", "{", "register"))
_BEFORE_A_VALUE = frozenset(("=", "(", ",", "{", "?", ":", "return", "+", "-", "*", "/", "+=", "-=", "*="))
# These can't be macros, since libcu++ asks whether the compiler has them.
_BUILT_IN = {
    **{f"__builtin_{name}": f"__cuwire_{name}<unsigned>" for name in ("popcount", "clz", "ctz")},
    **{f"__builtin_{name}ll": f"__cuwire_{name}<unsigned long long>" for name in ("popcount", "clz", "ctz")},
}
_OF_LAYOUT = frozenset(("packed", "__packed__", "aligned", "__aligned__", "__align__"))

Edits = Iterator[tuple[int, str]]  # each token that must change, and what takes its place


def edits(tokens: list[Token], may_be_own: Callable[[int], bool]) -> Edits:
    """`may_be_own` tells whether the name at a place may mean something that the source declares."""
    text = Bracketed([each.text for each in tokens])
    words = text.words
    yield from trailing_attributes(text)
    for at, word in enumerate(words):
        if word == "register":
            yield at, ""
        elif word in _BUILT_IN:
            yield at, _BUILT_IN[word]
        elif word == '"C"' and words[at + 1] and not tokens[at + 1].is_spaced and is_name(words[at + 1]):
            yield at, word  # to be written with a space: "C"__global__ would be a literal with a suffix
        elif word == "pow" and words[at + 1] == "(" and words[at - 1] not in (".", "->"):
            is_standard = words[at - 2 : at] == ["std", "::"] or not may_be_own(at)
            if is_standard and words[at - 4 : at] != ["cuda", "::", "std", "::"]:
                yield from _power(text, at + 1)
        elif word == "(" and words[at + 1] == "{":
            yield from _statements_as_a_value(text, at + 1)
        elif word == "(" and words[at - 1] in _BEFORE_A_VALUE and words[at - 2] != "operator":
            name = at + 1 + (words[at + 1] == "struct")
            if is_name(words[name]) and words[name + 1 : name + 3] == [")", "{"]:  # (float2){1, 2}
                yield from ((each, "") for each in (*range(at, name), name + 1))


def trailing_attributes(text: Bracketed) -> Edits:
    """NVRTC ignores `packed` and `aligned` after a type's closing brace, so they move to after its keyword."""
    words, key = text.words, None
    for at, word in enumerate(words):
        if word in ("struct", "class", "union", "enum") and words[at + 2] not in (",", ">", "="):
            key = at
        elif word == "{" and key is not None and words[at - 1] != ")":
            start = text.after(at)
            attributes = words[start : text.after_attributes(start)]
            if not _OF_LAYOUT.isdisjoint(attributes):
                yield key, " ".join([words[key], *attributes])
                yield from ((each, "") for each in range(start, start + len(attributes)))
        if word in ("{", "}", ";"):
            key = None


def _power(text: Bracketed, bracket: int) -> Edits:
    """A float to the power of an int is a double in C++, and a float in NVRTC. So that exponent becomes a long."""
    end = text.closers[bracket]
    comma = text.end_of(bracket + 1, end, (",",))
    if comma < end and text.words[end] == ")" and text.end_of(comma + 1, end, (",",)) == end:
        yield from ((comma, ", __cuwire_exponent("), (end, "))"))


def _statements_as_a_value(text: Bracketed, brace: int) -> Edits:
    """({ int t = f(); t * t; }) becomes a lambda that is called at once, if it is short and nothing jumps out of it."""
    words, end = text.words, text.closers[brace]
    if end - brace > MAX_STATEMENTS or words[end - 1] != ";" or not _JUMPS.isdisjoint(words[brace:end]):
        return
    at = last = brace + 1
    while at < end - 1:
        last = at + 1 if words[at] == ";" else last
        at = text.after(at)
    if words[last] not in _CONTROL:
        yield from ((brace, "[&]{"), (last, f"return {words[last]}"), (end, "}()"))


def needs_cxx20(words: list[str]) -> bool:
    """For what GCC has in C++17 too: an initializer that names its fields, the type of statements, and an attribute."""
    return any(
        (word == "." and words[at - 1] == "{" and words[at + 2 : at + 3] == ["="])
        or (word == "decltype" and "".join(words[at + 1 : at + 6]).lstrip("(").startswith("{"))
        or word == "no_unique_address"
        for at, word in enumerate(words)
    )
