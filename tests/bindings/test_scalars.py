"""Calls with integers, floats, enums and handles, in both forms."""

import ctypes
import pickle
import threading

import numpy as np
import pytest

from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError, CUDAOutOfMemoryError, FunctionNotFoundError


def test_results_follow_the_status(raw):
    assert raw.cuInit(0) == (raw.CUresult.CUDA_SUCCESS,)
    assert raw.cuInit(0)[0] is raw.CUresult.CUDA_SUCCESS
    assert raw.cuMemGetInfo() == (0, 1, 2**64 - 1)
    assert raw.cuMemAlloc(2**63) == (0, raw.CUdeviceptr(2**63))


def test_a_result_that_is_kept_does_not_change(raw):
    kept = [raw.cuMemAlloc(size) for size in range(4)]
    handles = [raw.cuMemAlloc(size)[1] for size in range(4)]
    assert [int(raw.cuDeviceGet(ordinal)[1]) for ordinal in (-1, 5, -2)] == [-1, 5, -2]
    assert [int(handle) for _, handle in kept] == [int(handle) for handle in handles] == [0, 1, 2, 3]


def test_outputs_are_none_on_failure(raw):
    assert raw.cuMemAlloc(13) == (raw.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None)


def test_checked_results(cu):
    assert cu.cuInit(0) is None
    assert cu.cuDeviceGet(-2) == cu.CUdevice(-2)
    assert cu.cuMemGetInfo() == (1, 2**64 - 1)
    assert cu.cuEventQuery(0) is True
    assert cu.cuEventQuery(600) is False


def test_checked_failure_names_call_status_and_remedy(cu):
    with pytest.raises(CUDAOutOfMemoryError, match=r"cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY.*Free") as caught:
        cu.cuMemAlloc(13)
    assert caught.value.status is cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(CUDAError, match="CUDA_ERROR_NOT_READY"):  # only a query turns this into False
        cu.cuInit(600)
    with pytest.raises(CUDAError, match="CUDA_ERROR_INVALID_HANDLE"):
        cu.cuEventQuery(400)


def test_errors_pickle():
    error = pickle.loads(pickle.dumps(CUDAError("text", driver.CUresult.CUDA_ERROR_ASSERT)))
    assert (str(error), error.status) == ("text", driver.CUresult.CUDA_ERROR_ASSERT)


def test_values_newer_than_the_headers_come_back(raw, cu):
    (status,) = raw.cuInit(12345)
    assert isinstance(status, raw.CUresult)
    assert (status, status.name) == (12345, "UNKNOWN_12345")
    assert cu.cuGraphNodeGetType(999) == 999
    assert cu.cuGraphNodeGetType(1) is cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEMCPY


@pytest.mark.parametrize("device", [3, np.int64(3), driver.CUdevice(3), driver.CUstream(3)])
def test_a_handle_parameter_takes_any_integer(cu, device):
    assert cu.cuDeviceGetAttribute(7, device) == -697


def test_none_is_the_null_handle(cu):
    assert cu.cuDeviceGetAttribute(cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE, None) == -1000


@pytest.mark.parametrize("args", [(7.9, 1, 2), (7, np.float32(1.5), 2), (7, 1, (257 + 255) / 256)])
def test_a_float_is_truncated_but_not_by_checked(raw, cu, seen, args):
    with pytest.raises(TypeError, match="got float"):
        cu.cuMemsetD16(*args)
    assert seen() == ""
    raw.cuMemsetD16(*args)
    assert seen() == "7 1 2"


def test_integers_keep_their_width(cu, seen):
    cu.cuMemsetD16(2**64 - 1, 65535, 2**40)
    assert seen() == f"{2**64 - 1} 65535 {2**40}"


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((0, 65536, 0), OverflowError, "'us': 65536 is out of range"),
        ((0, -1, 0), OverflowError, "'us': -1 is out of range"),
        ((2**64, 0, 0), OverflowError, "'dstDevice'"),
        ((driver.CUdevice(-1), 0, 0), OverflowError, "'dstDevice': -1"),
        ((0, 0, 1j), TypeError, "'N': expected an unsigned 64-bit integer, got complex"),
        ((0, 0, float("nan")), ValueError, "'N': cannot convert"),
        ((0, 0, None), TypeError, "'N'"),
        ((np.complex64(1), 0, 0), TypeError, "'dstDevice': expected CUdeviceptr"),
        (("1", 0, 0), TypeError, "'dstDevice'"),
        ((0, 0), TypeError, "is missing 'N'"),
        ((0, 0, 0, 0), TypeError, "takes 3 arguments, got 4"),
    ],
)
def test_bad_arguments_are_named(raw, seen, args, error, message):
    with pytest.raises(error, match=f"cuMemsetD16.*{message}"):
        raw.cuMemsetD16(*args)
    assert seen() == ""


def test_keywords(cu, seen):
    cu.cuMemsetD16(1, N=3, us=2)
    assert seen() == "1 2 3"
    with pytest.raises(TypeError, match="two values for 'dstDevice'"):
        cu.cuMemsetD16(1, 2, dstDevice=3)
    with pytest.raises(TypeError, match="no argument 'n'"):
        cu.cuMemsetD16(1, 2, n=3)


def test_floats(cu, seen):
    cu.cuTexRefSetMipmapLevelClamp(16, np.float32(0.25), 8)
    assert seen() == "0x10 0.25 8"
    assert cu.cuEventElapsedTime(0, 0) == 1.5
    with pytest.raises(OverflowError, match="minMipmapLevelClamp"):
        cu.cuTexRefSetMipmapLevelClamp(0, 1e300, 0)
    with pytest.raises(TypeError, match="real number"):
        cu.cuTexRefSetMipmapLevelClamp(0, np.complex64(1j), 0)


def test_a_value_that_goes_in_and_comes_out(cu):
    assert cu.cuThreadExchangeStreamCaptureMode(1) is cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


def test_the_count_tells_cuda_12_and_13_forms_apart(cu, seen):
    cu.cuCtxCreate(None, 4, 1)
    assert seen() == "v4 -1 4 1"
    cu.cuCtxCreate(4, 1)
    assert seen() == "v2 4 1"
    cu.cuCtxCreate(flags=5, dev=1)
    assert seen() == "v2 5 1"


def test_a_missing_symbol_fails_only_its_own_call(raw):
    with pytest.raises(FunctionNotFoundError, match=r"cuGraphGetId.*13\.1"):
        raw.cuGraphGetId(0)
    assert raw.cuInit(0) == (0,)


def test_the_gil_is_released(raw, symbols):
    flag, results = ctypes.c_int.in_dll(symbols.library, "flag"), []
    thread = threading.Thread(target=lambda: results.append(raw.cuCtxSynchronize()))
    thread.start()
    while flag.value != 1 and thread.is_alive():
        pass
    flag.value = 2
    thread.join()
    assert results == [(raw.CUresult.CUDA_SUCCESS,)]
