from __future__ import annotations

from dataclasses import dataclass

from cuwire.bindings import driver
from cuwire.core import _lookup
from cuwire.core._resource import raise_closed, refuse_construction
from cuwire.core.typing import DeviceResourcesType


@dataclass
class ContextOptions:
    resources: DeviceResourcesType


class Context:
    """A CUDA context. This object does not own it: a primary context lasts as long as the process."""

    __slots__ = ("__weakref__", "_device", "_handle")
    _handle: int
    _device: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        refuse_construction(self, "Device.context or Stream.context")

    @classmethod
    def _wrap(cls, handle: int, device: int) -> Context:
        self = cls.__new__(cls)
        self._handle, self._device = handle, device
        return self

    def _open_handle(self) -> int:
        return self._handle or raise_closed(self)

    @property
    def handle(self) -> driver.CUcontext:
        return driver.CUcontext(self._handle)

    @property
    def is_closed(self) -> bool:
        return self._handle == 0

    def close(self) -> None:
        """Lets go of the context, which must not be current."""
        if self._handle and self._handle == _lookup.current_context():
            raise RuntimeError("a context can't be closed while it is current: make another one current first")
        self._handle = 0

    def __eq__(self, other: object) -> bool:
        return self._handle == other._handle if isinstance(other, Context) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._handle)

    def __repr__(self) -> str:
        return f"<Context handle={self._handle:#x} device={self._device}>"
