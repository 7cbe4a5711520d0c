import collections
import ctypes
import gc
import pickle
import threading

import pytest

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support.api import core
from support.memory import GRANULE, add_one, held_up, is_mapped, read

ROOM = 8 * GRANULE
UNDONE_BY = {"cuMemCreate": "cuMemRelease", "cuMemAddressReserve": "cuMemAddressFree", "cuMemMap": "cuMemUnmap"}


def make(device=0, **options):
    return core.VirtualMemoryResource(device, core.VirtualMemoryResourceOptions(**options))


@pytest.fixture
def resource(device):
    """Its first buffer has room to grow."""
    address = cu.cuMemAddressReserve(ROOM, 0, 0, 0)
    cu.cuMemAddressFree(address, ROOM)
    return make(addr_hint=int(address))


@pytest.fixture
def blocked():
    """Takes the addresses after a buffer."""
    taken = []
    yield lambda buffer: taken.append(cu.cuMemAddressReserve(GRANULE, 0, int(buffer.handle) + buffer.size, 0))
    for address in taken:
        cu.cuMemAddressFree(address, GRANULE)


class Ledger:
    """Counts the driver's calls that succeed, and can make one fail."""

    def __init__(self, monkeypatch):
        self.counts, self.until_failure = collections.Counter(), -1
        for name in (*UNDONE_BY, *UNDONE_BY.values(), "cuMemSetAccess"):
            monkeypatch.setattr(cu, name, self._watch(name, getattr(cu, name)))

    def _watch(self, name, function):
        def call(*arguments):
            if name not in UNDONE_BY.values():
                self.until_failure -= 1
                if self.until_failure == -1:
                    raise core.CUDAOutOfMemoryError("planted", driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY)
            result = function(*arguments)
            self.counts[name] += 1
            return result

        return call

    def outstanding(self):
        return [self.counts[name] - self.counts[undo] for name, undo in UNDONE_BY.items()]


@pytest.mark.both
def test_allocate(device, stream):
    options = core.VirtualMemoryResourceOptions(addr_align=16 * GRANULE, granularity="minimum")
    resource = core.VirtualMemoryResource(device, options)
    assert (resource.config, resource.device, resource.device_id) == (options, device, 0)
    assert (resource.is_device_accessible, resource.is_host_accessible, resource.is_ipc_enabled) == (True, False, True)
    assert repr(resource) == f"<VirtualMemoryResource device={device}>"
    assert pickle.loads(pickle.dumps(resource)).config == options
    with resource.allocate(5, stream=stream) as buffer:
        address = int(buffer.handle)
        assert (type(buffer), buffer.size, address % (16 * GRANULE)) == (core.VirtualMemoryBuffer, GRANULE, 0)
        assert (buffer.memory_resource, buffer.is_mapped) == (resource, False)
        buffer.fill(1, stream=stream)
        add_one(stream, buffer, 2)
        assert read(buffer.copy_to(stream=stream), stream, size=3) == b"\2\2\1"
    assert (buffer.is_closed, is_mapped(address), resource.allocate(0).size) == (True, False, 0)


def is_free(address):
    reserved = cu.cuMemAddressReserve(GRANULE, 0, address, 0)
    cu.cuMemAddressFree(reserved, GRANULE)
    return int(reserved) == address


@pytest.mark.both
@pytest.mark.parametrize("moves", [False, True])
def test_a_grown_buffer_has_the_same_memory(resource, stream, blocked, moves):
    small = resource.allocate(GRANULE, stream=stream)
    if moves:
        blocked(small)
    elif not is_free(int(small.handle) + GRANULE):
        pytest.skip("something else has the addresses after the buffer")
    large = resource.modify_allocation(small, GRANULE + 1)
    assert (large.size, small.size, large.handle != small.handle) == (2 * GRANULE, GRANULE, moves)
    large.fill(4, stream=stream)
    add_one(stream, large, 2, GRANULE)
    assert read(small, stream, size=2) == b"\5\4"
    addresses = [int(small.handle), int(large.handle), int(large.handle) + GRANULE]
    small.close()
    assert read(large, stream, GRANULE - 1, 3) == b"\4\5\4"
    large.close()
    assert not any(map(is_mapped, addresses))


