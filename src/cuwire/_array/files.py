"""Moves a DeviceArray's data from and to a file."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from cuwire._array import copying, gds, npy, pipeline, replacing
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
    queue = array._ready_on(stream)
    if array.size and (found.is_fortran or not is_native(found.dtype)):
        mapped = np.memmap(file, found.dtype, "r", found.offset, found.shape, "F" if found.is_fortran else "C")
        copying.with_array(queue, array._pointer, np.asarray(mapped), True, _Meter(progress, array.nbytes))
    else:
        _move(array, queue, file.fileno(), path, found.offset, True, progress)


def write(array: DeviceArray, path: Path, stream: IsStreamType | None, progress: Progress | None) -> None:
    name = name_of(path, progress)
    header = npy.make_header(array.shape, array.dtype) if npy.is_named_so(name) else b""

    def fill(file: int) -> None:
        _write_header(file, name, header)
        _move(array, array._ready_on(stream), file, name, len(header), False, progress)

    replacing.replace(name, fill)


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

    def __call__(self, done: int) -> None:
        if self.progress is not None and done > self.done:
            self.done = done
            self.progress(done, self.total)


def _move(
    array: DeviceArray, queue: Queue, file: int, path: str, offset: int, upward: bool, progress: Progress | None
) -> None:
    pointer, size = array._pointer, array.nbytes
    meter = _Meter(progress, size)
    start = gds.move(file, offset, pointer, size, upward, queue, meter)
    report = None if progress is None else lambda done: meter(start + done)
    error = pipeline.copy_with_file(queue, pointer + start, file, offset + start, size - start, upward, report)
    if error < 0:
        raise ValueError(f"{path!r} is too short: it was cut while it was being read")
    if error:
        raise OSError(error, os.strerror(error), path)
    meter(size)
