"""Splitting a device's multiprocessors, and running on the parts."""

import gc
import threading
import time

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from support.api import compile_code, core
from support.graphs import ints, kernels, one, pinned, run, smallest_context

SOURCE = """
extern "C" __global__ void put(int* out, int value) { *out = value; }
extern "C" __global__ void mark(int* seen) {
    unsigned id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    seen[id] = 1;
}"""


@pytest.fixture
def sm(device):
    return device.resources.sm


@pytest.fixture
def structured(device):
    if cu.cuDriverGetVersion() < 13010:
        pytest.skip("needs a driver for CUDA 13.1")


def put_through(stream):
    out = core.LegacyPinnedMemoryResource().allocate(4)
    core.launch(stream, core.LaunchConfig(grid=1, block=1), compile_code(SOURCE).get_kernel("put"), out, np.int32(7))
    stream.sync()
    return int(np.from_dlpack(out).view(np.int32)[0])


@pytest.mark.both
def test_a_device_a_context_and_a_stream_have_the_whole_device(device, stream, sm):
    count = device.properties.multiprocessor_count
    assert sm.sm_count == device.context.resources.sm.sm_count == stream.resources.sm.sm_count == count
    assert 0 < sm.coscheduled_alignment <= sm.min_partition_size <= count
    assert sm.flags == 0
    assert cu.CUdevResource(_ptr=sm.handle).sm.smCount == count
    assert not device.context.is_green


@pytest.mark.both
def test_a_split_accounts_for_every_multiprocessor(sm):
    size = sm.min_partition_size
    groups, rest = sm.split(core.SMResourceOptions(count=(size, size)))
    assert [(group.sm_count, group.min_partition_size) for group in groups] == [(size, size)] * 2
    assert rest.sm_count == sm.sm_count - 2 * size


@pytest.mark.both
def test_groups_of_different_sizes(sm, structured):
    size = sm.coscheduled_alignment
    options = core.SMResourceOptions(count=(size, None), coscheduled_sm_count=size, backfill=(False, True))
    groups, rest = sm.split(options)
    assert [(group.sm_count, group.flags) for group in groups] == [(size, 0), (sm.sm_count - size, 1)]
    assert rest.sm_count == 0


def test_co_scheduling_reaches_the_driver(sm, structured, monkeypatch):
    seen, split = [], cu.cuDevSmResourceSplit
    monkeypatch.setattr(cu, "cuDevSmResourceSplit", lambda *given: seen.extend(given[3]) or split(*given))
    size = sm.coscheduled_alignment
    sm.split({"count": [size] * 2, "coscheduled_sm_count": size, "preferred_coscheduled_sm_count": (size, None)})
    assert [(each.coscheduledSmCount, each.preferredCoscheduledSmCount) for each in seen] == [(size, size), (size, 0)]


def test_an_older_driver_splits_evenly_and_names_the_version_for_more(sm, monkeypatch):
    monkeypatch.setattr(cu, "cuDriverGetVersion", lambda: 12090)
    size = sm.min_partition_size
    groups, rest = sm.split({"count": [size - 1] * 2})
    assert [each.sm_count for each in (*groups, rest)] == [size, size, sm.sm_count - 2 * size]
    for options in ({"count": (size, 2 * size)}, {"count": size, "coscheduled_sm_count": 2}):
        with pytest.raises(RuntimeError, match=r"CUDA 13\.1.*12\.9"):
            sm.split(options)
    with pytest.raises(RuntimeError, match=r"CUDA 13\.1"):
        _ = core.Device().resources.workqueue


@pytest.mark.both
@pytest.mark.parametrize(
    "options",
    [{"count": ()}, {"count": -1}, {"count": 8, "backfill": [True]}, {"count": (4, 4), "coscheduled_sm_count": (2,)}],
)
def test_options_that_do_not_fit_together(sm, options):
    with pytest.raises(ValueError, match="count"):
        sm.split(core.SMResourceOptions(**options))


