"""The runtime API's everyday calls, used well and badly."""

import ctypes
import itertools

from conformance.misuse_cases.world import FREE, SIZE, Alone, on_thread, value
from cuwire.bindings import driver as cu
from cuwire.bindings import runtime as rt
from cuwire.bindings.checked import runtime as checked

H2H, H2D, D2H, D2D, DEFAULT = range(5)


def word(w, address):
    return [rt.cudaDeviceSynchronize(), w.read(address)]


def errors():
    return [rt.cudaPeekAtLastError(), rt.cudaGetLastError(), rt.cudaGetLastError()]


def active():
    return value(cu.cuDevicePrimaryCtxGetState(0), lambda _, is_active: is_active)


def first_call(call):
    """Whether it starts the primary context, and makes it current."""
    return Alone(lambda w: [call(), active(), value(cu.cuCtxGetCurrent(), lambda context: bool(int(context)))], False)


def properties(w):
    made = checked.cudaGetDeviceProperties(0)
    names = "major minor warpSize maxThreadsPerBlock maxThreadsDim maxGridSize sharedMemPerBlock sharedMemPerBlockOptin"
    names += " sharedMemPerMultiprocessor regsPerBlock regsPerMultiprocessor totalConstMem maxThreadsPerMultiProcessor"
    names += " maxBlocksPerMultiProcessor reservedSharedMemPerBlock unifiedAddressing managedMemory cooperativeLaunch"
    names += " clusterLaunch memPitch textureAlignment maxTexture2D maxTexture3D maxSurface1D memoryPoolsSupported"
    others = [
        made.name.partition(b"\0")[0] == cu.cuDeviceGetName(256, 0)[1].partition(b"\0")[0],
        made.totalGlobalMem == cu.cuDeviceTotalMem(0)[1],
        made.multiProcessorCount == cu.cuDeviceGetAttribute(16, 0)[1],
        made.uuid.bytes == cu.cuDeviceGetUuid(0)[1].bytes,
    ]
    return {"agrees with the driver": others, **{name: getattr(made, name) for name in names.split()}}


def reset(w):
    address, stream = checked.cudaMalloc(16), checked.cudaStreamCreate()
    steps = [bool(stream), rt.cudaFree(1), rt.cudaDeviceReset(), active(), errors(), rt.cudaDeviceReset()]
    return [*steps, rt.cudaMemset(address, 0, 4), active(), rt.cudaMalloc(16)]


def another_context(w):
    made = w.inside(w.other, lambda: [checked.cudaMalloc(16), int(cu.cuCtxGetCurrent()[1]) == int(w.other)])
    steps = [made[1], int(cu.cuPointerGetAttribute(1, made[0])[1]) == int(w.other)]
    return [*steps, w.inside(w.other, lambda: [rt.cudaSetDevice(0), int(cu.cuCtxGetCurrent()[1]) == int(w.context)])]


def pointer(address):
    def shown(found):
        return [found.type, found.device, found.devicePointer == address, found.hostPointer == address]

    return value(rt.cudaPointerGetAttributes(address), shown)


def directions(copy):
    def case(w):
        places = w.memory, w.pinned, w.pageable, w.managed
        pairs = list(itertools.product(places, repeat=2))
        return [[copy(w, target + 64, source, kind) for target, source in pairs] for kind in range(H2D, DEFAULT + 2)]

    return case


def round_trip(w):
    ctypes.c_int.from_address(w.pageable).value = 1234
    steps = [rt.cudaMemcpy(w.memory, w.pageable, 4, H2D), rt.cudaMemcpyAsync(w.memory2, w.memory, 4, D2D, w.stream)]
    steps += [rt.cudaMemsetAsync(w.memory2, 0x101, 1, w.stream), rt.cudaStreamSynchronize(w.stream)]
    steps += [rt.cudaMemcpy(w.pinned, w.memory2, 4, DEFAULT), rt.cudaMemcpy(w.pageable + 8, w.pinned, 4, H2H)]
    return [*steps, ctypes.c_int.from_address(w.pageable + 8).value]


