"""Primary and created contexts, each thread's stack of them, and peer access."""

from __future__ import annotations

from cuwire.bindings import driver
from cuwire.sim._driver import hardware, queues, state, work
from cuwire.sim._driver.calls import api, older_form
from cuwire.sim._driver.operations import Event, Recording
from cuwire.sim._driver.places import (
    MAP_HOST,
    Context,
    Device,
    GreenContext,
    current,
    current_handle,
    device_at,
    devices,
)
from cuwire.sim._driver.state import names_in, need, refuse, thread

SCHEDULING, KNOWN_FLAGS, CORE_DUMPS, SYNC_MEMOPS = 0x07, 0xFF, 0x60, 0x80
API_VERSION = 3020
MAX_STACK = 512 << 10
LIMIT_NAMES = names_in("CUlimit", "CU_LIMIT_")


def _checked_flags(flags: int) -> int:
    need(flags <= KNOWN_FLAGS and flags & SCHEDULING in (0, 1, 2, 4))
    if flags & (CORE_DUMPS | SYNC_MEMOPS):
        refuse("a context with core dumps or with CU_CTX_SYNC_MEMOPS")
    return flags


def _destroy(context: Context) -> None:
    work.finish(work.pending_in(context))
    while context.cleanups:
        context.cleanups.popitem()[1]()
    for peer in list(context.peers):
        _disconnect(context, peer)
    for capture in [each for each in queues.captures if each.origin.context is context]:
        capture.end()
    context.is_destroyed = True


def _is_active(device: Device) -> bool:
    return device.primary is not None and not device.primary.is_destroyed


@api
def cuDevicePrimaryCtxRetain(ordinal: int) -> int:
    device = device_at(ordinal)
    if device.primary is None or device.primary.is_destroyed:
        device.primary = Context(device, device.primary_flags, device.primary.handle if device.primary else 0)
    device.retains += 1
    return device.primary.handle


@api
def cuDevicePrimaryCtxRelease(ordinal: int) -> None:
    device = device_at(ordinal)
    need(device.retains, "INVALID_CONTEXT")
    device.retains -= 1
    if not device.retains:
        cuDevicePrimaryCtxReset(ordinal)


@api
def cuDevicePrimaryCtxReset(ordinal: int) -> None:
    device = device_at(ordinal)
    need(not device.green_contexts, "NOT_PERMITTED")
    if device.primary is not None and _is_active(device):
        _destroy(device.primary)
    device.failure = None  # a GPU would stay lost, but there is no reason to end a notebook for an assertion


def recover_devices() -> None:
    """Between tests: clears the failures that the program has been told of, and keeps its memory and modules."""
    with state.lock:
        for device in devices:
            if device.failure and device.is_failure_known:
                for each in work.pending_on([device.ordinal]):
                    each.action = None if each.kind in (work.Kind.KERNEL, work.Kind.MEMORY) else each.action
                device.failure = None


@api
def cuDevicePrimaryCtxGetState(ordinal: int) -> tuple[int, int]:
    device = device_at(ordinal)
    return device.primary_flags, int(_is_active(device))


@api
def cuDevicePrimaryCtxSetFlags(ordinal: int, flags: int) -> None:
    device = device_at(ordinal)
    need(not flags & MAP_HOST)
    device.primary_flags = _checked_flags(flags)
    if device.primary is not None:
        device.primary.flags = flags


@api
def cuCtxCreate(params: driver.CUctxCreateParams | None, flags: int, ordinal: int) -> int:
    if params is not None and any(bytes(params)):
        refuse("a context with execution affinity or for graphics")
    return create_context(flags, ordinal)


@older_form("cuCtxCreate")
def create_context(flags: int, ordinal: int) -> int:
    thread.contexts.append(Context(device_at(ordinal), _checked_flags(flags)).handle)
    return current_handle()


@api
def cuCtxDestroy(handle: int) -> None:
    need(handle)
    context = Context.alive(handle)
    need(context is not context.device.primary, "INVALID_CONTEXT")
    _destroy(context)
    if current_handle() == handle:
        thread.contexts.pop()


