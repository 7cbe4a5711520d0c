"""C enums as IntEnums that survive values newer than the headers."""

from __future__ import annotations

from _operator import attrgetter
from enum import EnumType, IntEnum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


class CEnumType(EnumType):
    def __call__(cls, value: Any) -> Any:  # type: ignore[override]
        """The member that has a value, by a shorter way than the usual."""
        try:
            return cls._value2member_map_[value]
        except (KeyError, TypeError):
            pass
        return super().__call__(value)


class CEnum(IntEnum, metaclass=CEnumType):
    if not TYPE_CHECKING:  # the standard ones are written in Python
        name, value = property(attrgetter("_name_")), property(attrgetter("_value_"))

    def __str__(self) -> str:
        return repr(self)

    def __format__(self, spec: str) -> str:
        # A numeric presentation such as {status:d} asks for the number.
        return int.__format__(self, spec) if spec[-1:] in tuple("bdnoxX") else format(repr(self), spec)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return member, (type(self), int(self))


def make(module: str, name: str, members: Iterable[tuple[str, int]]) -> type[CEnum]:
    return EnumType.__call__(CEnum, name, list(members), module=module, qualname=name)  # type: ignore[return-value]


def member(cls: type[CEnum], value: int) -> CEnum:
    """The member for a value. One that the headers lack gets a name that shows its number."""
    try:
        return cls(value)
    except ValueError:
        unknown = int.__new__(cls, value)
        unknown._name_, unknown._value_ = f"UNKNOWN_{value}", value
        return unknown
