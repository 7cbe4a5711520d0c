"""Pools, buffers and events in other processes."""

import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import uuid

import pytest

from support import sharing
from support.api import core
from support.build import ROOT
from support.memory import GRANULE, held_up, holding, open_files, read
from support.sharing import TIMEOUT

SPAWN = multiprocessing.get_context("spawn")
SHARED = {"ipc_enabled": True, "max_size": 1 << 25}
RESOURCES = {
    "DeviceMemoryResource": lambda: core.DeviceMemoryResource(0, SHARED),
    "PinnedMemoryResource": lambda: core.PinnedMemoryResource(SHARED),
    "VirtualMemoryResource": lambda: core.VirtualMemoryResource(0),
}
POOLS = list(RESOURCES)[:2]
pytestmark = pytest.mark.filterwarnings("ignore:multiprocessing start method")


@pytest.fixture(scope="module")
def elsewhere():
    """Calls a function in a worker."""
    with SPAWN.Pool(1, initializer=sharing.own_stream) as workers:
        yield lambda function, *arguments: workers.apply_async(function, arguments).get(TIMEOUT)


@pytest.fixture
def pool(device):
    return RESOURCES["DeviceMemoryResource"]()


def damaged(descriptor):
    """With its bytes cut short, lengthened or changed, or with another size or flag."""
    restore, (data, *rest, last) = descriptor.__reduce__()
    changed = [data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :] for index in range(len(data))]
    for bad in (b"", data[:8], data[:-1], data + b"\0", None, *changed):
        yield restore(bad, *rest, last)
    for other in (last + 1, last - 1, 1 << 40):
        yield restore(data, *rest, other)


# NVIDIA's gives no device access to a pinned pool that it maps.
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[] if "Pinned" in kind else [pytest.mark.both]) for kind in RESOURCES]
)
def test_a_worker_uses_the_same_memory(stream, elsewhere, kind):
    buffer = holding(b"ab", stream, RESOURCES[kind]())
    assert elsewhere(sharing.increment, buffer) == (b"ab", buffer.size, True, True, kind)
    assert (read(buffer, stream, size=2), buffer.is_mapped) == (b"bc", False)


@pytest.mark.both
def test_arguments_of_a_process_and_a_queue(stream):
    resources = [make() for kind, make in RESOURCES.items() if "Pinned" not in kind]
    arguments, queued = ([holding(b"\0\0", stream, each) for each in resources] for _ in range(2))
    inbox, outbox = SPAWN.Queue(), SPAWN.Queue()
    child = SPAWN.Process(target=sharing.fill_all, args=(arguments, inbox, outbox), daemon=True)
    child.start()
    inbox.put(queued)
    assert outbox.get(timeout=TIMEOUT) == "done"
    child.join(TIMEOUT)
    assert [read(each, stream, size=2) for each in arguments + queued] == [b"\1\1"] * 2 + [b"\2\2"] * 2
    assert child.exitcode == 0


@pytest.mark.both
@pytest.mark.parametrize("kind", POOLS)
def test_a_file_descriptor_and_a_pickled_descriptor(stream, elsewhere, kind):
    pool = RESOURCES[kind]()
    buffer = holding(b"abc", stream, pool)
    arguments = pool.allocation_handle, uuid.uuid4(), pickle.dumps(buffer.ipc_descriptor), kind == POOLS[1]
    assert elsewhere(sharing.by_hand, *arguments) == [None, True, True, True, True, b"abc", 3]


@pytest.mark.both
def test_plain_pickle_names_a_pool_that_has_been_sent(pool, stream, elsewhere):
    buffer = holding(b"abc", stream, pool)
    assert elsewhere(sharing.unpickle_and_read, pool, pickle.dumps(buffer)) == (True, b"abc")


