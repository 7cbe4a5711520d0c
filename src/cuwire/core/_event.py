from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, Self

from cuwire import core
from cuwire._ownership.closing import Hold, NoConstructor, Resource
from cuwire._ownership.contexts import ContextRef, ambient_context, relaxed_capture_mode
from cuwire._ownership.streams import EventBase
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._context import Context
from cuwire.core._options import as_options
from cuwire.core._upward import device_object

if TYPE_CHECKING:
    from cuwire.core._device import Device
    from cuwire.core._interop.ipc import IPCEventDescriptor

BLOCKING_SYNC, DISABLE_TIMING, INTERPROCESS = 1, 2, 4


def event_flags(given: core.EventOptions | Mapping[str, Any]) -> int:
    from cuwire.core._option_classes import EventOptions

    options = as_options(EventOptions, given)
    if options.ipc_enabled and options.timing_enabled:
        raise TypeError("an event can't have both ipc_enabled and timing_enabled")
    return (
        (0 if options.timing_enabled else DISABLE_TIMING)
        | (BLOCKING_SYNC if options.blocking_sync else 0)
        | (INTERPROCESS if options.ipc_enabled else 0)
    )


class Event(EventBase, Resource, NoConstructor):
    """A point in a stream's work. `end - start` is the time between two, in milliseconds."""

    __slots__ = ("_descriptor",)
    _descriptor: IPCEventDescriptor  # set once it is shared
    _made_by = "Device.create_event() or Stream.record()"

    @classmethod
    def _wrap(cls, handle: int, context: ContextRef, flags: int) -> Self:
        self = cls.__new__(cls)
        self._handle, self._context, self._flags = handle, context, flags
        return self

    @classmethod
    def from_ipc_descriptor(cls, ipc_descriptor: IPCEventDescriptor) -> Event:
        """Opens another process's event, in the current context."""
        from cuwire.core._interop.ipc import IPCEventDescriptor

        if not isinstance(ipc_descriptor, IPCEventDescriptor):
            raise TypeError(f"expected an event's ipc_descriptor, got {type(ipc_descriptor).__name__}")
        (name, is_blocking), context = ipc_descriptor._open(), ambient_context()
        try:
            with relaxed_capture_mode(context):
                handle = int(cu.cuIpcOpenEventHandle(name))
        except CUDAError as error:
            raise RuntimeError(
                f"an event can be opened only in another process, while its own has it: {error}"
            ) from error
        flags = DISABLE_TIMING | INTERPROCESS | (BLOCKING_SYNC if is_blocking else 0)
        self = cls._wrap(handle, context, flags)
        self._descriptor = ipc_descriptor
        return self

    @property
    def ipc_descriptor(self) -> IPCEventDescriptor:
        """What another process gives to from_ipc_descriptor()."""
        from cuwire.core._interop.ipc import IPCEventDescriptor

        handle = self._open_handle()
        if not self.is_ipc_enabled:
            raise RuntimeError("the event is not IPC-enabled: create it with the option ipc_enabled=True")
        if not hasattr(self, "_descriptor"):
            with Hold(self), relaxed_capture_mode(self._context):
                self._descriptor = IPCEventDescriptor._describe(cu.cuIpcGetEventHandle(handle), self.is_blocking_sync)
        return self._descriptor

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_ipc_enabled:
            raise TypeError("an Event without the option ipc_enabled=True can't be copied or pickled")
        return Event.from_ipc_descriptor, (self.ipc_descriptor,)

    def _open_handle(self) -> int:
        self._check_open()
        return self._handle

    @property
    def handle(self) -> driver.CUevent:
        return driver.CUevent(0 if self._closed else self._handle)

    @property
    def device(self) -> Device:
        return device_object(self._context.device)

    @property
    def context(self) -> Context:
        return Context._wrap(self._context)

    @property
    def is_timing_enabled(self) -> bool:
        return not self._flags & DISABLE_TIMING

    @property
    def is_blocking_sync(self) -> bool:
        """Whether sync() sleeps, where it would otherwise spin."""
        return bool(self._flags & BLOCKING_SYNC)

    @property
    def is_ipc_enabled(self) -> bool:
        return bool(self._flags & INTERPROCESS)

    def __await__(self) -> Generator[Any, None, None]:
        """Like sync(), but lets asyncio's other tasks run."""
        from cuwire._ownership import awaiting

        return awaiting.event_done(self).__await__()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Event):
            return NotImplemented
        return self is other or (self._handle == other._handle and not (self._closed or other._closed))

    def __hash__(self) -> int:
        return hash(self._handle)

    def __repr__(self) -> str:
        return f"<Event handle={int(self.handle):#x}>"
