"""Kernels that copy their arguments out, so that a test sees the very bytes that a launch passed."""

from functools import cache

import numpy as np

import cuwire
from cuwire import core

PRELUDE = """
struct Pair { float a; int b; };
enum class Mode : short { slow, fast };
template <class T> __device__ void put(unsigned char*& out, const T& value) {
    memcpy(out, &value, sizeof value);
    out += sizeof value;
}
"""
HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h", "complex": "cuda/std/complex"}
HEADERS["__nv_fp8"] = "cuda_fp8.h"


def source(*types, linkage='extern "C"'):
    includes = "".join(f"#include <{header}>\n" for name, header in HEADERS.items() if name in " ".join(types))
    params = "".join(f", {type_} p{index}" for index, type_ in enumerate(types))
    body = "".join(f"put(out, p{index});" for index in range(len(types)))
    return f"{includes}{PRELUDE}{linkage} __global__ void echo(unsigned char* out{params}) {{ {body} }}"


@cache
def kernel(*types):
    return cuwire.compile(source(*types)).echo


@cache
def bare_kernel(*types):
    """One of which only the parameters' sizes are known."""
    return core.ObjectCode.from_cubin(cuwire.object_code(cuwire.compile(source(*types))).code).get_kernel("echo")


def _output(launched):
    return cuwire.zeros(sum(info.size for info in launched.arguments_info[1:]), np.uint8)


def strict(launched, *args):
    """The bytes that kernel[...] passes."""
    out = _output(launched)
    launched[1, 1](out, *args)
    return out.to_numpy().tobytes()


def lenient(launched, *args):
    """The bytes that core.launch passes."""
    out = _output(launched)
    core.launch(core.LEGACY_DEFAULT_STREAM, core.LaunchConfig(grid=1, block=1), launched, out, *args)
    return out.to_numpy().tobytes()
