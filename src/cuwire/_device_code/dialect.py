"""What nvcc takes from GCC's dialect of C++, and NVRTC refuses."""

from __future__ import annotations

from collections.abc import Iterator

from cuwire._device_code.tokens import Token, is_name

_BEFORE_A_VALUE = frozenset(("=", "(", ",", "{", "?", ":", "return", "+", "-", "*", "/", "+=", "-=", "*="))


def edits(tokens: list[Token]) -> Iterator[tuple[int, str]]:
    """Each token that must change, and what takes its place."""
    words = [*(each.text for each in tokens), "", "", "", ""]
    for at, word in enumerate(words):
        if word == "register":
            yield at, ""
        elif word == '"C"' and words[at + 1] and not tokens[at + 1].is_spaced and is_name(words[at + 1]):
            yield at, word  # to be written with a space: "C"__global__ would be a literal with a suffix
        elif word == "(" and words[at - 1] in _BEFORE_A_VALUE and words[at - 2] != "operator":
            name = at + 1 + (words[at + 1] == "struct")
            if is_name(words[name]) and words[name + 1 : name + 3] == [")", "{"]:  # (float2){1, 2}
                yield from ((each, "") for each in (*range(at, name), name + 1))


def needs_cxx20(words: list[str]) -> bool:
    """For an initializer that names its fields."""
    return any(
        word == "." and words[at - 1] == "{" and words[at + 2 : at + 3] == ["="] for at, word in enumerate(words)
    )