@pytest.mark.both
def test_a_buffer_outlives_what_grew_from_it_and_never_shrinks(resource, stream):
    small = resource.modify_allocation(resource.allocate(0), 1)
    same, large = resource.modify_allocation(small, 0), resource.modify_allocation(small, 2 * GRANULE)
    assert (same is small, same.handle, same.size) == (False, small.handle, GRANULE)
    large.fill(6, stream=stream)
    tail = int(large.handle) + GRANULE
    large.close(stream), same.close(stream)
    assert (read(small, stream, size=1), is_mapped(tail)) == (b"\6", False)


@pytest.mark.both
def test_a_config_is_for_the_added_memory_even_after_a_move(resource, blocked):
    grown = resource.modify_allocation(resource.allocate(1), 2 * GRANULE, {"self_access": "r"})
    blocked(grown)
    moved, here = resource.modify_allocation(grown, 3 * GRANULE), driver.CUmemLocation(type=1, id=0)
    assert [cu.cuMemGetAccess(here, int(moved.handle) + index * GRANULE) for index in range(3)] == [3, 1, 3]


@pytest.mark.both
def test_bad_modifications(resource, device, stream):
    buffer = resource.allocate(1)
    for error, arguments in [
        (TypeError, (device.allocate(8, stream=stream), ROOM)),
        (TypeError, (make().allocate(1), ROOM)),
        (OverflowError, (buffer, -1)),
        (ValueError, (buffer, ROOM, {"handle_type": None})),
        (ValueError, (buffer, ROOM, {"location_type": "host_numa", "numa_id": 0})),
    ]:
        with pytest.raises(error):
            resource.modify_allocation(*arguments)
    buffer.close()
    with pytest.raises(RuntimeError, match="closed"):
        resource.modify_allocation(buffer, ROOM)


@pytest.mark.both
@pytest.mark.parametrize(
    "options",
    [
        {"location_type": "host"},
        {"location_type": "host_numa"},
        {"location_type": "host_numa", "numa_id": -1},
        {"location_type": "host_numa_current"},
        {"numa_id": 0},
        {"allocation_type": "managed"},
        {"granularity": "coarse"},
        {"handle_type": "pigeon"},
        {"self_access": "w"},
    ],
    ids=str,
)
def test_bad_options(device, options):
    with pytest.raises(ValueError, match=r"_type|numa_id|granularity|access"):
        make(**options).allocate(1)


@pytest.mark.both
@pytest.mark.parametrize("options", [{"location_type": "host"}, {"location_type": "host_numa", "numa_id": 0}], ids=str)
def test_host_memory(stream, blocked, options):
    resource = make(handle_type=None, peers=[0], **options)
    assert (resource.device, resource.device_id, resource.is_ipc_enabled) == (None, -1, False)
    assert (resource.is_host_accessible, resource.is_device_accessible) == (True, False)
    small = resource.allocate(1, stream=stream)
    ctypes.memmove(int(small.handle), b"ab", 2)
    blocked(small)
    large = resource.modify_allocation(small, 2 * GRANULE)
    add_one(stream, large, 1)
    stream.sync()
    assert ctypes.string_at(int(large.handle), 2) == ctypes.string_at(int(small.handle), 2) == b"bb"


@pytest.mark.two_devices
def test_peers(device, stream):
    other = core.Device(1).create_stream()
    shared, private = make(peers=iter([core.Device(1)])), make().allocate(1)
    for buffer in (shared.allocate(1), shared.allocate(1)):
        buffer.fill(1, stream=other)
        add_one(other, buffer, 1)
        assert read(buffer, other, size=2) == b"\2\1"
    with pytest.raises(ValueError, match="device 1 can't reach"):
        add_one(other, private, 1)
    with make(1, peers=[0], peer_access="r").allocate(1) as buffer:
        rights = [cu.cuMemGetAccess(driver.CUmemLocation(type=1, id=each), buffer.handle) for each in (0, 1)]
        assert (rights, buffer.device_id, core.Device()) == ([1, 3], 1, device)


@pytest.mark.parametrize("way", ["allocated on", "closed on", "no stream", "dropped on another thread"])
def test_nothing_is_unmapped_under_running_work(resource, device, stream, way):
    result = device.allocate(4, stream=stream)
    held = [resource.allocate(1, stream=None if way in ("closed on", "no stream") else stream)]
    address = held[0].handle
    held[0].fill(8, stream=stream)
    with held_up(stream, 0.1):
        cu.cuMemcpyDtoDAsync(result.handle, address, 4, stream.handle)
        if way == "dropped on another thread":
            thread = threading.Thread(target=held.clear)
            thread.start(), thread.join()
        else:
            held[0].close(stream if way == "closed on" else None)
        assert (cu.cuStreamQuery(stream.handle), is_mapped(address)) == (True, False)
    assert read(result, stream) == b"\10" * 4


