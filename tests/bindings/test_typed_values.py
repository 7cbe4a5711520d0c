"""Calls whose values are typed by an enum member, or by ctypes."""

import ctypes
import gc
import struct
import weakref

import numpy as np
import pytest


def test_an_attribute_comes_back_in_its_own_type(cu):
    def get(name):
        return cu.cuPointerGetAttribute(cu.CUpointer_attribute["CU_POINTER_ATTRIBUTE_" + name], 2**40)

    assert get("CONTEXT") == cu.CUcontext(2**40)
    assert get("RANGE_SIZE") == 2**40
    assert get("DEVICE_ORDINAL") == -2
    assert get("IS_MANAGED") is True
    assert get("P2P_TOKENS").vaSpaceToken == 9
    with pytest.raises(ValueError, match="999 is not a member of CUpointer_attribute"):
        cu.cuPointerGetAttribute(999, 0)


def test_several_attributes(cu):
    attribute = cu.CUpointer_attribute
    wanted = [attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL]
    assert cu.cuPointerGetAttributes(2, wanted, 5) == [cu.CUdeviceptr(5), -2]
    with pytest.raises(ValueError, match="needs 3"):
        cu.cuPointerGetAttributes(3, wanted, 5)


def test_attributes_sized_by_the_caller(cu):
    accessed_by = cu.CUmem_range_attribute.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY
    read_mostly = cu.CUmem_range_attribute.CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY
    assert cu.cuMemRangeGetAttribute(12, accessed_by, 0, 0) == [-1, 0, 1]
    assert cu.cuMemRangeGetAttribute(4096, read_mostly, 0, 0) == -1
    assert cu.cuMemRangeGetAttributes([4, 8], [read_mostly, accessed_by], 2, 0, 0) == [-1, [-1, 0]]


def test_an_attribute_goes_in_in_its_own_type(cu, seen):
    attribute = cu.CUmemPool_attribute
    cu.cuMemPoolSetAttribute(0, attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, cu.cuuint64_t(2**64 - 1))
    assert seen() == str(2**64 - 1)
    cu.cuMemPoolSetAttribute(0, attribute.CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, True)
    assert seen() == "1"
    with pytest.raises(OverflowError, match="'value'"):
        cu.cuMemPoolSetAttribute(0, attribute.CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, 2**40)


def test_attributes_with_a_hidden_size(cu, seen):
    cu.cuCoredumpSetAttribute(cu.CUcoredumpSettings.CU_COREDUMP_FILE, b"core")
    assert seen() == "core 5"
    cu.cuCoredumpSetAttribute(cu.CUcoredumpSettings.CU_COREDUMP_LIGHTWEIGHT, True)
    assert seen() == "1 1"
    assert cu.cuCoredumpGetAttribute(cu.CUcoredumpSettings.CU_COREDUMP_FILE) == b"room for 1024"


def jit_options(cu):
    names = ["WALL_TIME", "INFO_LOG_BUFFER", "INFO_LOG_BUFFER_SIZE_BYTES", "MAX_REGISTERS"]
    return [cu.CUjit_option["CU_JIT_" + name] for name in names]


def test_options_are_written_back_even_on_failure(raw, seen):
    log = bytearray(16)
    values = [0.0, log, 16, 32]
    assert raw.cuModuleLoadDataEx(b"", 4, jit_options(raw), values)[0] is raw.CUresult.CUDA_ERROR_INVALID_PTX
    assert values == [2.5, log, 4, 32]
    assert log.startswith(b"done\0")
    assert seen() == "32"


def test_a_log_size_may_not_exceed_its_buffer(raw):
    with pytest.raises(ValueError, match="a log buffer has 4 bytes, but its size is given as 16"):
        raw.cuModuleLoadDataEx(b"", 4, jit_options(raw), [0.0, bytearray(4), 16, 32])


def test_a_linker_keeps_its_options_until_it_is_destroyed(cu):
    values = [0.0, np.zeros(16, np.uint8), 16, 32]
    log = weakref.ref(values[1])
    state = cu.cuLinkCreate(4, jit_options(cu), values)
    cu.cuLinkComplete(state)
    assert (values[0], values[2]) == (2.5, 4)
    del values
    gc.collect()
    assert log().tobytes().startswith(b"done")
    cu.cuLinkDestroy(state)
    assert log() is None


@pytest.fixture
def passed(cu, seen):
    def launch(params, count, size):
        cu.cuLaunchKernel(1, count, size, 2, 3, 4, 5, 6, 7, params, 8)
        head, _, data = seen().partition(":")
        assert head == "1 2 3 4 5 6 7 8"
        return bytes.fromhex(data)

    return launch


def test_kernel_parameters_with_ctypes_types(passed, cu):
    values = (-1, 2.5, np.uint32(3), ctypes.c_int(4))
    assert passed((values, (ctypes.c_int, ctypes.c_float, ctypes.c_uint, ctypes.c_int)), 4, 4) == struct.pack(
        "ifIi", -1, 2.5, 3, 4
    )
    addresses = (5, cu.CUdeviceptr(6), np.uint64(7), None, ctypes.c_void_p(8))
    assert passed((addresses, (ctypes.c_void_p,) * 5), 5, 8) == struct.pack("5Q", 5, 6, 7, 0, 8)


def test_kernel_parameters_convert_to_their_ctypes_type(passed, cu):
    uuid = cu.CUuuid()
    assert passed(((ctypes.c_float(2), uuid), (ctypes.c_double, ctypes.c_void_p)), 2, 8) == struct.pack(
        "dQ", 2, uuid.getPtr()
    )
    assert passed(((np.True_, 65, b"B"), (ctypes.c_bool, ctypes.c_char, ctypes.c_char)), 3, 1) == b"\1AB"


def test_kernel_parameters_that_know_their_type(passed, cu):
    class Pair(ctypes.Structure):
        _fields_ = (("a", ctypes.c_int), ("b", ctypes.c_int))

    values = (cu.CUdeviceptr(1), cu.CUmemLocation(type=2, id=3), Pair(4, 5))
    assert passed((values, (None,) * 3), 3, 8) == struct.pack("Q4i", 1, 2, 3, 4, 5)
    assert passed(((cu.CUresult.CUDA_ERROR_ASSERT,), (None,)), 1, 4) == struct.pack("i", 710)


def test_kernel_parameters_as_an_array_of_addresses(passed):
    value = np.array([9], np.int32)
    pointers = np.array([value.ctypes.data], np.uint64)
    assert passed(pointers, 1, 4) == passed(pointers.ctypes.data, 1, 4) == struct.pack("i", 9)
    assert passed(None, 0, 0) == b""


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        (((2**31,), (ctypes.c_int,)), OverflowError, "value 0: 2147483648 is out of range"),
        (((0, 1.5), (ctypes.c_int, ctypes.c_int)), TypeError, "value 1: expected a signed 32-bit integer"),
        (((1,), (None,)), TypeError, "needs a ctypes type"),
        (((1,), (int,)), TypeError, "expected a ctypes scalar type"),
        (((np.zeros(2),), (ctypes.c_void_p,)), TypeError, "value 0"),
        (((1, 2), (ctypes.c_int,)), ValueError, "2 values and 1 types"),
        ((1, 2, 3), TypeError, "expected a pair"),
    ],
)
def test_bad_kernel_parameters(passed, params, error, message):
    with pytest.raises(error, match=f"'kernelParams': .*{message}"):
        passed(params, 0, 0)