def pitched(w):
    address, pitch = checked.cudaMallocPitch(100, 4)
    steps = [pitch, rt.cudaMemset2D(address, pitch, 7, 100, 4), rt.cudaMemset2DAsync(address, pitch, 9, 1, 3, 0)]
    steps += [rt.cudaMemcpy2D(w.pageable, 2, address, pitch, 2, 4, D2H), ctypes.string_at(w.pageable, 8).hex()]
    steps += [rt.cudaMemcpy2D(address, pitch, w.pageable, *rest, H2D) for rest in ((1, 2, 4), (0, 0, 0), (8, 8, 9000))]
    steps += [rt.cudaMemcpy2DAsync(address, 1, w.pinned, 8, 8, 2, H2D, w.stream), rt.cudaMemset2D(address, 4, 0, 8, 2)]
    return [*steps, rt.cudaFree(address), value(rt.cudaMallocPitch(0, 4))]


def volume(source, target, extent, kind, start=(0, 0, 0)):
    fields = {"srcPtr": source, "dstPtr": target, "srcPos": checked.make_cudaPos(*start)}
    return rt.cudaMemcpy3DParms(**fields, extent=checked.make_cudaExtent(*extent), kind=kind)


def three_dimensions(w):
    made, host = checked.cudaMalloc3D(checked.make_cudaExtent(10, 3, 2)), checked.make_cudaPitchedPtr(w.pinned, 2, 2, 2)
    steps = [made.pitch, made.xsize, made.ysize, rt.cudaMemset3D(made, 5, checked.make_cudaExtent(10, 3, 2))]
    steps += [rt.cudaMemset3DAsync(made, 6, checked.make_cudaExtent(2, 2, 2), 0)]
    steps += [rt.cudaMemcpy3D(volume(made, host, (2, 2, 2), D2H, (1, 1, 0))), ctypes.string_at(w.pinned, 8).hex()]
    steps += [
        rt.cudaMemcpy3DAsync(volume(made, host, extent, DEFAULT), 0) for extent in ((3, 2, 2), (2, 3, 2), (0, 1, 1))
    ]
    return [*steps, rt.cudaMemcpy3D(rt.cudaMemcpy3DParms()), rt.cudaFree(made.ptr)]


def pool(w):
    made = checked.cudaMemPoolCreate(rt.cudaMemPoolProps(allocType=1, location=rt.cudaMemLocation(type=1, id=0)))
    steps = [rt.cudaMemPoolSetAttribute(made, 4, cu.cuuint64_t(1 << 20)), value(rt.cudaMemPoolGetAttribute(made, 4))]
    steps += [rt.cudaFreeAsync(checked.cudaMallocFromPoolAsync(16, made, w.stream), w.stream)]
    steps += [rt.cudaStreamSynchronize(w.stream), rt.cudaMemPoolTrimTo(made, 0), rt.cudaMemPoolDestroy(made)]
    default = checked.cudaDeviceGetDefaultMemPool(0)
    return [*steps, int(default) == int(checked.cudaDeviceGetMemPool(0)), rt.cudaMemPoolDestroy(default)]


def waiting(w):
    event = checked.cudaEventCreate()
    steps = [rt.cudaEventQuery(event), rt.cudaEventRecord(event, w.busy()), rt.cudaEventQuery(event)]
    steps += [rt.cudaStreamQuery(w.stream), errors(), rt.cudaEventElapsedTime(event, event), errors(), w.gate.set()]
    steps += [
        rt.cudaEventSynchronize(event),
        value(rt.cudaEventElapsedTime(event, event)),
        rt.cudaStreamQuery(w.stream),
    ]
    return [*steps, rt.cudaEventDestroy(event)]


def callbacks(w):
    seen = []
    steps = [rt.cudaLaunchHostFunc(w.stream, lambda _: seen.append(rt.cudaMalloc(16)), None)]
    steps += [rt.cudaStreamAddCallback(w.stream, lambda stream, status, _: seen.append(status.name), None, 0)]
    return [*steps, rt.cudaStreamAddCallback(w.stream, FREE, None, 1), rt.cudaStreamSynchronize(w.stream), seen]


