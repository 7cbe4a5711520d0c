"""The ways to make a DeviceArray."""

from __future__ import annotations

from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from cuwire._array.device_array import DeviceArray
from cuwire._array.host import host_array
from cuwire._array.layout import Shape, check_dtype, lengths_of, native
from cuwire._ownership.contexts import ensure_context
from cuwire._ownership.devices import device_number
from cuwire._ownership.ordering import ordered
from cuwire._ownership.streams import Queue, as_queue, bound, default_queue
from cuwire.bindings.checked import driver as cu
from cuwire.core._protocols import IsStreamType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from cuwire._array.files import Path, Progress


def _place(device: SupportsIndex | None, stream: IsStreamType | None) -> Queue:
    number = None if device is None else device_number(device)
    queue = default_queue() if stream is None else as_queue(stream)
    if number is None and not queue.is_bound:
        ensure_context()
    queue = bound(queue, number)
    if number not in (None, queue.device):
        raise ValueError(f"device is {number}, but the stream is on device {queue.device}")
    return queue


def empty(
    shape: Shape, dtype: DTypeLike = float, *, device: SupportsIndex | None = None, stream: IsStreamType | None = None
) -> DeviceArray:
    """An array that is not initialized: on `device`, else on `stream`'s, else on the current one."""
    lengths, element = lengths_of(shape), np.dtype(dtype)
    if lengths and min(lengths) < 0:
        raise ValueError(f"shape can't have a negative length, got {shape!r}")
    check_dtype(element.base)
    return DeviceArray._allocate(lengths + element.shape, element.base, _place(device, stream))


def zeros(
    shape: Shape, dtype: DTypeLike = float, *, device: SupportsIndex | None = None, stream: IsStreamType | None = None
) -> DeviceArray:
    """Like empty(), filled with zeros."""
    array = empty(shape, dtype, device=device, stream=stream)
    queue = array._queue_for(stream)
    with ordered(queue, array):
        cu.cuMemsetD8Async(array._pointer, 0, array.nbytes, queue.handle)
    return array


def to_device(
    array: DeviceArray | ArrayLike, *, device: SupportsIndex | None = None, stream: IsStreamType | None = None
) -> DeviceArray:
    """A copy of a host array, or of a DeviceArray, placed as by empty()."""
    if device is None and (result := DeviceArray._simple_copy_of(array, stream)) is not None:
        return result
    source = array if isinstance(array, DeviceArray) else host_array(array, "array")
    dtype = native(source.dtype)
    check_dtype(dtype)
    result = DeviceArray._allocate(source.shape, dtype, _place(device, stream))
    result.copy_from(source, stream=stream)
    return result


def from_file(
    path: Path,
    dtype: DTypeLike | None = None,
    shape: Shape | None = None,
    *,
    offset: SupportsIndex | None = None,
    device: SupportsIndex | None = None,
    stream: IsStreamType | None = None,
    progress: Progress | None = None,
) -> DeviceArray:
    """The array in a .npy file or a raw one, placed as by empty().

    A raw file needs `dtype`. Its data starts `offset` bytes in, and runs to its end unless `shape` says otherwise.
    For a .npy file, `dtype` and `shape` are only checked. `progress` is called with the bytes done and their total.
    """
    from cuwire._array import contents, files

    name = files.name_of(path, progress)
    with files.open_to_read(name) as file:
        found = contents.describe(file, name, dtype, shape, offset)
        array = empty(found.shape, native(found.dtype), device=device, stream=stream)
        files.read(array, file, name, found, stream, progress)
    return array
