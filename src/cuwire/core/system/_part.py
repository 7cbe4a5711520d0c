"""The base of the objects that group some of a device's queries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuwire._engine.values import truncated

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
    if not 0 <= (index := truncated(what, given)) < count:
        raise ValueError(f"{what} {index} is out of range [0, {count})")
    return index
