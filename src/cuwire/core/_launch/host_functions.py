"""Host functions in a stream's order. They run on a thread of the driver's, and must not call CUDA."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from typing import Any, SupportsIndex

from cuwire._ownership import host_calls
from cuwire._ownership.deferred import lend, sweep, sweep_at_collections
from cuwire._ownership.host_calls import HostCall
from cuwire._ownership.ordering import holds_on, keep_if_captured, ordered
from cuwire._ownership.streams import as_queue, bound, capture_of
from cuwire.bindings._callbacks import is_c_function
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.buffer import Buffer, checked_size
from cuwire.core.typing import IsStreamType

HOST_COPY_FN = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(host_calls.COPY)
COPY_WORDS = struct.Struct("3N")

sweep_at_collections()


class _CopyArguments(bytes):
    """Bytes that know the memory whose addresses they give."""

    owners: tuple[object, ...] = ()

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


def host_call(function: Callable[..., object], user_data: Any) -> HostCall:
    if not callable(function):
        raise TypeError(f"a host function must be callable, got {type(function).__name__}")
    if not is_c_function(function):
        if user_data is not None:
            raise ValueError("user_data is for a ctypes function; give a Python one its data with functools.partial")
        return HostCall(function)
    result, parameters = getattr(function, "restype", None), tuple(getattr(function, "argtypes", None) or ())
    if result is not None or parameters != (ctypes.c_void_p,):
        raise TypeError(
            f"a ctypes host function must be a CFUNCTYPE(None, c_void_p), got restype={result} and {parameters}"
        )
    address = ctypes.cast(function, ctypes.c_void_p).value  # type: ignore[arg-type]
    if not address:
        raise ValueError("the ctypes host function is a null pointer")
    data, kept = _data_of(user_data)
    if address == host_calls.COPY and (not data or (kept is not None and len(kept[0]) != COPY_WORDS.size)):
        raise ValueError("HOST_COPY_FN needs user_data=pack_host_copy_args(dst, src, nbytes)")
    return HostCall(function, address, data, kept)


def _data_of(user_data: Any) -> tuple[int, list[Any] | None]:
    """An int is passed as it is. Anything else is copied, and the function gets the copy's address."""
    if user_data is None or isinstance(user_data, int):
        return user_data or 0, None
    try:
        content = memoryview(user_data).tobytes()
    except TypeError:
        raise TypeError(f"user_data must be an int or bytes-like, got {type(user_data).__name__}") from None
    copy = ctypes.create_string_buffer(content, len(content))
    owners = user_data.owners if isinstance(user_data, _CopyArguments) else ()
    return ctypes.addressof(copy) if content else 0, [copy, *holds_on(owners)]


def host_launch(stream: IsStreamType, fn: Callable[..., object], *, user_data: Any = None) -> None:
    """Calls `fn()`, or a ctypes `fn(user_data)`, after the stream's earlier work and before its later work.

    An exception goes to sys.unraisablehook, and the stream carries on.
    """
    queue, call = bound(as_queue(stream)), host_call(fn, user_data)
    sweep()
    with ordered(queue):
        if capture_of(queue):
            cu.cuLaunchHostFunc(queue.handle, host_calls.RUN, id(call))
            keep_if_captured(queue, True, call=[call])
        else:
            lend(call, lambda ticket: cu.cuLaunchHostFunc(queue.handle, host_calls.RUN_ONCE, ticket))


def pack_host_copy_args(dst: Any, src: Any, nbytes: SupportsIndex) -> bytes:
    """The user_data for HOST_COPY_FN. Each side is an address, a Buffer that the host can reach, or bytes-like."""
    size = checked_size(nbytes)
    (target, target_owner), (source, source_owner) = _host_memory(dst, "dst", size), _host_memory(src, "src", size)
    if size and not (target and source):
        raise ValueError("dst and src can't be null")
    if abs(target - source) < size:
        raise ValueError(f"dst and src overlap: they are {abs(target - source)} bytes apart, and nbytes is {size}")
    packed = _CopyArguments(COPY_WORDS.pack(target, source, size))
    packed.owners = target_owner, source_owner
    return packed


def _host_memory(given: Any, name: str, size: int) -> tuple[int, object]:
    owner: object
    if isinstance(given, int):
        if not 0 <= given < 1 << 64:
            raise OverflowError(f"{name} is not an address: {given}")
        return given, None
    if isinstance(given, Buffer):
        if not given.is_host_accessible:
            raise ValueError(f"{name} is a Buffer that the host can't reach")
        address, room, owner = given.handle, given.size, given
    else:
        try:
            view = memoryview(given)
        except TypeError:
            raise TypeError(f"{name} must be an int, a Buffer or bytes-like, got {type(given).__name__}") from None
        if not view.c_contiguous:
            raise ValueError(f"{name} is not contiguous in C order")
        if name == "dst" and view.readonly:
            raise BufferError("dst is read-only")
        address, room, owner = host_calls.address_of(view), view.nbytes, view
    if size > room:
        raise ValueError(f"nbytes is {size}, but {name} has {room} bytes")
    return address, owner
