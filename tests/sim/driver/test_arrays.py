"""The driver's calls for arrays and textures, which answer alike on a GPU; and what the simulator finds in kernels."""

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu

FLOAT, NV12 = 0x20, 0xB0
INVALID_VALUE, OUT_OF_MEMORY, INVALID_HANDLE, CAPTURE_UNSUPPORTED = 1, 2, 400, 900
DATA = np.arange(32, dtype=np.float32).reshape(4, 8)
finds = pytest.mark.simulator("a GPU keeps quiet, or loses its context")


def described(width, height=0, depth=0, **changes):
    fields = {"Width": width, "Height": height, "Depth": depth, "Format": FLOAT, "NumChannels": 1}
    return driver.CUDA_ARRAY3D_DESCRIPTOR(**{**fields, **changes})


def of_array(array):
    resource = driver.CUDA_RESOURCE_DESC()
    resource.res.array.hArray = array
    return resource


def of_memory(address, size):
    resource = driver.CUDA_RESOURCE_DESC(resType=2)
    linear = resource.res.linear
    linear.devPtr, linear.sizeInBytes, linear.format, linear.numChannels = address, size, FLOAT, 1
    return resource


def upload(array, **changes):
    fields = {"srcMemoryType": 1, "srcHost": DATA.ctypes.data, "dstMemoryType": 3, "dstArray": array}
    return driver.cuMemcpy3D(
        driver.CUDA_MEMCPY3D(**{"WidthInBytes": 32, "Height": 4, "Depth": 1, **fields, **changes})
    )[0]


@pytest.fixture
def array(device):
    made = cu.cuArray3DCreate(described(8, 4, Flags=2))
    yield made
    cu.cuArrayDestroy(made)


def test_bad_arrays(device):
    wrong = described(0), described(4, 0, 2), described(4, NumChannels=3), described(4, Format=77), described(4, 65537)
    assert {driver.cuArray3DCreate(each)[0] for each in wrong} == {INVALID_VALUE}
    assert driver.cuArray3DCreate(described(16384, 16384, 16384, NumChannels=4))[0] == OUT_OF_MEMORY
    assert driver.cuMipmappedArrayCreate(described(32769), 2)[0] == INVALID_VALUE
    assert driver.cuArrayDestroy(0) == driver.cuMipmappedArrayDestroy(0) == (INVALID_HANDLE,)


def test_levels_end_at_one_element(device):
    whole = cu.cuMipmappedArrayCreate(described(9, 2), 50)
    last = cu.cuArrayGetDescriptor(cu.cuMipmappedArrayGetLevel(whole, 3))
    assert (last.Width, last.Height, driver.cuMipmappedArrayGetLevel(whole, 4)[0]) == (1, 1, INVALID_VALUE)
    cu.cuMipmappedArrayDestroy(whole)


def test_a_copy_must_lie_in_the_array(array):
    for wrong in (
        {"WidthInBytes": 36},
        {"Height": 5},
        {"Depth": 2},
        {"dstXInBytes": 4},
        {"dstLOD": 1},
        {"srcPitch": 16},
    ):
        assert upload(array, **wrong) == INVALID_VALUE
    assert upload(0) == driver.cuMemcpyHtoA(array, 0, DATA, 64)[0] == INVALID_VALUE


def test_copies_of_boxes_and_rows(array):
    row, memory = cu.cuArrayCreate(driver.CUDA_ARRAY_DESCRIPTOR(Width=8, Format=FLOAT, NumChannels=1)), cu.cuMemAlloc(8)
    assert upload(array) == upload(array, WidthInBytes=8, Height=1, srcPitch=32, srcY=3, dstXInBytes=4) == 0
    cu.cuMemcpyHtoA(row, 0, -DATA, 32)
    cu.cuMemcpyAtoA(row, 16, array, 0, 16)
    cu.cuMemcpyAtoD(memory, row, 20, 8)
    cu.cuMemcpyDtoA(row, 0, memory, 8)
    cu.cuMemcpyAtoH(found := np.empty(8, np.float32), row, 0, 32)
    assert found.tolist() == [24, 25, -2, -3, 0, 24, 25, 3]
    cu.cuArrayDestroy(row)
    cu.cuMemFree(memory)


