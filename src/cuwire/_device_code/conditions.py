"""Guesses the value of an #if. It need only be right as a rule, since NVRTC checks each guess."""

import operator
import re
from collections.abc import Callable, Mapping

from cuwire._device_code.tokens import is_name

_BY_STRENGTH: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b), "or": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b), "and": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": lambda a, b: b and a // b, "%": lambda a, b: b and a % b},
]
_BINARY = {word: (rank, apply) for rank, words in enumerate(_BY_STRENGTH) for word, apply in words.items()}
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "not": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}


def guess(words: list[str], likely: Mapping[str, int]) -> bool:
    """`words` have the known macros expanded. `likely` has the values of others; the rest are taken as undefined."""
    try:
        return bool(_Expression(words, likely).choice())
    except (IndexError, ValueError, RecursionError):
        return False


class _Expression:
    def __init__(self, words: list[str], likely: Mapping[str, int]) -> None:
        self.words, self.likely = ["", *reversed(words)], likely

    def take(self, word: str) -> bool:
        return self.words[-1] == word and bool(self.words.pop())

    def choice(self) -> int:
        value = self.binary(0)
        if not self.take("?"):
            return value
        first, _, second = self.choice(), self.take(":"), self.choice()
        return first if value else second

    def binary(self, weakest: int) -> int:
        value = self.operand()
        while self.words[-1] in _BINARY and _BINARY[self.words[-1]][0] >= weakest:
            rank, apply = _BINARY[self.words.pop()]
            value = (apply(value, self.binary(rank + 1)) + 2**63) % 2**64 - 2**63
        return value

    def operand(self) -> int:
        word = self.words.pop()
        if word in _UNARY:
            return _UNARY[word](self.operand())
        if word == "(":
            value = self.choice()
            self.take(")")
            return value
        if word == "defined":
            has_brackets, name = self.take("("), self.words.pop()
            return (not has_brackets or self.take(")")) and name in self.likely
        if not is_name(word):
            digits = word.replace("'", "").rstrip("uUlL")
            return int(digits, 8 if re.fullmatch(r"0[0-7]+", digits) else 0)
        level = int(self.take("("))  # such as __has_builtin(...)
        while level:
            inner = self.words.pop()
            level += (inner == "(") - (inner == ")")
        return self.likely.get(word, word == "true")
