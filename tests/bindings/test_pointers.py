"""Calls with text, buffers, structs and arrays."""

import ctypes
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize("path", [b"a/\xc3\xa9", "a/é", Path("a/é"), bytearray(b"a/\xc3\xa9")])
def test_text_goes_in_as_bytes_str_or_path(cu, seen, path):
    cu.cuModuleLoad(path)
    assert seen() == "a/é"


def test_bad_text(cu):
    with pytest.raises(TypeError, match="'fname': expected bytes or str, got NoneType"):
        cu.cuModuleLoad(None)
    with pytest.raises(ValueError, match=r"'fname'.*NUL"):
        cu.cuModuleLoad("a\0b")


def test_text_comes_out_as_bytes(cu):
    assert cu.cuDeviceGetName(6, 0) == b"GPU\0  "
    assert cu.cuKernelGetName(1) == b"kernel"
    assert cu.cuKernelGetName(0) is None
    with pytest.raises(OverflowError, match=r"'name'.*-1"):
        cu.cuDeviceGetName(-1, 0)


def test_an_image_may_be_a_str(cu, seen):
    cu.cuModuleLoadData(".version 8.0")
    assert seen() == ".version 8.0"


def test_void_pointer(cu, seen):
    array = np.zeros((2, 3), order="F")
    for given, address in [
        (None, 0),
        (2**63, 2**63),
        (cu.CUdeviceptr(9), 9),
        (np.intp(8), 8),
        (array, array.ctypes.data),
    ]:
        cu.cuMemFreeHost(given)
        assert seen() == str(address)
    with pytest.raises(ValueError, match="'p': expected a contiguous buffer"):
        cu.cuMemFreeHost(np.zeros(4)[::2])
    with pytest.raises(TypeError, match="'p': expected None, an address or a contiguous buffer, got list"):
        cu.cuMemFreeHost([1])


def test_buffers_are_read_and_filled(cu, seen):
    cu.cuMemcpyHtoD(0, memoryview(b"hello"), 4)
    assert seen() == "hell"
    for target in (bytearray(4), bytes(4), np.zeros(4, np.uint8), ctypes.create_string_buffer(4)):
        cu.cuMemcpyDtoH(target, 0, 3)
        assert bytes(target) == b"xxx\0"


def test_a_short_or_read_only_buffer_is_refused(cu):
    target = bytearray(2)
    with pytest.raises(ValueError, match="'dstHost': the buffer has 2 bytes, but the call needs 3"):
        cu.cuMemcpyDtoH(target, 0, 3)
    assert target == bytes(2)
    frozen = np.zeros(4, np.uint8)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        cu.cuMemcpyDtoH(frozen, 0, 4)


def test_a_one_byte_bytes_is_refused_as_an_output(cu):
    with pytest.raises(ValueError, match="use a bytearray"):
        cu.cuMemcpyDtoH(b"q", 0, 1)
    assert bytes([113])[0] == 113


def test_a_size_that_goes_in_and_comes_out(cu):
    buffer = bytearray(8)
    assert cu.cuLogsDumpToMemory(None, buffer, 8, 0) == (None, 3)
    assert buffer.startswith(b"log\0")
    assert cu.cuLogsDumpToMemory(cu.CUlogIterator(4), buffer, 8, 0) == (cu.CUlogIterator(5), 3)
    with pytest.raises(ValueError, match="needs 9"):
        cu.cuLogsDumpToMemory(None, buffer, 9, 0)


def test_structs_by_value(cu, seen):
    cu.cuMemPrefetchAsync(1, 2, cu.CUmemLocation(type=3, id=-4), 5, 6)
    assert seen() == "1 2 3 -4 5 6"
    cu.cuIpcOpenMemHandle(cu.CUipcMemHandle(reserved=b"0123456789abcdef" * 4), 7)
    assert seen() == "0123456789abcdef" * 4 + " 7"


def test_structs_by_address(cu):
    assert cu.cuDeviceGetUuid(0).bytes == bytes(range(16))
    params = cu.CUDA_GRAPH_INSTANTIATE_PARAMS()
    cu.cuGraphInstantiateWithParams(0, params)
    assert params.result_out is cu.CUgraphInstantiateResult.CUDA_GRAPH_INSTANTIATE_ERROR
    for wrong in (None, 5, cu.CUuuid()):
        with pytest.raises(TypeError, match="'instantiateParams': expected CUDA_GRAPH_INSTANTIATE_PARAMS, got"):
            cu.cuGraphInstantiateWithParams(0, wrong)


