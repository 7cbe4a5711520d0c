"""What the exceptions of the libraries in the "raising" convention have in common."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, ClassVar, Self


class StatusError(Exception):
    """A call failed. `status` is the library's status, as an int."""

    _enum: ClassVar[str] = "Result"

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(__package__):  # tracebacks and pickles name the public module
            cls.__module__ = cls.__module__.replace("._handwritten", "").removesuffix("_errors")

    def __init__(self, status: int) -> None:
        self.status = int(status)
        super().__init__(f"{self._name(self.status)} ({self.status})")

    @classmethod
    def _name(cls, status: int) -> str:
        library = cls.__mro__[cls.__mro__.index(StatusError) - 1].__module__
        members = getattr(sys.modules[library], cls._enum)
        return next((member.name for member in members if member == status), f"UNKNOWN_{status}")

    def _of(self, call: str, details: str = "") -> Self:
        """Names the call that failed in the message, and adds `details`."""
        self.args = (f"{call} failed with {self}" + (details or "."),)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status,), {**vars(self), "args": self.args}


def log_of(handle: Any, size: Callable[[Any], int], fill: Callable[[Any, bytearray], None]) -> str:
    """A compiler's log as the end of a message, or nothing."""
    try:
        log = bytearray(size(handle))
        if log:
            fill(handle, log)
    except StatusError:
        return ""
    text = log.rstrip(b"\0").decode(errors="replace").rstrip()
    return f":\n{text}" if text else ""
