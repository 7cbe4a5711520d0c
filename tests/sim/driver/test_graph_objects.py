"""User objects, conditional nodes and nodes' attributes, as a GPU's driver has them."""

import ctypes
import time

import pytest

from cuwire import sim
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support.graphs import comes_true, kernels, one, pinned

pytestmark = pytest.mark.usefixtures("device")
Status = driver.CUresult
IF, WHILE, SWITCH = range(3)


def with_kernel(graph=None):
    graph, shape = (
        graph or cu.cuGraphCreate(0),
        {name + "Dim" + axis: 1 for name in ("grid", "block") for axis in "XYZ"},
    )
    params = cu.CUDA_KERNEL_NODE_PARAMS(kern=kernels().nothing.handle, **shape)
    return graph, cu.cuGraphAddKernelNode(graph, None, 0, params)


def holding(name, gone, graph=None):
    graph = graph or with_kernel()[0]
    cu.cuGraphRetainUserObject(graph, cu.cuUserObjectCreate(1, lambda _: gone.append(name), 1, 1), 1, 1)
    return graph


def stays(gone, expected):
    time.sleep(0.02)
    return gone == expected


def add_conditional(graph, kind=IF, size=1, handle=None):
    params, context = cu.CUgraphNodeParams(type=cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL), cu.cuCtxGetCurrent()
    params.conditional.handle = handle or cu.cuGraphConditionalHandleCreate(graph, context, 0, 1)
    params.conditional.type, params.conditional.size, params.conditional.ctx = kind, size, context
    status, node = driver.cuGraphAddNode(graph, None, None, 0, params)
    return status, node, None if status else params.conditional.phGraph_out[0]


def instantiated(graph):
    params = cu.CUDA_GRAPH_INSTANTIATE_PARAMS()
    return driver.cuGraphInstantiateWithParams(graph, params)[0], params.result_out.name.rpartition("INSTANTIATE_")[2]


def test_a_user_object_outlasts_clones_parents_executables_and_launches(new_stream, hold):
    gone, stream, parent = [], new_stream(), cu.cuGraphCreate(0)
    clone = cu.cuGraphClone(graph := holding("it", gone))
    cu.cuGraphAddChildGraphNode(parent, None, 0, clone)
    executable, let_go = cu.cuGraphInstantiate(parent, 0), hold(stream)
    cu.cuGraphLaunch(executable, stream)
    for each in (graph, clone, parent):
        cu.cuGraphDestroy(each)
    cu.cuGraphExecDestroy(executable)
    assert stays(gone, [])
    let_go()
    cu.cuStreamSynchronize(stream)
    assert comes_true(lambda: gone == ["it"])


def test_an_update_swaps_an_executables_user_objects():
    gone = []
    old, new = holding("old", gone), holding("new", gone)
    cu.cuGraphExecUpdate(executable := cu.cuGraphInstantiate(old, 0), new)
    cu.cuGraphDestroy(old), cu.cuGraphDestroy(new)
    assert comes_true(lambda: gone) and stays(gone, ["old"])
    cu.cuGraphExecDestroy(executable)
    assert comes_true(lambda: gone == ["old", "new"])


def test_references_are_counted():
    gone, graph = [], cu.cuGraphCreate(0)
    user_object = cu.cuUserObjectCreate(5, gone.append, 1, 1)
    cu.cuUserObjectRetain(user_object, 2)
    cu.cuGraphRetainUserObject(graph, user_object, 1, 0)
    cu.cuUserObjectRelease(user_object, 3)
    assert stays(gone, [])
    assert driver.cuGraphReleaseUserObject(graph, user_object, 0) == (Status.CUDA_ERROR_INVALID_VALUE,)
    cu.cuGraphReleaseUserObject(graph, user_object, 1)
    assert comes_true(lambda: gone == [5])


