"""What the tests of sharing run in other processes."""

import os
import pickle
from functools import cache

from support.api import core
from support.memory import GRANULE, add_one, held_up, is_mapped, open_files, read

TIMEOUT = 60
kept = []


@cache
def own_stream():
    core.Device(0).set_current()
    return core.Device(0).create_stream()


def increment(buffer):
    """Returns what the buffer started with, and what it says of itself."""
    before = read(buffer, own_stream(), size=2)
    add_one(own_stream(), buffer, 2)
    own_stream().sync()
    resource = buffer.memory_resource
    facts = before, buffer.size, buffer.is_mapped, "is_mapped" in repr(buffer), type(resource).__name__
    buffer.close()
    core.Device().sync()
    return facts


def fill_all(arguments, inbox, outbox):
    """Fills its arguments with ones, and what the queue brings with twos."""
    own_stream()
    for value, buffers in enumerate([arguments, inbox.get(timeout=TIMEOUT)], 1):
        for buffer in buffers:
            buffer.fill(value, stream=own_stream())
            buffer.close(own_stream())
    own_stream().sync()
    outbox.put("done")


def by_hand(handle, uuid, descriptor, is_pinned):
    stream = own_stream()
    if is_pinned:
        pool = core.PinnedMemoryResource.from_allocation_handle(int(handle))
    else:
        pool = core.DeviceMemoryResource.from_allocation_handle(0, int(handle))
    facts = [pool.uuid, pool.is_mapped, pool.is_ipc_enabled, pool.register(uuid) is type(pool).from_registry(uuid)]
    try:
        pool.allocate(8, stream=stream)
    except TypeError as error:
        facts.append("mapped" in str(error))
    with core.Buffer.from_ipc_descriptor(pool, pickle.loads(descriptor), stream=stream) as buffer:
        facts += [read(buffer, stream), buffer.ipc_descriptor.size]
    stream.sync()
    return facts


def unpickle_and_read(pool, pickled):
    stream, buffer = own_stream(), pickle.loads(pickled)
    return buffer.memory_resource is pool, read(buffer, stream)


def import_twice(pool, descriptor):
    """Through two resources, as far as there can be two."""
    stream, other = own_stream(), core.Device().create_stream()
    is_pool = isinstance(pool, core.DeviceMemoryResource)
    twin = type(pool).from_allocation_handle(0, int(pool.allocation_handle)) if is_pool else pool
    first, second, third = (
        core.Buffer.from_ipc_descriptor(each, descriptor, stream=stream) for each in (pool, pool, twin)
    )
    address = third.handle
    first.close()
    seen = [read(second, stream, size=2)]
    second.close()
    if is_pool:
        pool.close(), twin.close()
    seen.append(read(third, stream, size=2))
    fourth = third[:]
    third.close()
    fourth.fill(9, stream=other)
    fourth.close(other)
    stream.sync()
    return seen, is_mapped(address)


def close_on_two_streams(pool, descriptor):
    """Whether the last close's stream waited for the first's."""
    stream, other = own_stream(), core.Device().create_stream()
    first, second = (core.Buffer.from_ipc_descriptor(pool, descriptor, stream=each) for each in (other, stream))
    with held_up(other, 0.1):
        first.fill(7, stream=other)
        first.close(), second.close(), pool.close()
        stream.sync()


def import_from(pool, descriptor):
    return read(core.Buffer.from_ipc_descriptor(pool, descriptor, stream=own_stream()), own_stream(), size=2)


def count_files(*received):
    own_stream().sync()
    core.Device().sync()
    return open_files()


def grow(buffer):
    grown = buffer.memory_resource.modify_allocation(buffer, buffer.size + GRANULE)
    grown.fill(3, stream=own_stream())
    own_stream().sync()
    return grown.size, grown.is_mapped


def read_after(event, buffer):
    stream = own_stream()
    if not isinstance(event, core.Event):
        event = core.Event.from_ipc_descriptor(event)
    stream.wait(event)
    seen = read(buffer, stream)
    event.sync()
    return seen, event.is_done, event.is_ipc_enabled, event.is_blocking_sync, event.is_timing_enabled


def fill_later(buffer):
    """Returns without waiting for its work."""
    buffer.fill(6, stream=own_stream())
    kept[:] = buffer, own_stream().record(options={"ipc_enabled": True})
    return kept[1].ipc_descriptor


def forget():
    kept.clear()
    core.Device().sync()


def on_the_other_device(inbox, outbox):
    buffer = inbox.get(timeout=TIMEOUT)
    outbox.put((buffer.device_id, os.environ["CUDA_VISIBLE_DEVICES"]))


def share_for_good():
    """A pool, descriptors of a buffer of it and of an event, and another pool's handle. They last with this process."""
    pool, other = (core.DeviceMemoryResource(0, {"ipc_enabled": True, "max_size": 1 << 25}) for _ in range(2))
    buffer, event = pool.allocate(256, stream=own_stream()), own_stream().record(options={"ipc_enabled": True})
    own_stream().sync()
    kept.extend([buffer, event, other])
    return pool, buffer.ipc_descriptor, event.ipc_descriptor, other.allocation_handle
