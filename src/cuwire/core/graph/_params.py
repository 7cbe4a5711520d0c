"""Checks what a node is given, and puts it in the driver's form, for adding a node and for updating one."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from cuwire._engine.values import truncated
from cuwire._ownership import host_calls
from cuwire._ownership.contexts import ContextRef, entered
from cuwire._ownership.devices import device_number
from cuwire._ownership.ordering import holds_on
from cuwire._ownership.streams import bound, default_queue
from cuwire.bindings import driver
from cuwire.core._event import Event
from cuwire.core._kernel import Kernel
from cuwire.core._launch import checker, reach
from cuwire.core._launch import launch as native
from cuwire.core._launch.host_functions import host_call
from cuwire.core._launch.limits import broken_limit
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._memory.buffer import Buffer, checked_size, fill_pattern
from cuwire.core._memory.buffer_base import ArrayBase
from cuwire.core._memory.locations import MANAGED, ON_HOST, PINNED, READ_WRITE, access_for, on_device
from cuwire.core._options import expect
from cuwire.core._stream import check_priority
from cuwire.core._upward import device_object
from cuwire.core.graph._ledger import Roles
from cuwire.core.typing import GraphMemoryType

if TYPE_CHECKING:
    from cuwire._array import DeviceArray

Memory: TypeAlias = "Buffer | DeviceArray | SupportsIndex"

UNIFIED = 4  # CUmemorytype


@dataclass
class Spec:
    """A node's parameters, what it must hold for them, and what they point to until the driver has copied it."""

    params: driver.CUgraphNodeParams
    roles: Roles = field(default_factory=dict)
    scratch: object = None
    extent: int = 0  # the bytes of each side that a fill or a copy covers


def blank(type_name: str) -> Spec:
    return Spec(driver.CUgraphNodeParams(type=driver.CUgraphNodeType["CU_GRAPH_NODE_TYPE_" + type_name]))


def unsigned(value: SupportsIndex, name: str) -> int:
    if not 0 <= (number := truncated(name, value)) < 1 << 32:
        raise OverflowError(f"{name} must be from 0 to 2**32 - 1, got {value}")
    return number


def kernel(context: ContextRef, config: LaunchConfig, kernel: Kernel, args: Iterable[object] | None) -> Spec:
    """With no `args`, the caller supplies kernelParams."""
    config, kernel, spec = expect(config, LaunchConfig, "config"), expect(kernel, Kernel, "kernel"), blank("KERNEL")
    with entered(context):
        queue = bound(default_queue())
        kernel._prepare()
        if config.shmem_size:
            kernel._allow_shared(config.shmem_size, queue.device)
        if config.priority:
            check_priority(config.priority)
        if args is not None:
            given = tuple(args)
            packed, uses, holds = native.pack(kernel, given)
            for use in uses:
                reach.check_reach(use, queue, partial(checker.where, kernel._name, kernel._parameters), is_node=True)
            start = host_calls.address_of(packed)
            pointers = (ctypes.c_uint64 * (len(given) + 1))(*(start + each.offset for each in kernel._parameters))
            spec.params.kernel.kernelParams, spec.scratch = ctypes.addressof(pointers), (packed, pointers)
            spec.roles = {"kernel": [kernel], "args": holds}
    config._write_shape(spec.params.kernel)
    spec.params.kernel.kern, spec.params.kernel.ctx = kernel._load(), context.handle
    return spec


def limit_broken_by(context: ContextRef, config: LaunchConfig, kernel: Kernel) -> str | None:
    device = context.device
    threads = kernel._attribute("MAX_THREADS_PER_BLOCK", device)
    return broken_limit(device_object(device).properties, threads, config._blocks(), config.block)


def check_room(spec: Spec, name: str, room: int | None) -> None:
    if room is not None and spec.extent > room:
        raise ValueError(f"the node would use {spec.extent} bytes of {name}, which has {room}")


def _address(spec: Spec, name: str, memory: Memory, owner: object) -> int:
    """Has the node hold the memory, or else its owner; and remember its size, for updates."""
    if isinstance(memory, Buffer | ArrayBase):
        if owner is not None:
            raise ValueError(f"{name}_owner is for an address: a {type(memory).__name__} is kept alive without it")
        owner = memory
        if isinstance(memory, Buffer):
            memory._check_open()
        address, room = memory._pointer, memory.size if isinstance(memory, Buffer) else memory.nbytes
        check_room(spec, name, room)
    elif hasattr(memory, "__index__") and not getattr(memory, "ndim", 0):
        address, room = checked_size(memory), None
    else:
        raise TypeError(f"{name} must be a Buffer, a DeviceArray or an address, got {type(memory).__name__}")
    spec.roles[name], spec.roles[name + "_size"] = holds_on([owner]), [room]
    return address


def memset(context: ContextRef, dst: Memory, value: Any, width: int, height: int, pitch: int, owner: object) -> Spec:
    spec, pattern = blank("MEMSET"), fill_pattern(value)
    params = spec.params.memset
    params.width, params.height, params.pitch = map(checked_size, (width, height, pitch))
    params.value, params.elementSize, params.ctx = int.from_bytes(pattern, "little"), len(pattern), context.handle
    spec.extent = (params.height - 1) * params.pitch + params.width * len(pattern)
    params.dst = _address(spec, "dst", dst, owner)
    return spec


def memcpy(context: ContextRef, dst: Memory, src: Memory, size: int, dst_owner: object, src_owner: object) -> Spec:
    spec = blank("MEMCPY")
    spec.extent = checked_size(size)
    params = spec.params.memcpy.copyParams
    params.dstDevice, params.dstMemoryType = _address(spec, "dst", dst, dst_owner), UNIFIED
    params.srcDevice, params.srcMemoryType = _address(spec, "src", src, src_owner), UNIFIED
    params.WidthInBytes, params.Height, params.Depth = spec.extent, 1, 1
    spec.params.memcpy.copyCtx = context.handle
    return spec


def host(function: Callable[..., object], user_data: Any) -> Spec:
    spec, call = blank("HOST"), host_call(function, user_data)
    spec.params.host.fn, spec.params.host.userData, spec.roles["call"] = host_calls.RUN, id(call), [call]
    return spec


def event(type_name: str, given: Event) -> Spec:
    spec, handle = blank(type_name), expect(given, Event, "event")._open_handle()
    (spec.params.eventWait if type_name == "WAIT_EVENT" else spec.params.eventRecord).event = handle
    spec.roles["event"] = [given, *holds_on([given])]
    return spec


def child(graph: int) -> Spec:
    spec = blank("GRAPH")
    spec.params.graph.graph = graph
    return spec


def allocation(size: int, device: SupportsIndex | None, memory_type: str, peers: Iterable[SupportsIndex]) -> Spec:
    spec, memory_type = blank("MEM_ALLOC"), GraphMemoryType(memory_type)
    params, is_host = spec.params.alloc, memory_type == GraphMemoryType.HOST
    params.bytesize, number = checked_size(size), device_number(device)
    params.poolProps.allocType = MANAGED if memory_type == GraphMemoryType.MANAGED else PINNED
    params.poolProps.location = driver.CUmemLocation(type=ON_HOST) if is_host else on_device(number)
    access = [access_for(device_number(peer), READ_WRITE) for peer in peers]
    params.accessDescs, params.accessDescCount = access, len(access)
    return spec


def free(address: SupportsIndex) -> Spec:
    spec = blank("MEM_FREE")
    spec.params.free.dptr = operator.index(address)
    return spec
