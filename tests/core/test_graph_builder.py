"""Capturing graphs."""

import gc
import pickle
import threading

import pytest

from cuwire.bindings.checked import driver as cu
from support.api import core
from support.build import run_python
from support.graphs import ints, kernels, one, pinned, run

both = pytest.mark.both


def cuda_error(status):
    """The reference's class for it is private."""
    return pytest.raises(Exception, match=f"CUDA_ERROR_{status}")


@pytest.fixture
def builder(device):
    kernels()
    made = device.create_graph_builder()
    yield made
    made.close()


@both
@pytest.mark.parametrize("mode", ["relaxed", "global", "thread_local"])
def test_captured_work_runs_at_each_launch_and_not_before(builder, stream, mode):
    x = pinned(0)
    assert not builder.is_building
    assert builder.begin_building(mode) is builder
    assert builder.is_building
    core.launch(builder, one(), kernels().append, x, 1)
    core.launch(builder.stream, one(), kernels().append, x, 2)
    graph = builder.end_building().complete()
    builder.stream.sync()
    assert (builder.is_building, ints(x)[0]) == (False, 0)
    graph.upload(stream)
    run(graph, stream)
    run(graph, core.LEGACY_DEFAULT_STREAM)
    run(graph, core.PER_THREAD_DEFAULT_STREAM)
    assert ints(x)[0] == 121212


@both
def test_a_streams_builder_leaves_it_open(stream):
    builder = stream.create_graph_builder()
    assert builder.stream is stream
    assert builder.__cuda_stream__() == stream.__cuda_stream__()
    builder.begin_building().close()
    builder.close()
    assert builder.is_closed
    x = pinned(0)
    core.launch(stream, one(), kernels().add, x, 3)
    stream.sync()
    assert ints(x)[0] == 3


@both
def test_each_step_has_its_time(builder, tmp_path):
    def refused(*steps):
        for step in steps:
            with pytest.raises(RuntimeError):
                step()

    finished = builder.complete, lambda: builder.graph_definition, lambda: builder.debug_dot_print(str(tmp_path / "g"))
    building = builder.end_building, builder.create_condition, lambda: builder.split(2), lambda: builder.callback(print)
    refused(*finished, *building)
    with pytest.raises(ValueError, match="mode"):
        builder.begin_building("lax")
    refused(builder.begin_building().begin_building, *finished)
    refused(builder.end_building().begin_building, *building)
    definition = builder.graph_definition
    builder.close()
    refused(*finished, *building, builder.__cuda_stream__, lambda: builder.stream, lambda: builder.is_building)
    refused(lambda: core.launch(builder, one(), kernels().nothing), core.graph.GraphBuilder, core.graph.Graph)
    assert definition.nodes() == set()
    with pytest.raises(TypeError):
        pickle.dumps(builder)


@both
def test_forks_run_between_the_split_and_the_join(builder, stream):
    x = pinned(0)
    core.launch(builder.begin_building(), one(), kernels().add, x, 1)
    root, left, right = builder.split(3)
    assert root is builder
    assert [each.is_join_required for each in (root, left, right)] == [False, True, True]
    for each in (root, left, right):
        core.launch(each, one(), kernels().add, x, 2)
    with pytest.raises(RuntimeError, match="join"):
        left.end_building()
    assert core.graph.GraphBuilder.join(left, right) is left
    assert core.graph.GraphBuilder.join(left, root) is root
    assert (left.is_closed, right.is_closed) == (True, True)
    core.launch(root, one(), kernels().append, x, 5)
    run(root.end_building().complete(), stream)
    assert ints(x)[0] == 75
    assert len(root.graph_definition.edges()) == 6


@both
def test_bad_splits_and_joins(builder):
    builder.begin_building()
    with pytest.raises(ValueError, match="2"):
        builder.split(1)
    with pytest.raises(ValueError, match="two"):
        core.graph.GraphBuilder.join(builder)
    with pytest.raises(TypeError):
        core.graph.GraphBuilder.join(builder, 3)
    fork = builder.split(2)[1]
    core.launch(fork, one(), kernels().nothing)
    with cuda_error("STREAM_CAPTURE_UNJOINED"):
        builder.end_building()
    with pytest.raises(RuntimeError, match="invalidated"):
        builder.complete()