@pytest.mark.both
def test_the_registry(pool):
    with pytest.raises(RuntimeError, match="was not found"):
        pickle.loads(pickle.dumps(pool))
    assert pool.register(pool.uuid) is pickle.loads(pickle.dumps(pool)) is pool
    assert core.DeviceMemoryResource.from_allocation_handle(0, pool.allocation_handle) is pool
    with pytest.raises(ValueError, match="UUID"):
        pool.register(uuid.uuid4())
    name = pool.uuid
    pool.close()
    assert (pool.uuid, pool.is_ipc_enabled) == (None, False)
    with pytest.raises(RuntimeError):
        core.DeviceMemoryResource.from_registry(name)


def test_the_other_kind_of_pools_handle_is_refused():
    on_device, pinned = (RESOURCES[name]() for name in POOLS)
    with pytest.raises(TypeError, match="of a DeviceMemoryResource's pool, so a PinnedMemoryResource can't"):
        core.PinnedMemoryResource.from_allocation_handle(on_device.allocation_handle)
    with pytest.raises(TypeError, match="of a PinnedMemoryResource's pool, so a DeviceMemoryResource can't"):
        core.DeviceMemoryResource.from_allocation_handle(0, pinned.allocation_handle)


def test_a_bare_descriptor_of_the_other_kind_is_refused_at_its_first_buffer(stream):
    pool = RESOURCES["DeviceMemoryResource"]()
    buffer, number = pool.allocate(16, stream=stream), int(pool.allocation_handle)
    stream.sync()
    code = f"""if True:
        import pickle
        from cuwire import core
        pool = core.PinnedMemoryResource.from_allocation_handle({number})
        descriptor = pickle.loads({pickle.dumps(buffer.ipc_descriptor)!r})
        core.Buffer.from_ipc_descriptor(pool, descriptor, stream=core.Device().default_stream)
    """
    done = subprocess.run([sys.executable, "-c", code], pass_fds=[number], capture_output=True, text=True)
    assert "TypeError: the handle is of a DeviceMemoryResource's pool" in done.stderr


@pytest.mark.both
def test_an_allocation_handle(pool):
    handle = pool.allocation_handle
    assert (handle.uuid, handle.handle, handle.is_closed, pool.is_mapped) == (pool.uuid, int(handle), False, False)
    with pytest.raises(TypeError):
        pickle.dumps(handle)
    with pytest.raises(OSError, match="Bad file descriptor"):
        core.DeviceMemoryResource.from_allocation_handle(0, -1)
    with open(os.devnull) as file, pytest.raises(core.CUDAError):
        core.DeviceMemoryResource.from_allocation_handle(0, file.fileno())
    handle.close(), handle.close()
    assert (handle.is_closed, handle.handle) == (True, -1)
    with pytest.raises(ValueError, match="closed"):
        int(handle)
    with pytest.raises(RuntimeError, match="closed"):
        core.DeviceMemoryResource.from_allocation_handle(0, handle)


@pytest.mark.both
def test_what_can_not_be_shared(pool, device, stream):
    plain, private = device.allocate(8, stream=stream), core.VirtualMemoryResource(0, {"handle_type": None})
    event, buffer, virtual = stream.record(), pool.allocate(8, stream=stream), core.VirtualMemoryResource(0)
    for use in (
        lambda: plain.ipc_descriptor,
        lambda: pickle.dumps(plain),
        lambda: plain.memory_resource.allocation_handle,
        lambda: plain.memory_resource.register(uuid.uuid4()),
        lambda: private.allocate(1).ipc_descriptor,
        lambda: event.ipc_descriptor,
        lambda: core.Buffer.from_ipc_descriptor(plain.memory_resource, buffer.ipc_descriptor, stream=stream),
    ):
        with pytest.raises(RuntimeError, match="not IPC-enabled"):
            use()
    for resource, descriptor in [
        (pool, b"bytes"),
        (virtual, buffer.ipc_descriptor),
        (pool, virtual.allocate(1).ipc_descriptor),
        (core.LegacyPinnedMemoryResource(), buffer.ipc_descriptor),
    ]:
        with pytest.raises(TypeError):
            core.Buffer.from_ipc_descriptor(resource, descriptor, stream=stream)
    with pytest.raises(TypeError):
        core.Event.from_ipc_descriptor(buffer.ipc_descriptor)
    buffer.close()
    with pytest.raises(RuntimeError, match="closed"):
        _ = buffer.ipc_descriptor


