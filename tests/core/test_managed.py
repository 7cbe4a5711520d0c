"""Managed memory, of which no test uses more than a few pages."""

import ctypes
import mmap
import pickle

import numpy as np
import pytest

from cuwire.bindings.checked import driver as cu
from support.api import core
from support.memory import add_one

SIZE = 1 << 16


@pytest.fixture
def pooled(stream):
    resource = core.ManagedMemoryResource()
    buffers = [resource.allocate(SIZE, stream=stream) for _ in range(2)]
    stream.sync()
    return buffers


@pytest.fixture
def buffer(device):
    """Not a pool's, about which drivers take no advice."""
    address = cu.cuMemAllocManaged(SIZE, 1)
    yield core.ManagedBuffer.from_handle(int(address), SIZE)
    cu.cuMemFree(address)


def bytes_of(buffer):
    return np.ctypeslib.as_array((ctypes.c_uint8 * buffer.size).from_address(int(buffer.handle)))


@pytest.mark.both
def test_there_is_one_host_for_each_place():
    hosts = [core.Host(), core.Host(1), core.Host.numa_current()]
    assert [(each.numa_id, each.is_numa_current) for each in hosts] == [(None, False), (1, False), (None, True)]
    assert repr(hosts) == "[Host(), Host(numa_id=1), Host.numa_current()]"
    assert all(pickle.loads(pickle.dumps(each)) is each for each in hosts)
    assert len({*hosts, core.Host(numa_id=1), core.Host(is_numa_current=True)}) == 3
    for node in (-1, True, 1.0, "0"):
        with pytest.raises(ValueError, match="non-negative int"):
            core.Host(node)
    with pytest.raises(ValueError, match="is_numa_current"):
        core.Host(0, is_numa_current=True)


@pytest.mark.both
def test_the_host_and_a_kernel_use_the_same_bytes(stream, pooled):
    buffer, resource = pooled[0], pooled[0].memory_resource
    assert (type(buffer), buffer.__dlpack_device__(), buffer.device_id) == (core.ManagedBuffer, (13, 0), -1)
    assert (resource.is_managed, resource.is_host_accessible, resource.is_device_accessible) == (True, True, True)
    assert (resource.preferred_location, resource.is_handle_owned, resource.is_ipc_enabled) == (None, False, False)
    assert (resource.uuid, resource.is_mapped) == (None, False)
    bytes_of(buffer)[:] = 4
    add_one(stream, buffer, 2)
    copy = buffer.copy_to(stream=stream)
    stream.sync()
    assert (type(copy), bytes_of(copy)[:3].tolist()) == (core.ManagedBuffer, [5, 5, 4])


@pytest.mark.both
@pytest.mark.parametrize(
    ("options", "expected", "device_id"),
    [
        ((None, None), None, -1),
        ((0, None), ("device", 0), 0),
        ((-1, None), ("host", None), -1),
        ((0, "device"), ("device", 0), 0),
        ((None, "host"), ("host", None), -1),
        ((0, "host_numa"), ("host_numa", 0), -1),
    ],
)
def test_a_pools_preferred_location(device, options, expected, device_id):
    resource = core.ManagedMemoryResource(core.ManagedMemoryResourceOptions(*options))
    assert (resource.preferred_location, resource.device_id, resource.is_handle_owned) == (expected, device_id, True)


@pytest.mark.both
def test_a_pool_that_prefers_the_host(stream):
    resource = core.ManagedMemoryResource(core.ManagedMemoryResourceOptions(preferred_location_type="host"))
    with resource.allocate(SIZE, stream=stream) as buffer:
        buffer.note = "a ManagedBuffer takes attributes"
        assert buffer.preferred_location is core.Host()


@pytest.mark.both
def test_a_pools_preference_is_that_of_its_buffers(device, stream):
    resource = core.ManagedMemoryResource({"preferred_location": 0})
    with resource.allocate(SIZE, stream=stream) as buffer:
        assert (buffer.preferred_location, resource.attributes.used_mem_current) == (device, SIZE)
    stream.sync()
    assert resource.attributes.used_mem_current == 0


@pytest.mark.both
@pytest.mark.parametrize("options", [(-2, None), (None, "device"), (0, "host"), (-1, "host_numa"), (0, "moon")])
def test_bad_preferences(device, options):
    with pytest.raises(ValueError, match=r"-2|preferred_location|moon"):
        core.ManagedMemoryResource(core.ManagedMemoryResourceOptions(*options))


@pytest.mark.both
def test_advice(device, buffer):
    assert (buffer.read_mostly, buffer.preferred_location, buffer.accessed_by) == (False, None, set())
    for name, values in [("read_mostly", [True, False]), ("preferred_location", [device, core.Host(), None])]:
        for value in values:
            setattr(buffer, name, value)
            assert getattr(buffer, name) == value
    with pytest.raises(TypeError, match="Host"):
        buffer.preferred_location = 0


@pytest.mark.simulator("later drivers may take it")
def test_advice_about_a_pools_memory_is_refused_with_a_remedy(pooled):
    with pytest.raises(core.CUDAError, match=r"NOT_SUPPORTED.*cuMemAllocManaged"):
        pooled[0].read_mostly = True


