"""Decides what an #include leads to. headers.toml has the lists."""

from __future__ import annotations

import io
import os
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import translate
from functools import cache
from typing import Any, NamedTuple

from cuwire.core._caching import files
from cuwire.core._caching.headers import is_system, is_toolkit
from cuwire.core._compiling.source import decoded
from cuwire.pathfinder import _files, _search
from cuwire.pathfinder._file_catalogue import HEADERS
from cuwire.pathfinder._folders import names_in
from cuwire.pathfinder._libraries import library_path, major_in_use

HOME = os.path.dirname(__file__)
STAND_INS = os.path.join(HOME, "include")


class Header(NamedTuple):
    """With neither field, only host code needs it."""

    path: str | None = None  # of a file to read: the user's, or a stand-in
    passed_on: tuple[str, ...] = ()  # names for NVRTC to find and read: a library's, or one that is missing


@cache
def table(name: str) -> dict[str, Any]:
    with open(os.path.join(HOME, f"{name}.toml"), "rb") as file:
        return tomllib.load(file)


@cache
def _pattern(listed: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, listed.split())))


def is_listed(name: str, listed: str) -> bool:
    """`listed` is names and shell patterns, between spaces."""
    return bool(_pattern(listed).match(name))


def key_for(name: str, lists: dict[str, str]) -> str | None:
    return next((key for key, listed in lists.items() if is_listed(name, listed)), None)


@cache
def is_in_std(name: str) -> bool:
    """Whether device code can use std::name."""
    names = table("names")
    lists = [names[key] for key in names if key in ("built_in", "global") or "maths" in key]
    return any(is_listed(name, each) for each in (*lists, *names["types"].values(), *names["std"].values()))


def advice_for(name: str) -> str:
    """For a header that was not found."""
    if library := key_for(name, table("headers")["packages"]):
        return f"{name} is not installed. {_search.remedy(HEADERS[library].package, major_in_use())}"
    return (
        f"Give the folder of {name} in include_path. If only host code needs it, put it under #ifndef __CUDACC_RTC__."
    )


class Search:
    """It keeps what it read and where it looked, for the cache."""

    def __init__(self, include_path: list[str], toolkit: list[str]) -> None:
        self.include_path, self.toolkit = include_path, toolkit
        self.wheels: list[str] = []  # the folders of other packages whose headers were asked for
        self.texts: dict[str, bytes] = {}
        self.tried: set[str] = set()
        self.standard: set[str] = set()  # the standard headers that were asked for
        self.passed_over: set[str] = set()  # the headers whose own text is never read
        self.has_replaced = False  # a header that NVRTC would have failed on

    def library_folders(self) -> list[str]:
        return [*filter(is_toolkit, self.include_path), *self.toolkit, *self.wheels]

    def find(self, name: str, beside: str | None, after: str | None = None) -> Header:
        """`beside` is the folder that a name in quotes is first looked for in. `after` is for #include_next."""
        lists = table("headers")
        is_standard = name in lists["standard"].split()
        is_ours = beside == STAND_INS
        own = [] if is_ours or is_listed(name, lists["never_read"]) else self.include_path
        own = [each for each in own if not is_toolkit(each) and not (is_standard and is_system(each))]
        if after in own:
            own = own[own.index(after) + 1 :]
        if path := self._first(name, [beside, *own] if beside is not None and after is None else own):
            return Header(path)
        if parts := key_for(name, lists["replaced"]):
            self.has_replaced = True
            return Header(passed_on=tuple(self._matching(parts.split())))
        stand_in = key_for(name, lists["stand_ins"])
        if is_standard or stand_in or is_listed(name, lists["host"]):
            self.passed_over.add(name)
            self.has_replaced |= not self._first(name, self.toolkit)
            self.standard.update(lists["standard"].split() if name == "bits/stdc++.h" else [name] * is_standard)
            return Header(os.path.join(STAND_INS, stand_in) if stand_in else None)
        if not self.in_library(name) and (library := key_for(name, lists["packages"])):
            self.has_replaced = True
            if found := _files.for_compiler(HEADERS[library], _files.toolkits_of(library_path("nvrtc"))):
                self.wheels = list(dict.fromkeys([*self.wheels, _files.folder_of(found, HEADERS[library])]))
        return Header(passed_on=(name,))

    def in_library(self, name: str) -> str | None:
        return self._first(name, self.library_folders())

    def has_own(self, name: str) -> bool:
        return bool(self._first(name, [each for each in self.include_path if not is_system(each)]))

    def read(self, path: str) -> str:
        if path not in self.texts:
            self.texts[path] = files.read(path)
        return decoded(io.BytesIO(self.texts[path]), path)

    def _first(self, name: str, folders: Iterable[str]) -> str | None:
        for folder in folders:
            self.tried.add(path := os.path.join(folder, name))
            if files.kind(path) == "file":
                return path
        return None

    def _matching(self, patterns: list[str]) -> Iterable[str]:
        for pattern in patterns:
            inner, names = os.path.split(pattern)
            with suppress(StopIteration):
                folder = next(each for each in self.library_folders() if os.path.isdir(os.path.join(each, inner)))
                found = sorted(names_in(os.path.join(folder, inner)))
                yield from (os.path.join(inner, each) for each in found if is_listed(each, names))
