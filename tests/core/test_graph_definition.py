"""Building graphs node by node."""

import copy
import weakref

import numpy as np
import pytest

import cuwire
from support.api import core
from support.graphs import HOST_FUNCTION, ints, kernels, one, pinned, run

both = pytest.mark.both


@pytest.fixture
def definition(device):
    return core.graph.GraphDefinition()


@both
def test_nodes_and_edges(definition):
    first, second = definition.empty(), definition.empty()
    last = first.join(second)
    other = definition.join(first, last)
    assert definition.nodes() == {first, second, last, other}
    assert definition.edges() == {(first, last), (second, last), (first, other), (last, other)}
    assert next(iter(second.succ)) is last
    assert (last.pred, last.succ) == ({first, second}, {other})
    assert type(last) is core.graph.EmptyNode
    assert last.type.name == "CU_GRAPH_NODE_TYPE_EMPTY"
    assert last.graph == definition != core.graph.GraphDefinition()
    assert hash(last.graph) == hash(definition)
    assert repr(last) == f"<EmptyNode handle={int(last.handle):#x}>"
    assert repr(definition) == f"<GraphDefinition handle={int(definition.handle):#x}>"
    assert weakref.ref(last)() is last
    for each in (definition, last):
        with pytest.raises(TypeError):
            copy.copy(each)


@both
def test_ids(definition):
    nodes, executable = [definition.empty(), definition.empty()], definition.instantiate()
    ids = (lambda: definition.id, lambda: executable.id, lambda: nodes[0].local_id, lambda: nodes[0].tools_id)
    if cuwire.bindings.driver.cuDriverGetVersion()[1] < 13010:
        for read in ids:
            with pytest.raises(NotImplementedError, match=r"13\.1"):
                read()
        return
    assert [node.local_id for node in nodes] == [0, 1]
    assert nodes[0].tools_id != nodes[1].tools_id
    assert len({definition.id, executable.id, core.graph.GraphDefinition().id}) == 3


@both
def test_changing_edges_changes_the_order(definition, stream):
    x = pinned(0)
    a, b, c = (definition.launch(one(), kernels().append, x, digit) for digit in (1, 2, 3))

    def result():
        ints(x)[0] = 0
        run(definition.instantiate(), stream)
        return ints(x)[0]

    a.succ.add(b)
    a.succ.add(b)
    c.pred.update([a, b])
    assert (result(), len(c.pred), a in c.pred, 3 in c.pred) == (123, 2, True, False)
    c.pred.clear()
    a.succ.discard(b)
    a.succ.discard(b)
    a.pred = [b]
    b.pred.add(c)
    assert result() == 321
    with pytest.raises(KeyError):
        a.pred.remove(c)
    with pytest.raises(TypeError):
        a.pred.add(3)
    with pytest.raises(ValueError, match="same GraphDefinition"):
        a.pred.add(core.graph.GraphDefinition().empty())
    a.succ = [c]
    with pytest.raises(RuntimeError, match="structure"):
        definition.instantiate()


def test_a_bad_set_of_edges_changes_nothing(definition):
    first, other = definition.empty(), definition.empty()
    last = first.join()
    with pytest.raises(TypeError):
        last.pred = [other, 3]
    assert definition.edges() == {(first, last)}


def test_sets_of_nodes_stay_whole(definition):
    first, other = definition.empty(), definition.empty()
    last, known = first.join(), {first}
    last.pred |= {other}
    assert last.pred == {first, other}
    first.destroy()
    assert first in known


@both
def test_a_destroyed_node(definition):
    node = definition.memset(pinned(0), 1, 4)
    later = node.join()
    node.destroy()
    node.destroy()
    assert (node.is_valid, node.handle, node.type, node.width) == (False, None, None, 4)
    assert (definition.nodes(), len(later.pred), len(node.succ)) == ({later}, 0, 0)
    for use in (node.join, lambda: node.update(value=2), lambda: later.pred.add(node), lambda: node.local_id):
        with pytest.raises(RuntimeError, match="destroyed"):
            use()


@both
def test_kernel_nodes(definition, stream):
    x, config = pinned(0), core.LaunchConfig(grid=(2, 3), block=4, shmem_size=8)
    node = definition.launch(config, kernels().add, x, 1)
    assert (node.grid, node.block, node.shmem_size, node.config) == ((2, 3, 1), (4, 1, 1), 8, config)
    assert node.kernel == kernels().add
    first = definition.instantiate()
    results = []
    for changes in ({"config": one()}, {"args": (x, 5)}, {"kernel": kernels().append, "args": [x, 7]}, {}):
        node.update(**changes)
        run(definition.instantiate(), stream)
        results.append(ints(x)[0])
    run(first, stream)
    assert [*results, ints(x)[0]] == [1, 6, 67, 677, 701]
    with pytest.raises(ValueError, match="args"):
        node.update(kernel=kernels().add)
    with pytest.raises(TypeError):
        definition.launch(one(), "add")


