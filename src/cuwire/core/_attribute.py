"""The attributes that the driver keeps of a device, a kernel or a pool."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value")


# Its owner has _read(name), and for a Settable _write(name, value).
class Attribute(Generic[Value]):
    """The driver's attribute of this name."""

    def __init__(self, convert: Callable[[int], Value]) -> None:
        self.convert = convert

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Value: ...
    def __get__(self, instance: Any, owner: type) -> Self | Value:
        return self if instance is None else self.convert(instance._read(self.name))


class Settable(Attribute[Value]):
    """The driver's attribute of this name, which can be assigned."""

    def __set__(self, instance: Any, value: Value) -> None:
        instance._write(self.name, value)


def shown(instance: object) -> str:
    """A repr with the value of each attribute that the driver has."""
    values = []
    for name in sorted(name for name, value in vars(type(instance)).items() if isinstance(value, Attribute)):
        with suppress(NotImplementedError):
            values.append(f"{name}={getattr(instance, name)}")
    return f"{type(instance).__name__}({', '.join(values)})"


class InstanceDoc:
    """A class's `__doc__`, which for an object starts with what its _help() returns."""

    def __init__(self, text: str | None) -> None:
        self.text = text

    def __get__(self, instance: Any, owner: type) -> str | None:
        if instance is None:
            return self.text
        from inspect import cleandoc

        return f"{instance._help()}\n\n{cleandoc(self.text or '')}"
