"""A graph keeps what it uses, and no longer than it must."""

import gc
import threading
import weakref

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from leaks.census import Census
from support.api import compile_code, core
from support.build import run_python
from support.graphs import Callback, comes_true, ints, kernels, one, pinned, run

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture
def tracked(device):
    """Makes buffers of one int. `freed` lists the values that they had when they were freed."""

    class Tracked(core.MemoryResource):
        is_device_accessible = is_host_accessible = True
        device_id = -1

        def __init__(self):
            self.live, self.freed = {}, []

        def __call__(self):
            memory = pinned(0)
            self.live[int(memory.handle)] = memory
            return core.Buffer.from_handle(memory.handle, 4, mr=self)

        def deallocate(self, ptr, size, *, stream):
            self.freed.append(int(ints(self.live[int(ptr)])[0]))

    kernels()
    return Tracked()


class RawGraph:
    """An executable that other code makes, of a graph that it then destroys."""

    def __init__(self, graph):
        self.handle = cu.cuGraphInstantiate(graph, 0)
        cu.cuGraphDestroy(graph)

    def launch(self, stream):
        cu.cuGraphLaunch(self.handle, stream.handle)

    def close(self):
        cu.cuGraphExecDestroy(self.handle)


def by_builder(stream, work):
    builder = stream.create_graph_builder().begin_building()
    work(builder)
    return builder.end_building().complete()


def by_stream(stream, work):
    return by_builder(stream, lambda builder: work(stream))


def in_a_body(stream, work):
    def branch(builder):
        work(body := builder.if_then(builder.create_condition(1)).begin_building())
        body.end_building()

    return by_builder(stream, branch)


def embedded_twice(stream, work):
    work(child := stream.create_graph_builder().begin_building())
    middle, outer = core.graph.GraphDefinition(), core.graph.GraphDefinition()
    middle.embed(child.end_building().graph_definition)
    outer.embed(middle)
    return outer.instantiate()


def by_other_code(stream, work):
    cu.cuStreamBeginCapture(stream.handle, 0)
    work(stream)
    return RawGraph(cu.cuStreamEndCapture(stream.handle))


def cloned_by_other_code(stream, work):
    work(builder := stream.create_graph_builder().begin_building())
    return RawGraph(cu.cuGraphClone(builder.end_building().graph_definition.handle))


CAPTURES = [by_builder, by_stream, in_a_body, embedded_twice, by_other_code, cloned_by_other_code]


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("how", ["launch", "brackets", "fill"])
def test_a_closed_buffer_lasts_as_long_as_the_graph(stream, tracked, capture, how):
    buffer = tracked()
    core.launch(stream, one(), kernels().add, buffer, 0)  # so that the next launch would take the short way
    stream.sync()
    work = {
        "launch": lambda on: core.launch(on, one(), kernels().add, buffer, 7),
        "brackets": lambda on: kernels().add[1, 1, on](buffer, 7),
        "fill": lambda on: buffer.fill(np.int32(7), stream=on),
    }
    graph = capture(stream, work[how])
    buffer.close()
    run(graph, stream)
    assert tracked.freed == []
    graph.close()
    assert comes_true(lambda: tracked.freed == [7])


@pytest.mark.parametrize("capture", [by_builder, by_other_code])
def test_arrays_and_kernels_last_as_long_as_the_graph(device, stream, capture):
    def used():
        device.sync()
        return device.memory_resource.attributes.used_mem_current

    out, gone = cuwire.zeros(1, "int32"), []
    gc.collect()
    start = used()
    inputs = [cuwire.to_device(np.array([1, 2], np.int32))[1:]]
    inputs.append(compile_code('extern "C" __global__ void twice(int* x) { *x *= 2; }').get_kernel("twice"))
    weakref.finalize(inputs[1], gone.append, "kernel")
    graph = capture(stream, lambda on: (out.copy_from(inputs[0], stream=on), inputs[1][1, 1, on](out)))
    inputs.clear()
    gc.collect()
    run(graph, stream)
    assert (out.to_numpy(), gone, used() > start) == ([4], [], True)
    graph.close()
    assert comes_true(lambda: gone == ["kernel"] and used() == start)


