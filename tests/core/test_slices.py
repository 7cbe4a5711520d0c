import collections.abc
import ctypes
import threading

import numpy as np
import pytest

from cuwire.bindings.checked import driver as cu
from cuwire.core import Buffer, DeviceMemoryResource, LegacyPinnedMemoryResource, MemoryResource
from support.build import run_python
from support.memory import add_one, holding, read

DATA = bytes(range(16))


@pytest.fixture
def pool(device):
    return DeviceMemoryResource(device, {"max_size": 1 << 25})


@pytest.mark.parametrize("part", [np.s_[2:6], np.s_[:3], np.s_[-4:], np.s_[:], np.s_[4:99:1], np.s_[np.int8(1) : -1]])
def test_a_slice_has_the_bytes_that_python_would_give(stream, part):
    buffer = holding(DATA, stream)
    piece = buffer[part]
    assert (type(piece), piece.handle - buffer.handle) == (Buffer, DATA[part][0])
    assert (read(piece, stream), read(piece[1:], stream)) == (DATA[part], DATA[part][1:])
    assert (piece.memory_resource, piece.device_id, piece.is_mapped) == (buffer.memory_resource, 0, False)


def test_what_is_not_a_slice(device, stream):
    buffer = device.allocate(8, stream=stream)
    for step in (2, -1, 0):
        with pytest.raises(ValueError, match="step"):
            buffer[::step]
    with pytest.raises(TypeError, match="takes a slice of bytes"):
        buffer[0]
    for use in (iter, list, len, reversed, lambda each: 0 in each):
        with pytest.raises(TypeError):
            use(buffer)
    assert buffer[5:2]
    assert buffer[5:2].size == 0
    assert not isinstance(buffer, collections.abc.Iterable)
    assert np.array([buffer, buffer]).shape == (2,)
    buffer.close()
    with pytest.raises(RuntimeError, match="closed"):
        buffer[:1]


def test_copies_fills_and_launches_touch_only_the_slice(stream):
    buffer = holding(DATA, stream)
    buffer[:2].fill(b"ab", stream=stream)
    buffer[2:4].copy_from(buffer[14:], stream=stream)
    add_one(stream, buffer[4:6], 2)
    assert read(buffer, stream) == b"ab" + bytes([14, 15, 5, 6]) + DATA[6:]
    assert read(buffer[7:9].copy_to(stream=stream), stream) == DATA[7:9]
    with pytest.raises(ValueError, match="start at a multiple of 2"):
        buffer[1:3].fill(b"ab", stream=stream)


def test_the_memory_goes_with_the_last_slice(pool, stream):
    buffer = holding(DATA, stream, pool)
    first, second = buffer[:8], buffer[8:][4:]
    buffer.close()
    first.close()
    assert (read(second, stream), pool.attributes.used_mem_current) == (DATA[12:], 16)
    assert (first.is_closed, first.size, second.is_closed) == (True, 0, False)
    held = [second]
    del second
    thread = threading.Thread(target=held.clear)
    thread.start(), thread.join()
    stream.sync()
    assert pool.attributes.used_mem_current == 0


def test_closing_a_slice_leaves_its_buffer(pool, stream):
    buffer = holding(DATA, stream, pool)
    buffer[:].close(stream)
    assert (read(buffer, stream), pool.attributes.used_mem_current) == (DATA, 16)


def test_the_free_follows_the_streams_that_slices_were_closed_on(device, stream):
    source, results = holding(DATA, stream), [device.allocate(8, stream=stream) for _ in range(2)]
    stream.sync()
    others = [device.create_stream() for _ in results]
    for start, result, other in zip((0, 8), results, others, strict=True):
        piece = source[start : start + 8]
        result.copy_from(piece, stream=other)
        piece.close(other)
    source.close()
    stream.sync()
    assert all(cu.cuStreamQuery(other.handle) for other in others)
    assert read(results[0], stream) + read(results[1], stream) == DATA


def test_dlpack_exports_the_slice_and_holds_the_memory(device):
    buffer = LegacyPinnedMemoryResource().allocate(16)
    ctypes.memmove(buffer.handle, DATA, 16)
    array = np.from_dlpack(buffer[4:8])
    buffer.close()
    assert array.tobytes() == DATA[4:8]


def test_a_slice_keeps_the_owner_of_wrapped_memory():
    owner = np.frombuffer(DATA, np.uint8).copy()
    piece = Buffer.from_handle(owner.ctypes.data, 16, owner=owner)[8:]
    assert (piece.owner is owner, piece.memory_resource) == (True, None)


def test_subclasses_of_the_resource_and_of_buffer(stream):
    class Tagged(Buffer):
        def __init__(self):
            self.tag = "mine"

    class Resource(MemoryResource):
        def allocate(self, size, *, stream):
            return Tagged.from_handle(cu.cuMemAlloc(size), size, self, stream=stream)

        def deallocate(self, ptr, size, *, stream):
            freed.append((ptr, size))
            cu.cuMemFree(ptr)

    freed = []
    buffer = Resource().allocate(16, stream=stream)
    address, piece = buffer.handle, buffer[4:8]
    buffer.close()
    assert (freed, Tagged().tag, repr(piece)) == ([], "mine", f"<Buffer ptr={address + 4:#x} size=4>")
    piece.close()
    assert freed == [(address, 16)]


def test_a_graph_keeps_what_it_copies_and_fills(pool, device, stream):
    source, filled, target = holding(DATA, stream, pool), holding(DATA, stream, pool), holding(DATA, stream)
    builder = device.create_graph_builder().begin_building()
    filled.fill(9, stream=builder)
    target[:8].copy_from(source[8:], stream=builder)
    graph = builder.end_building().complete()
    source.close(), filled.close()
    stream.sync()
    assert pool.attributes.used_mem_current == 32
    graph.launch(stream)
    assert read(target, stream) == DATA[8:] * 2


def test_a_forked_child_frees_nothing_through_a_slice():
    done = run_python("""
        import os
        from cuwire.core import Buffer, MemoryResource

        class Resource(MemoryResource):
            def deallocate(self, ptr, size, *, stream):
                print("child" if child == 0 else "parent", flush=True)

        piece = Buffer.from_handle(4096, 8, Resource())[:4]
        child = os.fork()
        del piece
        os.waitpid(child, 0) if child else os._exit(0)
    """)
    assert done.stdout == "parent\n"