def captured(w):
    w.make("memory", "memory2")
    steps = [rt.cudaStreamBeginCapture(w.stream, 0), rt.cudaMemsetAsync(w.memory, 1, 4, w.stream)]
    steps += [rt.cudaMemcpyAsync(w.memory2, w.memory, 4, D2D, w.stream), value(rt.cudaStreamIsCapturing(w.stream))]
    steps += [value(rt.cudaStreamGetCaptureInfo(w.stream), lambda status, *rest: [status, rest[-1]])]
    graph = checked.cudaStreamEndCapture(w.stream)
    nodes, _ = checked.cudaGraphGetNodes(graph, 2)
    steps += [[value(rt.cudaGraphNodeGetType(node)) for node in nodes], checked.cudaGraphGetEdges(graph)[-1]]
    executable = checked.cudaGraphInstantiate(graph, 0)
    steps += [rt.cudaGraphUpload(executable, w.stream), rt.cudaGraphLaunch(executable, w.stream), word(w, w.memory2)]
    steps += [value(rt.cudaGraphExecUpdate(executable, checked.cudaGraphClone(graph)), lambda info: info.result)]
    steps += [rt.cudaGraphExecUpdate(executable, w.graph)]
    return [*steps, rt.cudaGraphExecDestroy(executable), rt.cudaGraphDestroy(graph)]


def during_a_capture(call):
    return lambda w: [
        w.make("memory", "event"),
        rt.cudaStreamBeginCapture(w.blocking, 0),
        call(w),
        rt.cudaStreamEndCapture(w.blocking),
    ]


def kernel_node(w, function, threads=1):
    one, block = rt.dim3(x=1, y=1, z=1), rt.dim3(x=threads, y=1, z=1)
    w.values = (ctypes.c_uint64 * 3)(w.memory, 2, 40)
    w.pointers = (ctypes.c_uint64 * 3)(*(ctypes.addressof(w.values) + 8 * at for at in range(3)))
    return rt.cudaKernelNodeParams(
        func=int(function), gridDim=one, blockDim=block, kernelParams=ctypes.addressof(w.pointers)
    )


def built(w):
    graph, store = checked.cudaGraphCreate(0), cu.cuLibraryGetKernel(w.library, "store")[1]
    fill = rt.cudaMemsetParams(dst=w.memory2, value=3, elementSize=4, width=2, height=1)
    nodes = [checked.cudaGraphAddMemsetNode(graph, None, 0, fill)]
    nodes += [checked.cudaGraphAddKernelNode(graph, nodes, 1, kernel_node(w, store))]
    nodes += [checked.cudaGraphAddMemcpyNode1D(graph, nodes, 2, w.memory2, w.memory, 4, D2D)]
    ends = (checked.make_cudaPitchedPtr(address, 8, 8, 1) for address in (w.memory2, w.pinned))
    nodes += [checked.cudaGraphAddMemcpyNode(graph, nodes[2:], 1, volume(*ends, (8, 1, 1), D2H))]
    nodes += [checked.cudaGraphAddHostNode(graph, None, 0, rt.cudaHostNodeParams(fn=FREE))]
    nodes += [
        checked.cudaGraphAddEventRecordNode(graph, None, 0, w.event),
        checked.cudaGraphAddEmptyNode(graph, None, 0),
    ]
    nodes += [checked.cudaGraphAddChildGraphNode(graph, None, 0, w.graph)]
    steps = [[value(rt.cudaGraphNodeGetType(node)) for node in nodes], checked.cudaGraphGetRootNodes(graph)[-1]]
    steps += [rt.cudaGraphAddDependencies(graph, nodes[3:4], nodes[4:5], None, 1), rt.cudaGraphDestroyNode(nodes[6])]
    steps += [rt.cudaGraphAddKernelNode(graph, None, 0, kernel_node(w, store, 2000))]
    executable = checked.cudaGraphInstantiateWithFlags(graph, 0)
    for _ in range(2):
        steps += [rt.cudaGraphLaunch(executable, 0), rt.cudaDeviceSynchronize(), ctypes.string_at(w.pinned, 8).hex()]
        params = kernel_node(w, store)
        w.values[2] = 80
        steps += [rt.cudaGraphExecKernelNodeSetParams(executable, nodes[1], params)]
    return steps