@pytest.mark.both
def test_a_descriptor_of_another_pool(pool, stream, elsewhere):
    buffer = holding(b"ab", stream, RESOURCES["DeviceMemoryResource"]())
    with pytest.raises(core.CUDAError, match="INVALID_VALUE"):
        elsewhere(sharing.import_from, pool, buffer.ipc_descriptor)


@pytest.mark.parametrize("kind", RESOURCES)
def test_a_damaged_descriptor_is_refused(stream, elsewhere, kind):
    resource = RESOURCES[kind]()
    buffer = holding(b"ab", stream, resource)
    for descriptor in damaged(buffer.ipc_descriptor):
        with pytest.raises(ValueError, match="truncated or damaged"):
            core.Buffer.from_ipc_descriptor(resource, descriptor, stream=stream)
    with pytest.raises(ValueError, match="truncated or damaged"):
        elsewhere(sharing.import_from, resource, descriptor)
    assert elsewhere(sharing.import_from, resource, buffer.ipc_descriptor) == b"ab"


def test_a_damaged_event_descriptor_is_refused(stream):
    event = stream.record(options={"ipc_enabled": True})
    for descriptor in damaged(event.ipc_descriptor):
        with pytest.raises(ValueError, match="truncated or damaged"):
            core.Event.from_ipc_descriptor(descriptor)


@pytest.mark.parametrize("kind", ["DeviceMemoryResource", "VirtualMemoryResource"])
def test_each_import_is_closed_by_itself(stream, elsewhere, kind):
    resource = RESOURCES[kind]()
    buffer = holding(b"ab", stream, resource)
    assert elsewhere(sharing.import_twice, resource, buffer.ipc_descriptor) == ([b"ab", b"ab"], False)
    assert read(buffer, stream, size=2) == b"\11\11"


def test_the_last_close_of_an_import_follows_the_streams_of_the_others(pool, stream, elsewhere):
    buffer = holding(b"ab", stream, pool)
    elsewhere(sharing.close_on_two_streams, pool, buffer.ipc_descriptor)
    assert read(buffer, stream) == b"\7\7"


@pytest.mark.parametrize("kind", RESOURCES)
def test_a_slice_of_a_closed_buffer(stream, elsewhere, kind):
    with holding(b"abcdef", stream, RESOURCES[kind]()) as buffer:
        piece, rest = buffer[2:5], buffer[:6]
    assert elsewhere(sharing.increment, piece) == (b"cd", 3, True, True, kind)
    assert read(rest, stream) == b"abdeef"


def test_descriptors_are_equal_if_they_name_the_same(pool, stream):
    buffers = [pool.allocate(16, stream=stream) for _ in range(2)]
    events = [stream.record(options={"ipc_enabled": True}) for _ in range(2)]
    things = [*buffers, buffers[0][:8], buffers[0][8:], *events]
    for thing in things:
        sent = pickle.loads(pickle.dumps(thing.ipc_descriptor))
        assert [sent == each.ipc_descriptor for each in things] == [thing is each for each in things]
        assert sent in {thing.ipc_descriptor}


def test_an_empty_buffer(pool, stream):
    for resource in (pool, core.VirtualMemoryResource(0)):
        descriptor = resource.allocate(0, stream=stream).ipc_descriptor
        assert core.Buffer.from_ipc_descriptor(resource, descriptor, stream=stream).size == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", RESOURCES)
def test_no_file_is_left_open(stream, elsewhere, kind):
    def share():
        buffer = holding(b"ab", stream, RESOURCES[kind]())
        elsewhere(sharing.increment, buffer)
        elsewhere(sharing.count_files, buffer.memory_resource, buffer.ipc_descriptor, buffer.memory_resource)
        buffer.close()
        stream.sync()

    def counts():
        return elsewhere(sharing.count_files), elsewhere(sharing.count_files), open_files()

    share()  # the first time, the driver and multiprocessing open files for good
    before = counts()
    for _ in range(3):
        share()
    assert all(now <= then for now, then in zip(counts(), before, strict=True))