def test_strangers_are_not_joined(builder, device):
    with device.create_graph_builder() as other, pytest.raises(ValueError, match="split from one"):
        core.graph.GraphBuilder.join(builder.begin_building(), other.begin_building())
    assert builder.is_building
    assert other.is_closed


@both
@pytest.mark.parametrize(
    ("method", "results"),
    [("if_then", [9, 19, 19, 19]), ("if_else", [29, 19, 19, 19]), ("switch", [19, 29, 39, 9])],
)
def test_branches(builder, stream, method, results):
    x, chosen = pinned(0), pinned(0)
    condition = builder.begin_building().create_condition()
    core.launch(builder, one(), kernels().choose, condition, chosen)
    bodies = getattr(builder, method)(condition, *[3] * (method == "switch"))
    for digit, body in enumerate(bodies if method != "if_then" else [bodies], 1):
        core.launch(body.begin_building(), one(), kernels().append, x, digit)
        body.end_building()
    core.launch(builder, one(), kernels().append, x, 9)
    graph = builder.end_building().complete()
    for value, result in enumerate(results):
        ints(x)[0], ints(chosen)[0] = 0, value
        run(graph, stream)
        assert ints(x)[0] == result


@both
def test_a_branch_in_a_loop(builder, stream):
    x, left = pinned(0), pinned(3)
    again = builder.begin_building().create_condition(default_value=1)
    loop = builder.while_loop(again).begin_building()
    core.launch(loop, one(), kernels().count_down, again, left)
    is_early = loop.create_condition()
    core.launch(loop, one(), kernels().choose, is_early, left)
    early, last = loop.if_else(is_early)
    core.launch(early.begin_building(), one(), kernels().append, x, 1)
    early.end_building()
    last.graph_definition.launch(one(), kernels().append, x, 2)
    loop.end_building()
    graph = builder.end_building().complete()
    run(graph, stream)
    ints(left)[0] = 1
    run(graph, stream)  # the default starts the loop again
    assert ints(x)[0] == 1122


@both
def test_a_condition_needs_its_node(builder):
    builder.begin_building().create_condition()
    with pytest.raises(TypeError):
        builder.if_then(1)
    with pytest.raises(OverflowError):
        builder.create_condition(-1)
    with pytest.raises(RuntimeError, match="condition"):
        builder.end_building().complete()


@both
def test_embedding_and_callbacks_keep_their_place(builder, device, stream):
    x, seen, child = pinned(0), [], device.create_graph_builder().begin_building()
    core.launch(child, one(), kernels().append, x, 2)
    core.launch(builder.begin_building(), one(), kernels().append, x, 1)
    with pytest.raises(ValueError, match="finished"):
        builder.embed(child)
    builder.embed(child.end_building())
    child.close()
    builder.callback(lambda: seen.append(ints(x)[0]))
    core.launch(builder, one(), kernels().append, x, 3)
    run(builder.end_building().complete(), stream)
    assert (seen, ints(x)[0]) == ([12], 123)


@both
def test_captured_nodes_can_be_changed(builder, stream, tmp_path):
    x = pinned(0)
    core.launch(builder.begin_building(), one(), kernels().add, x, 1)
    (node,) = builder.end_building().graph_definition.nodes()
    assert node.kernel == kernels().add
    node.update(config=core.LaunchConfig(grid=2, block=3))
    run(builder.complete(), stream)
    assert ints(x)[0] == 6
    builder.debug_dot_print(str(tmp_path / "g.dot"), core.graph.GraphDebugPrintOptions(verbose=True))
    assert "add" in (tmp_path / "g.dot").read_text()


@both
def test_a_broken_capture_says_so(builder):
    with cuda_error("STREAM_CAPTURE_UNSUPPORTED"):
        builder.begin_building().stream.sync()
    with pytest.raises(RuntimeError, match="invalidated"):
        _ = builder.is_building
    with cuda_error("STREAM_CAPTURE_INVALIDATED"):
        builder.end_building()
    with pytest.raises(RuntimeError, match="invalidated"):
        builder.complete()


