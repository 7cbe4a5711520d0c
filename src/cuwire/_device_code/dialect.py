"""What nvcc takes from GCC's dialect of C++, and NVRTC refuses or reads another way."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from cuwire._device_code.declarations import brackets
from cuwire._device_code.tokens import Token, is_name

MAX_STATEMENTS = 2000  # tokens, in an expression that is made of statements

_JUMPS = frozenset(("return", "break", "continue", "goto"))
_CONTROL = frozenset(("if", "else", "for", "while", "do", "switch", "{", "register"))
_BEFORE_A_VALUE = frozenset(("=", "(", ",", "{", "?", ":", "return", "+", "-", "*", "/", "+=", "-=", "*="))


def edits(tokens: list[Token], declared: Collection[str]) -> Iterator[tuple[int, str]]:
    """Each token that must change, and what takes its place. `declared` are the source's own names."""
    words = [*(each.text for each in tokens), "", "", "", ""]
    closers = brackets(words)
    for at, word in enumerate(words):
        if word == "register":
            yield at, ""
        elif word == '"C"' and words[at + 1] and not tokens[at + 1].is_spaced and is_name(words[at + 1]):
            yield at, word  # to be written with a space: "C"__global__ would be a literal with a suffix
        elif word == "pow" and words[at + 1] == "(" and word not in declared and words[at - 1] not in (".", "->"):
            if words[at - 4 : at] != ["cuda", "::", "std", "::"]:
                yield from _power(words, at + 1, closers)
        elif word == "(" and words[at + 1] == "{":
            yield from _statements_as_a_value(words, at + 1, closers)
        elif word == "(" and words[at - 1] in _BEFORE_A_VALUE and words[at - 2] != "operator":
            name = at + 1 + (words[at + 1] == "struct")
            if is_name(words[name]) and words[name + 1 : name + 3] == [")", "{"]:  # (float2){1, 2}
                yield from ((each, "") for each in (*range(at, name), name + 1))


def _power(words: list[str], bracket: int, closers: dict[int, int]) -> Iterator[tuple[int, str]]:
    """A float to the power of an int is a double in C++, and a float in NVRTC. So that exponent becomes a long."""
    at, end, commas = bracket + 1, closers[bracket], []
    while at < end:
        commas += [at] * (words[at] == ",")
        at = closers.get(at, at) + 1
    if len(commas) == 1 and words[end] == ")":
        yield from ((commas[0], ", __cuwire_exponent("), (end, "))"))


def _statements_as_a_value(words: list[str], brace: int, closers: dict[int, int]) -> Iterator[tuple[int, str]]:
    """({ int t = f(); t * t; }) becomes a lambda that is called at once, if it is short and nothing jumps out of it."""
    end = closers[brace]
    if end - brace > MAX_STATEMENTS or words[end - 1] != ";" or not _JUMPS.isdisjoint(words[brace:end]):
        return
    at = last = brace + 1
    while at < end - 1:
        last = at + 1 if words[at] == ";" else last
        at = closers.get(at, at) + 1
    if _CONTROL.isdisjoint(words[last : last + 1]):
        yield from ((brace, "[&]{"), (last, f"return {words[last]}"), (end, "}()"))


def needs_cxx20(words: list[str]) -> bool:
    """For an initializer that names its fields."""
    return any(
        word == "." and words[at - 1] == "{" and words[at + 2 : at + 3] == ["="] for at, word in enumerate(words)
    )
