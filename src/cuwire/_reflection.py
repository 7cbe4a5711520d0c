"""A module's types as dtypes, and its variables as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from cuwire._array.device_array import DeviceArray
from cuwire._module import Module, unit_of
from cuwire._ownership.contexts import ambient_context, entered
from cuwire._ownership.streams import Queue, bound, capture_of, default_queue
from cuwire.core import NVRTCError
from cuwire.core._interop import elements
from cuwire.core._launch.c_types import CType
from cuwire.core._launch.described import type_of
from cuwire.core._protocols import IsStreamType


def dtype_of(module: Module, name: str) -> np.dtype[Any]:
    """The dtype of a C++ type, such as "Body" or "Vec<float, 3>", with the compiler's offsets and size."""
    if not isinstance(name, str):
        raise TypeError(f"a type's name is a str, got {type(name).__name__}")
    try:
        type_ = type_of(unit_of(module).described(name))
    except NVRTCError as error:
        error.args = (f"the module has no type {name!r}: {error}",)
        raise
    if not type_.size:
        raise TypeError(f"{name} has no size: it is void, or only declared")
    return _dtype(type_)


def _dtype(type_: CType) -> np.dtype[Any]:
    if type_.kind == "array" and type_.lane:
        inner = _dtype(type_.lane)
        return np.dtype((inner.base, (type_.length, *inner.shape)))
    if type_.kind == "pointer":
        return np.dtype(np.uint64)
    if type_.fields is None:
        return elements.dtype_of(type_.elements[0]) if type_.elements else np.dtype((np.void, type_.size))
    fields: dict[str, Any] = {}
    run, start = "", 0  # bit-fields that follow each other become one array of bytes, as NumPy has none
    for index, field in enumerate(type_.fields):
        if not field.type.width:
            fields[field.name or f"f{index}"], run = (_dtype(field.type), field.offset), ""
            continue
        start = start if fields.pop(run, None) and start <= field.offset else field.offset
        run = f"{run}_{field.name}" if run else field.name
        end = field.offset + (field.shift + field.type.width + 7) // 8
        fields[run] = np.dtype((np.uint8, (end - start,))), start
    formats, offsets = [each[0] for each in fields.values()], [each[1] for each in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": type_.size})


def variable(module: Module, name: str) -> DeviceArray:
    """A __device__, __constant__ or __managed__ variable, as an array of its C shape and type.

    It is the current context's, or else device 0's. Its copies and fills wait for all the context's work, and are done
    when they return, unless they are given a stream.
    """
    buffer = unit_of(module).code.get_global(name)
    dtype = dtype_of(module, f"decltype({name.removeprefix('&')})")
    if dtype.itemsize != buffer.size:
        raise ValueError(
            f"{name} has {buffer.size} bytes in the module and {dtype.itemsize} now. Has a header changed?"
        )
    with entered(ambient_context()):
        return Variable._over(buffer, dtype.shape, dtype.base, bound(default_queue()))


class Variable(DeviceArray):
    """Kernels use it without being given it, so nothing knows on which streams."""

    __slots__ = ()

    def _copy_simply(self, host: object, stream: object, upward: bool) -> bool:
        return False

    def _ready_on(self, stream: IsStreamType | None) -> Queue:
        self._wait_for_unseen_uses(stream)
        return super()._ready_on(stream)

    def _wait_for_unseen_uses(self, stream: IsStreamType | None) -> None:
        if stream is None and not capture_of(self._queue_for(None)):
            with entered(self._home().context):
                self.device.sync()
