"""Copies, fills, and the kinds of memory."""

import ctypes
import mmap

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import CUDAOutOfMemoryError
from cuwire.bindings.checked import driver as cu
from support.kernels import download, launch

pytestmark = pytest.mark.usefixtures("device")
HOST, DEVICE = 1, 2


@pytest.fixture
def memory():
    address = cu.cuMemAlloc(4096)
    cu.cuMemsetD8(address, 0, 4096)
    yield int(address)
    cu.cuMemFree(address)


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_fills_leave_the_rest_alone(memory, bits):
    size, expected = bits // 8, np.zeros((4, 16), f"u{bits // 8}")
    value = expected[1:3, 2:7] = expected[3, 9:12] = 0x01020304 % (1 << bits)
    getattr(cu, f"cuMemsetD2D{bits}")(memory + 18 * size, 16 * size, value, 5, 2)
    getattr(cu, f"cuMemsetD{bits}Async")(memory + 57 * size, value, 3, 0)
    assert download(memory, 64, expected.dtype) == expected.ravel().tolist()


def test_a_rectangle_goes_up_to_pitched_memory_and_back():
    host, back = np.arange(60, dtype=np.uint8).reshape(6, 10), np.zeros((5, 7), np.uint8)
    address, pitch = cu.cuMemAllocPitch(10, 6, 4)
    up = cu.CUDA_MEMCPY2D(
        srcMemoryType=HOST, srcHost=host, srcPitch=10, srcXInBytes=2, srcY=1, WidthInBytes=4, Height=3
    )
    up.dstMemoryType, up.dstDevice, up.dstPitch, up.dstY = DEVICE, address, pitch, 2
    cu.cuMemcpy2DAsync(up, 0)
    down = cu.CUDA_MEMCPY2D(srcMemoryType=DEVICE, srcDevice=address, srcPitch=pitch, srcY=2, WidthInBytes=4, Height=3)
    down.dstMemoryType, down.dstHost, down.dstPitch, down.dstXInBytes = HOST, back, 7, 3
    cu.cuMemcpy2D(down)
    assert np.array_equal(back, np.pad(host[1:4, 2:6], [(0, 2), (3, 0)]))
    cu.cuMemFree(address)


def test_a_box(memory):
    host, expected = np.arange(120, dtype=np.uint8).reshape(4, 5, 6), np.zeros((3, 4, 8), np.uint8)
    expected[1:, :3, 2:6] = host[2:, 1:4, 1:5]
    copy = cu.CUDA_MEMCPY3D(srcMemoryType=HOST, srcHost=host, srcPitch=6, srcHeight=5, srcXInBytes=1, srcY=1, srcZ=2)
    copy.dstMemoryType, copy.dstDevice, copy.dstPitch, copy.dstHeight = DEVICE, memory, 8, 4
    copy.dstXInBytes, copy.dstZ, copy.WidthInBytes, copy.Height, copy.Depth = 2, 1, 4, 3, 2
    cu.cuMemcpy3D(copy)
    assert download(memory, 96, np.uint8) == expected.ravel().tolist()


def test_kernels_and_the_host_share_managed_and_registered_memory():
    managed, pages = cu.cuMemAllocManaged(4, 1), mmap.mmap(-1, 4096)
    cells = ctypes.c_int.from_address(int(managed)), ctypes.c_int.from_buffer(pages)
    cu.cuMemHostRegister(ctypes.addressof(cells[1]), 4096, cu.CU_MEMHOSTREGISTER_DEVICEMAP)
    cells[0].value, cells[1].value = 10, 20
    launch("add", 0, managed, 1)
    launch("add", 0, cu.cuMemHostGetDevicePointer(ctypes.addressof(cells[1]), 0), 2)
    cu.cuCtxSynchronize()
    assert [cell.value for cell in cells] == [11, 22]
    cu.cuMemHostUnregister(ctypes.addressof(cells[1])), cu.cuMemFree(managed)


def test_several_hints_are_read_at_once():
    managed = cu.cuMemAllocManaged(1 << 16, 1)
    cu.cuMemAdvise(managed, 1 << 16, cu.CUmem_advise.CU_MEM_ADVISE_SET_ACCESSED_BY, cu.CUmemLocation(type=1))
    assert cu.cuMemRangeGetAttributes([4, 8], [1, 3], 2, managed, 1 << 16) == [0, [0, cu.CU_DEVICE_INVALID]]
    cu.cuMemFree(managed)


@pytest.mark.simulator("other programs use a real card's memory, and it must not be filled")
def test_memory_is_counted_and_runs_out():
    free, _ = cu.cuMemGetInfo()
    most = cu.cuMemAlloc(free - 100)  # which costs nothing until it is used
    assert cu.cuMemGetInfo()[0] == 100
    with pytest.raises(CUDAOutOfMemoryError):
        cuwire.empty(101, np.uint8)
    cu.cuMemFree(most)
    assert cu.cuMemGetInfo()[0] == free
