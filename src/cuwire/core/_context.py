from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import ref

from cuwire import core
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core import _lookup
from cuwire.core._options import as_options
from cuwire.core._resource import Resource, raise_closed, refuse_construction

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
        _lookup.green_contexts[self.context] = ref(self)

    def _free(self) -> None:
        _lookup.green_contexts.pop(self.context, None)
        with _lookup.undisturbed(0):
            cu.cuGreenCtxDestroy(self.handle)


class Context:
    """A CUDA context. A primary one lasts as long as the process, and a green one for as long as it is in use."""

    __slots__ = ("__weakref__", "_device", "_handle", "_keeper")
    _handle: int
    _device: int
    _keeper: object

    def __init__(self, *args: object, **kwargs: object) -> None:
        refuse_construction(self, "Device.context, Device.create_context() or Stream.context")

    @classmethod
    def _wrap(cls, handle: int, device: int) -> Context:
        self = cls.__new__(cls)
        self._handle, self._device, self._keeper = handle, device, _lookup.keeper_of(handle)
        return self

    @classmethod
    def _create_green(cls, device: int, options: core.ContextOptions | Mapping[str, Any] | None) -> Context:
        from cuwire.core._partitions import describe

        resources = None if options is None else as_options(core.ContextOptions, options).resources
        with _lookup.undisturbed(_lookup.primary_context(device)):
            green = _GreenContext(int(cu.cuGreenCtxCreate(describe(resources, device), device, WITH_DEFAULT_STREAM)))
        return cls._wrap(green.context, device)

    def _open_handle(self) -> int:
        return self._handle or raise_closed(self)

    @contextmanager
    def _in_use(self) -> Iterator[int]:
        """Gives the handle, for a block in which another thread's close() can't destroy a green context."""
        keeper = self._keeper
        yield self._open_handle()
        del keeper

    @property
    def handle(self) -> driver.CUcontext | None:
        """None once closed."""
        return driver.CUcontext(self._handle) if self._handle else None

    @property
    def is_closed(self) -> bool:
        return self._handle == 0

    @property
    def is_green(self) -> bool:
        """Whether it has only a part of its device's multiprocessors."""
        return self._handle != 0 and _lookup.root_of(self._handle) != self._handle

    @property
    def resources(self) -> DeviceResources:
        """The multiprocessors and work queues that it has."""
        from cuwire.core._partitions import DeviceResources

        with self._in_use() as handle:
            return DeviceResources._of(self._device, handle)

    def create_stream(self, options: core.StreamOptions | Mapping[str, Any] | None = None) -> Stream:
        """A stream whose work runs on this context's resources."""
        with self._in_use() as handle:
            return _lookup.device_object(self._device)._stream_in(handle, options)

    def close(self) -> None:
        """Lets go of the context, which must not be current. Its streams stay usable."""
        if self._handle and self._handle == _lookup.current_context():
            raise RuntimeError("a context can't be closed while it is current: make another one current first")
        self._handle, self._keeper = 0, None

    def __eq__(self, other: object) -> bool:
        return self._handle == other._handle if isinstance(other, Context) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._handle)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Context belongs to this process, and can't be copied or pickled")

    def __repr__(self) -> str:
        return f"<Context handle={self._handle:#x} device={self._device}>"