def test_bad_objects(array):
    memory, plain = int(cu.cuMemAlloc(1024)), driver.CUDA_TEXTURE_DESC()
    for resource, sampling in (
        (of_array(0), plain),
        (of_memory(memory + 256, 64), plain),
        (of_array(array), driver.CUDA_TEXTURE_DESC(filterMode=2)),
        (of_array(array), driver.CUDA_TEXTURE_DESC(flags=1 << 12)),
    ):
        assert driver.cuTexObjectCreate(resource, sampling, None)[0] == INVALID_VALUE
    assert driver.cuSurfObjectCreate(of_memory(memory, 64))[0] == INVALID_VALUE
    surface = cu.cuSurfObjectCreate(of_array(array))
    assert cu.cuSurfObjectGetResourceDesc(surface).res.array.hArray == array
    cu.cuSurfObjectDestroy(surface)
    cu.cuMemFree(memory)


def test_none_of_it_can_be_captured(stream, array):
    for call in (lambda: driver.cuArray3DCreate(described(4)), lambda: driver.cuSurfObjectCreate(of_array(array))):
        cu.cuStreamBeginCapture(stream.handle, 0)
        assert call()[0] == CAPTURE_UNSUPPORTED
        driver.cuStreamEndCapture(stream.handle)


@pytest.mark.simulator("a GPU has these")
def test_what_is_not_simulated_is_named(device):
    for wrong, name in ((described(4, 4, 2, Flags=1), "layered"), (described(4, 4, Format=NV12), "NV12")):
        with pytest.raises(sim.NotSimulatedError, match=name):
            driver.cuArray3DCreate(wrong)


@pytest.fixture(scope="module")
def module():
    return cuwire.compile(r"""
    __global__ void sample(cudaTextureObject_t texture, float y, float* out) { *out = tex2D<float>(texture, 1, y); }
    __global__ void fetch(cudaTextureObject_t texture, float* out) { *out = tex1Dfetch<float>(texture, 0); }
    __global__ void store(cudaSurfaceObject_t surface, int x) { surf2Dwrite(1.0f, surface, x, 0); }""")


@finds
def test_findings_in_textures(device, array, module):
    out, sampling = cuwire.zeros(1, np.float32), driver.CUDA_TEXTURE_DESC(filterMode=1)
    texture = cu.cuTexObjectCreate(of_array(array), sampling, None)
    upload(array, Height=2)
    module.sample[1, 1](texture, 1.5, out)  # the unwritten row below has no weight
    assert out.to_numpy() == 8.5
    module.sample[1, 1](texture, 1.75, out)
    with pytest.raises(sim.UninitializedError, match="a CUDA array"):
        device.sync()
    module.fetch[1, 1](texture, out)
    with pytest.raises(sim.KernelError, match="tex1Dfetch"):
        device.sync()
    module.sample[1, 1](texture, 0.5, out)
    cu.cuTexObjectDestroy(texture)
    with pytest.raises(sim.UseAfterFreeError, match="destroyed"):
        device.sync()


@finds
def test_a_texture_of_memory_that_is_too_short_or_freed(device, module):
    out, memory = cuwire.zeros(1, np.float32), int(cu.cuMemAlloc(16))
    texture = cu.cuTexObjectCreate(of_memory(memory, 64), driver.CUDA_TEXTURE_DESC(), None)
    for error in (sim.OutOfBoundsError, sim.UseAfterFreeError):
        module.fetch[1, 1](texture, out)
        with pytest.raises(error, match="a texture's 64 bytes"):
            device.sync()
        driver.cuMemFree(memory)


@finds
def test_findings_in_surfaces(device, array, module):
    surface = cu.cuSurfObjectCreate(of_array(array))
    for x, error in ((32, sim.OutOfBoundsError), (1, sim.MisalignedError)):
        module.store[1, 1](surface, x)
        with pytest.raises(error, match="x is in bytes"):
            device.sync()
    module.fetch[1, 1](surface, None)
    with pytest.raises(sim.KernelError, match="not a texture object"):
        device.sync()
