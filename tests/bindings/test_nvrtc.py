"""The real NVRTC."""

from importlib import metadata

import pytest

from cuwire.bindings import nvrtc
from cuwire.bindings.checked import NVRTCError
from cuwire.bindings.checked import nvrtc as checked
from support.build import run_python

SOURCE = '#include "two.h"\ntemplate <class T> __global__ void scale(T* x) { *x *= TWO; }'


@pytest.fixture
def program():
    made = checked.nvrtcCreateProgram(SOURCE, "scale.cu", 1, [b"#define TWO 2"], ["two.h"])
    checked.nvrtcAddNameExpression(made, "scale<float>")
    yield made
    checked.nvrtcDestroyProgram(made)
    assert int(made) == 0


def test_compile(program):
    assert nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_80"]) == (nvrtc.nvrtcResult.NVRTC_SUCCESS,)
    assert nvrtc.nvrtcGetLoweredName(program, b"scale<float>") == (0, b"_Z5scaleIfEvPT_")
    ptx = b" " * checked.nvrtcGetPTXSize(program)
    nvrtc.nvrtcGetPTX(program, ptx)
    assert b".entry _Z5scaleIfEvPT_" in ptx
    cubin = bytearray(checked.nvrtcGetCUBINSize(program) + 1)
    cubin[-1] = 99
    nvrtc.nvrtcGetCUBIN(program, cubin)
    assert (cubin[:4], cubin[-1]) == (b"\x7fELF", 99)


def test_a_short_buffer_is_not_overrun(program):
    checked.nvrtcCompileProgram(program, 0, None)
    buffer = bytearray(10)
    with pytest.raises(ValueError, match="'ptx': the buffer has 10 bytes, but the call needs"):
        nvrtc.nvrtcGetPTX(program, buffer)
    assert buffer == bytes(10)


def test_an_empty_log_leaves_the_shared_bytes_object_alone(program):
    checked.nvrtcCompileProgram(program, 0, [])
    size = checked.nvrtcGetProgramLogSize(program)
    assert size == 1
    assert nvrtc.nvrtcGetProgramLog(program, b" " * size) == (0,)
    assert b" "[0] == 32


def test_a_compile_error_carries_the_log():
    program = checked.nvrtcCreateProgram("__global__ void k() { oops; }", "mine.cu", 0, None, None)
    with pytest.raises(NVRTCError, match=r"NVRTC_ERROR_COMPILATION:\nmine.cu\(1\).*oops") as caught:
        checked.nvrtcCompileProgram(program, 0, None)
    assert caught.value.status is nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION


def test_a_bad_program_is_a_status():
    assert nvrtc.nvrtcGetPTX(None, bytearray(8)) == (nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_PROGRAM,)


def test_queries():
    assert nvrtc.nvrtcGetErrorString(6) == (0, b"NVRTC_ERROR_COMPILATION")
    assert checked.nvrtcGetErrorString(0) == b"NVRTC_SUCCESS"
    archs = checked.nvrtcGetSupportedArchs()
    assert 80 in archs
    assert len(archs) == checked.nvrtcGetNumSupportedArchs()


def test_a_python_callback_cancels_a_compile(program):
    payloads = []
    checked.nvrtcSetFlowCallback(program, lambda payload, _: payloads.append(payload) or 1, 17)
    assert nvrtc.nvrtcCompileProgram(program, 0, None) == (nvrtc.nvrtcResult.NVRTC_ERROR_CANCELLED,)
    assert set(payloads) == {17}


@pytest.mark.slow
@pytest.mark.parametrize(("major", "wheel"), [(12, "nvidia-cuda-nvrtc-cu12"), (13, "nvidia-cuda-nvrtc")])
def test_one_build_serves_both_major_versions(major, wheel):
    if not list(metadata.distributions(name=wheel)):
        pytest.skip(f"{wheel} is not installed")
    code = r"""
        import cuwire
        from cuwire.bindings.checked import FunctionNotFoundError, nvrtc
        source = '''#include <cub/block/block_reduce.cuh>
            #include <cuda_fp16.h>
            #include <mma.h>
            extern "C" __global__ void k(__half h, const unsigned* p) {}'''
        code = cuwire.object_code(cuwire.compile(source, arch="sm_80"))
        print(nvrtc.nvrtcVersion()[0], code._probes["k"].endswith("Fv6__halfPKjEE"))
        try:
            nvrtc.nvrtcGetBundledHeadersInfo()
        except FunctionNotFoundError as error:
            print(error)
    """
    lines = run_python(code, CUWIRE_CUDA_MAJOR=major).stdout.splitlines()
    assert lines[0] == f"{major} True"
    if major == 12:
        assert lines[1].startswith("nvrtcGetBundledHeadersInfo is not in")
