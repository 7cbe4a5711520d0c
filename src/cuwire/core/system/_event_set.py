"""The base of the two kinds of subscription to events."""

import math
from collections.abc import Callable
from numbers import Real
from typing import TypeVar

from cuwire._ownership.closing import Hold, Resource
from cuwire.bindings import nvml
from cuwire.core.system._startup import initialize

Events = TypeVar("Events")

# NVML's wait can't be interrupted, so a long one is made of short ones: Ctrl-C and close() act between them.
LONGEST_WAIT_MS = 200


class EventSet(Resource):
    """Owns one of NVML's event sets. If it is closed during a wait, the last waiter to leave frees the set."""

    __slots__ = ("_release", "_set")

    def __init__(self, release: Callable[[int], object]) -> None:
        self._release, self._set = release, 0

    def _open(self, create: Callable[[], int], register: Callable[[int], object]) -> None:
        initialize()
        self._set = create()
        try:
            register(self._set)
        except BaseException:
            self.close()
            raise

    def _free(self) -> None:
        if self._set:
            self._release(self._set)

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
        with Hold(self):
            return wait(self._set, timeout_ms)
