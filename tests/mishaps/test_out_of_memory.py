"""Each way of allocating is asked for more than any device has, so that none is ever filled."""

import re

import pytest

import cuwire
from cuwire import core
from cuwire.core._memory.unpooled import SynchronousMemoryResource
from mishaps.world import assert_work_runs

HUGE = 1 << 50
REQUEST = f"The request was for {HUGE:,} bytes"
DEVICE = r"Device 0 has [\d,]+ bytes free of [\d,]+\."
POOL = r"pool has [\d,]+ in use of [\d,]+ reserved"
CUBE = {"shape": (16384,) * 3, "format": "float32", "num_channels": 4}


def from_resource(make):
    return lambda stream: make().allocate(HUGE, stream=stream)


def in_a_capture(stream):
    with stream.create_graph_builder().begin_building() as builder:
        core.GraphMemoryResource(0).allocate(HUGE, stream=builder)


WAYS = {
    "device": (from_resource(core.Device), REQUEST, POOL, DEVICE),
    "array": (lambda stream: cuwire.zeros(HUGE, "u1", stream=stream), REQUEST, POOL, DEVICE),
    "synchronous": (from_resource(lambda: SynchronousMemoryResource(0)), REQUEST, POOL, DEVICE),
    "virtual": (from_resource(lambda: core.VirtualMemoryResource(0)), REQUEST, POOL, DEVICE),
    "pinned pool": (from_resource(lambda: core.PinnedMemoryResource({"max_size": 1 << 25})), "host memory", POOL),
    "legacy pinned": (from_resource(core.LegacyPinnedMemoryResource), f"{REQUEST} of host memory"),
    "capture": (in_a_capture, REQUEST, POOL, DEVICE),
    "node": (lambda stream: core.graph.GraphDefinition().allocate(HUGE), REQUEST, POOL, DEVICE),
    "image": (lambda stream: stream.device.create_opaque_array(CUBE), f"for {1 << 46:,} bytes", POOL, DEVICE),
    "mipmaps": (lambda stream: stream.device.create_mipmapped_array({**CUBE, "num_levels": 1}), POOL, DEVICE),
    "managed": (from_resource(core.ManagedMemoryResource), REQUEST, POOL),
}
ONLY_SIMULATED = {"managed": pytest.mark.simulator("a GPU's driver would give it the host's memory")}


@pytest.mark.parametrize("way", [pytest.param(way, marks=ONLY_SIMULATED.get(way, ())) for way in WAYS])
def test_the_error_gives_the_request_and_the_usage_and_the_program_goes_on(stream, way):
    allocate, *facts = WAYS[way]
    with pytest.raises(core.CUDAOutOfMemoryError) as caught:
        allocate(stream)
    assert [fact for fact in facts if not re.search(fact, str(caught.value))] == []
    assert_work_runs(stream)


def test_a_full_pool_gives_its_limit_and_has_room_again_after_a_free(stream):
    size, pool = 1 << 25, core.DeviceMemoryResource(0, {"max_size": 1 << 25})
    with pool.allocate(size, stream=stream), pytest.raises(MemoryError, match=f"{size:,} in use.*max_size of {size:,}"):
        pool.allocate(size, stream=stream)
    assert pool.allocate(size, stream=stream).size == size
