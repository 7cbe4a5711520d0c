"""What nvcc takes from GCC's dialect of C++, and NVRTC refuses."""

from __future__ import annotations

from collections.abc import Iterator

from cuwire._device_code.declarations import brackets
from cuwire._device_code.tokens import Token, is_name

MAX_STATEMENTS = 2000  # tokens, in an expression that is made of statements

_JUMPS = frozenset(("return", "break", "continue", "goto"))
_CONTROL = frozenset(("if", "else", "for", "while", "do", "switch", "{", "register"))
_BEFORE_A_VALUE = frozenset(("=", "(", ",", "{", "?", ":", "return", "+", "-", "*", "/", "+=", "-=", "*="))


def edits(tokens: list[Token]) -> Iterator[tuple[int, str]]:
    """Each token that must change, and what takes its place."""
    words = [*(each.text for each in tokens), "", "", "", ""]
    closers: dict[int, int] = {}
    for at, word in enumerate(words):
        if word == "register":
            yield at, ""
        elif word == '"C"' and words[at + 1] and not tokens[at + 1].is_spaced and is_name(words[at + 1]):
            yield at, word  # to be written with a space: "C"__global__ would be a literal with a suffix
        elif word == "(" and words[at + 1] == "{":
            closers = closers or brackets(words)
            yield from _statements_as_a_value(words, at + 1, closers)
        elif word == "(" and words[at - 1] in _BEFORE_A_VALUE and words[at - 2] != "operator":
            name = at + 1 + (words[at + 1] == "struct")
            if is_name(words[name]) and words[name + 1 : name + 3] == [")", "{"]:  # (float2){1, 2}
                yield from ((each, "") for each in (*range(at, name), name + 1))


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