@pytest.mark.usefixtures("no_pageable_access")
def test_kernel_nodes_are_checked_as_launches_are(definition, stream):
    x = cuwire.to_device(np.array([4], np.int32))
    for args, error, message in [
        ((x,), TypeError, "takes 2 arguments"),
        ((x, 1 << 40), OverflowError, "argument 2"),
        ((cuwire.zeros(1, "float32"), 1), TypeError, "int32"),
        ((np.zeros(1, np.int32), 1), TypeError, "ordinary host memory"),
    ]:
        with pytest.raises(error, match=message):
            definition.launch(one(), kernels().add, *args)
    with pytest.raises(core.CUDAError, match=r"add\(\).*1024"):
        definition.launch(core.LaunchConfig(grid=1, block=5000), kernels().add, x, 1)
    assert not definition.nodes()
    definition.launch(one(), kernels().scale, x, 2.5)
    run(definition.instantiate(), stream)
    assert x.to_numpy() == [10]


def test_a_kernel_node_opts_in_to_shared_memory(definition, stream):
    x = pinned(0)
    definition.launch(core.LaunchConfig(grid=1, block=1, shmem_size=80_000), kernels().through_shared, x, 19_999)
    run(definition.instantiate(), stream)
    assert ints(x)[0] == 19_999


@pytest.mark.parametrize(
    "extras",
    [
        {"is_cooperative": True},
        {"priority": -1},
        pytest.param({"cluster": 2, "cluster_scheduling_policy_preference": "SPREAD"}, marks=pytest.mark.hopper),
    ],
)
def test_kernel_nodes_have_attributes(definition, stream, extras):
    x, config, plain = pinned(0), core.LaunchConfig(grid=2, block=1, **extras), core.LaunchConfig(grid=3, block=1)
    node = definition.launch(config, kernels().add, x, 1)
    with pytest.raises(core.CUDAError):
        node.update(config=core.LaunchConfig(grid=1 << 20, block=1024, is_cooperative=True))
    node.update(args=(x, 10))
    assert node.config == config
    graph = definition.instantiate({"use_node_priority": True})
    graph[node].update(config=config, kernel=kernels().add, args=(x, 100))
    run(graph, stream)
    node.update(config=plain)
    assert node.config == plain
    run(definition.instantiate(), stream)
    assert ints(x)[0] == 200 * extras.get("cluster", 1) + 30


@both
def test_fills(definition, stream):
    x = pinned(0, 0, 0, 0)
    node = definition.memset(x, np.int32(7), 1, 2, 8)
    facts = node.dptr, node.value, node.element_size, node.width, node.height, node.pitch
    assert facts == (int(x.handle), 7, 4, 1, 2, 8)
    run(definition.instantiate(), stream)
    node.update(dst=int(x.handle) + 4, value=1, dst_owner=x)
    run(definition.instantiate(), stream)
    assert (list(ints(x)), node.element_size) == ([7, 1, 7, 1], 1)
    for error, call in [
        (OverflowError, lambda: definition.memset(x, 256, 1)),
        (OverflowError, lambda: definition.memset(x, 1, -1)),
        (ValueError, lambda: definition.memset(x, b"abc", 1)),
        (ValueError, lambda: definition.memset(x, 1, 1, dst_owner=x)),
        (ValueError, lambda: node.update(dst_owner=x)),
        (TypeError, lambda: definition.memset("x", 1, 1)),
    ]:
        with pytest.raises(error):
            call()
    x.close()
    with pytest.raises(RuntimeError, match="closed"):
        definition.memset(x, 1, 1)


@both
def test_copies(definition, device, stream):
    source, middle, target = pinned(1, 2), device.allocate(8, stream=stream), pinned(0, 0)
    stream.sync()
    first = definition.memcpy(middle, source, 8)
    last = first.memcpy(int(target.handle), middle, 4, dst_owner=target)
    assert (first.dst, first.src, first.size) == (int(middle.handle), int(source.handle), 8)
    run(definition.instantiate(), stream)
    assert list(ints(target)) == [1, 0]
    first.update(src=pinned(3, 4))
    last.update(size=8)
    run(definition.instantiate(), stream)
    assert list(ints(target)) == [3, 4]


def test_copies_take_arrays_and_check_sizes(definition, stream):
    x, host = cuwire.to_device(np.arange(4, dtype=np.int32)), np.zeros(2, np.int32)
    node = definition.memcpy(host.ctypes.data, x[2:], 8, dst_owner=host)
    for call in (lambda: node.update(src=x[3:]), lambda: definition.memset(x, b"ab", 2, 2, 14)):
        with pytest.raises(ValueError, match="would use"):
            call()
    run(definition.instantiate(), stream)
    assert list(host) == [2, 3]


@both
@pytest.mark.parametrize("memory_type", ["device", "managed"])
def test_allocations(definition, device, stream, memory_type):
    out = pinned(0)
    node = definition.allocate(64, device=device, memory_type=memory_type, peer_access=[0])
    assert (node.bytesize, node.device_id, node.memory_type, node.peer_access) == (64, 0, memory_type, (0,))
    free = node.memset(node.dptr, np.int32(5), 16).memcpy(out, node.dptr, 4).deallocate(node.dptr)
    assert free.dptr == node.dptr
    graph = definition.instantiate()
    run(graph, stream)
    run(graph, stream)
    assert ints(out)[0] == 5
    with pytest.raises(ValueError, match="GraphMemoryType"):
        definition.allocate(8, memory_type="disk")


