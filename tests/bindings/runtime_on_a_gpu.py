"""The runtime's calls on a real GPU. test_runtime.py runs this once for each libcudart."""

import ctypes
import threading

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire.bindings import runtime
from cuwire.bindings.checked import CUDAError, CUDAOutOfMemoryError
from cuwire.bindings.checked import driver as cu
from cuwire.bindings.checked import runtime as rt

Kind = rt.cudaMemcpyKind
# x[blockIdx.y * blockDim.x + threadIdx.x] += n, as PTX so that no compiler of the same major version is needed.
ADD = """.version 8.0
.target sm_75
.address_size 64
.visible .entry add(.param .u64 x, .param .u32 n) {
    .reg .u32 a, b, c;
    .reg .u64 p;
    mov.u32 a, %ctaid.y; mov.u32 b, %ntid.x; mov.u32 c, %tid.x; mad.lo.u32 a, a, b, c;
    ld.param.u64 p, [x]; mad.wide.u32 p, a, 4, p;
    ld.param.u32 b, [n]; red.add.u32 [p], b;
    ret;
}"""


def read(address, count=8):
    out = np.empty(count, np.int32)
    rt.cudaDeviceSynchronize()
    rt.cudaMemcpy(out, address, out.nbytes, Kind.cudaMemcpyDeviceToHost)
    return out.tolist()


def zeros():
    rt.cudaMemset(address := rt.cudaMalloc(32), 0, 32)
    rt.cudaDeviceSynchronize()
    return address


def kernel():
    return rt.cudaLibraryGetKernel(rt.cudaLibraryLoadData(ADD, None, None, 0, None, None, 0), "add")


def device():
    rt.cudaSetDevice(0)
    found, attribute = rt.cudaGetDeviceProperties(0), cu.CUdevice_attribute
    assert found.name.decode() == core.Device(0).name
    assert found.totalGlobalMem == cu.cuDeviceTotalMem(0)
    # These lie at other offsets in CUDA 12.
    assert found.multiProcessorCount == cu.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0)
    assert found.l2CacheSize == rt.cudaDeviceGetAttribute(rt.cudaDeviceAttr.cudaDevAttrL2CacheSize, 0) > 0


def memory():
    data, (address, pitch) = np.arange(12, dtype=np.int32).reshape(3, 4), rt.cudaMallocPitch(16, 3)
    rt.cudaMemcpy2D(address, pitch, data, 16, 16, 3, Kind.cudaMemcpyHostToDevice)
    assert read(address + 2 * pitch, 4) == [8, 9, 10, 11]
    assert rt.cudaPointerGetAttributes(address).type == rt.cudaMemoryType.cudaMemoryTypeDevice
    with pytest.raises(ValueError, match="has 48 bytes, but the call needs 64"):
        rt.cudaMemcpy2D(data, 16, address, pitch, 16, 4, Kind.cudaMemcpyDeviceToHost)

    array, back = rt.cudaMallocArray(rt.cudaCreateChannelDesc(32, 0, 0, 0, 0), 4, 3, 0), np.empty_like(data)
    copy = rt.cudaMemcpy3DParms(dstArray=array, extent=rt.make_cudaExtent(4, 3, 1), kind=Kind.cudaMemcpyDefault)
    copy.srcPtr = rt.make_cudaPitchedPtr(address, pitch, 4, 3)
    rt.cudaMemcpy3D(copy)
    rt.cudaMemcpy2DFromArray(back, 16, array, 0, 0, 16, 3, Kind.cudaMemcpyDeviceToHost)
    assert back.tolist() == data.tolist()
    resource = rt.cudaResourceDesc()
    resource.res.array.array = array
    texture = rt.cudaCreateTextureObject(resource, rt.cudaTextureDesc(), None)
    assert rt.cudaGetTextureObjectResourceDesc(texture).res.array.array == array
    rt.cudaDestroyTextureObject(texture)
    rt.cudaFreeArray(array)

    target, stream = zeros(), rt.cudaStreamCreate()
    order = rt.cudaMemcpyAttributes(srcAccessOrder=rt.cudaMemcpySrcAccessOrder.cudaMemcpySrcAccessOrderStream)
    rt.cudaMemcpyBatchAsync([target, target + 16], [address + pitch, address], [16, 16], 2, [order], [0], 1, stream)
    assert read(target) == [4, 5, 6, 7, 0, 1, 2, 3]
    rt.cudaFree(address)

    managed, Range = rt.cudaMallocManaged(4096, rt.cudaMemAttachGlobal), rt.cudaMemRangeAttribute
    rt.cudaMemPrefetchAsync(managed, 4096, 0, stream)  # as CUDA 12 has it
    rt.cudaStreamSynchronize(stream)
    assert rt.cudaMemRangeGetAttribute(4, Range.cudaMemRangeAttributeLastPrefetchLocation, managed, 4096) == 0
    rt.cudaMemPrefetchAsync(
        managed, 4096, rt.cudaMemLocation(type=rt.cudaMemLocationType.cudaMemLocationTypeHost), 0, stream
    )
    rt.cudaStreamSynchronize(stream)
    assert rt.cudaMemRangeGetAttribute(4, Range.cudaMemRangeAttributeLastPrefetchLocation, managed, 4096) == -1
    rt.cudaFree(managed)


