"""The state of the files that a compile read or looked for, and whether it still holds.

A relative path stays relative, so that it is checked where a compile would now look for it.
"""

import errno
import os
import stat
import time
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import TypedDict

MAX_SIZE = 256 << 20  # of a header
SECOND = 10**9
TICK = 0.011  # Linux stamps files with a clock that can be 10 ms behind
SETTLED_NS = 5 * SECOND  # a younger file's stamp is not trusted, in case its file system keeps time badly


class Inputs(TypedDict):
    read: dict[str, tuple[str, str]]  # path -> its stamp, or "" if that proves nothing; and its digest
    kinds: dict[str, str]  # path -> "file", "other" or ""


class Unknowable(Exception):
    """What went into a compile can't be told, so its result must not be cached."""


def nothing() -> Inputs:
    return {"read": {}, "kinds": {}}


def begin() -> int:
    """A time that any later change of a file is stamped after."""
    start = time.time_ns()
    time.sleep(TICK)
    return start


def read(path: str) -> bytes:
    if kind(path) != "file":  # a pipe would block
        raise FileNotFoundError(path)
    if os.path.getsize(path) > MAX_SIZE:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
    with open(path, "rb") as file:
        return file.read()


def kind(path: str) -> str:
    try:
        return "file" if stat.S_ISREG(os.stat(path).st_mode) else "other"
    except (OSError, ValueError):  # the latter is for a NUL in the name
        return ""


def record(texts: Mapping[str, bytes], passed_over: Iterable[str], tested: Iterable[str], start: int) -> Inputs:
    """`texts` were read after a compile that began at `start`, so they count only if nothing has changed since."""
    inputs = nothing()
    for path, text in texts.items():
        status = os.stat(path)
        is_settled = status.st_ctime_ns < start - SETTLED_NS and read(path) == text  # its clock may be behind ours
        inputs["read"][path] = _stamp(status) if is_settled else "", sha256(text).hexdigest()
    tested = set(tested)
    known: dict[str, str] = {}
    for path in sorted({*passed_over, *tested} - texts.keys()):
        # One missing folder stands for all that was looked for in it, which saves thousands of checks.
        for step in _steps(path):
            if step not in known:
                known[step] = kind(step)
            if not known[step]:
                break
        inputs["kinds"][step] = known[step]
        if path in tested and not known[step] and _changed(os.stat(os.path.dirname(step) or "."), start):
            raise Unknowable(f"{path} may have been removed during the compile")
    present = [*texts, *(path for path, found in inputs["kinds"].items() if found == "file")]
    for step in {step for path in present for step in _steps(path) + _steps(os.path.realpath(path))}:
        status = os.lstat(step)
        # A folder changes with every file that is made in it. One that was moved keeps its time of modification.
        was_moved = not stat.S_ISDIR(status.st_mode) or status.st_mtime_ns != status.st_ctime_ns
        if was_moved and _changed(status, start):
            raise Unknowable(f"{step} changed during the compile")
    return inputs


def are_unchanged(inputs: Inputs) -> bool:
    try:
        return all(
            _stamp(os.stat(path)) == stamp or sha256(read(path)).hexdigest() == digest
            for path, (stamp, digest) in inputs["read"].items()
        ) and all(kind(path) == found for path, found in inputs["kinds"].items())
    except OSError:
        return False


def _stamp(status: os.stat_result) -> str:
    """A program can set a file's time of modification back, but not its time of change."""
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _changed(status: os.stat_result, start: int) -> bool:
    rounding = 0 if status.st_ctime_ns % SECOND else 2 * SECOND  # some file systems keep only seconds, or even ones
    return status.st_ctime_ns + rounding > start


def _steps(path: str) -> list[str]:
    """The folders on the way to a path, and then the path."""
    parts = path.split("/")
    return [step for count in range(1, len(parts) + 1) if (step := "/".join(parts[:count]))]
