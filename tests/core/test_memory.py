import ctypes
import threading

import numpy as np
import pytest

from cuwire.bindings.checked import driver as cu
from cuwire.core import (
    PER_THREAD_DEFAULT_STREAM,
    Buffer,
    CUDAWarning,
    Device,
    DeviceMemoryResource,
    LegacyPinnedMemoryResource,
    MemoryResource,
    PinnedMemoryResource,
)
from cuwire.core._memory.unpooled import SynchronousMemoryResource

RESOURCES = {
    "current pool": lambda: DeviceMemoryResource(0),
    "own pool": lambda: DeviceMemoryResource(0, {"max_size": 1 << 25}),
    "no pool": lambda: SynchronousMemoryResource(0),
    "pinned pool": PinnedMemoryResource,
    "own pinned pool": lambda: PinnedMemoryResource({"numa_id": 0}),
    "legacy pinned": LegacyPinnedMemoryResource,
}


class HostResource(MemoryResource):
    is_device_accessible, is_host_accessible, device_id = False, True, -1

    def __init__(self):
        self.memory, self.freed = ctypes.create_string_buffer(b"abcd", 4), []

    def allocate(self, size, *, stream=None):
        return Buffer.from_handle(ctypes.addressof(self.memory), size, self, stream=stream)

    def deallocate(self, ptr, size, *, stream):
        self.freed.append((ptr, size, int(stream.handle), int(cu.cuCtxGetCurrent())))


def contents(buffer, stream):
    host = buffer.copy_to(LegacyPinnedMemoryResource().allocate(buffer.size), stream=stream)
    stream.sync()
    return ctypes.string_at(host.handle, host.size)


@pytest.mark.parametrize("kind", RESOURCES)
def test_allocate_fill_copy_and_free(stream, kind):
    resource = RESOURCES[kind]()
    with resource.allocate(8, stream=stream) as buffer:
        on_host = "pinned" in kind
        assert (buffer.size, buffer.memory_resource, buffer.device_id) == (8, resource, -1 if on_host else 0)
        assert (buffer.is_device_accessible, buffer.is_host_accessible, buffer.is_managed) == (True, on_host, False)
        assert buffer.__dlpack_device__() == (3 if on_host else 2, 0)
        for value, expected in [(7, b"\7" * 8), (b"ab", b"ab" * 4), (np.uint32(0x64636261), b"abcd" * 2)]:
            buffer.fill(value, stream=stream)
            assert contents(buffer.copy_to(stream=stream), stream) == expected
        view = Buffer.from_handle(buffer.handle, 8)
        assert (view, view.is_device_accessible, view.is_host_accessible) == (buffer, True, on_host)
    assert (buffer.is_closed, buffer.handle, buffer.size) == (True, 0, 0)
    assert resource.allocate(0, stream=stream).size == 0


def test_bad_use_of_a_buffer(device, stream):
    buffer, longer = device.allocate(3, stream=stream), device.allocate(4, stream=stream)
    with pytest.raises(ValueError, match="src has 4 bytes and dst has 3"):
        buffer.copy_from(longer, stream=stream)
    with pytest.raises(ValueError, match=r"size \(3\) must be divisible by 2"):
        buffer.fill(b"ab", stream=stream)
    with pytest.raises(OverflowError, match="from 0 to 255"):
        buffer.fill(256, stream=stream)
    with pytest.raises(TypeError, match="a stream is required"):
        device.allocate(1, stream=None)
    with pytest.raises(OverflowError, match="got -1"):
        device.allocate(-1, stream=stream)
    with pytest.raises(TypeError, match="expected a stream"):
        buffer.close("stream")
    assert not buffer.is_closed
    buffer.close()
    with pytest.raises(RuntimeError, match="Buffer has been closed"):
        longer.copy_from(buffer, stream=stream)


def test_a_size_may_be_a_float(stream):
    pool = DeviceMemoryResource(0, {"max_size": 4e7})
    assert pool.allocate(1e3, stream=stream).size == Buffer.from_handle(256, 2000 / 2).size == 1000
    with pytest.raises(TypeError, match="size must be an integer, got str"):
        pool.allocate("1", stream=stream)


def test_a_resource_answers_for_its_buffers_even_if_it_is_false():
    class Counting(HostResource):
        is_managed = True

        def __len__(self):
            return 0

    assert Counting().allocate(4).is_managed


def test_a_closed_pool_owns_nothing(device):
    with DeviceMemoryResource(0, {}) as pool:
        assert pool.is_handle_owned
    assert not pool.is_handle_owned


