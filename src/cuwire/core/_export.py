"""The producer's side of DLPack."""

import operator

from cuwire._native.resources import Queue
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.core import _queues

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


def consumer_queue(stream: int | None, device: int) -> Queue | None:
    """The stream that a consumer named. None is the legacy default stream, and -1 asks for no ordering."""
    handle = LEGACY_STREAM if stream is None else operator.index(stream)
    if handle < -1:
        raise ValueError(f"{handle} is not a stream")
    return None if handle == -1 else _queues.bound(_queues.foreign_queue(handle or LEGACY_STREAM), device)


def wants_version(max_version: tuple[int, int] | None) -> bool:
    return max_version is not None and max_version[0] >= 1
