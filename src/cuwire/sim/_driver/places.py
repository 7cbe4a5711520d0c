"""Devices and contexts."""

from __future__ import annotations

import itertools
import os
import re
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, SupportsInt

from cuwire.sim._driver.state import Failure, Handled, need, thread

if TYPE_CHECKING:
    from cuwire.sim._driver.queues import Stream

MEMORY_BYTES = 16 << 30
MAP_HOST = 8
LIMITS = {
    "STACK_SIZE": 1024,
    "PRINTF_FIFO_SIZE": 1 << 20,
    "MALLOC_HEAP_SIZE": 8 << 20,
    "DEV_RUNTIME_PENDING_LAUNCH_COUNT": 2048,
    "MAX_L2_FETCH_GRANULARITY": 64,
    "PERSISTING_L2_CACHE_SIZE": 0,
}


class Device:
    def __init__(self, ordinal: int, slot: int) -> None:
        self.ordinal, self.slot = ordinal, slot  # the slot is its number before CUDA_VISIBLE_DEVICES applies
        self.uuid = _uuid_of(slot)
        self.bus_id = f"0000:{slot + 1:02X}:00.0"
        self.used_bytes = 0
        self.failure: str | None = None  # the status that a failed kernel left, until a reset
        self.is_failure_known = False  # whether a wait has told the program of it
        self.primary: Context | None = None
        self.primary_flags = self.retains = 0
        self.green_contexts = 0


devices: list[Device] = []


def _uuid_of(slot: int) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, f"cuwire simulated device {slot}")


def visible_slots(count: int) -> list[int]:
    """CUDA_VISIBLE_DEVICES lists numbers or starts of UUIDs, and ends at the first that names no device."""
    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    if mask is None:
        return list(range(count))
    slots = []
    for entry in mask.split(","):
        if number := re.match(r"\s*\+?(\d+)", entry):
            named = [slot for slot in range(count) if slot == int(number[1])]
        else:
            named = [slot for slot in range(count) if len(entry) > 4 and f"GPU-{_uuid_of(slot)}".startswith(entry)]
        if len(named) != 1:
            break
        need(named[0] not in slots, "INVALID_DEVICE")
        slots.append(named[0])
    return slots


def device_at(ordinal: int, status: str = "INVALID_DEVICE") -> Device:
    need(0 <= ordinal < len(devices), status)
    return devices[ordinal]


class Context(Handled):
    if_unknown = if_null = "INVALID_CONTEXT"
    _ids = itertools.count(1)

    def __init__(self, device: Device, flags: int, handle: int = 0) -> None:
        need(device.failure is None, device.failure or "")
        super().__init__(handle)
        self.device, self.flags, self.id = device, flags, next(self._ids)
        self.is_destroyed = False
        self.limits, self.cache_config = dict(LIMITS), 0
        self.readers = [device.ordinal]  # the device of each context that can reach its memory
        self.peers: set[Context] = set()  # whose memory it can reach
        self.legacy_stream: Stream | None = None
        self.blocking_streams: set[Stream] = set()  # those that may have work for the legacy stream to wait for
        self.cleanups: dict[object, Callable[[], None]] = {}  # for what goes when the context does

    @classmethod
    def find(cls, handle: SupportsInt) -> Self:
        """A green context stands for its primary one."""
        green = GreenContext.at(handle)
        return super().find(green.primary.handle if green else handle)

    @classmethod
    def usable(cls, handle: SupportsInt) -> Self:
        """The null handle means the current context."""
        return cls.alive(handle).check()

    @classmethod
    def alive(cls, handle: SupportsInt) -> Self:
        """Like usable(), for the calls that still work after a kernel has failed."""
        context = cls.find(int(handle) or current_handle())
        need(not context.is_destroyed, "CONTEXT_IS_DESTROYED")
        return context

    @property
    def failure(self) -> str | None:
        return self.device.failure

    def check(self) -> Self:
        need(not self.is_destroyed, "CONTEXT_IS_DESTROYED")
        if self.failure:
            raise Failure(self.failure)
        return self


class GreenContext(Handled):
    if_unknown = if_null = "INVALID_CONTEXT"

    def __init__(self, primary: Context, multiprocessors: int, workqueues: tuple[int, int]) -> None:
        super().__init__()
        self.primary, self.id = primary, next(Context._ids)
        self.multiprocessors, self.workqueues = multiprocessors, workqueues  # the latter a limit and a scope


def current_handle() -> int:
    return thread.contexts[-1] if thread.contexts else 0


def current() -> Context:
    return Context.usable(0)
