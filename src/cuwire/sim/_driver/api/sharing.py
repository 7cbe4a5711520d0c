"""Pools, device memory and events that simulating processes share."""

from __future__ import annotations

import ctypes
import os
import struct
import weakref
from typing import Any, TypeVar

from cuwire.bindings import driver
from cuwire.sim._driver import blocks, state, work
from cuwire.sim._driver.api.events import DISABLE_TIMING, INTERPROCESS, event_at
from cuwire.sim._driver.api.pools import FILE_DESCRIPTOR, ON_DEVICE, device_in
from cuwire.sim._driver.blocks import EXTENT, Block, Pool, Use
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.pages import PAGE, SharedFile
from cuwire.sim._driver.places import current, devices
from cuwire.sim._driver.shared_events import SharedEvent, Slot
from cuwire.sim._driver.state import Failure, Process, need

Opaque = TypeVar("Opaque", driver.CUmemPoolPtrExportData, driver.CUipcMemHandle, driver.CUipcEventHandle)
POOL_BLOCK = struct.Struct("16sq40x")  # the pool's token, and the block's offset in its file
LAZY_PEER_ACCESS = 1


class Import(Block):
    is_imported = True
    opens = 0


_imports: weakref.WeakValueDictionary[object, Import] = weakref.WeakValueDictionary()
_imported_pools: weakref.WeakValueDictionary[bytes, Pool] = weakref.WeakValueDictionary()


def _opaque(cls: type[Opaque], content: bytes) -> Opaque:
    made = cls()
    ctypes.memmove(made.getPtr(), content, len(content))
    return made


def _content(opaque: Any) -> bytes:
    return ctypes.string_at(opaque.getPtr(), POOL_BLOCK.size)


def _imported(key: object) -> Import | None:
    found = _imports.get(key)
    return found if found is not None and found.is_claimed else None


@api
def cuMemPoolExportToShareableHandle(handle: int, handle_type: int, flags: int) -> int:
    pool = Pool.find(handle)
    if pool.file is None or pool.is_imported or handle_type != FILE_DESCRIPTOR or flags:
        raise Failure("INVALID_VALUE")
    pool.is_exported = True
    return os.dup(pool.file.descriptor)


@api
def cuMemPoolImportFromShareableHandle(descriptor: int, handle_type: int, flags: int) -> int:
    need(handle_type == FILE_DESCRIPTOR and flags == 0)
    file = SharedFile.from_descriptor(descriptor, "pool")
    pool = _imported_pools.get(file.token)
    if pool is not None and pool.opens:
        pool.opens += 1
        return pool.handle
    kind, slot, *_ = file.facts
    device = device_in(slot) if kind == ON_DEVICE else None
    pool = _imported_pools[file.token] = Pool((kind, device.ordinal if device else 0), device)
    pool.file, pool.is_imported = file, True
    return pool.handle


@api
def cuMemPoolExportPointer(address: int) -> driver.CUmemPoolPtrExportData:
    block = blocks.block_at(address, Use.POOL)
    if block.shared is None or block.pool is None or not block.pool.is_exported:
        raise Failure("INVALID_VALUE")
    file, offset = block.shared
    return _opaque(driver.CUmemPoolPtrExportData, POOL_BLOCK.pack(file.token, offset))


@api
def cuMemPoolImportPointer(handle: int, exported: driver.CUmemPoolPtrExportData) -> int:
    """A second import gives the same address, and one free ends both."""
    pool, (token, offset) = Pool.find(handle), POOL_BLOCK.unpack(_content(exported))
    if pool.file is None or not pool.is_imported or token != pool.file.token or offset < 2 * PAGE or offset % PAGE:
        raise Failure("INVALID_VALUE")
    if block := _imported((pool, offset)):
        return block.base
    (size,) = pool.file.read(EXTENT, offset - PAGE)
    need(0 < size <= os.fstat(pool.file.descriptor).st_size - offset)
    block = _imports[pool, offset] = Import(Use.POOL, size, pool.device or devices[0], pool.readers, pool=pool)
    block.share(pool.file, offset)
    return block.allocate()


@api
def cuIpcGetMemHandle(address: int) -> driver.CUipcMemHandle:
    current()
    while Process.kernel_thread is not None:  # the bytes are about to move
        state.sleep(work.SIGNAL_DELAY)
    block = blocks.locate(address)
    if not isinstance(block, Block) or block.use is not Use.DEVICE:
        raise Failure("INVALID_VALUE")
    if block.shared is None:
        file, before = SharedFile.create("memory", (block.size, block.device.slot, 0, 0)), vars(block).get("data")
        block.share(file, file.grow(block.size))
        if before is not None:
            block.data[:] = before
    assert block.shared is not None
    return _opaque(driver.CUipcMemHandle, block.shared[0].name(PAGE))


@api
def cuIpcOpenMemHandle(name: driver.CUipcMemHandle, flags: int) -> int:
    context = current()
    need(flags == LAZY_PEER_ACCESS)
    file, offset = SharedFile.from_name(_content(name), "memory")
    block = _imported((context, file.token))
    if block is None:
        size, slot, *_ = file.facts
        device = device_in(slot)
        block = Import(Use.OPENED, size, device, {device.ordinal, context.device.ordinal}, context=context)
        block.share(file, offset)
        block.allocate()
        _imports[context, file.token] = block
    block.opens += 1
    return block.base


@api
def cuIpcCloseMemHandle(address: int) -> None:
    current()
    block = blocks.block_at(address, Use.OPENED)
    assert isinstance(block, Import)
    work.finish(work.pending_on(block.reach))
    block.opens -= 1
    if not block.opens:
        block.free()


@api
def cuIpcGetEventHandle(handle: int) -> driver.CUipcEventHandle:
    event = event_at(handle)
    if not isinstance(event, SharedEvent) or event.is_imported:
        raise Failure("INVALID_HANDLE")
    return _opaque(driver.CUipcEventHandle, event.slot.file.name(event.slot.offset))


@api
def cuIpcOpenEventHandle(name: driver.CUipcEventHandle) -> int:
    context, slot = current(), Slot(*SharedFile.from_name(_content(name), "event", "MAP_FAILED"))
    return SharedEvent(context, DISABLE_TIMING | INTERPROCESS, slot).handle
