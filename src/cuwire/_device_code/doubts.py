"""Finds an #if that needs a macro of a header which is passed over, and on which device code depends.

Such a macro's value can't be known. So the source is read the other way too, and must give the same device code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cuwire._device_code.headers import is_listed, table
from cuwire._device_code.preprocessor import Guess, Malformed, Preprocessor
from cuwire._device_code.tokens import tokens

MAX_READINGS = 64


class Doubt(NamedTuple):
    guess: Guess
    macro: str
    header: str

    def error(self, consequence: str) -> Malformed:
        return Malformed(
            f"{self.guess.file}({self.guess.line}): error: this #if needs {self.macro}, which may come from"
            f" {self.header}. That header is passed over, and {consequence}. Give the macro's value in define_macro,"
            " or name it in undefine_macro."
        )


class Reading(NamedTuple):
    device_code: list[str]
    doubts: list[Doubt]


def doubts_in(preprocessor: Preprocessor, undefined: list[str]) -> Iterator[Doubt]:
    headers, defined = sorted(preprocessor.search.passed_over), preprocessor.macros.defined
    owners = {
        macros: header
        for listed, macros in table("headers")["macros"].items()
        for header in headers
        if is_listed(header, listed)
    }
    for guess in (guess for gap in preprocessor.gaps for guess in gap.guesses):
        for name in (each.text for each in tokens(guess.condition)):
            is_guard = name in defined and not defined[name].body  # of a user's header with a library's prefix
            if not is_guard and name not in undefined:
                yield from (Doubt(guess, name, header) for macros, header in owners.items() if is_listed(name, macros))


def check(read: Callable[[list[Guess]], Reading]) -> None:
    """`read` reads the source with those conditions the other way."""
    usual, seen = read([]), set[tuple[str, int]]()
    trials: list[list[Doubt]] = []

    def add(doubts: Iterable[Doubt], within: list[Doubt]) -> None:
        for each in doubts:
            if each.guess.key not in seen:
                seen.add(each.guess.key)
                trials.append([*within, each])

    add(usual.doubts, [])
    if len(trials) > 1:
        trials.append([doubt for (doubt,) in trials])  # some matter only together
    for count, turned in enumerate(trials):  # it grows, by the conditions that others hid
        if count == MAX_READINGS:
            raise turned[-1].error(f"such conditions take more than {MAX_READINGS} readings, which is the limit")
        other = read([each.guess for each in turned])
        if other.device_code != usual.device_code:
            raise turned[-1].error("device code depends on the condition")
        add(other.doubts, turned)
