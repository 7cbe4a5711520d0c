"""DeviceArray."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np

from cuwire._array import copying
from cuwire._array.host import host_array, narrowed
from cuwire._array.layout import native
from cuwire._native import dlpack
from cuwire._native.copy_calls import refuse_capture
from cuwire._native.resources import Queue
from cuwire._native.shaped import ShapedArray, set_elements
from cuwire._native.turns import turn_with
from cuwire.bindings.checked import driver as cu
from cuwire.core import Buffer, Device, _export, _keep_alive, _lookup, _queues
from cuwire.core._elements import OF_DTYPE, OPAQUE
from cuwire.core._protocols import IsStreamType
from cuwire.core._resource import refuse_construction
from cuwire.core._stream import as_queue

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from cuwire._array.files import Path, Progress

set_elements(OF_DTYPE)


class DeviceArray(ShapedArray):
    """C-contiguous device memory with a shape and a dtype. For arithmetic, hand it to CuPy or PyTorch.

    It remembers the stream that last used it. Later launches, copies, exports and its free come after that.
    """

    __slots__ = ()
    _buffer: Buffer

    def __init__(self, *args: object, **kwargs: object) -> None:
        refuse_construction(self, "cuwire.to_device(), empty(), zeros() or from_file()")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def device(self) -> Device:
        return Device(self._device)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-dimensional array has no length")
        return self._shape[0]

    def __getitem__(self, key: SupportsIndex | slice) -> DeviceArray:
        """A view of one index, or of a slice with step 1, of the first axis."""
        if isinstance(key, bool) or not (isinstance(key, slice) or hasattr(key, "__index__")):
            raise TypeError(f"a DeviceArray takes an index or a slice of its first axis, got {type(key).__name__}")
        length, rest = len(self), self._shape[1:]
        if isinstance(key, slice):
            start, stop, step = key.indices(length)
            if step != 1:
                raise ValueError(f"a view must be contiguous, so the step must be 1, got {step}")
            shape = (max(stop - start, 0), *rest)
        elif -length <= operator.index(key) < length:
            start, shape = operator.index(key) % length, rest
        else:
            raise IndexError(f"index {key} is out of range for a first axis of length {length}")
        pointer = self._pointer + start * math.prod(rest) * self._dtype.itemsize
        return self._view(pointer, shape)

    def to_numpy(self, out: NDArray[Any] | None = None, *, stream: IsStreamType | None = None) -> NDArray[Any]:
        """Copies to the host, into `out` if given, and waits until that is done."""
        if out is None:
            out = np.empty(self._shape, self._dtype)
        if self._copy_simply(out, stream, False):
            return out
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        self._check_match(out, "out")
        copying.with_array(self._ready_on(stream), self._pointer, np.asarray(out), False)
        return out

    def copy_from(self, source: DeviceArray | ArrayLike, *, stream: IsStreamType | None = None) -> None:
        """Overwrites the array with one of the same shape and dtype. Host data may be changed once this returns."""
        if self._copy_simply(source, stream, True):
            return
        if isinstance(source, DeviceArray):
            self._copy_on_device(source, stream)
            return
        host = host_array(source, "source")
        if type(source) in (list, tuple, int, float, complex):
            host = narrowed(host, self._dtype)
        self._check_match(host, "source")
        copying.with_array(self._ready_on(stream), self._pointer, host, True)

    def to_file(self, path: Path, *, stream: IsStreamType | None = None, progress: Progress | None = None) -> None:
        """Writes a .npy file if `path` ends so, and else the raw bytes. If that fails, an old file stays as it was.

        `progress` is called with the bytes that are done and their total.
        """
        from cuwire._array import files

        files.write(self, path, stream, progress)

    def _copy_on_device(self, source: DeviceArray, stream: IsStreamType | None) -> None:
        self._check_match(source, "source")
        if source._buffer is self._buffer and 0 < abs(source._pointer - self._pointer) < self.nbytes:
            spare = DeviceArray._allocate(self._shape, self._dtype, self._queue_for(stream))  # the two overlap
            spare.copy_from(source, stream=stream)
            source = spare
        with turn_with(self._buffer, source._buffer), self._used_on(stream, source) as queue:
            if source._device == self._device:
                cu.cuMemcpyAsync(self._pointer, source._pointer, self.nbytes, queue.handle)
            else:  # only this call can stage a pool's memory between devices without peer access
                to, from_ = self._last_queue().context, source._last_queue().context
                cu.cuMemcpyPeerAsync(self._pointer, to, source._pointer, from_, self.nbytes, queue.handle)

    def _check_match(self, other: DeviceArray | NDArray[Any], name: str) -> None:
        if native(other.dtype) != self._dtype:
            raise TypeError(f"{name} has dtype {other.dtype}, but the DeviceArray has {self._dtype}")
        if other.shape != self._shape:
            raise ValueError(f"{name} has shape {other.shape}, but the DeviceArray has {self._shape}")

    def _last_queue(self) -> Queue:
        return _queues.last_queue(self._buffer)

    def _queue_for(self, stream: IsStreamType | Queue | None) -> Queue:
        if stream is None or isinstance(stream, Queue):
            return stream or self._last_queue()
        return _queues.bound(as_queue(stream), self._device)

    @contextmanager
    def _used_on(self, stream: IsStreamType | Queue | None, *others: DeviceArray) -> Iterator[Queue]:
        """Orders the block's work, which goes on `stream` or else on the stream that last used the array.

        The caller has a turn with the buffers, unless no other thread can have them yet.
        """
        queue, buffers = self._queue_for(stream), [array._buffer for array in (self, *others)]
        with _lookup.entered(queue.context):
            for buffer in buffers:
                _queues.begin_use(buffer, queue)
            _keep_alive.for_capture(queue, self, *others)
            yield queue
            _queues.end_use(buffers, queue)

    def _ready_on(self, stream: IsStreamType | None) -> Queue:
        """The same for a copy that the caller is about to make and wait for, which a capture doesn't allow."""
        queue = self._queue_for(stream)
        refuse_capture(queue)
        _queues.note_use([self._buffer], queue)
        return queue

    def __dlpack_device__(self) -> tuple[int, int]:
        return _export.CUDA, self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if self._element == OPAQUE:
            raise BufferError(f"DLPack has no type for the dtype {self._dtype}")
        device = _export.check_request(self.__dlpack_device__(), dl_device, copy)
        if (queue := _export.consumer_queue(stream, self._device)) is not None:
            with turn_with(self._buffer), self._used_on(queue):
                pass
        return dlpack.export(
            self, self._pointer, device, self._element, self._shape, _export.wants_version(max_version)
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Some consumers ignore "stream" and work on the legacy default stream, so order that one.
        with turn_with(self._buffer), self._used_on(_export.consumer_queue(None, self._device)) as queue:
            return {
                "version": 3,
                "shape": self._shape,
                "typestr": self._dtype.str,
                "descr": self._dtype.descr,
                "data": (self._pointer if self.size else 0, False),
                "strides": None,
                "stream": queue.handle,
            }

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a DeviceArray is not copied to the host implicitly: call to_numpy()")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray can't be pickled or copied implicitly: use to_numpy() or to_device()")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, device={self._device})"
