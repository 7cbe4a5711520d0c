"""Reading the driver's log."""

from __future__ import annotations

import ctypes
from pathlib import Path

from cuwire.sim._driver import log
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.state import need


@api
def cuLogsCurrent(flags: int) -> int:
    need(flags == 0)
    return log.end()


def _since(position: int | None, flags: int) -> list[bytes]:
    need(flags == 0)
    return [line.encode() for at, line in log.entries if at >= (position or 0)]


@api
def cuLogsDumpToMemory(position: int | None, buffer: int, size: int, flags: int) -> tuple[int, int]:
    """Where they don't all fit, the newest lines win."""
    lines = _since(position, flags)
    need(buffer and size)
    while sum(map(len, lines)) >= size:
        del lines[0]
    text = b"".join(lines)
    ctypes.memmove(buffer, text + b"\0", len(text) + 1)
    return log.end(), len(text)


@api
def cuLogsDumpToFile(position: int | None, path: str, flags: int) -> int:
    Path(path).write_bytes(b"".join(_since(position, flags)))
    return log.end()
