"""Checks of arguments."""

from collections.abc import Mapping
from typing import Any, TypeVar

Kind = TypeVar("Kind")


def as_options(cls: type[Kind], given: Kind | Mapping[str, Any] | None) -> Kind:
    """Options come as a dataclass, a dict of its fields, or None."""
    if isinstance(given, cls):
        return given
    if given is None or type(given) is dict or isinstance(given, Mapping):
        return cls(**(given or {}))
    raise TypeError(f"options must be a {cls.__name__}, a dict or None, got {type(given).__name__}")


def expect(value: object, cls: type[Kind], name: str) -> Kind:
    if not isinstance(value, cls):
        raise TypeError(f"{name} must be a {cls.__name__}, got {type(value).__name__}")
    return value
