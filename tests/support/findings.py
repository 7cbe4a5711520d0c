"""Runs a kernel's body on the simulator, and checks what it reports."""

import numpy as np
import pytest

import cuwire


def source_of(body, before=""):
    return f"""{before}
extern "C" __global__ void probe(int* out, const int* in, int* fresh) {{
    const int t = threadIdx.x, b = blockIdx.x;
    {body}
}}"""


def run(body, before="", grid=1, block=64, shared_bytes=0, **options):
    """`out` has 256 zeros, `in` counts from 0 to 255, and nothing has written `fresh`. Returns `out`."""
    kernel = cuwire.compile(source_of(body, before), disable_warnings=True, **options).probe
    out, fresh = cuwire.zeros(256, np.int32), cuwire.empty(256, np.int32)
    kernel[grid, block, None, shared_bytes](out, cuwire.to_device(np.arange(256, dtype=np.int32)), fresh)
    return out.to_numpy()


def finding(kind, match, body, before="", **how):
    """The error, which must name the line that ends with `// !`."""
    with pytest.raises(kind, match=match) as caught:
        run(body, before, **how)
    error, lines = caught.value, source_of(body, before).splitlines()
    assert error.kernel == "probe"
    assert lines[error.line - 1].endswith("// !"), error
    assert f"probe(), block {error.block}, thread {error.thread}, at default_program:{error.line}" in str(error)
    return error
