"""DeviceArray and its constructors."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np

from cuwire._native import dlpack
from cuwire._native.resources import ArrayBase, Queue
from cuwire.bindings.checked import driver as cu
from cuwire.core import Buffer, Device, Stream, _export, _keep_alive, _lookup, _queues
from cuwire.core._elements import OF_DTYPE, OPAQUE
from cuwire.core._resource import refuse_construction
from cuwire.core._stream import as_queue
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Shape = SupportsIndex | Sequence[SupportsIndex]


class DeviceArray(ArrayBase):
    """C-contiguous device memory with a shape and a dtype. For arithmetic, hand it to CuPy or PyTorch.

    It remembers the stream that last used it. Later launches, copies, exports and its free come after that.
    """

    __slots__ = ("_device", "_dtype", "_shape")
    _buffer: Buffer
    _shape: tuple[int, ...]
    _dtype: np.dtype[Any]
    _device: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        refuse_construction(self, "cuwire.to_device(), empty() or zeros()")

    @classmethod
    def _wrap(
        cls, buffer: Buffer, pointer: int, shape: tuple[int, ...], dtype: np.dtype[Any], device: int
    ) -> DeviceArray:
        self = cls.__new__(cls)
        self._bind(buffer, pointer, OF_DTYPE[dtype])
        self._shape, self._dtype, self._device = shape, dtype, device
        return self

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
        return DeviceArray._wrap(self._buffer, pointer, shape, self._dtype, self._device)

    def to_numpy(self, out: NDArray[Any] | None = None, *, stream: IsStreamType | None = None) -> NDArray[Any]:
        """Copies to the host, into `out` if given, and waits until that is done."""
        if out is None:
            out = np.empty(self._shape, self._dtype)
        elif not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
        elif not out.flags.writeable:
            raise ValueError("out is read-only")
        self._check_match(out, "out")
        target = out if out.flags.c_contiguous else np.empty(self._shape, self._dtype)
        self._copy_with_host(target.ctypes.data, self._pointer, stream)
        if target is not out:
            out[...] = target
        return out

    def copy_from(self, source: DeviceArray | ArrayLike, *, stream: IsStreamType | None = None) -> None:
        """Overwrites the array with one of the same shape and dtype. Host data may be changed once this returns."""
        if not isinstance(source, DeviceArray):
            host = _host_array(source, "source")
            if type(source) in (list, tuple, int, float, complex):
                host = _narrowed(host, self._dtype)
            self._check_match(host, "source")
            self._copy_with_host(self._pointer, host.ctypes.data, stream)
            return
        self._check_match(source, "source")
        if source._buffer is self._buffer and 0 < abs(source._pointer - self._pointer) < self.nbytes:
            spare = empty(self._shape, self._dtype, device=self._device, stream=stream)  # the two overlap
            spare.copy_from(source, stream=stream)
            source = spare
        with self._used_on(stream, source) as queue:
            if source._device == self._device:
                cu.cuMemcpyAsync(self._pointer, source._pointer, self.nbytes, queue.handle)
            else:  # only this call can stage a pool's memory between devices without peer access
                to, from_ = self._last_queue().context, source._last_queue().context
                cu.cuMemcpyPeerAsync(self._pointer, to, source._pointer, from_, self.nbytes, queue.handle)

    def _check_match(self, other: DeviceArray | NDArray[Any], name: str) -> None:
        if other.dtype != self._dtype:
            raise TypeError(f"{name} has dtype {other.dtype}, but the DeviceArray has {self._dtype}")
        if other.shape != self._shape:
            raise ValueError(f"{name} has shape {other.shape}, but the DeviceArray has {self._shape}")

    def _copy_with_host(self, target: int, source: int, stream: IsStreamType | None) -> None:
        if _queues.capture_of(self._queue_for(stream)):
            raise RuntimeError(
                "a copy to or from the host waits for its stream, which is being captured into a graph: "
                "copy before or after the capture, or on another stream"
            )
        with self._used_on(stream) as queue:
            cu.cuMemcpyAsync(target, source, self.nbytes, queue.handle)
            cu.cuStreamSynchronize(queue.handle)

    def _last_queue(self) -> Queue:
        assert self._buffer._queue is not None
        return self._buffer._queue

    def _queue_for(self, stream: IsStreamType | Queue | None) -> Queue:
        if stream is None or isinstance(stream, Queue):
            return stream or self._last_queue()
        return _queues.bound(as_queue(stream), self._device)

    @contextmanager
    def _used_on(self, stream: IsStreamType | Queue | None, *others: DeviceArray) -> Iterator[Queue]:
        """Orders the block's work, which goes on `stream` or else on the stream that last used the array."""
        queue, buffers = self._queue_for(stream), [array._buffer for array in (self, *others)]
        with _lookup.entered(queue.context):
            for buffer in buffers:
                _queues.begin_use(buffer, queue)
            _keep_alive.for_capture(queue, self, *others)
            yield queue
            _queues.end_use(buffers, queue)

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
            with self._used_on(queue):
                pass
        return dlpack.export(
            self, self._pointer, device, self._element, self._shape, _export.wants_version(max_version)
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Some consumers ignore "stream" and work on the legacy default stream, so order that one.
        with self._used_on(_export.consumer_queue(None, self._device)) as queue:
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


def _host_array(data: Any, name: str) -> NDArray[Any]:
    """C-contiguous, and in this machine's byte order."""
    if hasattr(data, "__cuda_array_interface__"):
        raise TypeError(f"{name} is a {type(data).__name__} on a device already; a kernel takes it as it is")
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and the mask would be lost: call filled()")
    array = np.asarray(data)
    return np.asarray(array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")


def _narrowed(numbers: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python numbers have no width of their own, so they take the array's if their kind and value allow."""
    rank = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    if rank.get(numbers.dtype.kind, 9) > rank.get(dtype.kind, -1):
        return numbers
    with np.errstate(over="ignore"):
        narrow = numbers.astype(dtype)
    if np.any(narrow != numbers if dtype.kind in "iu" else np.isinf(narrow) != np.isinf(numbers)):
        raise OverflowError(f"source has a value that is out of range for {dtype}")
    return narrow


def empty(
    shape: Shape, dtype: DTypeLike = float, *, device: SupportsIndex | None = None, stream: IsStreamType | None = None
) -> DeviceArray:
    """An array that is not initialized: on `device`, else on `stream`'s, else on the current one."""
    lengths = tuple(shape) if isinstance(shape, Sequence) or np.ndim(shape) else (shape,)  # type: ignore[arg-type]
    if any(isinstance(length, bool) or not hasattr(length, "__index__") for length in lengths):
        raise TypeError(f"shape must be an integer or a tuple of them, got {shape!r}")
    dimensions = tuple(map(operator.index, lengths))
    if any(length < 0 for length in dimensions):
        raise ValueError(f"shape can't have a negative length, got {shape!r}")
    element = np.dtype(dtype)
    if element.subdtype is not None:
        element, dimensions = element.base, (*dimensions, *element.shape)
    if element.hasobject or not element.itemsize or not element.isnative:
        raise TypeError(f"a device can't hold the dtype {element}: it needs fixed-size data in native byte order")

    number = None if device is None else _lookup.device_number(device)
    queue = _queues.default_queue() if stream is None else as_queue(stream)
    if number is None and not queue.context:
        _lookup.ensure_context()
    queue = _queues.bound(queue, number)
    if number not in (None, queue.device):
        raise ValueError(f"device is {number}, but the stream is on device {queue.device}")
    with _lookup.entered(queue.context):
        size = math.prod(dimensions) * element.itemsize
        buffer = Device(queue.device).memory_resource.allocate(size, stream=Stream._wrap(queue.handle, queue))
        _queues.end_use([buffer], queue)
    return DeviceArray._wrap(buffer, buffer.handle, dimensions, element, queue.device)


def zeros(
    shape: Shape, dtype: DTypeLike = float, *, device: SupportsIndex | None = None, stream: IsStreamType | None = None
) -> DeviceArray:
    """Like empty(), filled with zeros."""
    array = empty(shape, dtype, device=device, stream=stream)
    with array._used_on(stream) as queue:
        cu.cuMemsetD8Async(array._pointer, 0, array.nbytes, queue.handle)
    return array


def to_device(
    array: DeviceArray | ArrayLike, *, device: SupportsIndex | None = None, stream: IsStreamType | None = None
) -> DeviceArray:
    """A copy of a host array, or of a DeviceArray, placed as by empty()."""
    source = array if isinstance(array, DeviceArray) else _host_array(array, "array")
    result = empty(source.shape, source.dtype, device=device, stream=stream)
    result.copy_from(source, stream=stream)
    return result
