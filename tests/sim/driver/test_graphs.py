"""Graphs do what they were told, every time."""

import ctypes

import pytest

from cuwire import sim
from cuwire.bindings.checked import driver as cu
from support.kernels import download, kernels, launch

TYPES = cu.CUgraphNodeType


def kernel(name, address, value, cls=cu.CUDA_KERNEL_NODE_PARAMS):
    params = cls(func=cu.cuKernelGetFunction(getattr(kernels(), name).handle), gridDimX=1, gridDimY=1, gridDimZ=1)
    params.blockDimX = params.blockDimY = params.blockDimZ = 1
    params.kernelParams = (int(address), value), (ctypes.c_void_p, ctypes.c_int)
    return params


def run(executable, times=1):
    for _ in range(times):
        cu.cuGraphLaunch(executable, 0)
    cu.cuStreamSynchronize(0)


def captured(stream, work):
    cu.cuStreamBeginCapture(stream, 0)
    work()
    return cu.cuStreamEndCapture(stream)


def test_a_capture_with_a_fork_runs_only_when_launched(cells, new_stream):
    main, side, event, seen = new_stream(), new_stream(), cu.cuEventCreate(2), []

    def work():
        launch("append", main, cells.at(0), 1)
        cu.cuEventRecord(event, main), cu.cuStreamWaitEvent(side, event, 0)
        launch("append", side, cells.at(0), 2)
        launch("add", main, cells.at(1), 1)
        cu.cuEventRecord(event, side), cu.cuStreamWaitEvent(main, event, 0)
        cu.cuLaunchHostFunc(main, lambda _: seen.append((cells[0], cells[1])), None)

    graph = captured(main, work)
    cu.cuCtxSynchronize()
    assert (cells[0], cu.cuGraphGetNodes(graph)[1], cu.cuGraphGetEdges(graph)[3]) == (0, 4, 4)
    run(cu.cuGraphInstantiate(graph, 0), times=2)
    assert seen == [(12, 1), (1212, 2)]


def test_edges_decide_the_order_and_an_executable_is_a_snapshot(cells):
    graph = cu.cuGraphCreate(0)
    one, two, three = (cu.cuGraphAddKernelNode(graph, None, 0, kernel("append", cells.at(0), n)) for n in (1, 2, 3))
    cu.cuGraphAddDependencies(graph, [three, one], [one, two], None, 2)
    assert cu.cuGraphGetRootNodes(graph, 1) == ([three], 1)
    assert (cu.cuGraphNodeGetDependencies(one, 1)[0], cu.cuGraphNodeGetDependentNodes(one, 1)[0]) == ([three], [two])
    before = cu.cuGraphInstantiate(graph, 0)
    cu.cuGraphDestroyNode(two)
    cu.cuGraphKernelNodeSetParams(one, kernel("append", cells.at(0), 7))
    run(before), run(cu.cuGraphInstantiate(graph, 0))
    assert cells[0] == 31237


def test_an_executable_is_changed_for_later_launches_only(cells):
    graph = cu.cuGraphCreate(0)
    node = cu.cuGraphAddKernelNode(graph, None, 0, kernel("append", cells.at(0), 1))
    executable, clone = cu.cuGraphInstantiate(graph, 0), cu.cuGraphClone(graph)
    cu.cuGraphKernelNodeSetParams(cu.cuGraphNodeFindInClone(node, clone), kernel("append", cells.at(0), 3))
    cu.cuGraphLaunch(executable, 0)
    cu.cuGraphExecKernelNodeSetParams(executable, node, kernel("append", cells.at(0), 2))
    cu.cuGraphLaunch(executable, 0)
    cu.cuGraphNodeSetEnabled(executable, node, 0)
    cu.cuGraphLaunch(executable, 0)
    cu.cuGraphNodeSetEnabled(executable, node, 1)
    cu.cuGraphExecUpdate(executable, clone)
    run(executable)
    assert cells[0] == 123


def test_fills_copies_and_a_child(cells, device):
    memory, child, graph, context = cu.cuMemAlloc(8), cu.cuGraphCreate(0), cu.cuGraphCreate(0), device.context.handle
    cu.cuGraphAddKernelNode(child, None, 0, kernel("add", memory, 1))
    values = cu.CUDA_MEMSET_NODE_PARAMS(dst=memory, value=5, elementSize=4, width=2, height=1)
    fill = cu.cuGraphAddMemsetNode(graph, None, 0, values, context)
    nested = cu.cuGraphAddChildGraphNode(graph, [fill], 1, child)
    cu.cuGraphDestroy(child)
    down = cu.CUDA_MEMCPY3D(srcMemoryType=2, srcDevice=memory, dstMemoryType=1, dstHost=cells.address)
    down.WidthInBytes, down.Height, down.Depth = 8, 1, 1
    copy = cu.cuGraphAddMemcpyNode(graph, [nested], 1, down, context)
    run(cu.cuGraphInstantiate(graph, 0))
    assert (cells[0], cells[1]) == (6, 5)
    assert (cu.cuGraphMemsetNodeGetParams(fill).value, cu.cuGraphMemcpyNodeGetParams(copy).srcDevice) == (5, memory)
    assert cu.cuGraphGetNodes(cu.cuGraphChildGraphNodeGetGraph(nested))[1] == 1
    cu.cuMemFree(memory)


