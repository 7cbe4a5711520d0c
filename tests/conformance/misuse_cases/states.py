"""Ordinary calls at the wrong time: with no context, during a capture, from a callback, and after a kernel failed."""

from conformance.misuse_cases.memory import access
from conformance.misuse_cases.world import FREE, GLOBAL, RELAXED, THREAD_LOCAL, Alone, create_pool, on_thread
from cuwire.bindings import driver as cu

CALLS = {
    "cuDeviceGetAttribute": lambda w: cu.cuDeviceGetAttribute(1, 0),
    "cuDevicePrimaryCtxRetain": lambda w: cu.cuDevicePrimaryCtxRetain(0),
    "cuDevicePrimaryCtxGetState": lambda w: cu.cuDevicePrimaryCtxGetState(0),
    "cuCtxGetCurrent": lambda w: cu.cuCtxGetCurrent(),
    "cuCtxGetDevice": lambda w: cu.cuCtxGetDevice(),
    "cuCtxGetId": lambda w: cu.cuCtxGetId(w.context),
    "cuCtxPushCurrent": lambda w: [cu.cuCtxPushCurrent(w.context), cu.cuCtxPopCurrent()],
    "cuCtxGetLimit": lambda w: cu.cuCtxGetLimit(0),
    "cuCtxGetStreamPriorityRange": lambda w: cu.cuCtxGetStreamPriorityRange(),
    "cuCtxSynchronize": lambda w: cu.cuCtxSynchronize(),
    "cuStreamCreate": lambda w: cu.cuStreamCreate(1),
    "cuStreamGetFlags": lambda w: cu.cuStreamGetFlags(w.stream2),
    "cuStreamGetCtx": lambda w: cu.cuStreamGetCtx(w.stream2),
    "cuStreamGetCtx, legacy": lambda w: cu.cuStreamGetCtx(1),
    "cuStreamIsCapturing": lambda w: cu.cuStreamIsCapturing(w.stream2),
    "cuStreamIsCapturing, legacy": lambda w: cu.cuStreamIsCapturing(1),
    "cuStreamQuery": lambda w: cu.cuStreamQuery(w.stream2),
    "cuStreamQuery, legacy": lambda w: cu.cuStreamQuery(1),
    "cuStreamSynchronize": lambda w: cu.cuStreamSynchronize(w.stream2),
    "cuStreamSynchronize, legacy": lambda w: cu.cuStreamSynchronize(1),
    "cuStreamWaitEvent": lambda w: cu.cuStreamWaitEvent(w.stream2, w.event2, 0),
    "cuStreamWaitEvent, legacy": lambda w: cu.cuStreamWaitEvent(1, w.event2, 0),
    "cuEventCreate": lambda w: cu.cuEventCreate(0),
    "cuEventQuery": lambda w: cu.cuEventQuery(w.event2),
    "cuEventSynchronize": lambda w: cu.cuEventSynchronize(w.event2),
    "cuEventElapsedTime": lambda w: cu.cuEventElapsedTime(w.event2, w.event2),
    "cuEventRecord": lambda w: cu.cuEventRecord(w.event, w.stream2),
    "cuEventRecord, legacy": lambda w: cu.cuEventRecord(w.event, 1),
    "cuMemGetInfo": lambda w: cu.cuMemGetInfo(),
    "cuMemAlloc": lambda w: cu.cuMemAlloc(16),
    "cuMemHostAlloc": lambda w: cu.cuMemHostAlloc(16, 0),
    "cuMemAllocManaged": lambda w: cu.cuMemAllocManaged(16, 1),
    "cuMemHostRegister": lambda w: [cu.cuMemHostRegister(w.pageable, 16, 0), cu.cuMemHostUnregister(w.pageable)],
    "cuMemAllocAsync": lambda w: cu.cuMemAllocAsync(16, w.stream2),
    "cuMemPoolCreate": lambda w: create_pool(),
    "cuMemPoolGetAttribute": lambda w: cu.cuMemPoolGetAttribute(w.default_pool, 4),
    "cuMemPoolSetAttribute": lambda w: cu.cuMemPoolSetAttribute(w.default_pool, 4, 0),
    "cuMemPoolSetAccess": lambda w: cu.cuMemPoolSetAccess(w.default_pool, [access(3)], 1),
    "cuDeviceGetMemPool": lambda w: cu.cuDeviceGetMemPool(0),
    "cuKernelSetAttribute": lambda w: cu.cuKernelSetAttribute(8, 16, w.kernel, 0),
    "cuMemPoolTrimTo": lambda w: cu.cuMemPoolTrimTo(w.default_pool, 0),
    "cuMemGetAddressRange": lambda w: cu.cuMemGetAddressRange(w.memory),
    "cuPointerGetAttribute": lambda w: cu.cuPointerGetAttribute(2, w.memory),
    "cuMemcpyHtoD": lambda w: cu.cuMemcpyHtoD(w.memory, w.pinned, 4),
    "cuMemcpyDtoD": lambda w: cu.cuMemcpyDtoD(w.memory, w.memory2, 4),
    "cuMemcpyAsync": lambda w: cu.cuMemcpyAsync(w.memory, w.memory2, 4, w.stream2),
    "cuMemsetD8": lambda w: cu.cuMemsetD8(w.memory, 0, 4),
    "cuMemsetD8Async": lambda w: cu.cuMemsetD8Async(w.memory, 0, 4, w.stream2),
    "cuModuleLoadData": lambda w: cu.cuModuleLoadData(w.images["cubin"]),
    "cuModuleGetFunction": lambda w: cu.cuModuleGetFunction(w.module, "nothing"),
    "cuModuleGetGlobal": lambda w: cu.cuModuleGetGlobal(w.module, "table"),
    "cuFuncGetAttribute": lambda w: cu.cuFuncGetAttribute(0, w.nothing),
    "cuLibraryLoadData": lambda w: cu.cuLibraryLoadData(w.images["cubin"], None, None, 0, None, None, 0),
    "cuLibraryGetKernel": lambda w: cu.cuLibraryGetKernel(w.library, "store"),
    "cuKernelGetFunction": lambda w: cu.cuKernelGetFunction(w.kernel),
    "cuKernelGetAttribute": lambda w: cu.cuKernelGetAttribute(0, w.kernel, 0),
    "cuLaunchKernel": lambda w: w.launch(stream=w.stream2),
    "cuLaunchKernel, legacy": lambda w: w.launch(stream=1),
    "cuLaunchKernel, of a library": lambda w: w.launch(w.kernel, stream=w.stream2),
    "cuLaunchHostFunc": lambda w: cu.cuLaunchHostFunc(w.stream2, FREE, None),
    "cuGraphCreate": lambda w: cu.cuGraphCreate(0),
    "cuGraphInstantiate": lambda w: cu.cuGraphInstantiate(w.graph, 0),
    "cuGraphLaunch": lambda w: cu.cuGraphLaunch(w.executable, w.stream2),
    # These come last, as the others need what they free.
    "cuMemFreeAsync": lambda w: cu.cuMemFreeAsync(w.pooled, w.stream2),
    "cuMemFree": lambda w: cu.cuMemFree(w.memory2),
    "cuMemFreeHost": lambda w: cu.cuMemFreeHost(w.pinned),
    "cuEventDestroy": lambda w: cu.cuEventDestroy(w.event),
    "cuStreamDestroy": lambda w: cu.cuStreamDestroy(vars(w).pop("stream2")),
    "cuGraphExecDestroy": lambda w: cu.cuGraphExecDestroy(w.executable),
    "cuGraphDestroy": lambda w: cu.cuGraphDestroy(w.graph),
    "cuModuleUnload": lambda w: cu.cuModuleUnload(w.module),
    "cuLibraryUnload": lambda w: cu.cuLibraryUnload(w.library),
}
FROM_CALLBACKS = ("cuCtxGetCurrent", "cuDeviceGetAttribute", "cuStreamQuery", "cuEventQuery", "cuMemAlloc")


