"""A kernel's registers and memory, as the driver in use and as ptxas report them."""

import io
import re

import pytest

import cuwire
from cuwire.core import CUDAError, ObjectCode

SOURCE = r"""
__device__ __noinline__ float pick(const float* x, int n) {
    float own[50];
    for (int i = 0; i < n; i++) own[i] = x[i];
    return own[(int)x[0]];
}
extern "C" __global__ void k(float* x, int n) {
    __shared__ float tile[70];
    float held[120];
    if (!n) return;
    _Pragma("unroll") for (int i = 0; i < 120; i++) held[i] = x[i * 32 + threadIdx.x];
    _Pragma("unroll 1") while (n--)
        _Pragma("unroll") for (int i = 0; i < 120; i++) held[i] = held[i] * held[(i + 7) % 120] + tile[i % 70];
    _Pragma("unroll") for (int i = 0; i < 120; i++) x[i * 32 + threadIdx.x] = held[i];
    tile[n] = pick(x, x[1]);
}"""


@pytest.mark.parametrize("options", [{}, {"max_register_count": 48}, {"debug": True}], ids=str)
def test_the_attributes_are_what_ptxas_said(options, device):
    log = io.StringIO()
    found = cuwire.compile(SOURCE, ptxas_options=["-v"], logs=log, no_cache=True, **options).k.attributes
    used = re.search(r"Used (\d+) registers.* (\d+) bytes cumulative stack size, (\d+) bytes smem", log.getvalue())
    assert (found.num_regs, found.local_size_bytes, found.shared_size_bytes) == tuple(map(int, used.groups()))


@pytest.mark.simulator("a GPU's driver may be too old for the PTX")
def test_a_block_that_its_registers_dont_allow_is_refused(device):
    cubin, ptx = cuwire.compile(SOURCE).k, cuwire.object_code(cuwire.compile(SOURCE, arch="compute_80")).code
    for kernel in (cubin, ObjectCode.from_ptx(ptx).get_kernel("k")):
        assert kernel.attributes.num_regs > 120
        kernel[1, kernel.attributes.max_threads_per_block](None, 0)
        with pytest.raises(CUDAError, match=r"LAUNCH_OUT_OF_RESOURCES.*because of its registers"):
            kernel[1, 1024](None, 0)