def test_a_struct_count_may_not_exceed_its_list(cu, seen):
    config = cu.CUlaunchConfig(attrs=[cu.CUlaunchAttribute(), cu.CUlaunchAttribute()])
    config.attrs[1].value.priority = -3
    cu.cuLaunchKernelEx(config, 0, None, 0)
    assert seen() == "2 -3"
    config.numAttrs = 3
    with pytest.raises(ValueError, match="'config': numAttrs is 3, but attrs has 2 items"):
        cu.cuLaunchKernelEx(config, 0, None, 0)
    with pytest.raises(ValueError, match="numAttrs is 1, but attrs has 0 items"):
        cu.cuLaunchKernelEx(cu.CUlaunchConfig(numAttrs=1), 0, None, 0)


def test_results_do_not_point_into_the_library(cu):
    params, info = cu.cuGraphBatchMemOpNodeGetParams(11), cu.cuStreamGetCaptureInfo(11)
    cu.cuGraphBatchMemOpNodeGetParams(22), cu.cuStreamGetCaptureInfo(22)
    assert int(params.paramArray[1].waitValue.value) == 11
    assert info[1:] == (cu.cuuint64_t(7), cu.CUgraph(), [cu.CUgraphNode(), cu.CUgraphNode(11)], [], 2)


def test_arrays_going_in(cu, seen):
    cu.cuGraphAddDependencies(0, [1, cu.CUgraphNode(2), 9], np.array([3, 4]), None, 2)
    assert seen() == "2 4 -1"
    cu.cuGraphAddDependencies(0, (1,), (2,), [cu.CUgraphEdgeData(to_port=5)], 1)
    assert seen() == "1 2 5"
    cu.cuGraphicsUnmapResources(1, cu.CUgraphicsResource(8), 0)
    assert seen() == "8"


@pytest.mark.parametrize("error", [ValueError, RuntimeError])
def test_a_count_beyond_the_list_is_an_error(cu, error):
    with pytest.raises(error, match="'to': the list has 1 items, but the call needs 2"):
        cu.cuGraphAddDependencies(0, [1, 2], [3], None, 2)
    with pytest.raises(error, match="'edgeData'"):
        cu.cuGraphAddDependencies(0, [1, 2], [3, 4], [cu.CUgraphEdgeData()], 2)
    with pytest.raises(error, match="'from_'"):
        cu.cuGraphAddDependencies(0, None, [3], None, 1)


def test_a_bad_item_is_named(cu):
    with pytest.raises(TypeError, match="'from_': item 1: expected CUgraphNode, got str"):
        cu.cuGraphAddDependencies(0, [1, "2"], [3, 4], None, 2)


def test_fifteen_parameters_and_an_aligned_result(cu, seen):
    result = cu.cuTensorMapEncodeIm2col(1, 3, 64, [0, 0, 2**40], [0, 4], [-5], [6], 7, 8, [0, 0, 9], 10, 11, 12, 13)
    assert seen() == f"0 1 3 64 {2**40} 4 -5 6 7 8 9 10 11 12 13"
    assert int(result.opaque[15]) == 15


def test_two_call_arrays(cu):
    assert cu.cuGraphGetNodes(0) == ([], 3)
    assert cu.cuGraphGetNodes(0, numNodes=2) == ([cu.CUgraphNode(1), cu.CUgraphNode(2)], 2)
    whole = cu.CUdevResource()
    whole.sm.smCount = 50
    groups, count, remainder = cu.cuDevSmResourceSplitByCount(2, whole, 0, 8)
    assert ([group.sm.smCount for group in groups], count, remainder.sm.smCount) == ([8, 9], 2, 49)


def test_an_array_of_structs_that_the_call_updates(cu):
    groups = [cu.CU_DEV_SM_RESOURCE_GROUP_PARAMS() for _ in range(2)]
    cu.cuDevSmResourceSplit(2, cu.CUdevResource(), 0, groups)
    assert [group.smCount for group in groups] == [0, 66]
