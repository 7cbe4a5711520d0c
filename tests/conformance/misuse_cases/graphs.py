"""Building, instantiating, updating and launching graphs."""

from conformance.misuse_cases.world import FREE, GLOBAL, SIZE, Alone, location, value
from cuwire.bindings import driver as cu


def link(w, source, target):
    return cu.cuGraphAddDependencies(w.graph, [source], [target], None, 1)


def kernel_params(w, **changes):
    shape = dict.fromkeys(("gridDimX", "gridDimY", "gridDimZ", "blockDimX", "blockDimY", "blockDimZ"), 1)
    return cu.CUDA_KERNEL_NODE_PARAMS(**{"func": w.nothing, **shape, **changes})


def add_kernel(w, graph=None, **changes):
    return cu.cuGraphAddKernelNode(graph or w.graph, None, 0, kernel_params(w, **changes))


def add_fill(w, graph=None, **changes):
    params = cu.CUDA_MEMSET_NODE_PARAMS(**{"dst": w.memory, "elementSize": 4, "width": 4, "height": 1, **changes})
    return cu.cuGraphAddMemsetNode(graph or w.graph, None, 0, params, w.context)


def add_allocation(w, size=16):
    params = cu.CUDA_MEM_ALLOC_NODE_PARAMS(poolProps=cu.CUmemPoolProps(allocType=1, location=location()), bytesize=size)
    return *cu.cuGraphAddMemAllocNode(w.graph, None, 0, params), params.dptr


def updated(build, rebuild):
    def case(w):
        build(w, w.graph)
        rebuild(w, w.graph2)
        return value(cu.cuGraphExecUpdate(w.executable, w.graph2), lambda info: info.result)

    return case


def relaunch(flags):
    def case(w):
        address = add_allocation(w)[2]
        executable = cu.cuGraphInstantiate(w.graph, flags)[1]
        steps = [cu.cuGraphLaunch(executable, w.stream), cu.cuGraphLaunch(executable, w.stream)]
        steps += [cu.cuMemFreeAsync(address, w.stream), cu.cuGraphLaunch(executable, w.stream)]
        return [*steps, cu.cuStreamSynchronize(w.stream), cu.cuMemFree(address)]

    return case


def free_node_twice(w):
    _, node, address = add_allocation(w)
    return [cu.cuGraphAddMemFreeNode(w.graph, [node], 1, address) for _ in range(2)]


def with_allocation(w):
    node = add_allocation(w)[1]
    return {
        "clone": cu.cuGraphClone(w.graph),
        "nest": cu.cuGraphAddChildGraphNode(w.graph2, None, 0, w.graph),
        "destroy the node": cu.cuGraphDestroyNode(node),
        "instantiate twice": [cu.cuGraphInstantiate(w.graph, 0), cu.cuGraphInstantiate(w.graph, 0)],
    }


def being_captured(w):
    cu.cuStreamBeginCapture(w.stream, GLOBAL)
    graph = cu.cuStreamGetCaptureInfo(w.stream)[3]
    return [cu.cuGraphAddEmptyNode(graph, None, 0), cu.cuGraphInstantiate(graph, 0), cu.cuGraphDestroy(graph)]


def enabling(w):
    node, empty = add_kernel(w)[1], w.node
    steps = [cu.cuGraphNodeSetEnabled(w.executable, node, 0), value(cu.cuGraphNodeGetEnabled(w.executable, node))]
    return [*steps, cu.cuGraphNodeSetEnabled(w.executable, empty, 0)]


