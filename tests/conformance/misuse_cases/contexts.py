"""Starting up, devices and contexts."""

import os
import uuid

from conformance.misuse_cases.world import Alone, on_thread, plain, value
from cuwire.bindings import driver as cu


def before_init(w):
    return {
        "cuDriverGetVersion": cu.cuDriverGetVersion(),
        "cuGetErrorName": value(cu.cuGetErrorName(1)),
        "cuDeviceGetCount": cu.cuDeviceGetCount(),
        "cuDeviceGet": cu.cuDeviceGet(0),
        "cuDeviceGetAttribute": cu.cuDeviceGetAttribute(1, 0),
        "cuCtxGetCurrent": cu.cuCtxGetCurrent(),
        "cuCtxSetCurrent": cu.cuCtxSetCurrent(0),
        "cuDevicePrimaryCtxRetain": cu.cuDevicePrimaryCtxRetain(0),
        "cuMemAlloc": cu.cuMemAlloc(1),
        "cuStreamCreate": cu.cuStreamCreate(0),
        "cuStreamSynchronize": cu.cuStreamSynchronize(0),
        "cuGraphCreate": cu.cuGraphCreate(0),
        "cuLibraryLoadData": cu.cuLibraryLoadData(w.images["cubin"], None, None, 0, None, None, 0),
        "cuThreadExchangeStreamCaptureMode": cu.cuThreadExchangeStreamCaptureMode(0),
        "cuGetProcAddress": cu.cuGetProcAddress("cuInit", 12000, 0),
        "cuInit with flags": cu.cuInit(1),
        "cuInit": cu.cuInit(0),
        "cuInit again": cu.cuInit(0),
    }


def in_child(function):
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            os.write(writer, repr(plain(function())).encode())
        finally:
            os._exit(0)
    os.close(writer)
    return os.read(reader, 4096)


def device_uuid():
    cu.cuInit(0)
    return str(uuid.UUID(bytes=cu.cuDeviceGetUuid(0)[1].bytes))


def masked(mask):
    def case(w):
        own = in_child(device_uuid).decode().strip("'") if "{" in mask else ""
        os.environ["CUDA_VISIBLE_DEVICES"] = mask.format(uuid=own, start=own[:8])
        return [cu.cuInit(0), value(cu.cuDeviceGetCount())]

    return Alone(case, started=False)


def current():
    return value(cu.cuCtxGetCurrent(), lambda context: int(context) != 0)


def use():
    return [current(), cu.cuCtxGetDevice(), cu.cuMemAlloc(1), cu.cuStreamCreate(0), cu.cuCtxSynchronize()]


def state():
    return value(cu.cuDevicePrimaryCtxGetState(0))


def reset(w):
    address, before = w.memory, cu.cuCtxGetId(w.context)[1]
    steps = [cu.cuDevicePrimaryCtxReset(0), state(), use(), cu.cuCtxGetId(w.context), cu.cuCtxSetCurrent(w.context)]
    steps += [use(), value(cu.cuDevicePrimaryCtxRetain(0), lambda again: again == w.context), state()]
    steps += [cu.cuMemFree(address), use(), cu.cuCtxGetId(w.context)[1] != before]
    return [*steps, [[cu.cuDevicePrimaryCtxRelease(0), state()] for _ in range(3)]]


def destroyed_elsewhere(w):
    cu.cuCtxPushCurrent(w.other)
    return [on_thread(lambda: cu.cuCtxDestroy(w.other)), use(), cu.cuCtxPopCurrent(), use()]


