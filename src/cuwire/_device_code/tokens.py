"""Splits C++ text into directives and the code between them, and either into tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# What is left open runs to the end. Failing to match it would scan the rest again for each such start.
_COMMENT = r"//(?:[^\n\\]++|\\[ \t]*+\n?)*+|/\*(?s:.*?)(?:\*/|\Z)"
_RAW_STRING = r'(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=delimiter)"|\Z)'
_QUOTED = r""""(?:[^"\\\n]++|\\(?s:.))*+"?|'(?:[^'\\\n]|\\.){1,12}?'"""
_CONTINUATION = r"\\[ \t]*\n"

_DIRECTIVE = re.compile(
    r"^(?:[ \t\f\v]|/\*[^\n]*?\*/)*+(?:#|%:)"
    rf"(?P<directive>(?:[^\n\\/\"']++|{_CONTINUATION}|{_COMMENT}|{_QUOTED}|.)*+)\n?"
    rf"|{_COMMENT}|\b{_RAW_STRING}|\b[0-9][\w']*+|{_QUOTED}",
    re.MULTILINE,
)
_TOKEN = re.compile(
    rf"(?P<space>(?:\s++|{_CONTINUATION}|{_COMMENT})*+)"
    rf"(?P<text>{_RAW_STRING}|(?:u8|[uUL])?(?:{_QUOTED})|\.?[0-9](?:[eEpP][+-]|'\w|[\w.])*+|[\w$]++"
    r"|<<<|>>>|<=>|<<=|>>=|->\*|\.\.\.|::|->|\+\+|--|<<|>>|&&|\|\||##|\.\*|[-+*/%&|^!=<>]=|\S|\Z)"
)


class Token(NamedTuple):
    text: str
    is_spaced: bool = True
    start: int = -1  # with `end`, where it stands; or where the macro stands that it came from
    end: int = -1


class Piece(NamedTuple):
    """A directive, or the code between two. Either is whole lines."""

    text: str
    line: int
    keyword: str | None = None  # None for code
    operand: str = ""  # what follows the keyword, as one line


def pieces(text: str) -> list[Piece]:
    found, at, line = [], 0, 1
    for match in _DIRECTIVE.finditer(text):
        if match["directive"] is not None:
            if code := text[at : match.start()]:
                found.append(Piece(code, line))
                line += code.count("\n")
            joined = re.sub(_CONTINUATION, "", match["directive"])
            keyword = next(tokens(joined), Token("", end=0))
            found.append(Piece(match[0], line, keyword.text, joined[keyword.end :].strip()))
            at, line = match.end(), line + match[0].count("\n")
    return [*found, Piece(text[at:], line)]


def tokens(text: str, offset: int = 0) -> Iterator[Token]:
    for match in _TOKEN.finditer(text):
        start, end = match.span("text")
        if start < end:
            yield Token(text[start:end], start > match.start() or not start, offset + start, offset + end)


def spelled(parts: list[Token]) -> str:
    """With a space wherever the source had any."""
    return "".join(" " * part.is_spaced + part.text for part in parts).lstrip()


def quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))


def line_mark(line: int, file: str) -> str:
    return f"#line {line} {quoted(file)}\n"


def is_name(word: str) -> bool:
    return word.replace("$", "_").isidentifier()
