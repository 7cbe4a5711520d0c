"""Attributes that take a line each: those that the driver keeps, and those that an object only passes on."""

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, Never, Self, TypeVar, overload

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
    """A repr with the value of each attribute."""
    names = sorted(name for name, value in vars(type(instance)).items() if isinstance(value, Attribute))
    return f"{type(instance).__name__}({', '.join(f'{name}={getattr(instance, name)}' for name in names)})"


class ReadOnly(property, Generic[Value]):
    """A property that gives what is at `path` in its owner, such as a field of the driver's struct."""

    def __init__(self, path: str, doc: str | None = None) -> None:
        super().__init__(attrgetter(path))
        self.__doc__ = doc

    if TYPE_CHECKING:

        def __get__(self, instance: Any, owner: type | None = None) -> Value: ...  # type: ignore[override]
        def __set__(self, instance: Any, value: Never) -> None: ...
