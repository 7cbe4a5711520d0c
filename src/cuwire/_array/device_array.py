"""DeviceArray."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np

from cuwire._array import copying
from cuwire._array.array_base import ShapedArray
from cuwire._array.host import host_array, narrowed
from cuwire._array.layout import native
from cuwire._array.pipeline import refuse_capture
from cuwire._ownership.closing import NoConstructor
from cuwire._ownership.ordering import export_for_good, ordered, refuse_if_captured
from cuwire._ownership.streams import Queue, as_queue, bound, capture_of, capturing_library_queue, default_queue
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import Buffer, Device
from cuwire.core._interop import dlpack, export
from cuwire.core._interop.elements import OPAQUE
from cuwire.core._protocols import IsStreamType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from cuwire._array.files import Path, Progress


class DeviceArray(ShapedArray, export.Exportable, NoConstructor):
    """C-contiguous device memory with a shape and a dtype. For arithmetic, hand it to CuPy or PyTorch.

    Its launches, copies, exports and free run in the order in which they were made, on whichever streams.
    """

    __slots__ = ()
    _buffer: Buffer
    _made_by = "cuwire.to_device(), empty(), zeros() or from_file()"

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
        if stream is None:
            refuse_if_captured([self._last_use])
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
            spare = DeviceArray._allocate(self._shape, self._dtype, self._queue_for(stream))  # they overlap
            spare.copy_from(source, stream=stream)
            source = spare
        queue = self._queue_for(stream, source)
        with ordered(queue, self, source):
            if source._device == self._device:
                cu.cuMemcpyAsync(self._pointer, source._pointer, self.nbytes, queue.handle)
            else:  # only this call can stage a pool's memory between devices without peer access
                to, from_ = self._home().context.handle, source._home().context.handle
                cu.cuMemcpyPeerAsync(self._pointer, to, source._pointer, from_, self.nbytes, queue.handle)

    def _check_match(self, other: DeviceArray | NDArray[Any], name: str) -> None:
        if native(other.dtype) != self._dtype:
            raise TypeError(f"{name} has dtype {other.dtype}, but the DeviceArray has {self._dtype}")
        if other.shape != self._shape:
            raise ValueError(f"{name} has shape {other.shape}, but the DeviceArray has {self._shape}")

    def _home(self) -> Queue:
        """The collector finalizes a dead cycle in any order, so a destructor may find none."""
        if (home := self._last_use.home) is None:
            raise RuntimeError("the garbage collector has freed the DeviceArray, which was in a dead cycle")
        return home

    def _queue_for(self, stream: IsStreamType | None, *others: DeviceArray) -> Queue:
        """With no stream, work joins a capture of PyTorch's or CuPy's, or else goes where the array was last used."""
        if stream is not None:
            return bound(as_queue(stream), self._device)
        queue = capturing_library_queue(self._device) or self._home()
        if not capture_of(queue):
            refuse_if_captured([array._last_use for array in (self, *others)])
        return queue

    def _ready_on(self, stream: IsStreamType | None) -> Queue:
        """For a copy with the host, which the caller is about to make and wait for. A capture doesn't allow that."""
        queue = self._home() if stream is None else self._queue_for(stream)
        refuse_capture(queue)
        with ordered(queue, self):
            return queue

    def __dlpack_device__(self) -> tuple[int, int]:
        return export.CUDA, self._device

    def _to_capsule(self, stream: int | None, device: tuple[int, int], versioned: bool) -> object:
        if self._element == OPAQUE:
            raise BufferError(f"DLPack has no type for the dtype {self._dtype}")
        owner = export.lent(self, self, stream, device)
        return dlpack.export(owner, self._pointer, device, self._element, self._shape, versioned)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Some consumers ignore "stream" and work on the legacy default stream, so order that one.
        queue = bound(default_queue(LEGACY_STREAM), self._device)
        with ordered(queue, self):
            export_for_good(self._last_use, queue)
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.str,
            "descr": self._dtype.descr,
            "data": (self._pointer if self.size else 0, False),
            "strides": None,
            "stream": LEGACY_STREAM,
        }

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a DeviceArray is not copied to the host implicitly: call to_numpy()")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray can't be pickled or copied implicitly: use to_numpy() or to_device()")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, device={self._device})"