@pytest.mark.both
def test_more_than_there_is_and_a_part_of_a_part(sm):
    with pytest.raises(core.CUDAError, match="INVALID_RESOURCE_CONFIGURATION"):
        sm.split(core.SMResourceOptions(count=8 * sm.sm_count))
    options = core.SMResourceOptions(count=sm.min_partition_size)
    with pytest.raises(core.CUDAError, match="INVALID_RESOURCE_CONFIGURATION"):
        sm.split(options)[0][0].split(options)


@pytest.mark.both
def test_what_makes_no_context(device, sm):
    groups, _ = sm.split(core.SMResourceOptions(count=sm.min_partition_size), dry_run=True)
    assert groups[0].sm_count == sm.min_partition_size
    for options in (None, core.ContextOptions(resources=[]), core.ContextOptions(resources=groups)):
        with pytest.raises(ValueError, match=r"resources|dry"):
            device.create_context(options)
    with pytest.raises(TypeError, match="int"):
        device.create_context(core.ContextOptions(resources=[1]))


@pytest.mark.two_devices
def test_another_devices_resource(device):
    with pytest.raises(ValueError, match="of device 1"):
        device.create_context({"resources": [core.Device(1).resources.sm]})


def test_an_empty_remainder(device, sm):
    with pytest.raises(ValueError, match="no multiprocessors"):
        device.create_context({"resources": [sm.split({"count": sm.sm_count})[1]]})


@pytest.mark.both
def test_a_green_contexts_stream_runs_kernels(device, sm):
    primary, context = device.context, smallest_context(device)
    stream = context.create_stream()
    assert context.is_green and device.context == primary
    assert stream.context == context and stream.context.is_green and stream.is_nonblocking
    assert stream.resources.sm.sm_count == context.resources.sm.sm_count == sm.min_partition_size
    assert stream.record().context == context
    assert put_through(stream) == 7
    with pytest.raises(ValueError, match=r"non-?blocking"):
        context.create_stream(core.StreamOptions(nonblocking=False))


@pytest.mark.both
def test_a_current_green_context_gets_the_devices_new_streams(device, sm):
    context = smallest_context(device)
    previous = device.set_current(context)
    try:
        assert device.context == device.create_stream().context == context
        assert device.default_stream.resources.sm.sm_count == sm.min_partition_size
        assert device.resources.sm.sm_count == sm.sm_count
        with pytest.raises(RuntimeError, match="current"):
            context.close()
    finally:
        assert device.set_current(previous) == context


@pytest.mark.both
def test_a_closed_context_leaves_its_streams_usable(device):
    context = smallest_context(device)
    stream = context.create_stream()
    context.close()
    assert context.is_closed and not context.is_green and context.handle is None
    for use in (context.create_stream, lambda: context.resources.sm, lambda: device.set_current(context)):
        with pytest.raises(RuntimeError, match="closed"):
            use()
    assert put_through(stream) == 7


@pytest.mark.gpu("the simulator does not place blocks")
def test_blocks_stay_on_the_contexts_multiprocessors(device, sm):
    stream, seen = smallest_context(device).create_stream(), cuwire.zeros(1024, np.int32)
    cuwire.compile(SOURCE).mark[20_000, 256, stream](seen)
    assert 0 < seen.to_numpy().sum() <= sm.min_partition_size


@pytest.mark.gpu("the simulator does not place blocks")
def test_a_graphs_blocks_stay_there_on_any_stream_and_after_updates(device, stream, sm):
    builder, seen = smallest_context(device).create_stream().create_graph_builder(), cuwire.zeros(1024, np.int32)
    mark, config = cuwire.compile(SOURCE).mark, core.LaunchConfig(grid=20_000, block=256)
    core.launch(builder.begin_building(), config, mark, seen)
    graph = builder.end_building().complete()
    (node,) = builder.graph_definition.nodes()
    node.update(config=config)
    graph[node].update(config=config, kernel=mark, args=[seen])
    for each in (graph, builder.complete()):
        each.launch(stream)
    assert 0 < seen.to_numpy().sum() <= sm.min_partition_size


