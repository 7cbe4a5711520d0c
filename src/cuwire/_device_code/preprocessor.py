"""Follows #include and #if, to make one text of a source and the user's headers, and to read its tokens.

Libraries' headers are left for NVRTC to read, so their macros are unknown here. A condition that needs one is guessed,
and the text has a test of each guess. See Guess.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cuwire._device_code import conditions, macros
from cuwire._device_code.headers import STAND_INS, Header, Search
from cuwire._device_code.tokens import Piece, Token, is_name, line_mark, pieces, quoted, spelled, tokens

MAX_DEPTH = 100  # of headers
MAX_SIZE = 64 << 20  # characters of the source and the user's headers, each time that they are included

OPENING, CONTINUING = ("if", "ifdef", "ifndef"), ("elif", "elifdef", "elifndef", "else", "endif")
_HEADER_NAME = re.compile(r'\s*(?:"([^"]+)"|<([^>]+)>)')
_HAS_INCLUDE = re.compile(r'\b__has_include(?:_next)?\s*\(\s*("[^"()]+"|<[^>()]+>)\s*\)')
_MACRO_STACK = re.compile(r'(push|pop)_macro\s*\(\s*"(\w+)"')
# Any other pragma belongs to the statement or declaration after it, and is left out with that.
LASTING_PRAGMA = re.compile(r"\s*(?:pack|(?:nv_)?diag|GCC|clang|push_macro|pop_macro|message|STDC)")


class Malformed(Exception):
    """Its message has the form of the compiler's errors."""


class Source(NamedTuple):
    text: str
    path: str  # its folder is where headers are first looked for
    name: str  # for messages and line information
    pre_included: list[str]


class Guess(NamedTuple):
    condition: str  # with the known macros expanded
    libraries: int  # how many of their headers came before it: nothing else changes an unknown macro
    is_true: bool
    file: str
    line: int

    @property
    def key(self) -> tuple[str, int]:
        return self.condition, self.libraries


class Gap(NamedTuple):
    """A place for more lines: the start of the text, and after each header of a library."""

    offset: int
    guesses: list[Guess]  # those up to the next gap. Here their tests are in no macro's arguments


@dataclass
class Setting:
    macros: list[str]  # of the options, each as what follows #define
    assumed: Mapping[str, int]  # macros that only the user's conditions see
    likely: Mapping[str, int]  # those that NVRTC is expected to have
    learned: Mapping[tuple[str, int], bool] = field(default_factory=dict)  # by a guess's key


class _File(NamedTuple):
    pieces: list[Piece]
    branches: dict[int, int]  # from each #if, #elif and #else to the next directive of its group


@dataclass
class _Reading:
    path: str
    name: str  # this and `shift` are what #line changes
    shift: int = 0

    @property
    def is_ours(self) -> bool:
        return os.path.dirname(self.path) == STAND_INS