@pytest.mark.two_devices
def test_memory_out_of_reach(definition):
    with pytest.raises(ValueError, match="on device 1"):
        definition.launch(one(), kernels().add, cuwire.zeros(1, "int32", device=1), 1)


@both
def test_child_graphs(definition, stream):
    x, child = pinned(0), core.graph.GraphDefinition()
    child.launch(one(), kernels().append, x, 1)
    node = definition.embed(child)
    copied = node.child_graph
    assert copied == node.child_graph != child
    (inner,) = copied.nodes()
    inner.update(args=(x, 2))
    run(definition.instantiate(), stream)
    node.update(child)
    run(definition.instantiate(), stream)
    assert (ints(x)[0], copied.is_valid, inner.is_valid, node.child_graph.is_valid) == (21, False, False, True)
    with pytest.raises(RuntimeError, match="no longer valid"):
        copied.nodes()


def test_a_graph_is_not_embedded_in_itself(definition):
    node = definition.embed(core.graph.GraphDefinition())
    for call in (
        lambda: definition.embed(definition),
        lambda: node.child_graph.embed(definition),
        lambda: node.update(definition),
        lambda: node.update(node.child_graph),
    ):
        with pytest.raises(ValueError, match=r"itself|its own"):
            call()


@both
def test_events(definition, device, stream):
    x, first, second = pinned(0), device.create_event(), device.create_event()
    record = definition.launch(one(), kernels().add, x, 1).record(first)
    wait = record.wait(first)
    assert record.event == wait.event == first
    record.update(second)
    wait.update(second)
    assert record.event == wait.event == second
    (graph := definition.instantiate()).launch(stream)
    second.sync()
    assert ints(x)[0] == 1
    second.close()
    run(graph, stream)
    assert record.event.is_done
    with pytest.raises(RuntimeError, match="closed"):
        definition.record(second)


@both
def test_callbacks(definition, stream):
    seen = []
    node = definition.callback(function := lambda: seen.append("python"))
    assert node.callback is function
    first = definition.instantiate()
    node.update(HOST_FUNCTION(seen.append), user_data=4)
    assert node.callback is None
    run(definition.instantiate(), stream)
    run(first, stream)
    assert seen == [4, "python"]


@both
def test_conditional_nodes(definition, stream):
    x, left, graph = pinned(0), pinned(2), core.graph
    conditions = [definition.create_condition(default) for default in (1, 0, 1, 2)]
    one_way = definition.if_then(conditions[0])
    two_way = one_way.if_else(conditions[1])
    loop = two_way.while_loop(conditions[2])
    switch = loop.switch(conditions[3], 3)
    nodes = one_way, two_way, loop, switch
    assert [type(node) for node in nodes] == [graph.IfNode, graph.IfElseNode, graph.WhileNode, graph.SwitchNode]
    assert [node.cond_type for node in nodes] == ["if", "if", "while", "switch"]
    assert [node.condition for node in nodes] == conditions
    assert len({*conditions, one_way.condition}) == len({condition.handle for condition in conditions}) == 4
    assert two_way.branches == (two_way.then, two_way.else_)
    for digit, body in enumerate([one_way.then, two_way.then, two_way.else_, loop.body, *switch.branches], 1):
        body.launch(one(), kernels().append, x, digit)
    loop.body.launch(one(), kernels().count_down, conditions[2], left)
    run(definition.instantiate(), stream)
    assert ints(x)[0] == 13447
    one_way.destroy()
    assert not one_way.then.is_valid


def test_a_condition_is_for_its_own_graph(definition):
    other = core.graph.GraphDefinition()
    foreign, own = other.create_condition(), definition.create_condition()
    assert foreign != own
    with pytest.raises(ValueError, match="another graph"):
        definition.if_then(foreign)


def test_dot_files(definition, tmp_path):
    definition.launch(one(), kernels().nothing).join()
    everything = dict.fromkeys(vars(core.graph.GraphDebugPrintOptions()), True)
    definition.debug_dot_print(tmp_path / "g.dot", everything)
    text = (tmp_path / "g.dot").read_text()
    assert ("digraph" in text, "nothing" in text, text.count('" -> "')) == (True, True, 1)
    with pytest.raises(core.CUDAError, match="OPERATING_SYSTEM"):
        definition.debug_dot_print(tmp_path / "missing" / "g.dot")


def test_each_dot_option_sets_its_own_flag(definition, monkeypatch):
    cu, seen = cuwire.bindings.checked.driver, []
    monkeypatch.setattr(cu, "cuGraphDebugDotPrint", lambda graph, path, flags: seen.append(flags))
    for name in vars(core.graph.GraphDebugPrintOptions()):
        definition.debug_dot_print("unwritten.dot", {name: True})
    assert seen == [1 << bit for bit in range(16)]
