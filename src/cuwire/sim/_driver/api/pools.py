"""Pools, and allocation in stream order."""

from __future__ import annotations

from cuwire.bindings import driver
from cuwire.sim._driver import blocks, queues
from cuwire.sim._driver.blocks import EXTENT, Block, Pool, Use
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.operations import Allocating, Freeing
from cuwire.sim._driver.pages import NO_ACCESS, PAGE, READ_ONLY, READ_WRITE, SharedFile
from cuwire.sim._driver.places import Device, device_at, devices
from cuwire.sim._driver.queues import Stream, stream_at
from cuwire.sim._driver.state import Failure, names_in, need, refuse

Place = tuple[int, int]  # a CUmemLocation's type and number

ANYWHERE, ON_DEVICE, ON_HOST, ON_NODE, ON_NEAREST_NODE = range(5)
PINNED, MANAGED = 1, 2
FILE_DESCRIPTOR, FABRIC = 1, 8
ATTRIBUTE_NAMES = names_in("CUmemPool_attribute", "CU_MEMPOOL_ATTR_")

# By place, and by whether they are of managed memory.
_defaults: dict[tuple[Place, bool], Pool] = {}
_chosen: dict[tuple[Place, bool], Pool] = {}


def place_of(location: driver.CUmemLocation, allocation_type: int = PINNED) -> Place:
    if allocation_type == MANAGED and location.type == ANYWHERE:
        return ANYWHERE, 0
    need(allocation_type != MANAGED or location.type != ON_NEAREST_NODE, "NOT_SUPPORTED")
    need(allocation_type in (PINNED, MANAGED) and location.type in (ON_DEVICE, ON_HOST, ON_NODE))
    if location.type == ON_DEVICE:
        return ON_DEVICE, device_at(location.id, "INVALID_VALUE").ordinal
    need(location.type == ON_HOST or location.id == 0)  # the host has one node
    return int(location.type), 0


def device_in(slot: int) -> Device:
    """Another process may number the devices differently."""
    for device in devices:
        if device.slot == slot:
            return device
    raise Failure("INVALID_DEVICE")


def check_handle_types(kind: int, handle_types: int) -> None:
    if handle_types & FABRIC:
        refuse("a fabric handle")
    need(not handle_types or (handle_types == FILE_DESCRIPTOR and kind != ON_HOST))


def _new_pool(place: Place, is_managed: bool, max_size: int = 0) -> Pool:
    return Pool(place, device_at(place[1]) if place[0] == ON_DEVICE else None, max_size, is_managed)


def _default_pool(place: Place, is_managed: bool = False) -> Pool:
    if (place, is_managed) not in _defaults:
        _defaults[place, is_managed] = _new_pool(place, is_managed)
    return _defaults[place, is_managed]


def _current_pool(place: Place, is_managed: bool = False) -> Pool:
    return _chosen.get((place, is_managed)) or _default_pool(place, is_managed)


def _own_pool(handle: int) -> Pool:
    pool = Pool.find(handle)
    need(not pool.is_imported)
    return pool


def _choose(place: Place, handle: int, is_managed: bool = False) -> None:
    pool = _own_pool(handle)
    need((pool.place, pool.is_managed) == (place, is_managed))
    _chosen[place, is_managed] = pool


@api
def cuDeviceGetDefaultMemPool(ordinal: int) -> int:
    return _default_pool((ON_DEVICE, ordinal)).handle


@api
def cuDeviceGetMemPool(ordinal: int) -> int:
    return _current_pool((ON_DEVICE, ordinal)).handle


@api
def cuDeviceSetMemPool(ordinal: int, handle: int) -> None:
    _choose((ON_DEVICE, device_at(ordinal).ordinal), handle)


@api
def cuMemGetDefaultMemPool(location: driver.CUmemLocation, allocation_type: int) -> int:
    return _default_pool(place_of(location, allocation_type), allocation_type == MANAGED).handle


@api
def cuMemGetMemPool(location: driver.CUmemLocation, allocation_type: int) -> int:
    return _current_pool(place_of(location, allocation_type), allocation_type == MANAGED).handle


@api
def cuMemSetMemPool(location: driver.CUmemLocation, allocation_type: int, handle: int) -> None:
    _choose(place_of(location, allocation_type), handle, allocation_type == MANAGED)


@api
def cuMemPoolCreate(properties: driver.CUmemPoolProps) -> int:
    queues.check_safe()
    place = place_of(properties.location, properties.allocType)
    is_managed = properties.allocType == MANAGED
    need(not is_managed or not (properties.handleTypes or properties.maxSize))
    check_handle_types(place[0], properties.handleTypes)
    if properties.usage:
        refuse("a pool for decompression")
    pool = _new_pool(place, is_managed, properties.maxSize)
    if properties.handleTypes:
        pool.file = SharedFile.create("pool", (place[0], pool.device.slot if pool.device else 0, 0, 0))
    return pool.handle