CASES = {
    "bad flags": lambda w: [cu.cuGraphCreate(1), cu.cuGraphInstantiate(w.graph, 1 << 20)],
    "upload without a stream": lambda w: cu.cuGraphInstantiate(w.graph, 2),
    "null graph": lambda w: [cu.cuGraphDestroy(0), cu.cuGraphInstantiate(0, 0), cu.cuGraphAddEmptyNode(0, None, 0)],
    "null executable": lambda w: [cu.cuGraphLaunch(0, 0), cu.cuGraphExecDestroy(0)],
    "null node": lambda w: [
        cu.cuGraphNodeGetType(0),
        cu.cuGraphDestroyNode(0),
        cu.cuGraphAddEmptyNode(w.graph, [0], 1),
    ],
    "launch an empty graph": lambda w: cu.cuGraphLaunch(w.executable, 0),
    "launch after destroying the graph": lambda w: [
        add_kernel(w),
        w.executable != 0,
        cu.cuGraphDestroy(w.graph),
        cu.cuGraphLaunch(w.executable, 0),
    ],
    "depend on another graph": lambda w: cu.cuGraphAddEmptyNode(w.graph2, [w.node], 1),
    "depend on a node twice": lambda w: cu.cuGraphAddEmptyNode(w.graph, [w.node, w.node], 2),
    "edge to itself": lambda w: link(w, w.node, w.node),
    "the same edge twice": lambda w: [link(w, w.node, w.node2), link(w, w.node, w.node2)],
    "remove a missing edge": lambda w: cu.cuGraphRemoveDependencies(w.graph, [w.node], [w.node2], None, 1),
    "cycle": lambda w: [link(w, w.node, w.node2), link(w, w.node2, w.node), cu.cuGraphInstantiate(w.graph, 0)],
    "room for more nodes": lambda w: [
        w.node != 0,
        value(cu.cuGraphGetNodes(w.graph, 3), lambda nodes, count: [[int(node) != 0 for node in nodes], count]),
    ],
    "room for fewer nodes": lambda w: [
        w.node != w.node2,
        value(cu.cuGraphGetNodes(w.graph, 1), lambda _, count: count),
    ],
    "parameters of the wrong type": lambda w: [
        cu.cuGraphKernelNodeGetParams(w.node),
        cu.cuGraphKernelNodeSetParams(w.node, kernel_params(w)),
        cu.cuGraphMemsetNodeGetParams(w.node),
        cu.cuGraphChildGraphNodeGetGraph(w.node),
    ],
    "kernel node without a function": lambda w: add_kernel(w, func=0),
    "kernel node of a library": lambda w: [add_kernel(w, func=0, kern=w.kernel), add_kernel(w, func=w.kernel)],
    "kernel node with a bad shape": lambda w: [add_kernel(w, blockDimX=2000), add_kernel(w, gridDimX=0)],
    "kernel node without arguments": lambda w: add_kernel(w, func=w.function("store")),
    "fill node with odd elements": lambda w: add_fill(w, elementSize=3),
    "fill node of nothing": lambda w: [add_fill(w, width=0), add_fill(w, height=0)],
    "fill node past the end": lambda w: add_fill(w, width=SIZE),
    "copy node of nothing": lambda w: cu.cuGraphAddMemcpyNode(w.graph, None, 0, cu.CUDA_MEMCPY3D(), w.context),
    "host node": lambda w: [
        cu.cuGraphAddHostNode(w.graph, None, 0, cu.CUDA_HOST_NODE_PARAMS(fn=function)) for function in (FREE, 0)
    ],
    "event node of null": lambda w: [
        cu.cuGraphAddEventRecordNode(w.graph, None, 0, 0),
        cu.cuGraphAddEventWaitNode(w.graph, None, 0, 0),
    ],
    "flags of an executable": lambda w: value(cu.cuGraphExecGetFlags(cu.cuGraphInstantiate(w.graph, 9)[1])),
    "upload during a capture": lambda w: [
        w.make("executable"),
        cu.cuStreamBeginCapture(w.stream, GLOBAL),
        cu.cuGraphUpload(w.executable, w.stream),
        cu.cuStreamEndCapture(w.stream),
    ],
    "destroy a child graph": Alone(
        lambda w: cu.cuGraphDestroy(
            cu.cuGraphChildGraphNodeGetGraph(cu.cuGraphAddChildGraphNode(w.graph, None, 0, w.graph2)[1])[1]
        )
    ),
    "find in what is not a clone": lambda w: cu.cuGraphNodeFindInClone(w.node, w.graph2),
    "update with new parameters": updated(add_kernel, lambda w, graph: add_kernel(w, graph, gridDimX=2)),
    "update with another function": updated(add_kernel, lambda w, g: add_kernel(w, g, func=w.function("bounded"))),
    "update with another type": updated(add_kernel, add_fill),
    "update with fewer nodes": updated(add_kernel, lambda w, graph: None),
    "set a node that came later": lambda w: cu.cuGraphExecKernelNodeSetParams(
        w.executable, add_kernel(w)[1], kernel_params(w)
    ),
    "enable nodes": enabling,
    "allocate nothing": lambda w: add_allocation(w, 0),
    "launch again without freeing": relaunch(0),
    "launch again with automatic freeing": relaunch(1),
    "free node twice": free_node_twice,
    "free node for other memory": lambda w: cu.cuGraphAddMemFreeNode(w.graph, None, 0, w.memory),
    "what a graph with an allocation can't do": with_allocation,
    "a graph that is being captured": Alone(being_captured),
}
