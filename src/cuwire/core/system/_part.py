"""The base of the objects that group some of a device's queries."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuwire.core.system._device import Device


class DevicePart:
    __slots__ = ("_device",)

    def __init__(self, device: Device) -> None:
        self._device = device

    @property
    def _handle(self) -> int:
        return self._device._handle

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._device!r}>"


def checked_index(what: str, given: int, count: int) -> int:
    if not hasattr(given, "__index__"):
        raise TypeError(f"{what} must be an integer, got {type(given).__name__}")
    if not 0 <= (index := operator.index(given)) < count:
        raise ValueError(f"{what} {index} is out of range [0, {count})")
    return index
