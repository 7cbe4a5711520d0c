"""Fits an older release under the newest one's API: its symbols, its forms of a call and its layouts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from codegen.entry_points import base_name
from codegen.model import Function, Headers, Param
from codegen.releases import dotted

if TYPE_CHECKING:
    from codegen.describe import Describer


def merge_functions(d: Describer, version: int, headers: Headers) -> None:
    release, served = f"CUDA {dotted(version)}", set()
    public = headers.public_functions()
    for name in sorted(public.keys() & d.result.functions.keys()):
        if not d.rules.library.get("entry_points"):
            served.add(_serve(d, name, headers, release))
        current = d.result.functions[name]
        if d.rules.has("older_forms", name):
            form = d.result.older_forms[name] = _older_form(d, name, public[name], headers)
            if len(form.arguments) == len(current.arguments):
                d.problems.append(f"the count of arguments does not tell the forms of {name} apart")
            d.note(f"Also accepted in the form of {release}", f"`{name}`")
        elif headers.functions[public[name]].abi != d.newest.functions[current.symbol].abi:
            if d.rules.library.get("entry_points") and public[name] == current.symbol:
                d.problems.append(f"{current.symbol} has another prototype in {release}")
            d.note(f"Different in {release}, offered in the newest form only", f"`{name}`")
    for symbol in sorted(headers.functions):
        if d.rules.has("earlier", symbol):
            name = base_name(symbol)
            d.result.earlier[name] = d.function(name, symbol, headers)
            d.note(f"Served by an earlier entry point before {dotted(d.result.functions[name].since)}", f"`{name}`")
    for name, symbol in sorted(public.items()):
        is_gone = name not in d.newest.public_functions() and symbol not in d.newest.functions
        if is_gone and symbol not in served and not name.startswith("_"):
            d.note(f"Only in {release}, not bound", f"`{name}`")


def _serve(d: Describer, name: str, headers: Headers, release: str) -> str:
    """Finds the older library's symbol for the newest prototype. The plain name often has an earlier one."""
    current = d.result.functions[name]
    revisions = [
        symbol
        for symbol, prototype in sorted(headers.functions.items())
        if (symbol == current.symbol or (re.fullmatch(rf"{name}_v\d", symbol) and symbol not in d.newest.functions))
        and prototype.abi == d.newest.functions[current.symbol].abi
    ]
    if revisions and revisions[-1] != current.symbol:
        d.result.functions[name] = replace(current, options=current.options | {"older_symbol": revisions[-1]})
        d.note(f"Served by another symbol in {release}", f"`{name}`: `{revisions[-1]}`")
    elif not revisions:
        older = d.function(name, current.symbol, headers)
        if tuple(param for param in older.params if param.kind != "ignored") != current.params:
            d.problems.append(f"{current.symbol} has another prototype in {release}")
        params = tuple(replace(p, options={"older": True}) if p.kind == "ignored" else p for p in older.params)
        d.result.functions[name] = replace(current, params=params)
    return revisions[-1] if revisions else current.symbol


def _older_form(d: Describer, name: str, symbol: str, headers: Headers) -> Function:
    """The driver still has its older entry points. In other libraries the newest one stands in, given zeros."""
    if d.rules.library.get("entry_points"):
        return d.function(name, symbol, headers)
    names = {d.python_name(param.name) for param in headers.functions[symbol].params}

    def older(param: Param) -> Param:
        called = param.options.pop("older_name", param.name)  # of no use to the engine, in either form
        return replace(param, name=called) if called in names else Param(param.name, "constant", "u64", {"value": 0})

    current = d.result.functions[name]
    return replace(current, params=tuple(map(older, current.params)))


def merge_layouts(d: Describer, version: int, headers: Headers) -> None:
    for name, older in headers.structs.items():
        if name not in d.result.structs or name.startswith("anon_"):
            continue
        offsets = dict(_offsets(d.newest, name))
        moved = any(offsets.get(path, offset) != offset for path, offset in _offsets(headers, name))
        if not moved and older.size == d.newest.structs[name].size:
            continue
        if reason := d.rules.text("older_layouts", name):
            d.note(f"Laid out differently in CUDA {dotted(version)}, to no effect", f"`{name}`: {reason}")
            if moved or older.size > d.newest.structs[name].size:
                d.problems.append(f"the newest layout of {name} can't serve CUDA {dotted(version)}")
        else:
            d.note(f"Laid out differently in CUDA {dotted(version)}", f"`{name}`")
            d.result.older_structs.setdefault(version // 1000, {})[name] = d.struct(name, older)
            if any(field.type.startswith("anon_") for field in older.fields):
                d.problems.append(f"{name} has an unnamed type, which each release numbers in its own way")


def _offsets(headers: Headers, name: str, path: str = "", base: int = 0) -> Iterator[tuple[str, int]]:
    """Of the fields in use, those of unnamed types included. New fields may take the place of reserved ones."""
    for field in headers.structs[name].fields:
        if field.type in headers.structs and field.type.startswith("anon_"):
            yield from _offsets(headers, field.type, f"{path}.{field.name}", base + field.offset)
        elif not field.name.lstrip("_").startswith(("reserved", "internal")):
            yield f"{path}.{field.name}", base + field.offset


def date_functions(d: Describer) -> None:
    """The headers in hand show only whether a function came after the oldest release. [since] says when it came."""
    oldest, *_ = d.releases
    for release, names in d.rules.tables.get("since", {}).items():
        major, minor = map(int, release.split("."))
        since = 1000 * major + 10 * minor
        for name in names:
            if name in d.result.functions and (d.result.functions[name].since > oldest) == (since > oldest):
                d.result.functions[name] = replace(d.result.functions[name], since=since)
            else:
                d.problems.append(f"the rule [since] {name} matches nothing")