def test_captured_nodes_show_their_parameters(cells, new_stream):
    stream, memory = new_stream(), cu.cuMemAlloc(8)
    graph = captured(stream, lambda: launch("put", stream, cells.at(0), 42))
    params = cu.cuGraphKernelNodeGetParams(cu.cuGraphGetNodes(graph, 1)[0][0])
    assert (cu.cuFuncGetName(params.func), params.gridDimX) == (b"put", 1)
    assert ctypes.POINTER(ctypes.c_int).from_address(params.kernelParams + 8)[0] == 42
    graph = captured(stream, lambda: cu.cuMemcpyAsync(memory, cells.address, 8, stream))
    params = cu.cuGraphMemcpyNodeGetParams(cu.cuGraphGetNodes(graph, 1)[0][0])
    assert (params.dstDevice, params.WidthInBytes, params.Height) == (memory, 8, 1)
    cu.cuMemFree(memory)


def test_nodes_of_any_type_and_a_graphs_memory(cells):
    graph, allocation = cu.cuGraphCreate(0), cu.CUgraphNodeParams(type=TYPES.CU_GRAPH_NODE_TYPE_MEM_ALLOC)
    allocation.alloc.poolProps, allocation.alloc.bytesize = cu.CUmemPoolProps(allocType=1), 4
    allocation.alloc.poolProps.location.type = 1
    first = cu.cuGraphAddNode(graph, None, None, 0, allocation)
    address = cu.cuGraphMemAllocNodeGetParams(first).dptr
    put = kernel("put", address, 8, cu.CUDA_KERNEL_NODE_PARAMS_v3)
    cu.cuGraphAddNode(graph, [first], None, 1, cu.CUgraphNodeParams(type=TYPES.CU_GRAPH_NODE_TYPE_KERNEL, kernel=put))
    run(cu.cuGraphInstantiate(graph, 0))
    assert (address, download(address)) == (allocation.alloc.dptr, [8])
    cu.cuMemFree(address)


def test_event_nodes_order_a_graph_with_streams(cells, new_stream):
    before, during, after = new_stream(), new_stream(), new_stream()
    graph, ready, done = cu.cuGraphCreate(0), cu.cuEventCreate(2), cu.cuEventCreate(2)
    wait = cu.cuGraphAddEventWaitNode(graph, None, 0, ready)
    work = cu.cuGraphAddKernelNode(graph, [wait], 1, kernel("append", cells.at(0), 2))
    record = cu.cuGraphAddEventRecordNode(graph, [work], 1, done)
    assert (cu.cuGraphEventWaitNodeGetEvent(wait), cu.cuGraphEventRecordNodeGetEvent(record)) == (ready, done)
    executable = cu.cuGraphInstantiate(graph, 0)
    launch("append", before, cells.at(0), 1)
    cu.cuEventRecord(ready, before)
    cu.cuGraphLaunch(executable, during)
    cu.cuStreamWaitEvent(after, done, 0)
    launch("append", after, cells.at(0), 3)
    cu.cuStreamSynchronize(after)
    assert cells[0] == 123


@pytest.mark.simulator("a GPU reports no findings")
def test_a_graphs_memory_is_fresh_at_each_launch_and_gone_after_it(cells, new_stream):
    stream, made = new_stream(), []

    def work():
        made.append(cu.cuMemAllocAsync(4, stream))
        launch("put", stream, made[0], 1)
        launch("add", stream, made[0], 1)
        cu.cuMemFreeAsync(made[0], stream)

    graph = captured(stream, work)
    executable = cu.cuGraphInstantiate(graph, 0)
    run(executable, times=2)
    launch("put", 0, made[0], 1)
    with pytest.raises(sim.UseAfterFreeError):
        cu.cuCtxSynchronize()
    cu.cuGraphNodeSetEnabled(executable, cu.cuGraphGetNodes(graph, 4)[0][1], 0)
    with pytest.raises(sim.UninitializedError):
        run(executable)