def two_contexts(w):
    stream, event = w.inside(w.other, lambda: (w.stream2, w.event2))
    address, function = w.inside(w.other, lambda: (w.memory2, w.nothing))
    return {
        "record its event": cu.cuEventRecord(event, w.stream),
        "record on its stream": cu.cuEventRecord(w.event, stream),
        "record both": cu.cuEventRecord(event, stream),
        "wait for its event": cu.cuStreamWaitEvent(w.stream, event, 0),
        "synchronize its stream": cu.cuStreamSynchronize(stream),
        "time across": [
            cu.cuEventRecord(w.event, 0),
            cu.cuCtxSynchronize(),
            cu.cuEventElapsedTime(event, w.event),
        ],
        "launch its function": w.launch(function),
        "launch its function on its stream": w.launch(function, stream=stream),
        "launch a kernel on its stream": w.launch(w.kernel, stream=stream),
        "look in its module": cu.cuModuleGetFunction(w.module, "store"),
        "copy its memory": cu.cuMemcpyDtoD(w.memory, address, 4),
        "fill its memory": cu.cuMemsetD8(address, 0, 4),
        "fill on its stream": cu.cuMemsetD8Async(w.memory, 0, 4, stream),
        "free its memory": cu.cuMemFree(address),
        "enable peer access": cu.cuCtxEnablePeerAccess(w.other, 0),
        "disable peer access": cu.cuCtxDisablePeerAccess(w.other),
    }


def destroy_frees(w):
    address, pinned, pooled = w.inside(w.other, lambda: (w.memory, w.pinned, w.pooled))
    return [cu.cuCtxDestroy(w.other), [cu.cuPointerGetAttribute(2, each) for each in (address, pinned, pooled)]]


def stack(w):
    steps = [cu.cuCtxPushCurrent(w.context), cu.cuCtxPushCurrent(w.context), cu.cuCtxSetCurrent(0), current()]
    return [*steps, cu.cuCtxPopCurrent(), current(), cu.cuCtxPopCurrent(), cu.cuCtxSetCurrent(0)]