def test_buffers_outlive_their_closed_pool(stream):
    with DeviceMemoryResource(0, {}) as resource:
        assert (resource.is_handle_owned, DeviceMemoryResource(0).is_handle_owned) == (True, False)
        buffer = resource.allocate(2, stream=stream)
    with pytest.raises(RuntimeError, match="DeviceMemoryResource has been closed"):
        resource.allocate(2, stream=stream)
    buffer.fill(1, stream=stream)
    assert contents(buffer, stream) == b"\1\1"


def test_a_pool_counts_and_gives_back_its_memory(stream):
    resource = DeviceMemoryResource(0, {})
    buffer = resource.allocate(1 << 20, stream=stream)
    assert resource.attributes.used_mem_current == resource.attributes.used_mem_high == 1 << 20
    del buffer
    stream.sync()
    resource.trim()
    assert resource.attributes.used_mem_current == resource.attributes.reserved_mem_current == 0


def test_a_dropped_buffer_is_freed_once_in_its_context_from_any_thread(device, stream):
    resource = HostResource()
    held = [resource.allocate(4, stream=stream)]
    thread = threading.Thread(target=held.clear)
    thread.start(), thread.join()
    assert resource.freed == [(ctypes.addressof(resource.memory), 4, int(stream.handle), int(device.context.handle))]


def test_another_thread_frees_after_the_work_on_a_per_thread_stream(device):
    resource = HostResource()
    buffers = [resource.allocate(4, stream=PER_THREAD_DEFAULT_STREAM) for _ in range(2)]
    buffers[0].close()
    thread = threading.Thread(target=buffers[1].close)
    thread.start()
    thread.join()
    assert [stream for _, _, stream, _ in resource.freed] == [2, 1]  # the legacy stream, which waits for it


def test_a_dlpack_consumer_puts_off_the_free(device):
    resource = HostResource()
    buffer = resource.allocate(4)
    array = np.from_dlpack(buffer)
    buffer.close()
    assert (array.tobytes(), resource.freed) == (b"abcd", [])
    del array
    buffer.close()
    assert len(resource.freed) == 1


def test_a_failure_in_a_destructor_warns(device):
    resource = HostResource()
    resource.deallocate = lambda *args, **kwargs: 1 / 0
    with pytest.warns(CUDAWarning, match="freeing a Buffer failed: division by zero"):
        resource.allocate(4)


def test_a_devices_resource_can_be_replaced(device, stream):
    before, device.memory_resource = device.memory_resource, HostResource()
    try:
        assert device.allocate(4, stream=stream).is_device_accessible is False
    finally:
        device.memory_resource = before
    with pytest.raises(TypeError, match=r"MemoryResource\.allocate must be implemented"):
        MemoryResource().allocate(1, stream=stream)


def test_the_free_follows_a_stream_even_a_closed_one(device, calls):
    first, second = device.create_stream(), device.create_stream()
    one, two = int(first.handle), int(second.handle)
    buffer, moved = device.allocate(8, stream=first), device.allocate(8, stream=first)
    first.close()
    calls()
    moved.close(second)
    del buffer
    assert calls() == [("record", one), ("wait", two), ("free", two), ("free", one), ("destroy", one)]


@pytest.mark.two_devices
def test_a_copy_between_the_pools_of_two_devices(device, stream):
    source, target = device.allocate(4, stream=stream), Device(1).allocate(4, stream=Device(1).default_stream)
    Device(1).sync()
    source.fill(7, stream=stream)
    source.copy_to(target, stream=stream)
    stream.sync()
    with Device(1):
        cu.cuMemcpyDtoH(copied := bytearray(4), target.handle, 4)
    assert copied == bytes([7] * 4)


def test_a_pools_attributes_can_be_printed_and_read_during_a_capture(device, stream):
    resource = DeviceMemoryResource(0, {"max_size": 1 << 25})
    builder = device.create_graph_builder().begin_building("global")
    text = repr(resource.attributes)
    resource.trim()
    builder.end_building()
    assert text.startswith("PoolAttributes(release_threshold=0, reserved_mem_current=0, reserved_mem_high=0, reuse_")
    assert text.count("=True") == 3


@pytest.mark.parametrize("name", ["follow_event_dependencies", "allow_opportunistic", "allow_internal_dependencies"])
def test_each_reuse_setting_is_the_drivers(device, name):
    with DeviceMemoryResource(device, {}) as pool:
        assert getattr(pool.attributes, "reuse_" + name) is True
        cu.cuMemPoolSetAttribute(pool.handle, cu.CUmemPool_attribute["CU_MEMPOOL_ATTR_REUSE_" + name.upper()], 0)
        assert getattr(pool.attributes, "reuse_" + name) is False
