"""The base of the two kinds of subscription to events."""

import math
import threading
from collections.abc import Callable
from numbers import Real
from typing import TypeVar

from cuwire._ownership.closing import Resource
from cuwire.bindings import nvml
from cuwire.core.system._startup import initialize

Events = TypeVar("Events")

# NVML's wait can't be interrupted, so a long one is made of short ones: Ctrl-C and close() act between them.
LONGEST_WAIT_MS = 200


class EventSet(Resource):
    """Owns one of NVML's event sets. If it is closed during a wait, the last waiter to leave frees the set."""

    __slots__ = ("_lock", "_release", "_set", "_unwanted", "_waiters")

    def __init__(self, release: Callable[[int], object]) -> None:
        self._release, self._lock = release, threading.Lock()
        self._set: int | None = None
        self._unwanted = False
        self._waiters: list[None] = []

    def _open(self, create: Callable[[], int], register: Callable[[int], object]) -> None:
        initialize()
        self._set = create()
        try:
            register(self._set)
        except BaseException:
            self.close()
            raise

    def _free(self) -> None:
        self._unwanted = True
        self._release_if_idle()

    def _release_if_idle(self) -> None:
        with self._lock:
            if self._unwanted and not self._waiters and self._set is not None:
                handle, self._set = self._set, None
                self._release(handle)

    def _wait(self, wait: Callable[[int, int], Events], timeout_ms: int) -> Events:
        if not isinstance(timeout_ms, Real):
            raise TypeError(f"timeout_ms must be a number, got {type(timeout_ms).__name__}")
        timeout_ms = math.ceil(timeout_ms)
        initialize()
        while timeout_ms > LONGEST_WAIT_MS:
            try:
                if events := self._wait_once(wait, LONGEST_WAIT_MS):
                    return events
            except nvml.NvmlTimeoutError:
                pass
            timeout_ms -= LONGEST_WAIT_MS
        return self._wait_once(wait, timeout_ms)

    def _wait_once(self, wait: Callable[[int, int], Events], timeout_ms: int) -> Events:
        with self._lock:
            if self._closed or self._set is None:
                raise RuntimeError(f"{type(self).__name__} has been closed")
            self._waiters.append(None)
        try:
            return wait(self._set, timeout_ms)
        finally:
            self._waiters.pop()  # a Ctrl-C that came during the wait strikes at the next Python function
            self._release_if_idle()