def prepare(w):
    for name in [
        "memory",
        "memory2",
        "pinned",
        "pooled",
        "stream",
        "blocking",
        "event",
        "nothing",
        "kernel",
        "default_pool",
        "node",
        "executable",
    ]:
        getattr(w, name)
    cu.cuEventRecord(w.event2, w.stream2)
    cu.cuCtxSynchronize()


def without_context(call):
    def case(w):
        prepare(w)
        return on_thread(lambda: call(w))

    return case


def during_captures(call):
    """For each kind of capture, the call's status and then the capture's."""

    def attempt(w, stream, mode):
        prepare(w)
        cu.cuStreamBeginCapture(getattr(w, stream), mode)
        statuses = [call(w), cu.cuStreamEndCapture(getattr(w, stream))]
        w.clean_up()
        return statuses

    def another(w):
        world = type(w)(w.images)
        world.start()
        return world

    kinds = {"global": ("stream", GLOBAL), "relaxed": ("stream", RELAXED), "blocking": ("blocking", RELAXED)}
    return lambda w: {name: attempt(another(w), *kind) for name, kind in kinds.items()}


def beside_capture(mode, own_mode):
    def allocate(w):
        cu.cuCtxSetCurrent(w.context)
        cu.cuThreadExchangeStreamCaptureMode(own_mode)
        return cu.cuMemAlloc(16)

    def case(w):
        cu.cuStreamBeginCapture(w.stream, mode)
        steps = [on_thread(lambda: allocate(w)), cu.cuStreamIsCapturing(w.stream)[1]]
        return [*steps, allocate(w), cu.cuStreamEndCapture(w.stream)]

    return case


