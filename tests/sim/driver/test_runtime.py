"""What the recorded statuses of the runtime API don't show."""

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import runtime as rt
from support.build import run_python

pytestmark = pytest.mark.simulator("they are about the simulated runtime")


def test_a_wait_raises_a_finding(device):
    cuwire.compile("__global__ void k(int* x) { x[4] = 1; }").k[1, 1](address := rt.cudaMalloc(16))
    with pytest.raises(cuwire.sim.OutOfBoundsError, match="at offset 16"):
        rt.cudaDeviceSynchronize()
    rt.cudaFree(address)


@pytest.mark.two_devices
def test_each_device_has_its_own_memory(device):
    rt.cudaSetDevice(1)
    far, result = rt.cudaMalloc(8), np.zeros(2, np.int32)
    rt.cudaMemset(far, 1, 8)
    assert (rt.cudaGetDevice(), cuwire.core.Device().device_id, rt.cudaPointerGetAttributes(far).device) == (1, 1, 1)
    rt.cudaSetDevice(0)
    rt.cudaMemcpyPeer(near := rt.cudaMalloc(8), 0, far, 1, 8)
    rt.cudaMemcpy(result, near, 8, rt.cudaMemcpyKind.cudaMemcpyDeviceToHost)
    assert result.tolist() == [0x01010101] * 2
    rt.cudaFree(near), rt.cudaFree(far)


@pytest.mark.slow
@pytest.mark.parametrize("major", [12, 13])
def test_the_properties_have_each_toolkits_layout(major):
    code = """if True:
        from cuwire.bindings.checked import runtime
        found = runtime.cudaGetDeviceProperties(0)
        print(found.name.rstrip(b"\\0").decode(), end=" ")
        print(found.major, found.multiProcessorCount, found.sharedMemPerBlockOptin)"""
    assert run_python(code, CUWIRE_CUDA_MAJOR=major).stdout == "cuwire simulated GPU 0 8 8 166912\n"


@pytest.mark.parametrize("reset", ["runtime.cudaDeviceReset()", "driver.cuDevicePrimaryCtxReset(0)"])
def test_a_reset_recovers_from_a_failed_assertion(reset):
    code = f"""if True:
        import cuwire
        from cuwire.bindings.checked import driver, runtime
        kernel = cuwire.compile("__global__ void k(int* x, int n) {{ assert(n); *x = n; }}").k
        for n in (0, 5):
            try:
                kernel[1, 1](x := cuwire.zeros(1, "i4"), n)
                print(x.to_numpy()[0])
            except cuwire.core.CUDAError as error:
                print(error.status.name)
                {reset}"""
    assert run_python(code).stdout == "CUDA_ERROR_ASSERT\n5\n"
