"""Options come as a dataclass, a dict of its fields, or None."""

from collections.abc import Mapping
from typing import Any, TypeVar

Options = TypeVar("Options")


def as_options(cls: type[Options], given: Options | Mapping[str, Any] | None) -> Options:
    if isinstance(given, cls):
        return given
    if given is None or type(given) is dict or isinstance(given, Mapping):
        return cls(**(given or {}))
    raise TypeError(f"options must be a {cls.__name__}, a dict or None, got {type(given).__name__}")
