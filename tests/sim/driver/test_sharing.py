"""The calls that share by a handle of plain bytes. These hold for a GPU too."""

import ctypes

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support.build import run_python
from support.kernels import download, launch

CHILD = """
    import ctypes
    from cuwire.bindings import driver
    from cuwire.bindings.checked import driver as cu

    def handle(cls, content):
        ctypes.memmove((made := cls()).getPtr(), content, 64)
        return made

    cu.cuInit(0)
    cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0))
    event = cu.cuIpcOpenEventHandle(handle(driver.CUipcEventHandle, {event}))
    first, second = (cu.cuIpcOpenMemHandle(handle(driver.CUipcMemHandle, {memory}), 1) for _ in range(2))
    cu.cuIpcCloseMemHandle(first)
    cu.cuStreamWaitEvent(0, event, 0)
    cu.cuMemcpyDtoDAsync(int(second) + 8, second, 8, 0)
    cu.cuEventRecord(event, 0)
    cu.cuIpcCloseMemHandle(second)
    print(first == second, driver.cuIpcCloseMemHandle(second)[0].name)
"""


def test_memory_and_an_event_in_another_process(new_stream):
    address, event, stream = int(cu.cuMemAlloc(16)), cu.cuEventCreate(6), new_stream()
    cu.cuMemsetD32(address, 3, 4)
    cu.cuCtxSynchronize()
    memory_handle, event_handle = cu.cuIpcGetMemHandle(address), cu.cuIpcGetEventHandle(event)
    launch("put", stream, address, 4)
    cu.cuEventRecord(event, stream)  # and nothing here waits for it
    memory, name = (ctypes.string_at(each.getPtr(), 64) for each in (memory_handle, event_handle))
    assert run_python(CHILD.format(memory=memory, event=name)).stdout == "True CUDA_ERROR_INVALID_VALUE\n"
    cu.cuEventSynchronize(event)
    assert download(address, 4) == [4, 3, 4, 3]
    own = driver.cuIpcOpenMemHandle(memory_handle, 1), driver.cuIpcOpenEventHandle(event_handle)
    assert [result[0].name for result in own] == ["CUDA_ERROR_INVALID_CONTEXT"] * 2
    cu.cuMemFree(address), cu.cuEventDestroy(event)


def test_misuse(new_stream):
    stream, plain = new_stream(), cu.cuEventCreate(2)
    pooled = cu.cuMemAllocAsync(8, stream)
    results = [
        driver.cuIpcGetEventHandle(plain),
        driver.cuIpcOpenEventHandle(driver.CUipcEventHandle()),
        driver.cuIpcOpenMemHandle(driver.CUipcMemHandle(), 1),
        driver.cuIpcGetMemHandle(pooled),
        driver.cuMemPoolExportPointer(pooled),
    ]
    cu.cuMemFreeAsync(pooled, stream), cu.cuEventDestroy(plain)
    names = [result[0].name.removeprefix("CUDA_ERROR_") for result in results]
    assert names == ["INVALID_HANDLE", "MAP_FAILED", *["INVALID_VALUE"] * 3]