class Preprocessor:
    def __init__(self, search: Search, setting: Setting) -> None:
        self.search, self.setting = search, setting
        self.macros = macros.Macros(lambda offset: self.place(offset)[1])
        self.macros.defined.update(map(macros.definition, setting.macros))
        self.parts: list[str] = []
        self.size = 0
        self.gaps = [Gap(0, [])]
        self.opening: Gap | None = (
            None  # before the user's first header or declaration, but after macros that set them up
        )
        self.libraries: list[str] = []  # the headers that NVRTC reads
        self.has_restored_a_macro = self.has_assumed = False
        self.names: set[str] = set()  # of the files that were read here
        self._runs: list[tuple[int, str, int, list[int]]] = []  # of code: offset, file, line, and where its lines end
        self._files: dict[str, _File] = {}
        self._once: set[str] = set()
        self._undefined: set[str] = set()
        self._our_macros: set[str] = set()
        self._pushed: dict[str, list[macros.Macro | None]] = {}

    def walk(self, source: Source) -> Iterator[Piece | Token]:
        """Gives the code, with its offset in place of its line, and a token for a pragma."""
        yield from self._included(os.path.join(STAND_INS, "implicit.h"), 0)
        for header in source.pre_included:
            yield from self._include(Piece("", 1, "include", f'"{header}"'), _Reading("", source.name), 0)
        yield from self._read(_parsed(source.text, source.name), _Reading(source.path, source.name), 0)

    def tokens(self, source: Source) -> list[Token]:
        def written() -> Iterator[Token]:
            for each in self.walk(source):
                yield from [each] if isinstance(each, Token) else tokens(each.text, each.line)

        return list(self.macros.expand(written()))

    def place(self, offset: int) -> tuple[str, int]:
        """The file and line of code in the text."""
        start, file, line, ends = self._runs[max(bisect_right(self._runs, offset, key=lambda run: run[0]) - 1, 0)]
        return file, line + bisect_right(ends, offset - start - 1)

    def _emit(self, text: str) -> int:
        self.parts.append(text)
        self.size += len(text)
        if self.size > MAX_SIZE:
            raise ValueError(f"the source and its headers have more than {MAX_SIZE:,} characters, which is the limit")
        return self.size - len(text)

    def _open_gap(self) -> Gap:
        self.gaps.append(Gap(self.size, []))
        return self.gaps[-1]

    def _included(self, path: str, depth: int) -> Iterator[Piece | Token]:
        if depth > MAX_DEPTH:
            raise ValueError(
                f"{path} is included more than {MAX_DEPTH} deep, which is the limit. Does it lack a guard?"
            )
        if os.path.realpath(path) not in self._once:
            if path not in self._files:
                try:
                    text = self.search.read(path)
                except (OSError, ValueError) as error:
                    raise Malformed(f"error: {error}") from None
                self._files[path] = _parsed(text, path)
            yield from self._read(self._files[path], _Reading(path, path), depth + 1)

    def _read(self, file: _File, reading: _Reading, depth: int) -> Iterator[Piece | Token]:
        self._emit(line_mark(1, reading.name))
        self.names.add(reading.name)
        at = 0
        while at < len(file.pieces):
            piece = file.pieces[at]
            following = at + 1
            if piece.keyword is None:
                yield self._code(piece, reading)
            elif piece.keyword in OPENING + CONTINUING:
                following = self._chosen(file, at, reading) + 1
                self._emit("\n" * (file.pieces[following].line - piece.line))
            elif piece.keyword in ("include", "include_next", "import"):
                yield from self._include(piece, reading, depth)
                self._emit(line_mark(file.pieces[following].line + reading.shift, reading.name))
            elif piece.keyword == "pragma" and piece.operand.split()[:1] != ["once"]:
                yield from self._pragma(piece, reading)
            else:
                self._directive(piece, reading)
            at = following
        self._emit("\n")

    def _code(self, piece: Piece, reading: _Reading) -> Piece:
        if self.opening is None and not reading.is_ours and any(tokens(piece.text)):
            self.opening = self._open_gap()
            self._emit(line_mark(piece.line + reading.shift, reading.name))
        ends = [found.start() for found in re.finditer("\n", piece.text)]
        self._runs.append((self.size, reading.name, piece.line + reading.shift, ends))
        return piece._replace(line=self._emit(piece.text))

    def _chosen(self, file: _File, at: int, reading: _Reading) -> int:
        """The directive after which code is read again."""
        is_done = file.pieces[at].keyword in CONTINUING
        while at in file.branches and (is_done or not self._holds(file.pieces[at], reading)):
            at = file.branches[at]
        return at

    def _holds(self, piece: Piece, reading: _Reading) -> bool:
        if piece.keyword == "else":
            return True
        condition = _HAS_INCLUDE.sub(lambda found: self._has_include(found[1], reading), piece.operand)
        if piece.keyword not in ("if", "elif"):
            name = next(tokens(piece.operand), Token("")).text
            condition = f"{'!' * str(piece.keyword).endswith('ndef')}defined({name})"
        condition = " ".join(each.text for each in self._expanded(condition, piece, reading))
        condition = re.sub(r"\bdefined (?:\( ([\w$]+) \)|([\w$]+))|[\w$]+", self._known, condition)
        words = [each.text for each in tokens(condition)]
        key = condition, len(self.libraries)
        is_true = self.setting.learned.get(key, conditions.guess(words, self.setting.likely))
        if not re.fullmatch(r"(! )?[01]", condition):
            self.gaps[-1].guesses.append(Guess(*key, is_true, reading.name, piece.line + reading.shift))
        return is_true

    def _known(self, found: re.Match[str]) -> str:
        """What can be told here of a name, or of whether it is defined."""
        assumed, name = self.setting.assumed, found[1] or found[2]
        self.has_assumed |= (name or found[0]) in assumed
        if not name:
            return "0" if found[0] in self._undefined else str(assumed.get(found[0], found[0]))
        if name in self.macros.defined:
            return "1"
        return "0" if name in self._undefined else "1" if name in assumed else found[0]

    def _expanded(self, text: str, piece: Piece, reading: _Reading) -> list[Token]:
        self._runs.append((self.size, reading.name, piece.line + reading.shift, []))
        return list(self.macros.expand(tokens(text, self.size)))

    def _find(self, operand: str, reading: _Reading, is_next: bool = False) -> Header | None:
        if (found := _HEADER_NAME.match(operand)) is None:
            return None
        folder = os.path.dirname(reading.path)
        return self.search.find(found[1] or found[2], folder if found[1] else None, folder if is_next else None)

    def _has_include(self, operand: str, reading: _Reading) -> str:
        """A host library counts as absent, so that what only it would bring is not counted on."""
        name, before = operand[1:-1], self.search.has_replaced
        header = self._find(operand, reading) or Header()
        self.search.has_replaced = before
        return str(int(bool(header.path or name in self.search.standard or self.search.in_library(name))))

    def _include(self, piece: Piece, reading: _Reading, depth: int) -> Iterator[Piece | Token]:
        if self.opening is None and not reading.is_ours:
            self.opening = self._open_gap()
        operand = piece.operand
        if not _HEADER_NAME.match(operand):
            operand = spelled(self._expanded(operand, piece, reading))
        header = self._find(operand, reading, piece.keyword == "include_next")
        mark = line_mark(max(piece.line + reading.shift, 1), reading.name)
        if header is None:
            self._emit(mark + piece.text)
        elif header.path:
            yield from self._included(header.path, depth)
        elif header.passed_on:
            self._emit("".join(f"{mark}#include <{name}>\n" for name in header.passed_on))
            self.libraries += header.passed_on
            self._open_gap()

    def _pragma(self, piece: Piece, reading: _Reading) -> Iterator[Token]:
        if found := _MACRO_STACK.match(piece.operand):  # NVRTC does not know these
            stack, name = self._pushed.setdefault(found[2], []), found[2]
            if found[1] == "push":
                stack.append(self.macros.defined.get(name))
            elif stack and (earlier := stack.pop()) != self.macros.defined.get(name):
                self.has_restored_a_macro = True
                for keyword, operand in [("undef", name), *([("define", earlier.text)] if earlier else [])]:
                    self._directive(Piece(f"#{keyword} {operand}\n", piece.line, keyword, operand), reading)
            self._emit(line_mark(piece.line + piece.text.count("\n") + reading.shift, reading.name))
            return
        start = self._emit(piece.text)
        if not LASTING_PRAGMA.match(piece.operand):
            yield Token(f"_Pragma({quoted(spelled(list(tokens(piece.operand))))})", True, start, self.size)

    def _directive(self, piece: Piece, reading: _Reading) -> None:
        text, blank = piece.text, "\n" * piece.text.count("\n")
        name = next(tokens(piece.operand), Token("")).text
        if piece.keyword == "pragma":
            self._once.add(os.path.realpath(reading.path))
            text = blank
        elif piece.keyword == "define" and reading.is_ours and name in self.macros.defined:
            text = blank
        elif piece.keyword == "define" and is_name(name):
            if name in self._our_macros:  # or NVRTC would warn of a clash with a macro that the user never made
                text = f"#undef {name}\n{line_mark(piece.line + reading.shift, reading.name)}{text}"
            (self._our_macros.add if reading.is_ours else self._our_macros.discard)(name)
            self._undefined.discard(name)
            self.macros.defined.update([macros.definition(piece.operand)])
        elif piece.keyword == "undef":
            self.macros.defined.pop(name, None)
            self._undefined.add(name)
        elif piece.keyword == "line" or str(piece.keyword).isdecimal():
            said = f"{piece.keyword} {piece.operand}".removeprefix("line ")
            if found := re.match(r'([0-9]{1,9})\b\s*(?:"([^"\\]*)")?', said):
                reading.shift, reading.name = int(found[1]) - piece.line - len(blank), found[2] or reading.name
                self.names.add(reading.name)
        self._emit(text)


def _parsed(text: str, name: str) -> _File:
    file = _File(pieces(text), {})
    groups: list[int] = []
    for at, piece in enumerate(file.pieces):
        if piece.keyword in CONTINUING:
            if not groups or (file.pieces[groups[-1]].keyword == "else" and piece.keyword != "endif"):
                raise Malformed(f"{name}({piece.line}): error: this #{piece.keyword} has no #if")
            file.branches[groups.pop()] = at
        if piece.keyword in OPENING + CONTINUING and piece.keyword != "endif":
            groups.append(at)
    if groups:
        piece = file.pieces[groups[-1]]
        raise Malformed(f"{name}({piece.line}): error: this #{piece.keyword} has no #endif")
    return file
