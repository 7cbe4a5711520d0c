"""Steps over brackets, in any text."""

from __future__ import annotations

from cuwire._device_code.tokens import is_name

_VALUE_TYPES = frozenset(("bool", "char", "short", "int", "long", "unsigned", "auto", "size_t"))


class Bracketed:
    """Its places are indexes of words. A few empty ones follow the last, so that looking ahead is safe."""

    def __init__(self, words: list[str]) -> None:
        self.words, self.closers = [*words, *[""] * 6], _closers(words)
        self._angles: dict[int, int | None] = {}  # None where < is only an operator

    def after(self, at: int) -> int:
        """Past a word, or past all that a bracket holds."""
        return self.closers.get(at, at) + 1

    def after_angles(self, start: int, stop: int) -> int:
        """Past a template's arguments, or past the < alone if it seems to be a comparison."""
        words, angles, at, stack = self.words, self._angles, start + 1, [start]
        values = set()  # as in template <int N, bool = N < 4>
        while start not in angles:
            word = words[at] if at < stop else ";"
            if word == "<" and is_name(words[at - 1]) and words[at - 1] not in values:
                stack.append(at)
            elif word in (">", ">>", ">>>"):
                angles.update({stack.pop(): at for _ in word[: len(stack)]})
            elif word in (";", ")", "]", "}") or (word == "{" and words[self.after(at)] not in (">", ">>", ",", ".")):
                angles.update(dict.fromkeys(stack))
            elif word in (",", "=") and words[at - 2] in _VALUE_TYPES and words[stack[0] - 1] == "template":
                values.add(words[at - 1])
            while word == "=" and stack and words[stack[-1] - 1] != "template":  # as in a = x < y, b = x > y
                angles[stack.pop()] = None
            at = self.after(at)
        return (angles[start] or start) + 1

    def end_of(self, at: int, stop: int, ends: tuple[str, ...]) -> int:
        """The first of `ends` that is in no bracket."""
        while at < stop and self.words[at] not in ends:
            is_template = self.words[at] == "<" and "," in ends and is_name(self.words[at - 1])
            at = self.after_angles(at, stop) if is_template else self.after(at)
        return min(at, stop)

    def after_attributes(self, at: int) -> int:
        while self.words[at] in ("__attribute__", "__attribute", "__align__") and self.words[at + 1] == "(":
            at = self.after(at + 1)
        return at


def _closers(words: list[str]) -> dict[int, int]:
    """From each opening bracket to its partner. One that has none ends where the braces around it do."""
    closers: dict[int, int] = {}
    stack: list[int] = []
    for at, word in enumerate(words):
        if word in ("(", "[", "{"):
            stack.append(at)
        elif word == "}":
            while stack and words[stack[-1]] != "{":
                closers[stack.pop()] = at - 1
            if stack:
                closers[stack.pop()] = at
        elif word in (")", "]") and stack and words[stack[-1]] + word in ("()", "[]"):
            closers[stack.pop()] = at
    return closers | dict.fromkeys(stack, len(words) - 1)