@pytest.mark.both
def test_accessed_by_is_a_set(device, buffer):
    users = buffer.accessed_by
    users.add(device), users.add(core.Host())
    users.discard(0), users.discard(core.Host(0))
    assert (users, core.Host(0) in users, 0 in users) == ({device, core.Host()}, False, False)
    buffer.accessed_by = [core.Host()]
    with pytest.raises(ValueError, match=r"(?i)host"):
        buffer.accessed_by = [device, core.Host(0)]
    with pytest.raises(TypeError, match="Host"):
        users.add(0)
    assert repr(users) == "AccessedBySetProxy({Host()})"
    buffer.close()
    for use in (lambda: list(users), lambda: buffer.read_mostly, lambda: setattr(buffer, "read_mostly", True)):
        with pytest.raises(RuntimeError, match="closed"):
            use()


def test_advice_about_a_slice(device, buffer):
    head, tail = buffer[: mmap.PAGESIZE], buffer[mmap.PAGESIZE :]
    head.preferred_location = device
    assert (head.preferred_location, tail.preferred_location, buffer.preferred_location) == (device, None, None)


@pytest.mark.both
def test_prefetching_keeps_the_contents(device, stream, buffer):
    bytes_of(buffer)[:] = 7
    assert buffer.last_prefetch_location is None
    for place in (device, core.Host()):
        buffer.prefetch(place, stream=stream)
        stream.sync()
        assert buffer.last_prefetch_location == place
    assert (bytes_of(buffer) == 7).all()


@pytest.mark.both
@pytest.mark.parametrize("name", ["prefetch_batch", "discard_prefetch_batch"])
def test_a_batch_takes_one_location_or_one_each(device, stream, pooled, name):
    for places, expected in [(device, [device] * 2), ([core.Host(), device], [core.Host(), device])]:
        getattr(core.utils, name)(stream, pooled, places)
        stream.sync()
        assert [each.last_prefetch_location for each in pooled] == expected


@pytest.mark.both
def test_discarded_memory_can_be_written_again(device, stream, pooled):
    first, second = pooled
    first.discard(stream=stream)
    core.utils.discard_batch(stream, pooled)
    second.discard_prefetch(device, stream=stream)
    first.prefetch(device, stream=stream)
    first.fill(1, stream=stream), second.fill(2, stream=stream)
    stream.sync()
    assert (set(bytes_of(first)), set(bytes_of(second)), second.last_prefetch_location) == ({1}, {2}, device)


def test_batches_on_the_legacy_stream_are_in_its_order(device, pooled):
    legacy = core.LEGACY_DEFAULT_STREAM
    pooled[0].fill(1, stream=legacy)
    core.utils.discard_batch(legacy, [*pooled, pooled[0][:0]])
    core.utils.prefetch_batch(legacy, [pooled[0][:0], *pooled], [device, device, core.Host()])
    pooled[0].fill(2, stream=legacy)
    legacy.sync()
    assert (set(bytes_of(pooled[0])), pooled[1].last_prefetch_location) == ({2}, core.Host())


@pytest.mark.simulator("a GPU may leave the bytes as they were")
def test_discarded_pages_lose_their_contents(stream, pooled):
    bytes_of(pooled[0])[:] = 1
    pooled[0][1 : 2 * mmap.PAGESIZE + 1].discard(stream=stream)
    stream.sync()
    assert np.flatnonzero(bytes_of(pooled[0]) != 1).tolist() == list(range(mmap.PAGESIZE, 2 * mmap.PAGESIZE))


@pytest.mark.both
def test_bad_prefetches_and_discards(device, stream, pooled):
    plain, utils = device.allocate(8, stream=stream), core.utils
    for error, call, arguments in [
        (ValueError, utils.prefetch_batch, ([], device)),
        (TypeError, utils.prefetch_batch, (pooled[0], device)),
        (ValueError, utils.prefetch_batch, ([pooled[0], plain], device)),
        (ValueError, utils.prefetch_batch, (pooled, [device])),
        (ValueError, utils.discard_prefetch_batch, (pooled, None)),
        (TypeError, utils.discard_prefetch_batch, (pooled, 0)),
        (ValueError, utils.discard_batch, ([plain],)),
        (TypeError, utils.discard_batch, ([3],)),
    ]:
        with pytest.raises(error):
            call(stream, *arguments)
    with pytest.raises(ValueError, match="managed"):
        core.ManagedBuffer.from_handle(plain.handle, 8).read_mostly = True
    pooled[0].close()
    with pytest.raises(RuntimeError, match="closed"):
        pooled[0].prefetch(device, stream=stream)


def test_a_refused_prefetch_leaves_the_capture_sound(device, stream, buffer):
    builder = device.create_graph_builder().begin_building()
    with pytest.raises(core.CUDAError, match="prefetch can't be captured"):
        buffer.prefetch(device, stream=builder)
    buffer.read_mostly = False
    buffer.fill(3, stream=builder)
    builder.end_building().complete().launch(stream)
    stream.sync()
    assert set(bytes_of(buffer)) == {3}


def test_a_driver_for_cuda_12(device, stream, buffer, monkeypatch):
    monkeypatch.setattr(cu, "cuDriverGetVersion", lambda: 12090)
    monkeypatch.setattr(cu, "cuMemPrefetchBatchAsync", None)
    core.utils.prefetch_batch(stream, [buffer[: SIZE // 2], buffer[SIZE // 2 :]], device)
    stream.sync()
    assert buffer.last_prefetch_location == device
    for call in (core.ManagedMemoryResource, lambda: buffer.discard(stream=stream)):
        with pytest.raises(RuntimeError, match=r"CUDA 13\.0 or later, and this one is for 12\.9"):
            call()
