"""Device resources and green contexts. A green context shares all with the primary one, and only reports its part."""

from __future__ import annotations

from cuwire.bindings import driver
from cuwire.sim._driver import hardware
from cuwire.sim._driver.api import contexts, streams
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.places import Context, Device, GreenContext, current_handle, device_at
from cuwire.sim._driver.queues import NON_BLOCKING
from cuwire.sim._driver.state import Handled, need, refuse

SM, WORKQUEUE_CONFIG, WORKQUEUE = KINDS = 1, 1000, 10000
SMALLEST, ALIGNMENT = 4, 2  # multiprocessors in a partition
IGNORE_COSCHEDULING, BACKFILL, DEFAULT_STREAM = 1, 1, 1
WORKQUEUES = 8
BAD_TYPE, BAD_CONFIGURATION = "INVALID_RESOURCE_TYPE", "INVALID_RESOURCE_CONFIGURATION"
DEVICE_AT, IS_PART_AT = 8, 9  # bytes of a resource's private area


class Description(Handled):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, device: Device, multiprocessors: int, workqueues: tuple[int, int]) -> None:
        super().__init__()
        self.device, self.multiprocessors, self.workqueues = device, multiprocessors, workqueues


def _multiprocessors(ordinal: int, count: int, is_part: bool, flags: int = 0) -> driver.CUdevResource:
    resource = driver.CUdevResource()
    if count:
        resource.type = SM
        resource.sm = driver.CUdevSmResource(
            smCount=count, minSmPartitionSize=SMALLEST, smCoscheduledAlignment=ALIGNMENT, flags=flags
        )
        memoryview(resource).cast("B")[DEVICE_AT : IS_PART_AT + 1] = bytes([ordinal, is_part])
    return resource


def _resource(device: Device, green: GreenContext | None, kind: int) -> driver.CUdevResource:
    need(kind in KINDS, BAD_TYPE)
    if kind == SM:
        return _multiprocessors(device.ordinal, green.multiprocessors if green else hardware.MULTIPROCESSORS, False)
    limit, scope = green.workqueues if green else (WORKQUEUES, 0)
    config = driver.CUdevWorkqueueConfigResource(device=device.ordinal, wqConcurrencyLimit=limit, sharingScope=scope)
    return driver.CUdevResource(type=kind, wqConfig=config)  # to a program, a WORKQUEUE's bytes are opaque


@api
def cuDeviceGetDevResource(ordinal: int, kind: int) -> driver.CUdevResource:
    return _resource(device_at(ordinal), None, kind)


@api
def cuCtxGetDevResource(handle: int, kind: int) -> driver.CUdevResource:
    return _resource(Context.alive(handle).device, GreenContext.at(handle or current_handle()), kind)


@api
def cuGreenCtxGetDevResource(handle: int, kind: int) -> driver.CUdevResource:
    return cuCtxGetDevResource(GreenContext.find(handle).handle, kind)


@api
def cuStreamGetDevResource(handle: int, kind: int) -> driver.CUdevResource:
    need(kind == SM, BAD_TYPE)
    return cuCtxGetDevResource(streams.context_of(handle), kind)


def _whole(resource: driver.CUdevResource) -> tuple[int, int]:
    """The device and the size of a resource that is to be split."""
    need(resource.type == SM, BAD_TYPE)
    need(not bytes(resource)[IS_PART_AT], BAD_CONFIGURATION, "A part can't be split until it is made a green context")
    return bytes(resource)[DEVICE_AT], resource.sm.smCount


@api
def cuDevSmResourceSplitByCount(
    wanted: int, resource: driver.CUdevResource, flags: int, least: int
) -> tuple[list[driver.CUdevResource], int, driver.CUdevResource]:
    ordinal, total = _whole(resource)
    need(least <= total, BAD_CONFIGURATION, f"The resource has only {total} multiprocessors")
    size = max(least + -least % ALIGNMENT, ALIGNMENT if flags & IGNORE_COSCHEDULING else SMALLEST)
    count = min(total // size, wanted or total)
    left = total - count * size if wanted else 0
    return [_multiprocessors(ordinal, size, True)] * count, count, _multiprocessors(ordinal, left, True)


@api
def cuDevSmResourceSplit(
    count: int, resource: driver.CUdevResource, flags: int, groups: list[driver.CU_DEV_SM_RESOURCE_GROUP_PARAMS]
) -> tuple[list[driver.CUdevResource], driver.CUdevResource]:
    ordinal, left = _whole(resource)
    need(count and flags == 0)
    parts = []
    for group in groups:
        if group.flags > BACKFILL:
            refuse("a locality domain")
        need(group.coscheduledSmCount in (0, ALIGNMENT), BAD_CONFIGURATION, "This device schedules in pairs")
        size = group.smCount or left
        need(0 < size <= left, BAD_CONFIGURATION, f"Only {left} multiprocessors are left for a group")
        need(size % ALIGNMENT == 0, BAD_CONFIGURATION, "A group has an even number of multiprocessors")
        group.smCount, left = size, left - size
        parts.append(_multiprocessors(ordinal, size, True, group.flags))
    return parts, _multiprocessors(ordinal, left, True)


@api
def cuDevResourceGenerateDesc(resources: list[driver.CUdevResource], count: int) -> int:
    need(count)
    need(all(resource.type in KINDS for resource in resources), BAD_TYPE)
    parts = [resource for resource in resources if resource.type == SM]
    configs = [resource.wqConfig for resource in resources if resource.type != SM]
    ordinals = {bytes(part)[DEVICE_AT] for part in parts} | {int(config.device) for config in configs}
    need(parts and len(ordinals) == 1 and len(configs) <= 1, BAD_CONFIGURATION)
    workqueues = (configs[0].wqConcurrencyLimit, int(configs[0].sharingScope)) if configs else (WORKQUEUES, 0)
    return Description(device_at(ordinals.pop()), sum(part.sm.smCount for part in parts), workqueues).handle


@api
def cuGreenCtxCreate(handle: int, ordinal: int, flags: int) -> int:
    description = Description.find(handle)
    need(flags == DEFAULT_STREAM)
    need(description.device is device_at(ordinal), BAD_CONFIGURATION, "The resources are of another device")
    primary = Context.usable(contexts.cuDevicePrimaryCtxRetain(ordinal))
    primary.device.green_contexts += 1
    return GreenContext(primary, description.multiprocessors, description.workqueues).handle


@api
def cuGreenCtxDestroy(handle: int) -> None:
    green = GreenContext.find(handle)
    green.forget()
    green.primary.device.green_contexts -= 1
    contexts.cuDevicePrimaryCtxRelease(green.primary.device.ordinal)


@api
def cuCtxFromGreenCtx(handle: int) -> int:
    return GreenContext.find(handle).handle


@api
def cuGreenCtxGetId(handle: int) -> int:
    return GreenContext.find(handle or current_handle()).id


@api
def cuGreenCtxStreamCreate(handle: int, flags: int, priority: int) -> int:
    need(flags == NON_BLOCKING)
    return streams.create_stream(GreenContext.find(handle).handle, flags, priority)


@api
def cuStreamGetGreenCtx(handle: int) -> int:
    return streams.cuStreamGetCtx_v2(handle)[1]


@api
def cuGreenCtxRecordEvent(handle: int, event: int) -> None:
    contexts.cuCtxRecordEvent(GreenContext.find(handle).handle, event)