@pytest.mark.parametrize("ending", ["close", "drop on a thread", "cycle", "update", "update a node"])
def test_a_launch_in_flight_keeps_what_it_uses(stream, tracked, ending):
    definition, gate, spare = core.graph.GraphDefinition(), threading.Event(), pinned(0)
    node = definition.launch(one(), kernels().add, tracked(), 5)
    graphs = [definition.instantiate()]
    node.update(args=(spare, 1))
    core.host_launch(stream, lambda: gate.wait(10))
    graphs[0].launch(stream)
    graphs[0].launch(stream)
    if ending == "close":
        graphs[0].close()
    elif ending == "update":
        graphs[0].update(definition)
    elif ending == "update a node":
        graphs[0][node].update(config=one(), kernel=kernels().add, args=(spare, 1))
    elif ending == "cycle":
        graphs.append(graphs)
        del graphs
    else:
        (thread := threading.Thread(target=graphs.clear)).start()
        thread.join()
    gc.collect()
    early = list(tracked.freed)
    gate.set()
    stream.sync()
    assert (early, tracked.freed) == ([], [10])


def test_changing_a_node_lets_go_of_just_what_it_replaces(tracked):
    definition, counts = core.graph.GraphDefinition(), []
    copy = definition.memcpy(tracked(), tracked(), 4)
    kernel = definition.launch(one(), kernels().add, tracked(), 1)
    child = core.graph.GraphDefinition()
    child.memset(tracked(), 0, 4)
    child.memset(tracked(), 0, 4)
    nested, child = definition.embed(child), None
    loop = definition.while_loop(definition.create_condition())
    loop.body.memset(tracked(), 0, 4)
    for change in (
        lambda: (copy.update(size=2), kernel.update(config=one())),
        lambda: copy.update(src=pinned(0)),
        lambda: kernel.update(args=(None, 1)),
        copy.destroy,
        lambda: nested.child_graph.nodes().pop().destroy(),
        lambda: nested.update(core.graph.GraphDefinition()),
        loop.destroy,
    ):
        change()
        counts.append(len(tracked.freed))
    assert counts == [0, 1, 2, 3, 4, 5, 6]


def test_a_captured_node_lets_go_too(device, tracked):
    builder = device.create_graph_builder().begin_building()
    core.launch(builder, one(), kernels().add, tracked(), 1)
    (node,) = builder.end_building().graph_definition.nodes()
    assert tracked.freed == []
    node.destroy()
    assert tracked.freed == [0]


def test_other_codes_executable_outlasts_changes_to_the_definition(stream, tracked):
    definition = core.graph.GraphDefinition()
    handle = definition.handle
    node = definition.launch(one(), kernels().add, tracked(), 2)
    graph = RawGraph(cu.cuGraphClone(handle))
    node.update(args=(tracked(), 3))
    run(graph, stream)
    assert tracked.freed == []
    graph.close()
    assert comes_true(lambda: tracked.freed == [2])
    del definition, node
    assert comes_true(lambda: tracked.freed == [2, 0])


def test_a_capture_that_is_given_up_lets_go(stream, tracked):
    builder = stream.create_graph_builder().begin_building()
    core.launch(builder, one(), kernels().add, tracked(), 1)
    builder.close()
    assert tracked.freed == [0]


@pytest.mark.both
@pytest.mark.parametrize("is_captured", [False, True])
def test_callbacks_last_as_long_as_the_graph(stream, is_captured):
    calls = []
    callback, definition = Callback(calls), core.graph.GraphDefinition()
    alive = weakref.ref(callback)
    if is_captured:
        graph = by_builder(stream, lambda builder, callback=callback: builder.callback(callback))
    else:
        graph = definition.callback(callback).graph.instantiate()
    del callback, definition
    gc.collect()
    run(graph, stream)
    assert calls == ["called"]
    del graph
    assert comes_true(lambda: alive() is None)


