"""Says why a compile failed, where the cause is in what was left out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from cuwire._device_code.blame import Blame
from cuwire._device_code.declarations import Declaration, Kind
from cuwire._device_code.headers import advice_for
from cuwire._device_code.messages import Message, joined
from cuwire._device_code.outline import Role, flattened
from cuwire._device_code.selection import Selection

MAX_HINTS = 5

_UNRESOLVED = re.compile(r"Unresolved extern function '([^']+)'")
_MISSING = re.compile(r'(?:cannot|could not) open source file "([^"]+)"')
_FOR_A_FUNCTION = "Mark it __device__, or pass device_as_default_execution_space=True."
_FOR_A_VARIABLE = "Pass it as an argument, or make it const, __constant__ or __device__."


def explained(found: list[Message], blame: Blame, selection: Selection) -> str:
    """The log. Before it go the errors of what it misses and was given up, and after it advice."""
    log, errors = joined(found), [each for each in found if each.kind == "error"]
    quoted = _names(text for each in errors for text in re.findall(r'"([^"]*)"', each.words))
    called = [each for symbol in _UNRESOLVED.findall(log)[:1] for each in blame.bodiless(symbol)]
    missed = quoted | _shown(errors)
    causes: dict[Message, None] = {}
    for each in reversed(blame.causes):  # one failure leads to the next
        if each in called or not missed.isdisjoint(each.names):
            causes = dict.fromkeys(blame.causes[each]) | causes
            missed |= _shown(blame.causes[each])
    advice = [*_on_host_code(called, quoted, blame, selection), *map(advice_for, _MISSING.findall(log))]
    advice += ["NVRTC can't compile Thrust's algorithms, containers or pointers."] * ('"thrust" has no' in log)
    return "".join(f"{each}\n" for each in (joined([*causes, *found]).rstrip("\n"), *advice[:MAX_HINTS]))


def _on_host_code(called: list[Declaration], quoted: set[str], blame: Blame, selection: Selection) -> Iterator[str]:
    def where(index: int) -> str:
        return "{}({})".format(*blame.place(index))

    for each in flattened(blame.outline.top):
        if blame.outline.roles[each] is not Role.HOST:
            continue
        if each in called:
            call = next((f" at {where(at)}" for at in _uses_in_bodies(each.name, selection)), "")
            declared = f"{each.name}, which {where(each.named_at)} declares as a host function"
            yield f"Device code{call} calls {declared}. {_FOR_A_FUNCTION}"
        elif each.kind is Kind.VARIABLE and (names := quoted.intersection(each.names)):
            declared = f"{min(names)}, which {where(each.named_at)} declares as a host variable"
            yield f"Device code uses {declared}. {_FOR_A_VARIABLE}"


def _uses_in_bodies(name: str, selection: Selection) -> Iterator[int]:
    for at, user in selection.uses(name):
        if user and user.kind is Kind.FUNCTION and user.body and at > user.body:
            yield at


def _shown(errors: list[Message]) -> set[str]:
    """The names in the lines of source that they show."""
    return _names(each.text.partition("\n")[2] for each in errors)


def _names(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in re.findall(r"\w+", text)}
