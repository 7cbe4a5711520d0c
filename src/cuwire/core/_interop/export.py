"""The producer's side of DLPack."""

import operator
import sys

from cuwire._ownership.devices import device_number
from cuwire._ownership.ordering import Export, ordered
from cuwire._ownership.streams import bound, foreign_queue, named_queue
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.core._memory.buffer_base import ArrayBase, BufferBase

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13


def check_request(device: tuple[int, int], dl_device: tuple[int, int] | None, copy: bool | None) -> tuple[int, int]:
    """The device to report, for a consumer that may have asked for one."""
    if copy:
        raise BufferError("__dlpack__ shares the memory and can't copy it")
    if dl_device is None or tuple(dl_device) == device:
        return device
    if tuple(dl_device) == (CPU, 0) and device[0] in (CUDA_HOST, CUDA_MANAGED):
        return CPU, 0
    raise BufferError(f"the memory is on DLPack device {device}, and can't be shared with {tuple(dl_device)}")


def lent(owner: object, memory: BufferBase | ArrayBase, stream: int | None, device: tuple[int, int]) -> object:
    """What the consumer must hold. None is the legacy stream, or none for host memory; -1 asks for no ordering."""
    handle = LEGACY_STREAM if stream is None else operator.index(stream)
    if handle < -1:
        raise ValueError(f"{handle} is not a stream")
    if handle == -1 or device[0] == CPU or (stream is None and device[0] != CUDA):
        return owner
    number = device[1] if device[0] == CUDA else device_number(None)
    if memory._last_use.is_array:
        with ordered(bound(foreign_queue(handle or LEGACY_STREAM), number), memory):
            pass
    caller = sys._getframe(1).f_back
    is_for_jax = caller is not None and caller.f_globals.get("__name__", "").startswith("jax.")  # whose streams stay
    return Export(owner, memory._last_use, named_queue(handle, number, is_for_jax))


def wants_version(max_version: tuple[int, int] | None) -> bool:
    return max_version is not None and max_version[0] >= 1