def _forked(builder):
    fork = builder.split(2)[1]
    core.launch(fork, one(), kernels().nothing)
    return fork


def _in_a_body(builder):
    body = builder.if_then(builder.create_condition(1)).begin_building()
    core.launch(body, one(), kernels().nothing)
    return body


@pytest.mark.parametrize("ending", ["close", "drop", "drop on a thread", "close the inner one first"])
@pytest.mark.parametrize("broken", [None, "outer", "inner"])
@pytest.mark.parametrize("inner_of", [_forked, _in_a_body, lambda builder: _forked(_in_a_body(builder))])
def test_giving_up_a_capture_leaves_the_stream_usable(device, stream, inner_of, broken, ending):
    x = pinned(0)
    builders = [stream.create_graph_builder().begin_building()]
    core.launch(stream, one(), kernels().add, x, 10)
    builders.append(inner_of(builders[0]))
    if broken:
        with cuda_error("STREAM_CAPTURE_UNSUPPORTED"):
            {"outer": stream, "inner": builders[1].stream}[broken].sync()
    if ending.startswith("close"):
        [builder.close() for builder in builders[:: 1 if ending == "close" else -1]]
    elif ending == "drop":
        builders.clear()
    else:
        (thread := threading.Thread(target=builders.clear)).start()
        thread.join()
    if broken:
        gc.collect(0)  # the exception's frames
    core.launch(stream, one(), kernels().add, x, 1)
    device.sync()
    assert ints(x)[0] == 1


def test_a_node_is_not_destroyed_under_its_bodys_capture(builder):
    outer = _in_a_body(builder.begin_building())
    inner = _in_a_body(outer)
    outer.end_building()
    (node,) = builder.end_building().graph_definition.nodes()
    with pytest.raises(RuntimeError, match="still building"):
        node.destroy()
    inner.end_building()
    node.destroy()
    assert not node.is_valid


def test_a_failed_body_ends_the_whole_capture(builder):
    body = _in_a_body(builder.begin_building())
    with cuda_error("STREAM_CAPTURE_UNSUPPORTED"):
        body.stream.sync()
    with cuda_error("STREAM_CAPTURE_INVALIDATED"):
        body.end_building()
    for step in (builder.end_building, builder.complete):
        with pytest.raises(RuntimeError, match="invalidated"):
            step()


def test_a_graph_and_its_body_that_fail_together_do_not_crash():
    done = run_python("""
from cuwire import core
(device := core.Device(0)).set_current()
builder = (stream := device.create_stream()).create_graph_builder().begin_building()
body = builder.if_then(builder.create_condition(1)).begin_building()
try:
    device.sync()
except core.CUDAError:
    del builder, body
core.host_launch(stream, lambda: print("usable"))
stream.sync()
""")
    assert (done.returncode, done.stdout) == (0, "usable\n")
    assert "can't end both" in done.stderr


def test_a_forbidden_call_in_a_strict_body_leaves_the_device_usable(builder, device):
    body = builder.begin_building("global").if_then(builder.create_condition(1)).begin_building("global")
    with cuda_error("STREAM_CAPTURE_UNSUPPORTED"):
        cu.cuMemAlloc(4)
    body.close()
    device.sync()
    assert not builder.is_building


def test_first_uses_do_not_spoil_a_capture():
    done = run_python("""
import cuwire
from cuwire import core
module = cuwire.compile("__global__ void add(int* x) { *x += 7; }")
(device := core.Device(0)).set_current()
out = core.LegacyPinnedMemoryResource().allocate(4)
builder = device.create_graph_builder().begin_building("global")
x = cuwire.zeros(1, "int32", stream=builder)
module.add[1, 1, builder](x)
out.copy_from(x._buffer, stream=builder)
del x
builder.end_building().complete().launch(device.default_stream)
device.sync()
import ctypes
print(ctypes.c_int.from_address(out.handle).value)
""")
    assert (done.returncode, done.stdout, done.stderr) == (0, "7\n", "")
