"""DeviceArray."""

from __future__ import annotations

import math
import operator
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np

from cuwire._array import copying, filling
from cuwire._array.array_base import ShapedArray
from cuwire._array.host import host_array, narrowed, one_element
from cuwire._array.layout import Shape, description_of, native
from cuwire._array.pipeline import refuse_capture
from cuwire._ownership.closing import NoConstructor
from cuwire._ownership.ordering import (
    export_for_good,
    make_ready,
    ordered,
    recording_queue,
    refuse_if_captured,
    refuse_if_recording,
)
from cuwire._ownership.streams import Queue, as_queue, bound, capture_of, capturing_library_queue, default_queue
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import Buffer, Device
from cuwire.core._interop import dlpack, export
from cuwire.core._interop.elements import OF_DTYPE, OPAQUE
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

    def reshape(self, *shape: Shape) -> DeviceArray:
        """A view with another shape, in which one length may be -1."""
        stand_in: Any = np.empty(self._shape, [])  # its elements have no bytes
        return self._view(self._pointer, stand_in.reshape(*shape).shape)

    def copy(self, *, stream: IsStreamType | None = None) -> DeviceArray:
        """On the same device."""
        result = DeviceArray._allocate(self._shape, self._dtype, self._queue_for(stream))
        result.copy_from(self, stream=stream)
        return result

    def fill(self, value: object, *, stream: IsStreamType | None = None) -> None:
        """Sets every element. A number that the dtype can't hold is refused, not cut."""
        element, queue = one_element(value, self._dtype), self._queue_for(stream)
        self._wait_for_unseen_uses(stream)
        with ordered(queue, self):
            filling.fill(self._pointer, element.tobytes(), self.size, queue.handle)
        self._wait_for_unseen_uses(stream)

    def item(self, *index: SupportsIndex | tuple[SupportsIndex, ...]) -> Any:
        """One element as a Python value: the only one, or that at a flat index, or at an index for each axis."""
        indices: Any = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        if len(indices) not in (1, self.ndim) and (indices or self.size != 1):
            raise ValueError(f"item() needs a flat index or one for each axis, as the shape is {self._shape}")
        element = self.reshape(-1) if len(indices) == 1 else self
        for each in indices:
            element = element[operator.index(each)]
        return element.to_numpy().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth of an array of {self.size} elements is ambiguous: use to_numpy().any()")
        return bool(self.to_numpy())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Number | np.generic | np.ndarray | list):
            raise TypeError("a DeviceArray is not compared with numbers: use item() or to_numpy()")
        return NotImplemented

    __hash__ = object.__hash__

    def to_numpy(self, out: NDArray[Any] | None = None, *, stream: IsStreamType | None = None) -> NDArray[Any]:
        """Copies to the host, into `out` if given, and waits until that is done."""
        if out is None:
            out = np.empty(self._shape, self._dtype)
            if self._dtype.names:  # its padding is nobody else's
                copying.with_array(self._ready_on(stream), self._pointer, out.reshape(-1).view(np.uint8), False)
                return out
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
            for array in self, source:
                array._wait_for_unseen_uses(stream)
            self._copy_on_device(source, stream)
            for array in self, source:
                array._wait_for_unseen_uses(stream)
            return
        host = host_array(source, "source")
        if type(source) in (list, tuple, int, float, complex):
            host = narrowed(host, self._dtype)
        self._check_match(host, "source")
        if stream is None and not recording_queue():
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

    def _wait_for_unseen_uses(self, stream: IsStreamType | None) -> None:
        """Comes before and after a copy or a fill. Only a module's variable has such uses."""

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
        given = None if stream is None else bound(as_queue(stream), self._device)
        if queue := recording_queue(given or self._home()) or given:
            return queue
        queue = recording_queue() or capturing_library_queue(self._device) or self._home()
        if not capture_of(queue):
            refuse_if_captured([array._last_use for array in (self, *others)])
        return queue

    def _ready_on(self, stream: IsStreamType | None) -> Queue:
        """For a copy with the host, which the caller is about to make and wait for. A capture doesn't allow that."""
        refuse_if_recording(None, "a copy to or from the host")
        queue = self._home() if stream is None else self._queue_for(stream)
        refuse_capture(queue)
        make_ready(queue, self)
        return queue

    def __dlpack_device__(self) -> tuple[int, int]:
        return export.CUDA, self._device

    def _to_capsule(self, stream: int | None, device: tuple[int, int], versioned: bool) -> object:
        element = self._element_for_dlpack()
        owner = export.lent(self, self, stream, device)
        return dlpack.export(owner, self._pointer, device, element, self._shape, versioned)

    def _copy_to_capsule(self, stream: int | None, device: tuple[int, int], versioned: bool) -> object:
        element = self._element_for_dlpack()
        if device == (export.CPU, 0):
            host = self.to_numpy()
            return dlpack.export(host, host.ctypes.data, device, element, self._shape, versioned, is_copy=True)
        if device != self.__dlpack_device__():
            raise BufferError(f"the array can be copied to the host or within its device, not to {device}")
        copy = self.copy()
        owner = export.lent(copy, copy, stream, device)
        return dlpack.export(owner, copy._pointer, device, element, self._shape, versioned, is_copy=True)

    def _element_for_dlpack(self) -> int:
        if (element := OF_DTYPE[self._dtype]) == OPAQUE:
            raise BufferError(f"DLPack has no type for the dtype {self._dtype}")
        return element

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Some consumers ignore "stream" and work on the legacy default stream, so order that one.
        queue = bound(default_queue(LEGACY_STREAM), self._device)
        make_ready(queue, self)
        export_for_good(self._last_use, queue)
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.str,
            "descr": description_of(self._dtype),
            "data": (self._pointer if self.size else 0, False),
            "strides": None,
            "stream": LEGACY_STREAM,
        }

    def __jax_array__(self) -> Any:
        """A copy for jnp.asarray, since JAX takes its arrays to be immutable and a later kernel may write to ours."""
        from jax.dlpack import from_dlpack

        return from_dlpack(self.copy())

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a DeviceArray is not copied to the host implicitly: call to_numpy()")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray can't be pickled or copied implicitly: use to_numpy() or copy()")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, device={self._device})"
