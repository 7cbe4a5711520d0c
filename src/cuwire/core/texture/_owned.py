"""What arrays, textures and surfaces have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from cuwire._ownership.closing import Anchor, NoConstructor, Resource
from cuwire._ownership.contexts import ContextRef, relaxed_capture_mode
from cuwire.core._upward import device_object

if TYPE_CHECKING:
    from cuwire.core._device import Device


class InContext(Resource, NoConstructor):
    """A handle in a context, which holds what it was made from."""

    __slots__ = ("_handle", "_mapping", "_parent")  # only what is made from OpenGL's memory has a mapping
    _handle: int
    _parent: Anchor | None

    @classmethod
    def _wrap(cls, handle: int, context: ContextRef, hold: object = None) -> Self:
        self = cls.__new__(cls)
        self._handle, self._context, self._parent = handle, context, Anchor(hold)
        return self

    def _destroy(self) -> None:
        raise NotImplementedError

    def _free(self) -> None:
        try:
            with relaxed_capture_mode(self._context):
                self._destroy()
        finally:
            self._parent = None

    @property
    def handle(self) -> int:
        """0 once closed."""
        return 0 if self._closed else self._handle

    @property
    def device(self) -> Device:
        return device_object(self._context.device)