def pools():
    props = rt.cudaMemPoolProps(allocType=rt.cudaMemAllocationType.cudaMemAllocationTypePinned)
    props.location.type = rt.cudaMemLocationType.cudaMemLocationTypeDevice
    pool, stream, Attribute = rt.cudaMemPoolCreate(props), rt.cudaStreamCreate(), rt.cudaMemPoolAttr
    rt.cudaMemPoolSetAttribute(pool, Attribute.cudaMemPoolAttrReleaseThreshold, 2**40)
    address = rt.cudaMallocFromPoolAsync(4096, pool, stream)
    assert int(rt.cudaMemPoolGetAttribute(pool, Attribute.cudaMemPoolAttrReleaseThreshold)) == 2**40
    assert int(rt.cudaMemPoolGetAttribute(pool, Attribute.cudaMemPoolAttrUsedMemCurrent)) == 4096
    rt.cudaFreeAsync(address, stream)
    rt.cudaStreamSynchronize(stream)
    rt.cudaMemPoolDestroy(pool)


def streams():
    first, second = (rt.cudaStreamCreateWithFlags(rt.cudaStreamNonBlocking) for _ in range(2))
    start, end, gate, order = rt.cudaEventCreate(), rt.cudaEventCreate(), threading.Event(), []
    rt.cudaEventRecord(start, first)
    rt.cudaLaunchHostFunc(first, lambda tag: (gate.wait(10), order.append(tag)), 1)
    rt.cudaEventRecord(end, first)
    rt.cudaStreamWaitEvent(second, end, 0)
    rt.cudaLaunchHostFunc(second, order.append, 2)
    assert (rt.cudaEventQuery(end), runtime.cudaStreamQuery(second)) == (False, (rt.cudaError_t.cudaErrorNotReady,))
    threading.Timer(0.02, gate.set).start()
    cu.cuStreamSynchronize(second)  # the driver takes the runtime's handles
    assert (order, rt.cudaEventQuery(end)) == ([1, 2], True)
    assert rt.cudaEventElapsedTime(start, end) > 0
    rt.cudaEventDestroy(start)
    rt.cudaStreamDestroy(first)


def launches():
    add, address, stream = kernel(), zeros(), rt.cudaStreamCreate()
    types = (ctypes.c_void_p, ctypes.c_int)
    rt.cudaLaunchKernel(add, rt.dim3(y=2), rt.dim3(x=4), ((address, 1), types), 0, stream)
    rt.cudaLaunchKernel(add, (1, 2), 3, ((address, 10), types), 0, stream)
    config = rt.cudaLaunchConfig_t(blockDim=rt.dim3(x=2), stream=stream)
    rt.cudaLaunchKernelExC(config, add, ((address, 100), types))
    rt.cudaLaunchCooperativeKernel(add, 1, 1, ((address, 1000), types), 0, stream)
    assert read(address) == [1111, 111, 11, 11, 11, 11, 1, 1]
    assert rt.cudaFuncGetAttributes(add).maxThreadsPerBlock == 1024


def graphs():
    graph, address, seen = rt.cudaGraphCreate(0), rt.cudaMalloc(32), []
    fill = rt.cudaGraphNodeParams(type=rt.cudaGraphNodeType.cudaGraphNodeTypeMemset)
    fill.memset.dst, fill.memset.value, fill.memset.elementSize = address, 5, 4
    fill.memset.width, fill.memset.height = 8, 1
    first = rt.cudaGraphAddNode(graph, None, None, 0, fill)
    params = rt.cudaKernelNodeParams(func=kernel(), kernelParams=((address, 2), (ctypes.c_void_p, ctypes.c_int)))
    params.blockDim.x = 4
    second = rt.cudaGraphAddKernelNode(graph, [first], 1, params)
    third = rt.cudaGraphAddHostNode(graph, None, 0, rt.cudaHostNodeParams(fn=seen.append, userData=3))
    rt.cudaGraphAddDependencies(graph, [second], [third], 1)  # as CUDA 12 has it
    sources, targets, _, count = rt.cudaGraphGetEdges(graph, 2)
    assert (set(zip(sources, targets, strict=True)), count) == ({(first, second), (second, third)}, 2)
    rt.cudaGraphLaunch(executable := rt.cudaGraphInstantiate(graph, 0), 0)
    assert (read(address), seen) == ([7] * 4 + [5] * 4, [3])
    rt.cudaGraphExecDestroy(executable)
    rt.cudaGraphDestroy(graph)


def capture():
    stream, address, seen = rt.cudaStreamCreate(), zeros(), []
    rt.cudaStreamBeginCapture(stream, rt.cudaStreamCaptureMode.cudaStreamCaptureModeGlobal)
    rt.cudaMemsetAsync(address, 1, 4, stream)
    rt.cudaLaunchHostFunc(stream, seen.append, 9)
    status, _, _, dependencies, _, count = rt.cudaStreamGetCaptureInfo(stream)
    assert (status.name, len(dependencies), count) == ("cudaStreamCaptureStatusActive", 1, 1)
    executable = rt.cudaGraphInstantiate(rt.cudaStreamEndCapture(stream), 0)
    for _ in range(2):
        rt.cudaGraphLaunch(executable, stream)
    assert (read(address, 2), seen) == ([0x01010101, 0], [9, 9])


def errors():
    with pytest.raises(CUDAOutOfMemoryError, match=r"cudaMalloc failed with cudaErrorMemoryAllocation.*Free some"):
        rt.cudaMalloc(2**50)
    with pytest.raises(CUDAError, match=r"cudaErrorInvalidDevice.*Device numbers start at 0"):
        rt.cudaSetDevice(999)
    assert runtime.cudaGetLastError() == (rt.cudaError_t.cudaErrorInvalidDevice,)


assert cuwire.is_available()
for case in (device, memory, pools, streams, launches, graphs, capture, errors):
    case()
    print(case.__name__)
