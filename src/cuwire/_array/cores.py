"""How many cores' time the process's control groups allow it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress


def quota(listing: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int | None:
    """In whole cores, and at least 1. None if there is no limit."""
    limits = []
    for folder, names in _groups(listing, root):
        with suppress(OSError, ValueError):  # no such file, or "max"
            allowed, period = map(int, " ".join(_read(f"{folder}/{name}") for name in names).split())
            if allowed > 0:
                limits.append(max(allowed // period, 1))
    return min(limits, default=None)


def _groups(listing: str, root: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The process's groups and those above them, each with the files that hold its limit."""
    try:
        lines = _read(listing).splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # version 1, or 2
        parts = path.rstrip("/").split("/")
        for depth in range(len(parts)):  # a container may see its own group as the root
            yield os.path.join(root, controllers, *parts[: depth + 1]), names


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
