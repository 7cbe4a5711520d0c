"""Moves a DeviceArray's data from and to a file."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from cuwire._array import copying, gds, npy, pipeline, replacing
from cuwire._array.host import BLOCK_BYTES
from cuwire._array.layout import is_native
from cuwire._ownership.streams import Queue
from cuwire.core._protocols import IsStreamType

if TYPE_CHECKING:
    from cuwire._array.contents import Contents
    from cuwire._array.device_array import DeviceArray

Path = str | os.PathLike[str]
Progress = Callable[[int, int], object]


def name_of(path: Path, progress: Progress | None) -> str:
    """Checks both, before anything is opened."""
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of the bytes done and their total, got {type(progress).__name__}")
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a str or a path, got {type(path).__name__}")
    return os.fsdecode(path)


def open_to_read(path: str) -> BinaryIO:
    replacing.check_regular(path, os.stat(path))  # opening a pipe would wait for a writer
    return open(path, "rb")


def read(
    array: DeviceArray,
    file: BinaryIO,
    path: str,
    found: Contents,
    stream: IsStreamType | None,
    progress: Progress | None,
) -> None:
    queue, before = array._ready_on(stream), os.fstat(file.fileno())
    if array.size and (found.is_fortran or not is_native(found.dtype)):
        _read_and_rearrange(array, queue, file, path, found, _Meter(progress, array.nbytes))
    else:
        _move(array, queue, file.fileno(), path, found.offset, True, progress)
    # A raw file may be shared, each process with a part of its own.
    if found.is_npy and os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
        raise ValueError(f"{path!r} was saved again while it was being read")


def _read_and_rearrange(
    array: DeviceArray, queue: Queue, file: BinaryIO, path: str, found: Contents, meter: _Meter
) -> None:
    """It maps nothing, since a process dies of touching a mapped file that another has cut."""
    count = array.size if found.is_fortran else max(BLOCK_BYTES // found.dtype.itemsize, 1)
    for first in range(0, array.size, count):
        block, done = np.empty(min(count, array.size - first), found.dtype), first * found.dtype.itemsize
        with open(file.fileno(), "rb", closefd=False) as unread:  # `file` has some of the old data in its buffer
            unread.seek(found.offset + done)
            if unread.readinto(block.view(np.uint8).data) < block.nbytes:
                raise _cut_short(path)
        host = block.reshape(found.shape, order="F") if found.is_fortran else block
        copying.with_array(queue, array._pointer + done, host, True, partial(meter, start=done))


def _cut_short(path: str) -> ValueError:
    return ValueError(f"{path!r} is too short: it was cut while it was being read")


def write(array: DeviceArray, path: Path, stream: IsStreamType | None, progress: Progress | None) -> None:
    name = name_of(path, progress)
    if name.lower().endswith(".npz"):
        raise ValueError(f"{name!r} would have to be a zip archive: write a .npy file, or use numpy.savez()")
    header = npy.make_header(array.shape, array.dtype) if npy.is_named_so(name) else b""

    def fill(file: int) -> None:
        _write_header(file, name, header)
        _move(array, array._ready_on(stream), file, name, len(header), False, progress)

    replacing.replace(name, fill, needs_a_name=gds.may_move(array.nbytes))  # or cuFile refuses the file


def _write_header(file: int, path: str, header: bytes) -> None:
    try:
        while header:
            header = header[os.write(file, header) :]
    except OSError as error:
        error.filename = path
        raise


class _Meter:
    """Tells `progress` of the start, and of each count that is higher than the last."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self.progress, self.total, self.done = progress, total, -1
        self(0)

    def __call__(self, done: int, start: int = 0) -> None:
        if self.progress is not None and start + done > self.done:
            self.done = start + done
            self.progress(self.done, self.total)


def _move(
    array: DeviceArray, queue: Queue, file: int, path: str, offset: int, upward: bool, progress: Progress | None
) -> None:
    pointer, size = array._pointer, array.nbytes
    meter = _Meter(progress, size)
    start = gds.move(file, offset, pointer, size, upward, queue, meter)
    report = None if progress is None else partial(meter, start=start)
    error = pipeline.copy_with_file(queue, pointer + start, file, offset + start, size - start, upward, report)
    if error < 0:
        raise _cut_short(path)
    if error:
        raise OSError(error, os.strerror(error), path)
    meter(size)