def test_a_capture_is_not_spoiled_and_its_graph_keeps_the_memory(resource, device, stream):
    result = device.allocate(2, stream=stream)
    builder = device.create_graph_builder().begin_building("global")
    resource.allocate(1).close()
    buffer = resource.allocate(1, stream=builder)
    address = buffer.handle
    buffer.fill(3, stream=builder)
    result.copy_from(buffer[:2], stream=builder)
    with pytest.raises(RuntimeError, match="being captured"):
        resource.deallocate(address, GRANULE, stream=builder)
    buffer.close()
    graph = builder.end_building().complete()
    graph.launch(stream)
    assert (read(result, stream), is_mapped(address)) == (b"\3\3", True)


def test_a_slice_keeps_the_mapping(resource, stream):
    buffer = resource.allocate(1, stream=stream)
    address, piece = buffer.handle, buffer[8:12]
    buffer.close()
    piece.fill(2, stream=stream)
    assert (type(piece), read(piece.copy_to(stream=stream), stream)) == (core.Buffer, b"\2" * 4)
    del piece
    assert not is_mapped(address)


@pytest.mark.parametrize("moves", [False, True])
def test_a_failure_at_any_step_loses_nothing(resource, stream, blocked, monkeypatch, moves):
    buffer = resource.allocate(1, stream=stream)
    buffer.fill(5, stream=stream)
    if moves:
        blocked(buffer)
    ledger, failures = Ledger(monkeypatch), []
    while True:
        ledger.until_failure = len(failures)
        try:
            grown = resource.modify_allocation(buffer, 2 * GRANULE)
            break
        except core.CUDAOutOfMemoryError as error:
            failures.append(error)  # with its traceback, which must hold nothing
        assert ledger.outstanding() == [0, 0, 0]
    assert len(failures) == (7 if moves else 4)
    assert "request was for 2,097,152 bytes" in str(failures[0])
    assert read(grown, stream, size=1) == read(buffer, stream, size=1) == b"\5"
    grown.close()
    assert ledger.outstanding() == [0, 0, 0]


def test_all_is_given_back_even_from_a_cycle(resource, blocked, monkeypatch):
    ledger = Ledger(monkeypatch)
    blocked(first := resource.allocate(1))
    with pytest.raises(core.CUDAError, match="cuMemSetAccess"):
        make(peers=[99]).allocate(1)
    cycle = [first]
    del first
    for count in range(2, 6):
        cycle.append(resource.modify_allocation(cycle[-1], count * GRANULE))
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert ledger.outstanding() == [0, 1, 0]  # the addresses that were blocked


@pytest.mark.both
@pytest.mark.simulator("other processes change a GPU's free memory")
def test_free_memory_returns_to_its_start(resource, blocked):
    before = cu.cuMemGetInfo()[0]
    with resource.allocate(1) as small:
        blocked(small)
        with resource.modify_allocation(small, 3 * GRANULE):
            assert before - cu.cuMemGetInfo()[0] == 3 * GRANULE
    assert cu.cuMemGetInfo()[0] == before


@pytest.mark.both
def test_deallocate_takes_the_callers_own_mapping(resource, stream):
    properties = driver.CUmemAllocationProp(type=1, location=driver.CUmemLocation(type=1, id=0))
    address, handle = int(cu.cuMemAddressReserve(GRANULE, 0, 0, 0)), cu.cuMemCreate(GRANULE, properties, 0)
    cu.cuMemMap(address, GRANULE, 0, handle, 0)
    cu.cuMemRelease(handle)
    assert is_mapped(address)
    resource.deallocate(address, GRANULE, stream=stream)
    assert not is_mapped(address)


def test_deallocate_refuses_part_of_an_allocation(resource):
    buffer = resource.allocate(2 * GRANULE)
    with pytest.raises(ValueError, match="only part"):
        resource.deallocate(buffer.handle, GRANULE)
    assert is_mapped(buffer.handle)


@pytest.mark.simulator("a GPU may have these")
@pytest.mark.parametrize("options", [{"gpu_direct_rdma": True}, {"handle_type": "fabric"}], ids=str)
def test_what_the_device_lacks(options):
    with pytest.raises(RuntimeError, match="not supported on device 0"):
        make(**options)
