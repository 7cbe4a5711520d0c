"""Reads the compiler's log."""

from __future__ import annotations

from typing import NamedTuple

from cuwire._patterns import pattern

UNUSED = 177, 550  # the warnings of what is never referenced, or never read

# A message runs on over indented and empty lines, and over the notes that belong to it.
_MESSAGE = pattern(r"(?m)^[^\n]*+\n?(?:(?:[ \t][^\n]*+|[^\n]*?\([0-9]+\): note\b[^\n]*+)\n?|\n)*+")
_HEAD = pattern(r"(.*?)\(([0-9]{1,9})\): (?:catastrophic )?(error|warning|remark)(?: #([0-9]{1,9})(?:-D)?)?: (.*)")
_CARET = pattern(r"(?m)^  ([ \t]*+)\^$")
_SUMMARY = pattern(r"Remark: The warnings can be suppressed")


class Message(NamedTuple):
    text: str  # all of it
    kind: str = ""  # "error", "warning" or "remark"; or nothing, if it is not about a line
    file: str = ""
    line: int = 0
    column: int | None = None  # in bytes, from 0
    number: int = 0
    words: str = ""

    @property
    def before_caret(self) -> str:
        """Of the line of source that it shows."""
        return self.text.partition("\n")[2][: 2 + (self.column or 0)]


def messages(log: str) -> list[Message]:
    found = []
    for text in filter(None, _MESSAGE.findall(log)):
        if head := _HEAD.match(text):
            caret = _CARET.search(text)
            column = len(caret[1]) if caret else None
            found.append(Message(text, head[3], head[1], int(head[2]), column, int(head[4] or 0), head[5]))
        else:
            found.append(Message(text))
    return found


def joined(kept: list[Message]) -> str:
    """Without the remark on how to suppress warnings, if none is left."""
    has_warnings = any(each.kind == "warning" for each in kept)
    text = "".join(each.text for each in kept if has_warnings or not _SUMMARY.match(each.text))
    return text if text.strip() else ""
