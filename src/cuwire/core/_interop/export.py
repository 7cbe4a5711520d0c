"""The producer's side of DLPack."""

import operator
import sys
from typing import Any

from cuwire._ownership.devices import device_number
from cuwire._ownership.ordering import Export, make_ready
from cuwire._ownership.streams import bound, foreign_queue, named_queue
from cuwire.bindings._symbols import LEGACY_STREAM

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13


class Exportable:
    """A subclass provides __dlpack_device__() and _to_capsule(), and may have _copy_to_capsule()."""

    __slots__ = ()

    def __dlpack__(
        self: Any,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Gives the memory, or a copy, to a consumer that will use it on `stream`."""
        own = self.__dlpack_device__()
        versioned = max_version is not None and _pair("max_version", max_version)[0] >= 1
        device = own if dl_device is None else _pair("dl_device", dl_device)
        can_share = device == own or (device == (CPU, 0) and own[0] in (CUDA_HOST, CUDA_MANAGED))
        if can_share and not copy:
            return self._to_capsule(stream, device, versioned)
        if copy is False or not hasattr(self, "_copy_to_capsule"):
            if can_share:
                raise BufferError(f"a {type(self).__name__} shares its memory and can't copy it")
            raise BufferError(f"the memory is on DLPack device {own}, and can't be shared with {device}")
        return self._copy_to_capsule(stream, device, versioned)


def _pair(name: str, given: object) -> tuple[int, int]:
    match given:
        case tuple((first, second)) if hasattr(first, "__index__") and hasattr(second, "__index__"):
            return operator.index(first), operator.index(second)
    raise BufferError(f"{name} must be a tuple of two integers, got {given!r}")


def lent(owner: object, memory: Any, stream: int | None, device: tuple[int, int]) -> object:
    """What the consumer must hold. None is the legacy stream, or none for host memory; -1 asks for no ordering."""
    handle = LEGACY_STREAM if stream is None else operator.index(stream)
    if handle < -1:
        raise ValueError(f"{handle} is not a stream")
    if handle == -1 or device[0] == CPU or (stream is None and device[0] != CUDA):
        return owner
    number = device[1] if device[0] == CUDA else device_number(None)
    if memory._last_use.is_array:
        make_ready(bound(foreign_queue(handle or LEGACY_STREAM), number), memory)
    caller = sys._getframe(2).f_back
    is_for_jax = caller is not None and caller.f_globals.get("__name__", "").startswith("jax.")  # whose streams stay
    return Export(owner, memory._last_use, named_queue(handle, number, is_for_jax))
