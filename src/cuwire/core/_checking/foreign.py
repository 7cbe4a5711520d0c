"""Describes other libraries' arrays: where they are, what they hold, and which stream their work is on."""

import math
import sys
from typing import Any

from cuwire._native.arrays import CuPyReader, ExchangeReader, Reader, Use, read_capsule
from cuwire.core._elements import OF_DTYPE


def is_from(cls: type, module: str, name: str) -> bool:
    """A value can't be a library's unless that has been imported, so we never need to import it."""
    library = sys.modules.get(module)
    return library is not None and issubclass(cls, getattr(library, name, ()))


def is_view(cls: type) -> bool:
    return is_from(cls, "cuwire._native.views", "ViewBase")


def native_reader(cls: type) -> Reader | None:
    """A way to read arrays of this type without running Python, if there is one."""
    if is_view(cls):  # it has the exchange API, but no current stream
        return None
    if is_from(cls, "cupy", "ndarray"):
        return CuPyReader(sys.modules["cupy"].cuda.get_current_stream, OF_DTYPE)
    try:
        return ExchangeReader(cls.__dlpack_c_exchange_api__, is_from(cls, "torch", "Tensor"))  # type: ignore[attr-defined]
    except (AttributeError, ValueError):
        return None


def describe(value: Any) -> Use | None:
    """For any other array. None if the value is not one."""
    if is_from(type(value), "numpy", "generic"):  # a scalar is a value, though in NumPy 2.6 it offers DLPack
        return None
    if is_from(type(value), "numpy", "ndarray"):
        return _from_interface(value, value.__array_interface__)
    if is_from(type(value), "torch", "Tensor"):  # from before the exchange API
        use = read_capsule(value.detach().__dlpack__(**({"stream": -1} if value.is_cuda else {})))
        if value.is_cuda:
            use.set_library_stream(sys.modules["torch"].cuda.current_stream(value.device).cuda_stream)
        return use
    if hasattr(value, "__dlpack__"):
        try:
            return _from_dlpack(value)
        except BufferError:  # DLPack has no records, for one
            if not hasattr(value, "__cuda_array_interface__"):
                raise
    interface = getattr(value, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(value, interface)


def _from_dlpack(value: Any) -> Use:
    """With no stream named, the producer puts its pending work before the legacy default stream's."""
    try:
        return read_capsule(value.__dlpack__(max_version=(1, 3)))
    except TypeError:
        return read_capsule(value.__dlpack__())


def dtype_in(value: Any, interface: dict[str, Any]) -> Any:
    """A type string can't say bfloat16, or name a record's fields."""
    import numpy

    dtype, own = numpy.dtype(interface["typestr"]), getattr(value, "dtype", None)
    return own if dtype.kind == "V" and isinstance(own, numpy.dtype) and own.itemsize == dtype.itemsize else dtype


def _from_interface(value: Any, interface: dict[str, Any]) -> Use:
    if interface.get("mask") is not None:
        raise BufferError("it has a mask")
    dtype, shape, strides = dtype_in(value, interface), interface["shape"], interface.get("strides")
    contiguous, expected = True, dtype.itemsize
    if strides is not None and math.prod(shape):
        for length, stride in zip(reversed(shape), reversed(strides), strict=True):
            contiguous &= length == 1 or stride == expected
            expected *= length
    pointer, readonly = interface["data"]
    if not pointer and math.prod(shape):
        raise BufferError("it has elements but no memory")
    return Use(value, pointer or 0, OF_DTYPE[dtype], contiguous, readonly, int(interface.get("stream") or 0))
