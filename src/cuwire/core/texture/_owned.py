"""What arrays, textures and surfaces have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

from cuwire._native.resources import Anchor
from cuwire.core import _lookup
from cuwire.core._resource import Resource, refuse_construction

if TYPE_CHECKING:
    from cuwire.core._device import Device


class InContext(Resource):
    """A handle in a context, which holds what it was made from."""

    __slots__ = ("_context", "_device", "_handle", "_parent")
    _maker: ClassVar[str]  # the method of Device
    _handle: int
    _context: int
    _device: int
    _parent: Anchor | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._claim()
        refuse_construction(self, f"Device.{self._maker}()")

    @classmethod
    def _wrap(cls, handle: int, context: int, device: int, hold: object = None) -> Self:
        self = cls.__new__(cls)
        self._handle, self._context, self._device, self._parent = handle, context, device, Anchor(hold)
        self._tie(context)
        return self

    def _destroy(self) -> None:
        raise NotImplementedError

    def _free(self) -> None:
        try:
            with _lookup.undisturbed(self._context):
                self._destroy()
        finally:
            self._parent = None

    @property
    def handle(self) -> int:
        """0 once closed."""
        return 0 if self._closed else self._handle

    @property
    def device(self) -> Device:
        return _lookup.device_object(self._device)
