"""Expands macros, to see what code declares. NVRTC is given the macros themselves wherever that will do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cuwire._device_code.tokens import Token, quoted, spelled, tokens

MAX_DEPTH = 100  # of macros in each other's arguments
MAX_TOKENS = 1 << 23  # that macros take and give, in all


class Spent(str):
    """A macro's name that stood in its own expansion, and so is never expanded."""

    macro: Macro | None = None  # as it was then


class Macro(NamedTuple):
    parameters: list[str] | None  # None if it takes no brackets
    is_variadic: bool
    body: list[Token]
    text: str  # what follows #define


def definition(operand: str) -> tuple[str, Macro]:
    """Reads what follows #define. NVRTC reports one that is malformed."""
    name, *rest = [Token(each.text, each.is_spaced) for each in tokens(operand)] or [Token("")]
    words, one_line = [each.text for each in rest], spelled([name, *rest])
    if words[:1] != ["("] or rest[0].is_spaced or ")" not in words:
        return name.text, Macro(None, False, rest, one_line)
    listed = words[1 : words.index(")")]
    parameters = [word for word in listed if word not in (",", "...")]
    if listed == ["..."] or listed[-2:] == [",", "..."]:
        parameters.append("__VA_ARGS__")
    return name.text, Macro(parameters, "..." in listed, rest[len(listed) + 2 :], one_line)


class _Reader:
    """Tokens, ahead of which expansions are put back."""

    def __init__(self, source: Iterable[Token], active: dict[str, Spent]) -> None:
        self.source, self.active = iter(source), active
        self.pending: list[Token | str] = []  # the last comes first. A str ends the expansion of that macro
        self.ahead: list[Token] = []  # taken from the source, and handed back
        self.is_expanded = False  # whether the last token came from `pending`

    def take(self) -> Token | None:
        while self.pending:
            item = self.pending.pop()
            if isinstance(item, Token):
                self.is_expanded = True
                return item._replace(text=self.active[item.text]) if item.text in self.active else item
            self.active.pop(item, None)
        self.is_expanded = False
        return self.ahead.pop() if self.ahead else next(self.source, None)

    def hand_back(self, token: Token | None) -> None:
        if token is not None:
            (self.pending if self.is_expanded else self.ahead).append(token)


class Macros:
    def __init__(self, line_at: Callable[[int], int]) -> None:
        self.defined: dict[str, Macro] = {}
        self.counting: set[int] = set()  # the starts of the expansions that used __COUNTER__
        self._line_at, self._counter, self._budget = line_at, 0, MAX_TOKENS
        self._active: dict[str, Spent] = {}
        self._span = 0, 0  # of the outermost macro

    def expand(self, source: Iterable[Token], depth: int = 0) -> Iterator[Token]:
        """The tokens that a macro gives share its start. The last of them has the end of all that it took."""
        if depth > MAX_DEPTH:
            raise ValueError(f"macros are nested more than {MAX_DEPTH} deep, which is the limit")
        reader = _Reader(source, self._active)
        while (token := reader.take()) is not None:
            is_written = not depth and not reader.is_expanded
            if is_written:
                self._span = token.start, token.end
            macro = None if isinstance(token.text, Spent) else self.defined.get(token.text)
            if macro is not None and self._push(token, macro, reader, depth):
                continue
            if token.text == "__LINE__":
                token = token._replace(text=str(self._line_at(self._span[0])))
            elif token.text == "__COUNTER__":
                token = token._replace(text=str(self._counter))
                self._counter += 1
                self.counting.add(self._span[0])
            yield token if is_written or depth else Token(token.text, token.is_spaced, *self._span)
            if token.text == "defined":  # its operand stays as it is
                operand = reader.take()
                if operand is not None and operand.text == "(":
                    yield operand if is_written else Token("(", False, *self._span)
                    operand = reader.take()
                reader.hand_back(operand and operand._replace(text=Spent(operand.text)))

    def _push(self, name: Token, macro: Macro, reader: _Reader, depth: int) -> bool:
        """False if the name turns out to be no use of the macro."""
        arguments: list[list[Token]] = []
        if macro.parameters is not None:
            span, bracket = self._span, reader.take()
            self._span = span  # a directive on the way may have expanded other macros
            if bracket is None or bracket.text != "(":
                reader.hand_back(bracket)
                return False
            arguments = self._arguments(macro, reader, depth)
        result = self._substituted(macro.body, dict(zip(macro.parameters or (), arguments, strict=False)), macro, depth)
        result = [each for each in result if each.text]
        self._spend(len(result) + 1)
        if result:
            result[0] = result[0]._replace(is_spaced=name.is_spaced)
        self._active[name.text] = spent = Spent(name.text)
        spent.macro = macro
        reader.pending += [str(name.text), *reversed(result)]
        return True

    def _arguments(self, macro: Macro, reader: _Reader, depth: int) -> list[list[Token]]:
        """Too many or too few are NVRTC's to report."""
        count, level, (start, end) = len(macro.parameters or ()), 0, self._span
        arguments: list[list[Token]] = [[]]
        while (token := reader.take()) is not None:
            if not depth and not reader.is_expanded:
                end = token.end
            level += (token.text == "(") - (token.text == ")")
            if level < 0:
                break
            if token.text == "," and not level and not (macro.is_variadic and len(arguments) == count):
                arguments.append([])
            else:
                arguments[-1].append(token)
        self._span = start, end
        self._spend(sum(map(len, arguments)))
        return arguments + [[] for _ in range(count - len(arguments))]

    def _substituted(self, body: list[Token], given: dict[str, list[Token]], macro: Macro, depth: int) -> list[Token]:
        """An empty token stands for an empty operand of ##."""
        result: list[Token] = []
        expanded: dict[str, list[Token]] = {}
        rest = macro.parameters[-1] if macro.is_variadic and macro.parameters else None
        at, is_pasting = 0, False
        while at < len(body):
            token, following = body[at], body[at + 1].text if at + 1 < len(body) else ""
            at += 1
            if token.text == "##":
                is_pasting = bool(result)
                continue
            if token.text == "#" and following in given:
                new, at = [Token(quoted(spelled(given[following])))], at + 1
            elif token.text == "__VA_OPT__" and rest and not depth > MAX_DEPTH:
                end = _closing(body, at)
                new = self._substituted(body[at + 1 : end], given, macro, depth + 1) if given[rest] else []
                at = end + 1
            elif token.text not in given:
                new = [token]
            elif is_pasting or following == "##":
                new = given[token.text]
            else:
                if token.text not in expanded:
                    expanded[token.text] = list(self.expand(given[token.text], depth + 1))
                new = expanded[token.text]
            self._spend(len(new))
            first, *others = new or [Token("")]
            if is_pasting and token.text == rest and result[-1].text == ",":  # GCC's way to lose the comma
                result[-1:] = [result[-1], *new] if new else [first]
            elif is_pasting:
                result[-1:] = [Token(result[-1].text + first.text, result[-1].is_spaced), *others]
                self._spend(len(result[-1 - len(others)].text) // 64)
            else:
                result += [first._replace(is_spaced=token.is_spaced), *others]
            is_pasting = False
        return result

    def _spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise ValueError(f"macros expand to more than {MAX_TOKENS:,} tokens, which is the limit")


def _closing(body: list[Token], start: int) -> int:
    level = 0
    for at in range(start, len(body)):
        level += (body[at].text == "(") - (body[at].text == ")")
        if level <= 0:
            return at
    return len(body)
