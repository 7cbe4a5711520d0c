"""Spells the options of the compilers and the linker as flags."""

import operator
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from cuwire.core._caching.home import cache_home

LISTS = ("texts", "numbers", "macros")


def option(style: str, flag: str = "", **more: str) -> Any:
    """A field of an options class. A "switch" is there or not; the other styles put a value after the flag."""
    return field(default=None, metadata={"style": style, "flag": flag, **more})


def values_of(name: str, style: str, value: Any) -> list[str]:
    """What follows each of the flags that an option asks for."""
    try:
        if value is None or style == "modules":
            return []
        if style in ("boolean", "bit"):
            return [str(truth(value)).lower() if style == "boolean" else f"{truth(value):d}"]
        if style in ("switch", "implied"):
            return [""] * truth(value)
        if style == "bundle":
            return [os.path.join(cache_home(), "nvrtc-headers")] if truth(value) else []
        if value is False:
            return []
        if style == "macros":
            return list(macros(value))
        items = several(value) if style in LISTS else [value]
        return [str(number(item)) if style.startswith("number") else text(item) for item in items]
    except TypeError as error:
        raise TypeError(f"the option {name}: {error}, got {value!r}") from None


def truth(value: Any) -> bool:
    """Text counts as it does in Python, as when it comes from the environment, unless it says the opposite."""
    if isinstance(value, str) and value.strip().lower() in ("0", "false", "no", "off"):
        raise TypeError("expected True or False")
    return bool(value)


def number(value: Any) -> int:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]+", value):
        return int(value)
    if not hasattr(value, "__index__"):
        raise TypeError("expected an integer")
    return int(operator.index(value))


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise TypeError("expected text or a path")
    return str(value) if isinstance(value, int) else os.fsdecode(value)


def several(value: Any) -> Sequence[Any]:
    return value if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray) else [value]


def macros(value: Any) -> Iterator[str]:
    """A name; a (name, value) tuple; a list of those; or a dict."""

    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple) and len(item) == 2 and not any(isinstance(part, tuple) for part in item)

    if isinstance(value, Mapping):
        value = list(value.items())
    for item in [value] if is_pair(value) else several(value):
        if isinstance(item, str):
            yield item
        elif is_pair(item) and isinstance(item[0], str):
            yield item[0] if item[1] is None else f"{item[0]}={_macro_value(item[1])}"
        else:
            raise TypeError("expected a name, a (name, value) tuple, a list of those or a dict")


def _macro_value(value: Any) -> Any:
    """C++ would take True for an unknown name, which #if counts as 0. NumPy's and PyTorch's booleans have an item()."""
    plain = value.item() if getattr(value, "ndim", None) == 0 else getattr(value, "value", value)
    return int(plain) if type(plain) is bool else value