def from_callback(w):
    prepare(w)
    statuses = {}
    cu.cuLaunchHostFunc(w.stream, lambda _: statuses.update({name: CALLS[name](w) for name in FROM_CALLBACKS}), None)
    cu.cuStreamSynchronize(w.stream)
    return statuses


def after(kernel):
    def case(w):
        prepare(w)
        first = [w.launch(w.function(kernel)), cu.cuCtxSynchronize()]
        return {"the launch": first, **{name: call(w) for name, call in CALLS.items()}}

    return Alone(case)


def callbacks_after_failure(w):
    seen, function = [], w.function("traps")
    w.launch(function, stream=w.busy())
    cu.cuLaunchHostFunc(w.stream, lambda _: seen.append("host function"), None)
    cu.cuStreamAddCallback(w.stream, lambda stream, status, _: seen.append(status.name), None, 0)
    w.gate.set()
    return [cu.cuStreamSynchronize(w.stream), w.gate.clear(), w.gate.wait(0.2), seen]


def other_context_after_failure(w):
    w.make("other")
    steps = [w.launch(w.function("fails")), cu.cuCtxSynchronize()]
    return [*steps, w.inside(w.other, lambda: [cu.cuMemAlloc(16), cu.cuCtxSynchronize()]), cu.cuCtxCreate(None, 0, 0)]


MODES = {"global": GLOBAL, "thread-local": THREAD_LOCAL, "relaxed": RELAXED}
CASES = {
    **{f"{name} with no context": without_context(call) for name, call in CALLS.items()},
    **{f"{name} during a capture": during_captures(call) for name, call in CALLS.items()},
    **{
        f"a {own} thread allocates during a {name} capture": beside_capture(mode, MODES[own])
        for name, mode in MODES.items()
        for own in MODES
    },
    "calls from a callback": Alone(from_callback),
    "after a failed assertion": after("fails"),
    "after a trap": after("traps"),
    "callbacks after a trap": Alone(callbacks_after_failure),
    "another context after a failed assertion": Alone(other_context_after_failure),
}