@api
def cuCtxGetCurrent() -> int:
    return current_handle()


@api
def cuCtxSetCurrent(handle: int) -> None:
    if handle:
        Context.find(handle)
    thread.contexts[-1:] = [handle] if handle else []


@api
def cuCtxPushCurrent(handle: int) -> None:
    need(handle)
    Context.find(handle)
    thread.contexts.append(handle)


@api
def cuCtxPopCurrent() -> int:
    need(thread.contexts, "INVALID_CONTEXT")
    return thread.contexts.pop()


@api
def cuCtxGetDevice() -> int:
    return cuCtxGetDevice_v2(0)


@api
def cuCtxGetDevice_v2(handle: int) -> int:
    return Context.find(handle or current_handle()).device.ordinal


@api
def cuCtxGetId(handle: int) -> int:
    return (GreenContext.at(handle or current_handle()) or Context.alive(handle)).id


@api
def cuCtxGetApiVersion(handle: int) -> int:
    Context.alive(handle)
    return API_VERSION


@api
def cuCtxGetFlags() -> int:
    context = current()
    return context.flags | (MAP_HOST if context is context.device.primary else 0)


@api
def cuCtxSetFlags(flags: int) -> None:
    context = current()
    context.flags = _checked_flags(flags)
    if context is context.device.primary:
        context.device.primary_flags = flags


@api
def cuCtxSynchronize() -> None:
    cuCtxSynchronize_v2(0)


@api
def cuCtxSynchronize_v2(handle: int) -> None:
    context = Context.usable(handle)
    queues.check_not_capturing(context)
    work.wait(context, work.pending_in(context))


@api
def cuCtxRecordEvent(handle: int, event_handle: int) -> None:
    context, event = Context.usable(handle), Event.find(event_handle)
    need(event.context is context, "INVALID_HANDLE")
    queues.check_not_capturing(context)
    Recording(event).schedule(context, work.pending_in(context))


def _limit_name(context: Context, limit: int) -> str:
    need(limit in LIMIT_NAMES)
    need(LIMIT_NAMES[limit] in context.limits, "UNSUPPORTED_LIMIT")
    return LIMIT_NAMES[limit]


@api
def cuCtxGetLimit(limit: int) -> int:
    context = current()
    return context.limits[_limit_name(context, limit)]


@api
def cuCtxSetLimit(limit: int, value: int) -> None:
    context = current()
    name = _limit_name(context, limit)
    need(name != "STACK_SIZE" or value <= MAX_STACK)
    context.limits[name] = value


@api
def cuCtxGetCacheConfig() -> int:
    return current().cache_config


@api
def cuCtxSetCacheConfig(config: int) -> None:
    context = current()
    need(config in names_in("CUfunc_cache", ""))
    context.cache_config = config


@api
def cuCtxGetStreamPriorityRange() -> tuple[int, int]:
    current()
    return hardware.LEAST_PRIORITY, hardware.GREATEST_PRIORITY


def _peers(handle: int) -> tuple[Context, Context]:
    need(handle, "INVALID_CONTEXT")
    return current(), Context.usable(handle)


@api
def cuCtxEnablePeerAccess(handle: int, flags: int) -> None:
    context, peer = _peers(handle)
    need(flags == 0)
    need(peer.device is not context.device, "PEER_ACCESS_UNSUPPORTED")
    need(peer not in context.peers, "PEER_ACCESS_ALREADY_ENABLED")
    context.peers.add(peer)
    peer.readers.append(context.device.ordinal)


@api
def cuCtxDisablePeerAccess(handle: int) -> None:
    context, peer = _peers(handle)
    need(peer in context.peers, "PEER_ACCESS_NOT_ENABLED")
    work.finish(work.pending_in(context))  # it was launched with the access
    _disconnect(context, peer)


def _disconnect(context: Context, peer: Context) -> None:
    context.peers.remove(peer)
    peer.readers.remove(context.device.ordinal)