MASKS = (
    "",
    "-1",
    "0",
    "0,0",
    "0,99",
    "99,0",
    "0,-1,0",
    "none",
    "0,none",
    " 0",
    "0,",
    "0x",
    "GPU-{uuid}",
    "GPU-{start}",
)
CASES = {
    "before cuInit": Alone(before_init, started=False),
    **{f"CUDA_VISIBLE_DEVICES={mask!r}": masked(mask) for mask in MASKS},
    "forked child": Alone(lambda w: in_child(lambda: [cu.cuInit(0), cu.cuDeviceGetCount(), cu.cuMemAlloc(1)])),
    "name of an unknown status": lambda w: [cu.cuGetErrorName(12345), cu.cuGetErrorString(12345)],
    "address of an unknown function": lambda w: value(cu.cuGetProcAddress("cuNothing", 12000, 0)),
    "address of a later function": lambda w: value(cu.cuGetProcAddress("cuCtxGetId", 11000, 0)),
    "address for a future version": lambda w: cu.cuGetProcAddress("cuInit", 99000, 0),
    "device past the last": lambda w: [cu.cuDeviceGet(1), cu.cuDeviceGet(-1)],
    "facts of a bad device": lambda w: [
        cu.cuDeviceGetName(64, 9),
        cu.cuDeviceTotalMem(9),
        cu.cuDeviceGetUuid(9),
        cu.cuDeviceGetPCIBusId(32, 9),
        cu.cuDeviceGetAttribute(1, 9),
        cu.cuDeviceGetDefaultMemPool(9),
    ],
    "unknown attribute": lambda w: [cu.cuDeviceGetAttribute(0, 0), cu.cuDeviceGetAttribute(9999, 0)],
    "limits of a launch": lambda w: [value(cu.cuDeviceGetAttribute(number, 0)) for number in (*range(1, 13), 14, 111)],
    "no room for the name": lambda w: cu.cuDeviceGetName(0, 0),
    "little room for the name": lambda w: value(cu.cuDeviceGetName(4, 0), lambda name: name.find(0)),
    "little room for the bus ID": lambda w: cu.cuDeviceGetPCIBusId(4, 0),
    "unknown bus ID": lambda w: [cu.cuDeviceGetByPCIBusId("00ff:ff:1f.0"), cu.cuDeviceGetByPCIBusId("junk")],
    "own bus ID": lambda w: value(cu.cuDeviceGetByPCIBusId(cu.cuDeviceGetPCIBusId(32, 0)[1].partition(b"\0")[0])),
    "peer of itself": lambda w: [value(cu.cuDeviceCanAccessPeer(0, 0)), value(cu.cuDeviceGetP2PAttribute(2, 0, 0))],
    "bad peer": lambda w: [cu.cuDeviceCanAccessPeer(0, 9), cu.cuDeviceGetP2PAttribute(2, 0, 9)],
    "peer access to itself": lambda w: [cu.cuCtxEnablePeerAccess(w.context, 0), cu.cuCtxDisablePeerAccess(w.context)],
    "peer access to null": lambda w: [cu.cuCtxEnablePeerAccess(0, 0), cu.cuCtxDisablePeerAccess(0)],
    "primary context of a bad device": lambda w: [
        cu.cuDevicePrimaryCtxRetain(9),
        cu.cuDevicePrimaryCtxRelease(9),
        cu.cuDevicePrimaryCtxGetState(9),
        cu.cuDevicePrimaryCtxReset(9),
    ],
    "release before retain": Alone(
        lambda w: [cu.cuInit(0), state(), cu.cuDevicePrimaryCtxRelease(0), cu.cuDevicePrimaryCtxReset(0)], False
    ),
    "last release": Alone(lambda w: [cu.cuDevicePrimaryCtxRelease(0), state(), use(), cu.cuDevicePrimaryCtxRelease(0)]),
    "reset": Alone(reset),
    "flags of the primary context": Alone(
        lambda w: [
            [state(), value(cu.cuCtxGetFlags())],
            [cu.cuDevicePrimaryCtxSetFlags(0, 4), state(), value(cu.cuCtxGetFlags())],
            [cu.cuDevicePrimaryCtxSetFlags(0, flags) for flags in (3, 8, 1 << 20)],
            [cu.cuCtxSetFlags(1), value(cu.cuCtxGetFlags()), cu.cuCtxSetFlags(1 << 20)],
        ]
    ),
    "destroy the primary context": Alone(lambda w: [cu.cuCtxDestroy(w.context), use()]),
    "create with bad flags": lambda w: [cu.cuCtxCreate(None, 1 << 20, 0), cu.cuCtxCreate(None, 3, 0)],
    "create on a bad device": lambda w: cu.cuCtxCreate(None, 0, 9),
    "destroy the current context": Alone(
        lambda w: [
            cu.cuCtxPushCurrent(w.other),
            value(cu.cuCtxGetFlags()),
            cu.cuCtxDestroy(w.other),
            cu.cuCtxGetCurrent()[1] == w.context,
        ]
    ),
    "destroyed by another thread": Alone(destroyed_elsewhere),
    "destroying frees memory": Alone(destroy_frees),
    "another context's resources": Alone(two_contexts),
    "destroy null": lambda w: cu.cuCtxDestroy(0),
    "push null": lambda w: cu.cuCtxPushCurrent(0),
    "the stack": lambda w: on_thread(lambda: stack(w)),
    "a new thread has no context": lambda w: on_thread(use),
    "null means the current context": lambda w: [cu.cuCtxGetId(0), value(cu.cuCtxGetApiVersion(0))],
    "default limits": lambda w: [value(cu.cuCtxGetLimit(limit)) for limit in (0, 2, 4, 5)],
    "unknown limit": lambda w: [cu.cuCtxGetLimit(99), cu.cuCtxSetLimit(99, 1)],
    "set a limit": Alone(
        lambda w: [cu.cuCtxSetLimit(0, 2048), value(cu.cuCtxGetLimit(0)), cu.cuCtxSetLimit(0, 1 << 30)]
    ),
    "cache configuration": lambda w: [value(cu.cuCtxGetCacheConfig()), cu.cuCtxSetCacheConfig(9)],
    "range of priorities": lambda w: value(cu.cuCtxGetStreamPriorityRange()),
}