def of_any_kind(w):
    """An allocation, and a fill of it that is copied out only if a condition holds."""
    graph, kinds = checked.cudaGraphCreate(0), rt.cudaGraphNodeType
    made, fill, choice, copy = (
        rt.cudaGraphNodeParams(type=kinds[f"cudaGraphNodeType{kind}"])
        for kind in ("MemAlloc", "Memset", "Conditional", "Memcpy")
    )
    made.alloc.poolProps.allocType, made.alloc.poolProps.location.type, made.alloc.bytesize = 1, 1, 16
    nodes = [checked.cudaGraphAddNode(graph, None, None, 0, made)]
    fill.memset.dst, fill.memset.value, fill.memset.elementSize = made.alloc.dptr, 9, 4
    fill.memset.width = fill.memset.height = 1
    nodes += [checked.cudaGraphAddNode(graph, nodes, None, 1, fill)]
    choice.conditional.handle, choice.conditional.size = checked.cudaGraphConditionalHandleCreate(graph, 1, 1), 1
    checked.cudaGraphAddNode(graph, nodes, None, 2, choice)
    ends = (checked.make_cudaPitchedPtr(address, 4, 4, 1) for address in (made.alloc.dptr, w.memory))
    copy.memcpy.copyParams = volume(*ends, (4, 1, 1), D2D)
    steps = [rt.cudaGraphAddNode(choice.conditional.phGraph_out[0], None, None, 0, copy)]
    return [*steps, rt.cudaGraphLaunch(checked.cudaGraphInstantiate(graph, 0), 0), word(w, w.memory)]


def launch(w, function, blocks=1, threads=1, shared=0):
    grid, block = rt.dim3(x=blocks, y=1, z=1), rt.dim3(x=threads, y=1, z=1)
    return rt.cudaLaunchKernel(int(function), grid, block, kernel_node(w, function).kernelParams, shared, 0)


def kernels(w):
    library = checked.cudaLibraryLoadData(w.images["cubin"], None, None, 0, None, None, 0)
    store, tiled = (checked.cudaLibraryGetKernel(library, name) for name in ("store", "tiled"))
    steps = [launch(w, store), word(w, w.memory), launch(w, store, 0), launch(w, store, 1, 1025)]
    steps += [launch(w, store, shared=1 << 16), rt.cudaFuncSetAttribute(int(store), 8, 1 << 16)]
    steps += [launch(w, store, shared=1 << 16), launch(w, 0), rt.cudaLibraryGetKernel(library, "absent")]
    for blocks in (2, 3):
        paired = rt.cudaLaunchAttribute(id=4)
        paired.val.clusterDim.x, paired.val.clusterDim.y, paired.val.clusterDim.z = 2, 1, 1
        config = rt.cudaLaunchConfig_t(gridDim=rt.dim3(x=blocks), blockDim=rt.dim3(x=1), attrs=[paired], numAttrs=1)
        steps += [rt.cudaLaunchKernelExC(config, int(store), kernel_node(w, store).kernelParams)]
    shown = checked.cudaFuncGetAttributes(int(tiled))
    steps += [[shown.sharedSizeBytes, shown.maxThreadsPerBlock, shown.binaryVersion, shown.maxDynamicSharedSizeBytes]]
    steps += [value(rt.cudaOccupancyMaxActiveBlocksPerMultiprocessor(int(tiled), 256, 0))]
    steps += [value(rt.cudaLibraryGetGlobal(library, "table"), lambda _, size: size)]
    return [*steps, rt.cudaDeviceSynchronize(), rt.cudaLibraryUnload(library)]


def after_an_assertion(w):
    steps = [w.launch(w.function("fails")), rt.cudaDeviceSynchronize(), errors(), rt.cudaMalloc(16), rt.cudaGetDevice()]
    return [*steps, rt.cudaSetDevice(0), rt.cudaGetDeviceCount(), rt.cudaStreamCreate()]


