"""Reads the declarations of kernel templates: their parameters, and which arguments tell each one's type."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from cuwire._device_code import adapting
from cuwire._device_code.brackets import Bracketed
from cuwire._device_code.declarations import KERNEL, Declaration, Kind, is_identifier, parse
from cuwire._device_code.preprocessor import Malformed
from cuwire.core._compiling.cxx import Cxx

QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__"}


class Parameter(NamedTuple):
    name: str
    is_type: bool
    is_pack: bool
    default: list[str]
    arrays: list[int]  # the positions of the arguments that are arrays of it
    values: list[int]  # and of those that are of that very type


class Declared(NamedTuple):
    name: str  # with its namespaces
    parameters: list[Parameter]
    arity: int  # the number of the kernel's own parameters
    arguments: str  # and their text


def kernel_templates(backend: Cxx) -> list[Declared]:
    """Of declarations that look alike, the first, which has the defaults."""
    found: dict[tuple[str, int, int], Declared] = {}
    with suppress(Malformed, ValueError, OSError):
        text = Bracketed(words := adapting.words_of(backend))
        for each in parse(words):
            is_template = "template" in words[each.start : each.head]
            is_primary = is_template and not (each.is_specialization or each.is_instantiation or each.qualifier)
            if is_primary and each.kind is Kind.FUNCTION and KERNEL in each.spaces:
                declared = _read(text, each)
                found.setdefault((declared.name, len(declared.parameters), declared.arity), declared)
    return list(found.values())


def declarations_of(backend: Cxx, kernel: str) -> list[str]:
    """The text of each kernel or template with that name, which may have a template's arguments."""
    name, found = kernel.partition("<")[0].rpartition("::")[2], []
    with suppress(Malformed, ValueError, OSError):
        for each in parse(words := adapting.words_of(backend)):
            if each.kind is Kind.FUNCTION and KERNEL in each.spaces and each.name == name and each.body is not None:
                found.append(_joined(words[each.start : each.body]))
    return found


def _joined(words: list[str]) -> str:
    """Spaced as people write it."""
    return re.sub(r" (?=[,*&)\]>(\[]|::)|(?<=[(\[<]) |(?<=::) |(?<!template) (?=<)", "", " ".join(words))


def _read(text: Bracketed, declaration: Declaration) -> Declared:
    opening, bracket = text.words.index("template", declaration.start) + 1, declaration.named_at + 1
    arguments = [_without_default(each)[0] for each in _listed(text, bracket + 1, text.after(bracket) - 1)]
    parameters = []
    for each in _listed(text, opening + 1, text.after_angles(opening, declaration.head) - 1):
        words, default = _without_default(each)
        name = words[-1] if is_identifier(words[-1]) else ""
        is_type = words[0] in ("class", "typename") and "::" not in words
        roles = [_role(argument, name) if is_type else None for argument in arguments]
        arrays, values = ([at for at, role in enumerate(roles) if role == wanted] for wanted in ("array", "value"))
        parameters.append(Parameter(name, is_type, "..." in words, default, arrays, values))
    written = _joined(text.words[bracket + 1 : text.after(bracket) - 1])
    return Declared("::".join([*declaration.namespace, declaration.name]), parameters, len(arguments), written)


def _listed(text: Bracketed, at: int, stop: int) -> Iterator[list[str]]:
    while at < stop:
        end = text.end_of(at, stop, (",",))
        if text.words[at:end] not in ([], ["void"]):
            yield text.words[at:end]
        at = end + 1


def _without_default(words: list[str]) -> tuple[list[str], list[str]]:
    end = Bracketed(words).end_of(0, len(words), ("=", ","))
    return words[:end] or words, words[end + 1 :]


def _role(argument: list[str], name: str) -> str | None:
    """What the argument is to the template's parameter of that name."""
    words = [word for word in argument if word not in QUALIFIERS and word != "..."]
    if "<" in words:
        at = words.index("<")
        is_span = words[at - 1].endswith("span") and words[at + 1 : at + 3] in ([name, ","], [name, ">"])
        return "array" if is_span else None
    if words[:1] != [name] or "::" in words:
        return None
    indirections = words.count("*") + words.count("&") + ("[" in words and "*" not in words)
    return {0: "value", 1: "array"}.get(indirections)
