"""Turns what core.system returns into plain data, so that two packages' results can be compared."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Raised:
    """An exception. Two are equal if their classes have the same name."""

    name: str
    message: str = field(default="", compare=False)


def outcome(function, *arguments):
    try:
        return plain(function(*arguments))
    except Exception as error:
        return Raised(type(error).__name__, str(error))


def plain(value):
    """A member is "Enum.NAME", a device is its name, and any other object of core.system is its properties' values.

    A bool is a string too, or 1 would pass for True.
    """
    kind = type(value)
    if kind is bool:
        return str(value)
    if value is None or kind in (int, float, str):
        return value
    if hasattr(kind, "__members__"):
        return f"{kind.__name__}.{value.name}"
    if kind is tuple:
        return tuple(map(plain, value))
    if kind is list or isinstance(value, Iterator) or hasattr(kind, "__len__"):
        return [plain(item) for item in value]
    if ".core." not in kind.__module__:
        raise TypeError(f"core.system must not return a {kind}")
    if kind.__name__ == "Device":
        return value.name if ".system" in kind.__module__ else f"CUDA device {value.device_id}"
    properties = [name for name in dir(kind) if name[0] != "_" and inspect.isdatadescriptor(getattr(kind, name))]
    return {name: outcome(getattr, value, name) for name in properties}
