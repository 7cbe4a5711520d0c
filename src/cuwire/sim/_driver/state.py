"""What all of the driver shares: its lock, its handles, each thread's state, and how a call fails."""

from __future__ import annotations

import gc
import itertools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, NoReturn, Self, SupportsInt, TypeVar

from cuwire._ownership.deferred import set_in_driver
from cuwire.bindings._api import driver as description
from cuwire.sim._errors import NotSimulatedError

if TYPE_CHECKING:
    from cuwire.sim._driver.places import Context
    from cuwire.sim._driver.queues import Stream

Result = TypeVar("Result")

STATUSES = {name.removeprefix("CUDA_ERROR_"): number for name, number in description.ENUMS["CUresult"]}


class Failure(Exception):
    """Makes the call return a status, which is named without its prefix.

    `output` is for a call that fills in its output even so, and `reason` goes into the driver's log.
    """

    def __init__(self, status: str, output: object = None, reason: str = "") -> None:
        self.status, self.output, self.reason = STATUSES[status], output, reason


def need(condition: object, status: str = "INVALID_VALUE", reason: str = "") -> None:
    if not condition:
        raise Failure(status, reason=reason)


def refuse(what: str) -> NoReturn:
    """For a valid request that the simulator can't honour."""
    raise NotSimulatedError(f"{thread.call}: {what} is not simulated. Run this on a GPU.")


def names_in(enum: str, prefix: str) -> dict[int, str]:
    """An enum's members without their prefix. Of two with one value, the first counts."""
    members = reversed(description.ENUMS[enum])
    return {number: name.removeprefix(prefix) for name, number in members if name != prefix + "MAX"}


class Handled:
    """What the program knows by a handle. Handles are never reused, so a stale one is always refused."""

    if_unknown: ClassVar[str] = "INVALID_HANDLE"
    if_null: ClassVar[str] = "INVALID_HANDLE"

    def __init__(self, handle: int = 0) -> None:
        self.handle = handle or next(_unused)
        _handles[self.handle] = self

    @classmethod
    def find(cls, handle: SupportsInt) -> Self:
        found = _handles.get(int(handle))
        if not isinstance(found, cls):
            raise Failure(cls.if_unknown if int(handle) else cls.if_null)
        return found

    @classmethod
    def at(cls, handle: SupportsInt) -> Self | None:
        found = _handles.get(int(handle))
        return found if isinstance(found, cls) else None

    def forget(self) -> None:
        _handles.pop(self.handle, None)


_handles: dict[int, Handled] = {}
_unused = itertools.count(0x5100_0000, 16)


class ThreadState(threading.local):
    call = ""  # the name of the call in progress, for messages
    null_stream = 1  # what the null handle means to that call
    capture_mode = 0
    in_callback = False
    has_paused_collector = False

    def __init__(self) -> None:
        self.contexts: list[int] = []  # handles, since a primary context keeps its handle when it is reset
        self.streams: dict[Context, Stream] = {}


thread = ThreadState()
lock = threading.RLock()  # never taken twice: it is of this kind because it knows its owner
changed = threading.Condition(lock)


class Process:
    is_initialized = False
    is_forked = False
    kernel_thread: int | None = None  # one kernel runs at a time
    threshold: int | None = None  # the garbage collector's, while it is paused


def pause_collector() -> None:
    """A destructor could otherwise call the driver in mid-change, or wait for the very kernel that it interrupted."""
    set_in_driver(True)
    thread.has_paused_collector = True
    if threshold := gc.get_threshold()[0]:
        Process.threshold = threshold
        gc.set_threshold(0)


def resume_collector() -> None:
    thread.has_paused_collector = False
    set_in_driver(Process.kernel_thread == threading.get_ident())
    if Process.threshold is not None and Process.kernel_thread is None:
        if not gc.get_threshold()[0]:  # or else the program has set its own meanwhile
            gc.set_threshold(Process.threshold)
        Process.threshold = None


def holds_lock() -> bool:
    return bool(lock._is_owned())  # type: ignore[attr-defined]


def relock() -> None:
    """It goes by who has the lock, as a KeyboardInterrupt may have come at any point of letting go."""
    if not holds_lock():
        lock.acquire()
    pause_collector()


def unlocked(action: Callable[[], Result]) -> Result:
    """Lets other threads use the driver while this one runs a kernel or the program's own code."""
    try:
        resume_collector()
        lock.release()
        return action()
    finally:
        relock()


def sleep(seconds: float | None = None) -> None:
    """Until another thread has finished or added work."""
    resume_collector()
    try:
        changed.wait(seconds)
    finally:
        relock()


def _after_fork() -> None:
    Process.is_forked, Process.kernel_thread = Process.is_initialized, None
    resume_collector()


os.register_at_fork(after_in_child=_after_fork)