@api
def cuMemPoolDestroy(handle: int) -> None:
    """Its allocations stay valid."""
    pool = Pool.find(handle)
    need(pool is not _defaults.get(key := (pool.place, pool.is_managed)))
    need(not (pool.is_imported and pool.used))
    if _chosen.get(key) is pool:
        del _chosen[key]
    pool.opens -= 1
    if not pool.opens:
        pool.forget()


@api
def cuMemPoolTrimTo(handle: int, keep: int) -> None:
    queues.check_safe()
    _own_pool(handle).trim(keep)


@api
def cuMemPoolGetAttribute(handle: int, attribute: int) -> int:
    queues.check_safe()
    pool = _own_pool(handle)
    need(attribute in ATTRIBUTE_NAMES)
    name = ATTRIBUTE_NAMES[attribute]
    values = pool.settings | {
        "RESERVED_MEM_CURRENT": pool.reserved,
        "RESERVED_MEM_HIGH": pool.reserved_high,
        "USED_MEM_CURRENT": pool.used,
        "USED_MEM_HIGH": pool.used_high,
        "ALLOCATION_TYPE": MANAGED if pool.is_managed else PINNED,
        "EXPORT_HANDLE_TYPES": FILE_DESCRIPTOR if pool.file else 0,
        "LOCATION_TYPE": pool.place[0],
        "LOCATION_ID": pool.place[1],
        "MAX_POOL_SIZE": pool.max_size,
        "HW_DECOMPRESS_ENABLED": 0,
    }
    return values[name] if name in values else refuse(f"the attribute {name}")


@api
def cuMemPoolSetAttribute(handle: int, attribute: int, value: int) -> None:
    queues.check_safe()
    pool, name = Pool.find(handle), ATTRIBUTE_NAMES[attribute]
    if name in pool.settings:
        pool.settings[name] = value
        return
    need(name in ("USED_MEM_HIGH", "RESERVED_MEM_HIGH") and value == 0)
    if name == "USED_MEM_HIGH":
        pool.used_high = pool.used
    else:
        pool.reserved_high = pool.reserved


def readers_after(readers: set[int], owner: int | None, changes: list[driver.CUmemAccessDesc]) -> set[int]:
    readers = set(readers)
    for change in changes:
        need(change.location.type == ON_DEVICE and change.flags in (NO_ACCESS, READ_ONLY, READ_WRITE))
        ordinal = device_at(change.location.id).ordinal
        need(ordinal != owner or change.flags == READ_WRITE, "INVALID_DEVICE")
        if change.flags == READ_ONLY:
            refuse("read-only access")
        (readers.add if change.flags else readers.discard)(ordinal)
    return readers


@api
def cuMemPoolSetAccess(handle: int, changes: list[driver.CUmemAccessDesc], count: int) -> None:
    queues.check_safe()
    pool = Pool.find(handle)
    readers = readers_after(pool.readers, pool.device.ordinal if pool.device else None, changes)
    pool.readers |= readers  # in place, as its blocks share the set
    pool.readers &= readers


@api
def cuMemPoolGetAccess(handle: int, location: driver.CUmemLocation) -> int:
    pool, (kind, number) = Pool.find(handle), place_of(location)
    has_access = number in pool.readers if kind == ON_DEVICE else pool.device is None and not pool.is_managed
    return READ_WRITE if has_access else NO_ACCESS


def _allocate(size: int, pool: Pool, stream: Stream) -> int:
    if not size:
        return 0
    device = pool.device or stream.context.device
    if stream.capture is None:
        queues.check_safe()
        need(not pool.max_size or pool.used + size <= pool.max_size, "OUT_OF_MEMORY")
        use, reach = (Use.MANAGED, None) if pool.is_managed else (Use.POOL, pool.readers)
        block = Block(use, size, device, reach, pool=pool)
        if pool.file is not None:
            offset = pool.file.grow(PAGE + size)
            pool.file.write(EXTENT, offset, size)
            block.share(pool.file, offset + PAGE)
    elif pool.is_managed or pool.file is not None:
        raise Failure("INVALID_VALUE" if pool.is_managed else "NOT_SUPPORTED")
    elif pool.device is None:
        refuse("capturing an allocation of host memory")
    else:
        block = Block(Use.GRAPH, size, device, set(pool.readers))
    stream.submit(Allocating(block))
    return block.base


@api
def cuMemAllocAsync(size: int, handle: int) -> int:
    stream = stream_at(handle)
    return _allocate(size, _current_pool((ON_DEVICE, stream.context.device.ordinal)), stream)


@api
def cuMemAllocFromPoolAsync(size: int, pool: int, stream: int) -> int:
    return _allocate(size, _own_pool(pool), stream_at(stream))


@api
def cuMemFreeAsync(address: int, handle: int) -> None:
    stream = stream_at(handle)
    if not address:
        return
    if stream.capture is not None:
        stream.submit(Freeing(blocks.graph_block_at(address)))
    else:
        queues.check_safe()
        block = blocks.block_at(address, Use.POOL, Use.GRAPH, Use.DEVICE, Use.MANAGED)
        need(block.pool or block.use is not Use.MANAGED, "NOT_SUPPORTED")
        stream.submit(Freeing(block))