CASES = {
    "cudaGetDeviceCount first": first_call(lambda: value(rt.cudaGetDeviceCount())),
    "cudaGetDevice first": first_call(lambda: value(rt.cudaGetDevice())),
    "cudaGetDeviceProperties first": first_call(lambda: rt.cudaGetDeviceProperties(0)),
    "cudaGetLastError first": first_call(rt.cudaGetLastError),
    "cudaSetDevice first": first_call(lambda: rt.cudaSetDevice(0)),
    "cudaInitDevice first": first_call(lambda: rt.cudaInitDevice(0, 0, 0)),
    "cudaFree first": first_call(lambda: rt.cudaFree(0)),
    "cudaDeviceReset first": first_call(rt.cudaDeviceReset),
    "cudaGetDeviceFlags first": first_call(lambda: value(rt.cudaGetDeviceFlags())),
    "a new thread": lambda w: on_thread(
        lambda: [rt.cudaStreamQuery(0), int(cu.cuCtxGetCurrent()[1]) == int(w.context)]
    ),
    "another context": another_context,
    "a bad device": lambda w: [
        [call(ordinal) for ordinal in (-1, 1)]
        for call in (rt.cudaSetDevice, rt.cudaGetDeviceProperties, rt.cudaDeviceGetDefaultMemPool)
    ],
    "attributes": lambda w: [value(rt.cudaDeviceGetAttribute(*pair)) for pair in ((1, 0), (75, 0), (0, 0), (1, 1))],
    "properties": properties,
    "bus": lambda w: value(rt.cudaDeviceGetByPCIBusId(checked.cudaDeviceGetPCIBusId(16, 0).partition(b"\0")[0])),
    "peers": lambda w: [
        value(rt.cudaDeviceCanAccessPeer(0, 0)),
        *(rt.cudaDeviceEnablePeerAccess(ordinal, 0) for ordinal in (0, 1)),
        *(rt.cudaDeviceDisablePeerAccess(ordinal) for ordinal in (0, 1)),
        *(rt.cudaMemcpyPeer(w.memory, 0, w.memory2, ordinal, 4) for ordinal in (0, 1)),
    ],
    "flags": Alone(
        lambda w: [*(rt.cudaSetDeviceFlags(flags) for flags in (12, 3, 256)), value(rt.cudaGetDeviceFlags())]
    ),
    "limits": Alone(lambda w: [rt.cudaDeviceSetLimit(0, 2048), *(value(rt.cudaDeviceGetLimit(n)) for n in (0, 2, 99))]),
    "priorities": lambda w: value(rt.cudaDeviceGetStreamPriorityRange()),
    "versions": lambda w: rt.cudaDriverGetVersion()[1] == cu.cuDriverGetVersion()[1],
    "reset": Alone(reset),
    "the last error": lambda w: [rt.cudaFree(1), rt.cudaFree(0), errors()],
    "the later of two errors": lambda w: [rt.cudaFree(1), rt.cudaSetDevice(9), errors()],
    "an error is its thread's": lambda w: [rt.cudaFree(1), on_thread(errors), errors()],
    "the driver's errors": lambda w: [cu.cuMemFree(1), errors()],
    "after a failed assertion": Alone(after_an_assertion),
    "allocate nothing": lambda w: [
        value(rt.cudaMalloc(0)),
        value(rt.cudaMallocHost(0)),
        value(rt.cudaHostAlloc(0, 0)),
        value(rt.cudaMallocManaged(0, 1)),
        value(rt.cudaMallocAsync(0, 0)),
    ],
    "allocate too much": lambda w: [rt.cudaMalloc(1 << 50), errors(), rt.cudaMallocAsync(1 << 50, 0)],
    "bad flags for memory": lambda w: [rt.cudaHostAlloc(16, 99), rt.cudaMallocManaged(16, 0)],
    "free nothing": lambda w: [rt.cudaFree(0), rt.cudaFreeHost(0), rt.cudaFreeAsync(0, 0), rt.cudaHostUnregister(0)],
    "free twice": lambda w: [rt.cudaFree(address := checked.cudaMalloc(16)), rt.cudaFree(address)],
    "free the wrong kind": lambda w: [rt.cudaFree(w.pinned), rt.cudaFreeHost(w.memory), rt.cudaFree(w.memory + 8)],
    "free memory": lambda w: value(rt.cudaMemGetInfo(), lambda free, total: 0 < free <= total),
    "register": lambda w: [
        *(rt.cudaHostRegister(w.pageable, SIZE, 0) for _ in range(2)),
        value(rt.cudaHostGetDevicePointer(w.pageable, 0), lambda address: address == w.pageable),
        *(rt.cudaHostUnregister(w.pageable) for _ in range(2)),
        rt.cudaHostGetDevicePointer(w.pageable, 0),
        value(rt.cudaHostGetFlags(checked.cudaHostAlloc(16, 1))),
    ],
    "pointers": lambda w: [pointer(address) for address in (w.memory, w.pinned, w.managed, w.pageable, 0)],
    "managed hints": lambda w: [
        rt.cudaMemAdvise(w.managed, SIZE, 1, rt.cudaMemLocation(type=1, id=0)),
        rt.cudaMemPrefetchAsync(w.managed, SIZE, rt.cudaMemLocation(type=1, id=0), 0, w.stream),
        rt.cudaMemPrefetchAsync(w.memory, SIZE, rt.cudaMemLocation(type=1, id=0), 0, w.stream),
    ],
    "pools": pool,
    "a round trip": round_trip,
    "directions": directions(lambda w, target, source, kind: rt.cudaMemcpy(target, source, 4, kind)),
    "directions on a stream": directions(
        lambda w, target, source, kind: rt.cudaMemcpyAsync(target, source, 4, kind, 0)
    ),
    "directions in 2D": directions(lambda w, target, source, kind: rt.cudaMemcpy2D(target, 8, source, 8, 4, 2, kind)),
    "copy nothing": lambda w: [rt.cudaMemcpy(0, 0, 0, H2D), rt.cudaMemcpy(0, 0, 0, 9), rt.cudaMemset(0, 0, 0)],
    "copy too much": lambda w: [
        rt.cudaMemcpy(w.memory, w.pageable, SIZE + 1, H2D),
        rt.cudaMemset(w.memory, 0, SIZE + 1),
    ],
    "copy to null": lambda w: [
        rt.cudaMemcpy(0, w.memory, 4, D2H),
        rt.cudaMemcpy(0, w.pinned, 4, H2D),
        rt.cudaMemset(0, 0, 4),
    ],
    "pitched memory": pitched,
    "three dimensions": three_dimensions,
    "streams": lambda w: [
        value(rt.cudaStreamGetFlags(checked.cudaStreamCreate())),
        value(rt.cudaStreamGetFlags(checked.cudaStreamCreateWithFlags(1))),
        value(rt.cudaStreamGetPriority(checked.cudaStreamCreateWithPriority(0, -99))),
        value(rt.cudaStreamGetDevice(w.stream)),
        rt.cudaStreamGetId(w.stream),
        rt.cudaStreamCreateWithFlags(2),
        *(rt.cudaStreamDestroy(stream) for stream in (checked.cudaStreamCreate(), 0, 1, 2)),
    ],
    "events": lambda w: [
        *(rt.cudaEventCreateWithFlags(flags) for flags in (3, 4, 6, 8)),
        *(call(0) for call in (rt.cudaEventQuery, rt.cudaEventSynchronize, rt.cudaEventDestroy)),
        *(rt.cudaEventRecord(event, 0) for event in (0, w.untimed)),
        *(rt.cudaEventElapsedTime(event, event) for event in (w.event, w.untimed)),
        *(rt.cudaStreamWaitEvent(w.stream, *pair) for pair in ((w.event, 0), (0, 0), (w.event, 2))),
        rt.cudaEventRecordWithFlags(w.event, 0, 1),
    ],
    "unfinished work": waiting,
    "callbacks": callbacks,
    "a capture": captured,
    "bad captures": lambda w: [
        *(rt.cudaStreamBeginCapture(*pair) for pair in ((0, 0), (w.stream, 9))),
        rt.cudaStreamEndCapture(w.stream),
        value(rt.cudaThreadExchangeStreamCaptureMode(0)),
    ],
    "allocate during a capture": during_a_capture(lambda w: rt.cudaMalloc(16)),
    "free nothing during a capture": during_a_capture(lambda w: rt.cudaFree(0)),
    "copy during a capture": during_a_capture(lambda w: rt.cudaMemcpy(w.pageable, w.memory, 4, D2H)),
    "wait during a capture": during_a_capture(lambda w: rt.cudaDeviceSynchronize()),
    "a graph that is built": built,
    "nodes of any kind": Alone(of_any_kind),
    "bad graphs": lambda w: [
        rt.cudaGraphCreate(1),
        *(call(0) for call in (rt.cudaGraphDestroy, rt.cudaGraphExecDestroy, rt.cudaGraphClone)),
        rt.cudaGraphLaunch(0, 0),
        rt.cudaGraphInstantiate(0, 0),
        rt.cudaGraphAddDependencies(w.graph, [w.node], [w.node], None, 1),
    ],
    "kernels": kernels,
}
