"""Writes the text for NVRTC. What is left out becomes spaces, so every line and column stays where it was."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import groupby

from cuwire._device_code.macros import Spent
from cuwire._device_code.preprocessor import Preprocessor
from cuwire._device_code.tokens import Token, line_mark, pieces

_MARK = re.compile(r'[ \t]*#[ \t]*(?:line[ \t]+)?([0-9]{1,9})\b[ \t]*(?:"((?:[^"\\]|\\.)*)")?')


class Rendering:
    """A macro that gives both what stays and what goes is written out, as are those that start at `written_out`."""

    def __init__(
        self,
        preprocessor: Preprocessor,
        tokens: list[Token],
        edits: Mapping[int, str],
        insertions: Mapping[int, str],
        written_out: Collection[int],
    ) -> None:
        self.flat, self.preprocessor = "".join(preprocessor.parts), preprocessor
        self.placed: list[int] = []  # where each token is in the text
        self.after_insertion: dict[int, int] = {}  # from an offset in the flat text to one in this
        self._parts: list[str] = []
        self._size = self._copied = 0
        self._insertions = sorted(insertions.items(), reverse=True)
        for start, indexes in groupby(range(len(tokens)), lambda at: tokens[at].start):
            group = list(indexes)
            changed = [edits[at] for at in group if at in edits]
            if not changed and start not in written_out:
                self._copy(start)
                self.placed += [self._size] * len(group)
            else:
                self._rewrite(start, tokens[group[-1]].end, [edits.get(at, tokens[at].text) for at in group])
        self._copy(len(self.flat))
        self.text = "".join(self._parts)

    def _add(self, text: str) -> None:
        self._parts.append(text)
        self._size += len(text)

    def _copy(self, stop: int) -> None:
        while self._insertions and self._insertions[-1][0] <= stop:
            offset, text = self._insertions.pop()
            self._add(self.flat[self._copied : offset] + text)
            self._copied, self.after_insertion[offset] = max(self._copied, offset), self._size
        self._add(self.flat[self._copied : stop])
        self._copied = max(self._copied, stop)

    def _rewrite(self, start: int, end: int, words: list[str]) -> None:
        self._copy(start)
        old, self._copied = self.flat[start:end], max(self._copied, end)
        # A macro that names itself must not be expanded a second time.
        spent = {word: word.macro.text for word in words if isinstance(word, Spent) and word.macro}
        if spent:
            file, line = self.preprocessor.place(start)
            self._add("".join(f"\n#undef {name}" for name in spent) + f"\n{line_mark(line, file)}")
        before = self._size
        for word in words:
            self.placed.append(self._size)
            self._add(f"{word} " if word else "")
        if spent:
            self._add("".join(f"\n#define {text}" for text in spent.values()) + f"\n{line_mark(line, file)}")
        self._add(_blank(old) if "\n" in old else " " * (len(old) - (self._size - before)))

    def tokens_at(self, file: str, line: int, column: int | None) -> list[range]:
        """The token at a place in a message, or all of a macro's, for each time that the file was included."""
        found = []
        for start, stop in self._lines[file].get(line, ()):
            if column is None:
                found += [
                    range(at, at + 1) for at in range(bisect_left(self.placed, start), bisect_left(self.placed, stop))
                ]
                continue
            before = self.text[start:stop].encode(errors="surrogateescape")[:column]
            if last := bisect_right(self.placed, start + len(before.decode(errors="surrogateescape"))):
                found.append(range(bisect_left(self.placed, self.placed[last - 1]), last))
        return found

    @cached_property
    def _lines(self) -> defaultdict[str, dict[int, list[tuple[int, int]]]]:
        lines: defaultdict[str, dict[int, list[tuple[int, int]]]] = defaultdict(dict)
        file, number, start = "", 1, 0
        for text in self.text.split("\n"):
            if mark := _MARK.match(text):
                number = int(mark[1])
                file = file if mark[2] is None else as_logged(re.sub(r"\\(.)", r"\1", mark[2]))
            else:
                if text and not text.isspace():
                    lines[file].setdefault(number, []).append((start, start + len(text)))
                number += 1
            start += len(text) + 1
        return lines


def as_logged(file: str) -> str:
    return file.encode(errors="surrogateescape").decode(errors="replace")


def _blank(text: str) -> str:
    """A macro's arguments may have directives among them, whose effect lasts."""
    kept = ("define", "undef", "line")
    lines = "".join(piece.text if piece.keyword in kept else "\n" * piece.text.count("\n") for piece in pieces(text))
    return lines + " " * (len(text) - text.rfind("\n") - 1)