@pytest.mark.slow
def test_the_process_ends_cleanly_with_everything_pending():
    done = run_python("""
import ctypes, time
import cuwire
from cuwire import core
from cuwire.bindings.checked import driver as cu
(device := core.Device(0)).set_current()
stream, foreign, definition = device.create_stream(), device.create_stream(), core.graph.GraphDefinition()
definition.callback(lambda: time.sleep(0.02)).memset(cuwire.zeros(4), 0, 4)
cu.cuStreamBeginCapture(foreign.handle, 2)
core.host_launch(foreign, ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: time.sleep(0.02)))
raw, graph = cu.cuGraphInstantiate(cu.cuStreamEndCapture(foreign.handle), 0), definition.instantiate()
for _ in range(20):
    graph.launch(stream)
    cu.cuGraphLaunch(raw, foreign.handle)
    core.host_launch(stream, lambda: time.sleep(0.02))
cu.cuGraphExecDestroy(raw)
unfinished = device.create_graph_builder().begin_building()
body = unfinished.if_then(unfinished.create_condition(1)).begin_building()
time.sleep(0.1)
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_leaves_a_put_off_free_to_its_parent():
    done = run_python("""
import gc, os, warnings
from cuwire import core
warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with the driver's threads running
(device := core.Device(0)).set_current()
buffer = device.allocate(4, stream=(stream := device.create_stream()))
builder = stream.create_graph_builder().begin_building()
buffer.close()
if os.fork() == 0:
    gc.collect()
    os._exit(0)
os.wait()
""")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.gpu("PyTorch needs the real driver")
def test_tensors_are_held_unless_pytorch_runs_the_capture(stream):
    torch = pytest.importorskip("torch")
    add, total = kernels().add, torch.zeros(1, dtype=torch.int32, device="cuda")
    with torch.cuda.graph(theirs := torch.cuda.CUDAGraph()):
        add[1, 1](tensor := torch.zeros_like(total), 2)
        total += tensor
    alive, tensor = weakref.ref(tensor), torch.zeros_like(total)
    theirs.replay()
    assert (alive(), total.item()) == (None, 2)
    ours = by_builder(stream, lambda builder, tensor=tensor: add[1, 1, builder](tensor, 3))
    alive, tensor = weakref.ref(tensor), None
    run(ours, stream)
    assert alive().item() == 3
    ours.close()
    assert alive() is None


class Owner:
    """Its method is a host function of its own graph."""

    def __init__(self, device, seen, left_open=0):
        self.memory, self.seen = pinned(7), seen
        self.builder = device.create_graph_builder().begin_building()
        self.builder.callback(self.look)
        self.body = self.builder.if_then(self.builder.create_condition(default_value=1)).begin_building()
        kernels().nothing[1, 1, self.body]()
        if left_open < 2:
            self.body.end_building()
        if left_open < 1:
            self.graph = self.builder.end_building().complete()

    def look(self):
        self.seen.append(self.memory.is_closed)


@pytest.mark.parametrize("left_open", range(3))
def test_a_callback_that_refers_to_its_graph_or_builder_is_collected(device, left_open):
    with Census() as census:
        weak = weakref.ref(Owner(device, [], left_open))
        gc.collect(), gc.collect()
        device.sync()
    assert weak() is None
    assert census.alive()["graph"] == 0
    assert not [each for each in gc.get_objects() if type(each) is Owner]


def test_such_a_cycle_stays_whole_until_its_launches_have_run(device, stream):
    owner, gate = Owner(device, seen := []), threading.Event()
    core.host_launch(stream, gate.wait)
    for _ in range(2):
        owner.graph.launch(stream)
    weak = weakref.ref(owner)
    del owner
    gc.collect()
    gate.set()
    stream.sync()
    assert seen == [False, False]
    assert comes_true(lambda: (gc.collect(), weak() is None)[1])