def test_a_failed_capture_destroys_its_graph(new_stream):
    gone, stream = [], new_stream()
    cu.cuStreamBeginCaptureToGraph(stream, holding("it", gone), None, None, 0, 2)
    driver.cuStreamSynchronize(stream)
    assert driver.cuStreamEndCapture(stream)[0] == Status.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
    assert comes_true(lambda: gone == ["it"])


def test_what_conditional_nodes_refuse():
    graph, other = cu.cuGraphCreate(0), cu.cuGraphCreate(0)
    handle = cu.cuGraphConditionalHandleCreate(graph, cu.cuCtxGetCurrent(), 0, 0)
    assert instantiated(graph) == (Status.CUDA_ERROR_INVALID_VALUE, "CONDITIONAL_HANDLE_UNUSED")
    for where, kind, size in ((graph, IF, 3), (graph, WHILE, 2), (graph, SWITCH, 0), (other, IF, 1)):
        assert add_conditional(where, kind, size, handle)[0] == Status.CUDA_ERROR_INVALID_VALUE
    body = add_conditional(graph, handle=handle)[2]
    assert add_conditional(graph, handle=handle)[0] == Status.CUDA_ERROR_INVALID_VALUE
    assert driver.cuGraphClone(graph)[0] == instantiated(body)[0] == Status.CUDA_ERROR_NOT_SUPPORTED
    cu.cuGraphAddEventRecordNode(body, None, 0, cu.cuEventCreate(2))
    assert instantiated(graph) == (Status.CUDA_ERROR_INVALID_VALUE, "NODE_OPERATION_NOT_SUPPORTED")


def test_attributes_outlast_new_parameters_and_can_be_copied():
    (_, node), (_, other), priority = with_kernel(), with_kernel(), cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PRIORITY
    cu.cuGraphKernelNodeSetAttribute(node, priority, cu.CUkernelNodeAttrValue(priority=-1))
    cu.cuGraphKernelNodeSetParams(node, cu.cuGraphKernelNodeGetParams(node))
    assert cu.cuGraphKernelNodeGetAttribute(node, priority).priority == -1
    (_, first), (_, second) = with_kernel(graph := cu.cuGraphCreate(0)), with_kernel(graph)
    cu.cuGraphKernelNodeSetAttribute(first, priority, cu.CUkernelNodeAttrValue(priority=-1))
    cu.cuGraphKernelNodeCopyAttributes(second, first)
    assert [cu.cuGraphKernelNodeGetAttribute(each, priority).priority for each in (second, other)] == [-1, 0]


@pytest.mark.simulator("it needs a driver for CUDA 13.2")
def test_any_nodes_parameters_can_be_read():
    graph, node = with_kernel()
    _, conditional, body = add_conditional(graph, WHILE)
    assert cu.cuGraphNodeGetParams(node).kernel.kern == kernels().nothing.handle
    params = cu.cuGraphNodeGetParams(conditional).conditional
    assert (params.type, list(params.phGraph_out)) == (WHILE, [body])


@pytest.mark.simulator("it needs a driver for CUDA 13.2")
def test_an_array_in_the_union_is_not_the_drivers_own():
    graph, _ = with_kernel()
    _, conditional, body = add_conditional(graph, WHILE)
    first, second = (cu.cuGraphNodeGetParams(conditional).conditional for _ in range(2))
    arrays = [ctypes.c_void_p.from_address(each.getPtr() + 16).value for each in (first, second)]
    assert arrays[0] != arrays[1]
    cu.cuGraphDestroy(graph)
    assert list(first.phGraph_out) == [body]


@pytest.mark.simulator("a GPU would loop for ever")
def test_a_finding_ends_a_loop(stream):
    from cuwire.core.graph import GraphDefinition

    definition = GraphDefinition()
    condition = definition.create_condition(1)
    definition.while_loop(condition).body.launch(one(), kernels().count_down, condition, pinned(0).handle + 4)
    definition.instantiate().launch(stream)
    with pytest.raises(sim.OutOfBoundsError):
        stream.sync()
