"""The NVML functions whose arguments or results follow no pattern."""

from __future__ import annotations

import contextlib
import ctypes
import operator
from collections.abc import Callable, Iterable
from typing import TypeVar

from cuwire._engine.values import scratch
from cuwire.bindings import nvml
from cuwire.bindings._handwritten import nvml_errors
from cuwire.bindings._handwritten.nvml_errors import *  # noqa: F403
from cuwire.bindings._queries import writable
from cuwire.bindings._records import Record

R = TypeVar("R", bound=Record)
Fields = Iterable[int | tuple[int, int]]


def check_status(status: int) -> int:
    """Raises the error for any status but success, such as a FieldValue's nvml_return."""
    if operator.index(status):
        raise nvml_errors.error_for(status)
    return 0


def check_status_size(status: int) -> int:
    """Like check_status(), but lets "insufficient size" pass."""
    return check_status(0 if operator.index(status) == nvml.Return.ERROR_INSUFFICIENT_SIZE else status)


def _as_field_values(values: nvml.FieldValue | Fields, status: int) -> nvml.FieldValue:
    if isinstance(values, nvml.FieldValue):
        return values
    pairs = [tuple(value) if isinstance(value, Iterable) else (value, 0) for value in values]
    array = nvml.FieldValue(len(pairs))
    for item, pair in zip(array, pairs, strict=True):
        if len(pair) != 2:
            raise ValueError(f"expected a field ID or a pair of a field ID and a scope, got {pair}")
        item.field_id, item.scope_id, item.nvml_return = *pair, status
    return array


def device_get_field_values(device: int, values: nvml.FieldValue | Fields) -> nvml.FieldValue:
    """Reads fields, each given as an ID or as (ID, scope). Each item has its own status, in `nvml_return`."""
    array = _as_field_values(values, nvml.Return.ERROR_UNKNOWN)  # so that a field that is skipped is no success
    if len(array):
        nvml._device_get_field_values(device, array)
    return array


def device_clear_field_values(device: int, values: nvml.FieldValue | Fields) -> None:
    """Clears fields, each given as an ID or as (ID, scope)."""
    if len(array := _as_field_values(values, 0)):
        nvml._device_clear_field_values(device, array)


def device_get_gpu_fabric_info_v(device: int) -> nvml.GpuFabricInfo_v3:
    """A driver for CUDA 12 knows only version 2, which lacks the last field. `health_summary` is then 0."""
    try:
        nvml._device_get_gpu_fabric_info_v(device, info := nvml.GpuFabricInfo_v3())
    except nvml_errors.ArgumentVersionMismatchError:
        info = nvml.GpuFabricInfo_v3(version=nvml.GpuFabricInfo_v2._layout.version)
        nvml._device_get_gpu_fabric_info_v(device, info)
    return info


def device_get_handle_by_uuidv(type: int, uuid: bytes | str) -> int:
    """The device with a UUID: 40 characters for UUIDType.ASCII, or 16 bytes for UUIDType.BINARY."""
    lengths: dict[int, int] = {nvml.UUIDType.ASCII: 40, nvml.UUIDType.BINARY: 16}
    if type not in lengths:
        raise ValueError(f"expected UUIDType.ASCII or UUIDType.BINARY, got {type!r}")
    data = uuid.encode() if isinstance(uuid, str) else bytes(memoryview(uuid))
    if len(data) != lengths[type]:
        raise ValueError(f"a UUID of type {nvml.UUIDType(type).name} has {lengths[type]} bytes, not {len(data)}")
    request = nvml._UUID_v1(type=type)
    memoryview(request.value).cast("B")[: len(data)] = data
    return nvml._device_get_handle_by_uuidv(request)


def device_read_prm_counters_v1(device: int, counters: nvml.PRMCounter_v1) -> nvml.PRMCounter_v1:
    """Fills in the counters' values, and gives the same array back."""
    request = nvml._PRMCounterList_v1(counters=writable(nvml.PRMCounter_v1, counters))
    nvml._device_read_prm_counters_v1(device, request)
    return counters


def device_read_write_prm_v1(device: int, in_data: bytes) -> tuple[int, bytes]:
    """Sends TLV data to a register. Gives the command's status, and the data that came back."""
    request, data = nvml._PRMTLV_v1(), bytes(memoryview(in_data))
    if len(data) > len(request.in_data):
        raise ValueError(f"expected at most {len(request.in_data)} bytes, got {len(data)}")
    request.data_size, request.in_data = len(data), data.ljust(len(request.in_data), b"\0")
    nvml._device_read_write_prm_v1(device, request)
    return request.status, request.out_data[: request.data_size].tobytes()


def event_set_get_context_data_v1(set: int, index: int) -> bytes:
    """The data of one context of the event that was last waited for."""
    request = nvml._EventSetGetContextData_v1(index=index)
    with contextlib.suppress(nvml_errors.InsufficientSizeError):
        nvml._event_set_get_context_data_v1(set, request)
    request.data_ = data = bytearray(request.data_size)
    nvml._event_set_get_context_data_v1(set, request)
    return bytes(data[: request.data_size])


def system_event_set_wait(event_set: int, timeout_ms: int, buffer_size: int) -> nvml.SystemEventData_v1:
    """Waits for at most `buffer_size` events of the system."""
    events = nvml.SystemEventData_v1(buffer_size)
    request = nvml._SystemEventSetWaitRequest_v1(timeoutms=timeout_ms, set=event_set, data_=events)
    nvml._system_event_set_wait(request)
    return events[: request.num_event]


def _metadata(call: Callable[..., None], handle: int, cls: type[R]) -> R:
    """The struct ends in opaque data of any length, which stays behind it for get_vgpu_compatibility()."""
    size = ctypes.c_uint(cls._ctype.size)
    try:
        call(handle, memory := scratch(size.value), size)
    except nvml_errors.InsufficientSizeError:
        call(handle, memory := scratch(max(size.value, cls._ctype.size)), size)
    return cls.from_ptr(memory.getPtr(), owner=memory)


def device_get_vgpu_metadata(device: int) -> nvml.VgpuPgpuMetadata:
    """What a physical GPU offers to vGPUs."""
    return _metadata(nvml._device_get_vgpu_metadata, device, nvml.VgpuPgpuMetadata)


def vgpu_instance_get_metadata(vgpu_instance: int) -> nvml.VgpuMetadata:
    """What a vGPU needs of a physical GPU."""
    return _metadata(nvml._vgpu_instance_get_metadata, vgpu_instance, nvml.VgpuMetadata)