@pytest.mark.both
def test_virtual_memory_of_several_parts_can_be_shared_and_grown(stream, elsewhere):
    resource = core.VirtualMemoryResource(0)
    buffer = resource.modify_allocation(resource.allocate(1), 3 * GRANULE)
    assert elsewhere(sharing.grow, buffer) == (4 * GRANULE, False)
    assert read(buffer, stream, GRANULE - 1, 2) == b"\3\3"


@pytest.mark.both
def test_a_virtual_descriptor_from_file_descriptors(stream):
    resource = core.VirtualMemoryResource(0)
    with holding(b"ab", stream, resource) as buffer:
        descriptor = buffer.ipc_descriptor
    assert (descriptor.sizes, descriptor.size, descriptor.handle_type) == ((GRANULE,), GRANULE, "posix_fd")
    assert [handle.handle for handle in descriptor.handles] == list(descriptor.fds)
    with pytest.raises(TypeError):
        pickle.dumps(descriptor)
    rebuild = type(descriptor).from_fds
    imported = core.Buffer.from_ipc_descriptor(resource, rebuild(descriptor.fds, [GRANULE]), stream=stream)
    assert (read(imported, stream, size=2), imported.is_mapped) == (b"ab", True)
    with pytest.raises(RuntimeError, match="exported again"):
        _ = imported.ipc_descriptor
    with pytest.raises(ValueError, match="size"):
        rebuild(descriptor.fds, [GRANULE, GRANULE])
    with pytest.raises(core.CUDAError):
        core.Buffer.from_ipc_descriptor(resource, rebuild(descriptor.fds, [2 * GRANULE]), stream=stream)


@pytest.mark.both
@pytest.mark.parametrize("as_descriptor", [False, True])
def test_a_worker_waits_for_an_event(pool, stream, elsewhere, as_descriptor):
    buffer = holding(b"ab", stream, pool)
    with held_up(stream, 0.2):
        buffer.fill(5, stream=stream)
        event = stream.record(options={"ipc_enabled": True, "blocking_sync": as_descriptor})
        assert pickle.loads(pickle.dumps(event.ipc_descriptor)) == event.ipc_descriptor
        seen = elsewhere(sharing.read_after, event.ipc_descriptor if as_descriptor else event, buffer)
    assert seen == (b"\5\5", True, True, as_descriptor, False)
    with pytest.raises(RuntimeError, match="event"):
        core.Event.from_ipc_descriptor(event.ipc_descriptor)


@pytest.mark.both
def test_a_worker_is_waited_for(pool, stream, elsewhere):
    buffer = holding(b"ab", stream, pool)
    descriptor = elsewhere(sharing.fill_later, buffer)
    event = core.Event.from_ipc_descriptor(descriptor)
    event.sync()
    assert (read(buffer, stream), event.ipc_descriptor) == (b"\6\6", descriptor)
    event.close()
    elsewhere(sharing.forget)


@pytest.mark.two_devices
@pytest.mark.simulator("it numbers the devices itself")
def test_a_process_that_numbers_the_devices_differently(pool, stream, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    buffer, inbox, outbox = holding(b"ab", stream, pool), SPAWN.Queue(), SPAWN.Queue()
    child = SPAWN.Process(target=sharing.on_the_other_device, args=(inbox, outbox), daemon=True)
    child.start()
    inbox.put(buffer)
    assert outbox.get(timeout=TIMEOUT) == (1, "1,0")
    child.join(TIMEOUT)


@pytest.mark.slow
def test_the_manuals_example(tmp_path):
    (example,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/sharing.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text(example)
    done = subprocess.run([sys.executable, tmp_path / "example.py"], capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
