from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cuwire import core
from cuwire._ownership.closing import Closable, Hold, NoConstructor, Resource
from cuwire._ownership.contexts import (
    ContextRef,
    adopt_green,
    context_at,
    current_context,
    forget_green,
    primary_context,
    relaxed_capture_mode,
    root_of,
)
from cuwire._ownership.devices import require_driver
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._options import as_options
from cuwire.core._upward import device_object

if TYPE_CHECKING:
    from cuwire.core._partitions import DeviceResources
    from cuwire.core._stream import Stream

WITH_DEFAULT_STREAM = 1  # the flag that cuGreenCtxCreate insists on


class _GreenContext(Resource):
    """Destroyed once no Context, stream, event or buffer needs it, and it is current nowhere."""

    __slots__ = ("context", "handle")

    def __init__(self, handle: int) -> None:
        self.handle, self.context = handle, 0
        self.context = int(cu.cuCtxFromGreenCtx(handle))

    def _free(self) -> None:
        forget_green(self.context)
        with relaxed_capture_mode():
            cu.cuGreenCtxDestroy(self.handle)


class Context(Closable, NoConstructor):
    """A CUDA context. A primary one lasts as long as the process, and a green one for as long as it is in use."""

    __slots__ = ("__weakref__", "_device", "_ref")
    _device: int
    _ref: ContextRef | None
    _made_by = "Device.context, Device.create_context() or Stream.context"

    @classmethod
    def _wrap(cls, context: ContextRef) -> Context:
        self = cls.__new__(cls)
        self._ref, self._device = context, context.device
        return self

    @classmethod
    def _create_green(cls, device: int, options: core.ContextOptions | Mapping[str, Any] | None) -> Context:
        from cuwire.core._option_classes import ContextOptions
        from cuwire.core._partitions import describe

        require_driver(12050, "a green context")
        resources = None if options is None else as_options(ContextOptions, options).resources
        with relaxed_capture_mode(primary_context(device)):
            green = _GreenContext(int(cu.cuGreenCtxCreate(describe(resources, device), device, WITH_DEFAULT_STREAM)))
        return cls._wrap(adopt_green(green.context, device, green))

    def _open_ref(self) -> ContextRef:
        """After a reset, that of the context's new life."""
        with Hold(self):
            assert self._ref is not None
            return context_at(self._ref.handle)

    @property
    def _handle(self) -> int:
        context = self._ref
        return 0 if context is None or self._closed else context.handle

    @property
    def handle(self) -> driver.CUcontext | None:
        """None once closed."""
        return driver.CUcontext(self._handle) if self._handle else None

    @property
    def is_green(self) -> bool:
        """Whether it has only a part of its device's multiprocessors."""
        return not self._closed and root_of(context := self._open_ref()) is not context

    @property
    def resources(self) -> DeviceResources:
        """The multiprocessors and work queues that it has."""
        from cuwire.core._partitions import DeviceResources

        return DeviceResources._of(self._device, self._open_ref())

    def create_stream(self, options: core.StreamOptions | Mapping[str, Any] | None = None) -> Stream:
        """A stream whose work runs on this context's resources."""
        return device_object(self._device)._stream_in(self._open_ref(), options)

    def close(self) -> None:
        """Lets go of the context, which must not be current. Its streams stay usable."""
        if not self._closed and (current := current_context()) and current.handle == self._handle:
            raise RuntimeError("a context can't be closed while it is current: make another one current first")
        super().close()

    def _free(self) -> None:
        self._ref = None

    def __del__(self) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return self._handle == other._handle if isinstance(other, Context) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._handle)

    def __repr__(self) -> str:
        return f"<Context handle={self._handle:#x} device={self._device}>"