def test_a_graph_with_forks_and_bodies_outlasts_its_context(device, stream):
    x, builder = pinned(0), smallest_context(device).create_stream().create_graph_builder().begin_building()
    fork = builder.split(2)[1]
    core.launch(fork, one(), kernels().append, x, 1)
    assert fork.stream.context == builder.stream.context
    body = builder.join(builder, fork).if_then(builder.create_condition(1)).begin_building()
    core.launch(body, one(), kernels().append, x, 2)
    body.end_building()
    graph = builder.end_building().complete()
    del builder, fork, body
    run(graph, stream)
    assert ints(x)[0] == 12


def test_a_devices_sync_waits_for_a_graph_on_a_green_stream(device):
    x, stream, definition = pinned(0), smallest_context(device).create_stream(), core.graph.GraphDefinition()
    definition.callback(lambda: time.sleep(0.05)).join().launch(one(), kernels().add, x, 1)
    graph = definition.instantiate()
    graph.launch(stream)
    device.sync()
    assert ints(x)[0] == 1


def while_current(make):
    def made(device, context):
        previous = device.set_current(context)
        try:
            return make()
        finally:
            device.set_current(previous)

    return made


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda device, context: context.create_stream(),
        lambda device, context: context.create_stream().record(),
        lambda device, context: context.resources,
        lambda device, context: device.allocate(8, stream=context.create_stream()),
        while_current(lambda: cuwire.zeros(4, np.int32)),
        while_current(lambda: core.graph.GraphDefinition().empty()),
        while_current(lambda: core.graph.GraphDefinition().instantiate()),
    ],
    ids=["stream", "event", "resources", "buffer", "array", "node", "graph"],
)
def test_a_context_is_destroyed_once_after_the_last_thing_that_needs_it(device, monkeypatch, make):
    gc.collect()
    destroyed, destroy = [], cu.cuGreenCtxDestroy
    monkeypatch.setattr(cu, "cuGreenCtxDestroy", lambda handle: destroyed.append(destroy(handle)))
    holder = [make(device, smallest_context(device))]
    assert not destroyed
    thread = threading.Thread(target=holder.clear)
    thread.start()
    thread.join()
    assert len(destroyed) == 1


def test_being_current_keeps_a_context_alive(device, sm):
    device.set_current(smallest_context(device))
    try:
        with device:
            device.set_current()
        assert device.context.resources.sm.sm_count == sm.min_partition_size
        assert put_through(device.default_stream) == 7
    finally:
        device.set_current()


def test_another_librarys_green_context_is_known_as_one(device):
    resource = cu.cuDeviceGetDevResource(0, cu.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
    green = cu.cuGreenCtxCreate(cu.cuDevResourceGenerateDesc([resource], 1), 0, 1)
    handle = cu.cuGreenCtxStreamCreate(green, 1, 0)
    assert core.Stream.from_handle(handle).context.is_green
    cu.cuStreamDestroy(handle)
    cu.cuGreenCtxDestroy(green)


@pytest.mark.both
def test_work_queues(device, sm, structured):
    queues = device.resources.workqueue
    assert (queues.sharing_scope, queues.device) == ("device_ctx", device)
    queues.configure(core.WorkqueueResourceOptions(sharing_scope="green_ctx_balanced"))
    queues.configure(core.WorkqueueResourceOptions(concurrency_limit=3))
    assert cu.CUdevResource(_ptr=queues.handle).wqConfig.wqConcurrencyLimit == 3
    assert device.resources.workqueue.sharing_scope == "device_ctx"
    made = device.create_context(core.ContextOptions(resources=iter([sm, queues]))).resources.workqueue
    assert (made.sharing_scope, made.concurrency_limit) == ("green_ctx_balanced", 3)


@pytest.mark.both
@pytest.mark.parametrize("options", [{"sharing_scope": "all"}, {"concurrency_limit": 0}])
def test_bad_work_queue_options(options):
    with pytest.raises(ValueError, match=r"green_ctx_balanced|concurrency_limit"):
        core.WorkqueueResourceOptions(**options)


@pytest.mark.both
@pytest.mark.parametrize("name", ["Context", "DeviceResources", "SMResource", "WorkqueueResource"])
def test_they_are_not_made_directly(name):
    with pytest.raises(RuntimeError, match="directly"):
        getattr(core, name)()
