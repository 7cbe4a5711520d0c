"""Allocations that are not in stream order: device, pinned, registered and managed memory."""

from __future__ import annotations

from cuwire.sim._driver import blocks, hardware, queues, work
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.places import MEMORY_BYTES, Context, current, current_handle
from cuwire.sim._driver.state import Failure, need, refuse

PORTABLE, DEVICE_MAP, HOST_ALLOC_FLAGS = 1, 2, 7
REGISTER_IO_MEMORY, REGISTER_READ_ONLY, REGISTER_FLAGS = 4, 8, 15
ATTACH_GLOBAL, ATTACH_HOST = 1, 2


def _changing_memory() -> Context:
    context = current()
    queues.check_safe()
    return context


def _allocate(context: Context, use: Use, size: int, flags: int = 0, address: int = 0) -> int:
    reach = context.readers if use is Use.DEVICE else None
    return Block(use, size, context.device, reach, context=context, flags=flags, address=address).allocate()


def _check_may_free() -> None:
    """No context is needed, but one that is current must be sound."""
    if current_handle():
        current()
    queues.check_safe()


def _free(address: int, *uses: Use) -> None:
    """Like a GPU's, it first waits for work that may use the memory. It leaves findings to a call that can raise."""
    _check_may_free()
    if not address:
        return
    block = blocks.block_at(address, *uses)
    need(block.context or block.pool or block.use is not Use.MANAGED)  # a variable belongs to its library
    work.finish(work.pending_on(block.reach))
    need(block.is_claimed)  # another thread may have freed it meanwhile
    block.free()


@api
def cuMemGetInfo() -> tuple[int, int]:
    return MEMORY_BYTES - current().device.used_bytes, MEMORY_BYTES


@api
def cuMemAlloc(size: int) -> int:
    context = _changing_memory()
    need(size)
    return _allocate(context, Use.DEVICE, size)


@api
def cuMemAllocPitch(width: int, height: int, element_size: int) -> tuple[int, int]:
    need(element_size in (4, 8, 16))
    pitch = width + -width % hardware.PITCH_ALIGNMENT
    return cuMemAlloc(pitch * height), pitch


@api
def cuMemAllocManaged(size: int, flags: int) -> int:
    context = _changing_memory()
    need(size and flags in (ATTACH_GLOBAL, ATTACH_HOST))
    return _allocate(context, Use.MANAGED, size)


@api
def cuMemFree(address: int) -> None:
    _free(address, Use.DEVICE, Use.MANAGED, Use.POOL, Use.GRAPH)


@api
def cuMemAllocHost(size: int) -> int:
    return cuMemHostAlloc(size, 0)


@api
def cuMemHostAlloc(size: int, flags: int) -> int:
    context = _changing_memory()
    need(flags <= HOST_ALLOC_FLAGS)
    return _allocate(context, Use.PINNED, size, flags) if size else 0


@api
def cuMemFreeHost(address: int) -> None:
    _free(address, Use.PINNED)


@api
def cuMemHostRegister(address: int, size: int, flags: int) -> None:
    context = _changing_memory()
    need(address and size and flags <= REGISTER_FLAGS and not blocks.space.was_given_out(address))
    if flags & (REGISTER_IO_MEMORY | REGISTER_READ_ONLY):
        refuse("registering I/O memory or read-only memory")
    if isinstance(found := blocks.overlapping(address, size), Block):
        raise Failure("HOST_MEMORY_ALREADY_REGISTERED" if found.use is Use.REGISTERED else "INVALID_VALUE")
    _allocate(context, Use.REGISTERED, size, flags, address)


@api
def cuMemHostUnregister(address: int) -> None:
    _check_may_free()
    need(address)
    need(blocks.locate(address), "HOST_MEMORY_NOT_REGISTERED")
    _free(address, Use.REGISTERED)


def _host_block(address: int, *uses: Use) -> Block:
    current()
    found = blocks.locate(address)
    if not isinstance(found, Block) or found.use not in uses:
        raise Failure("INVALID_VALUE")
    return found


@api
def cuMemHostGetDevicePointer(address: int, flags: int) -> int:
    _host_block(address, Use.PINNED, Use.REGISTERED)
    need(flags == 0)
    return address


@api
def cuMemHostGetFlags(address: int) -> int:
    return _host_block(address, Use.PINNED, Use.REGISTERED, Use.MANAGED).flags & ~PORTABLE | DEVICE_MAP


@api
def cuMemGetAddressRange(address: int) -> tuple[int, int]:
    current()
    found = blocks.locate(address)
    if found is None:
        raise Failure("NOT_FOUND")
    return found.base, found.size
