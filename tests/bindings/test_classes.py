"""Handles, enums and structs on their own."""

import copy
import ctypes
import gc
import operator
import pickle
import weakref

import numpy as np
import pytest

from cuwire.bindings import driver as d
from cuwire.bindings._enums import member


def test_handles_compare_and_hash_by_value():
    assert d.CUdeviceptr(5) == d.CUdeviceptr(5) == d.CUdeviceptr_v2(5)
    assert d.CUdeviceptr(5) != d.CUdeviceptr(6)
    assert d.CUstream(5) != d.CUevent(5)
    assert len({d.CUstream(5), d.CUstream(5)}) == 1
    assert operator.index(d.CUdevice(-1)) == -1
    assert d.CUstream()  # a null handle is true
    assert pickle.loads(pickle.dumps(d.CUstream(5))) == d.CUstream(5)
    assert (repr(d.CUstream(31)), repr(d.CUdevice(31))) == ("<CUstream 0x1f>", "<CUdevice 31>")
    assert d.CUstream(4).__cuda_stream__() == (0, 4)


def test_a_handle_has_a_writable_cell():
    handle = d.CUdeviceptr()
    ctypes.c_uint64.from_address(handle.getPtr()).value = 77
    assert int(handle) == 77
    cells = (ctypes.c_int * 2)(-3, 9)
    view = d.CUdevice(_ptr=ctypes.addressof(cells))
    assert (int(view), view.getPtr()) == (-3, ctypes.addressof(cells))


def test_a_handle_checks_its_value():
    with pytest.raises(OverflowError, match="out of range for cuuint32_t"):
        d.cuuint32_t(2**32)
    with pytest.raises(TypeError, match="expected CUstream, got str"):
        d.CUstream("1")


def test_enums_show_their_names():
    status = d.CUresult.CUDA_ERROR_ASSERT
    assert str(status) == f"{status}" == "<CUresult.CUDA_ERROR_ASSERT: 710>"
    assert f"{status:d}" == "710"
    assert d.CUctx_flags.CU_CTX_BLOCKING_SYNC.name == "CU_CTX_SCHED_BLOCKING_SYNC"
    assert pickle.loads(pickle.dumps(status)) is status
    assert pickle.loads(pickle.dumps(member(d.CUresult, 54321))).name == "UNKNOWN_54321"


def test_structs_start_zeroed_and_take_keywords():
    assert bytes(d.CUDA_MEMCPY3D()) == bytes(d.sizeof(d.CUDA_MEMCPY3D))
    assert d.CUDA_MEMCPY2D().srcMemoryType == 0  # no member has this value
    location = d.CUmemLocation(type=1, id=-1)
    assert (location.type, location.id) == (d.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, -1)
    assert repr(location).startswith("CUmemLocation(type=<CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE: 1>, id=-1")
    with pytest.raises(TypeError, match="no field 'ID'; it has type, id"):
        d.CUmemLocation(ID=1)
    with pytest.raises(AttributeError):
        location.ID = 1


def test_a_bad_field_value_is_named_and_changes_nothing():
    texture = d.CUDA_TEXTURE_DESC(flags=3, borderColor=[1, 2, 3, 4])
    with pytest.raises(OverflowError, match=r"CUDA_TEXTURE_DESC\.flags: -1 is out of range"):
        texture.flags = -1
    with pytest.raises(TypeError, match="borderColor: item 1: expected a real number"):
        texture.borderColor = [0, "x"]
    with pytest.raises(ValueError, match="at most 4 items, got 5"):
        texture.borderColor = [0] * 5
    assert (texture.flags, texture.borderColor) == (3, [1, 2, 3, 4])


def test_nested_structs_and_unions_are_live_views_that_keep_their_parent():
    props = d.CUmemPoolProps()
    props.location.id = 3
    assert props.location.id == 3
    view = props.location
    del props
    gc.collect()
    assert view.id == 3
    value = d.CUlaunchAttributeValue(priority=7)
    assert value.clusterDim.x == 7


def test_ptr_makes_a_view():
    memory = np.array([1, 9], np.int32)
    view = d.CUmemLocation(_ptr=memory.ctypes.data)
    view.id += 1
    assert memory.tolist() == [1, 10]


def test_edits_to_array_items_are_kept():
    config = d.CUlaunchConfig(attrs=[d.CUlaunchAttribute(), d.CUlaunchAttribute()])
    config.attrs[0].value.priority = 4
    config.attrs[-1] = d.CUlaunchAttribute(id=2)
    assert (config.numAttrs, config.attrs[0].value.priority, config.attrs[1].id) == (2, 4, 2)
    texture = d.CUDA_TEXTURE_DESC()
    texture.addressMode[1] = 3
    texture.borderColor[1:3] = [5, 6]
    assert (texture.addressMode, texture.borderColor) == ([0, 3, 0], [0, 5, 6, 0])


def test_an_item_outlives_the_replacement_of_its_list():
    config = d.CUlaunchConfig(attrs=[d.CUlaunchAttribute(id=8)])
    item = config.attrs[0]
    config.attrs = [d.CUlaunchAttribute(id=2) for _ in range(100)]
    assert item.id == 8


def test_structs_retain_what_they_point_to_through_copies():
    host = np.zeros(4)
    alive = weakref.ref(host)
    inner = d.CUDA_MEMCPY3D(srcHost=host)
    outer = d.CUgraphNodeParams()
    outer.memcpy.copyParams = inner
    clone = copy.copy(outer)
    address = host.ctypes.data
    del host, inner, outer
    assert (alive() is not None, clone.memcpy.copyParams.srcHost) == (True, address)
    clone.memcpy.copyParams.srcHost = None
    assert alive() is None


def test_kernel_parameters_in_a_struct_stay_valid():
    params = d.CUDA_KERNEL_NODE_PARAMS(kernelParams=((41, d.CUdeviceptr(42)), (ctypes.c_int, None)))
    gc.collect()
    pointers = (ctypes.c_void_p * 2).from_address(params.kernelParams)
    assert [ctypes.c_int.from_address(pointer).value for pointer in pointers] == [41, 42]


def test_byte_arrays():
    handle = d.CUipcMemHandle(reserved=b"a\0b")
    assert handle.reserved == b"a\0b".ljust(64, b"\0")
    handle.reserved = [-1, 255]
    assert handle.reserved.startswith(b"\xff\xff\0")
    with pytest.raises(ValueError, match="at most 64 bytes, got 65"):
        handle.reserved = bytes(65)


def test_a_struct_pickles_unless_it_points_to_our_memory():
    assert pickle.loads(pickle.dumps(d.CUuuid(bytes=b"x" * 16))).bytes == b"x" * 16
    with pytest.raises(TypeError, match="can't be pickled"):
        pickle.dumps(d.CUDA_MEMCPY2D(srcHost=bytearray(1)))


def test_lists_that_share_a_count():
    params = d.CUDA_MEMCPY_BATCH_NODE_PARAMS()
    params.set_dsts_srcs([1, 2], srcs=[3, 4])
    assert (params.count, params.srcs) == (2, [d.CUdeviceptr(3), d.CUdeviceptr(4)])
    with pytest.raises(ValueError, match="same length"):
        params.set_dsts_srcs([1], [])
    with pytest.raises(TypeError, match="srcs: item 0"):
        params.set_dsts_srcs([5], ["6"])
    assert list(map(int, params.dsts)) == [1, 2]


def test_a_field_refuses_a_struct_without_room_for_it():
    with pytest.raises(TypeError, match="no memory for the field Depth"):
        d.CUDA_MEMCPY3D.Depth.__set__(d.CUmemLocation(), 1)
    with pytest.raises(TypeError, match="no memory"):
        _ = d.CUmemLocation.__new__(d.CUmemLocation).id


@pytest.mark.slow
@pytest.mark.parametrize("way", ["directly", "as a kernel's parameter", "through another object"])
def test_a_struct_that_points_to_itself_is_collected(way):
    class Params(d.CUDA_KERNEL_NODE_PARAMS):
        pass

    params, other = Params(), (ctypes.c_char * 8)()
    other.params = params
    params.kernelParams = {"directly": params, "through another object": other}.get(way, ((params,), (None,)))
    weak = weakref.ref(params)
    del params, other
    gc.collect()
    assert weak() is None
    assert not [each for each in gc.get_objects() if type(each) is Params]


def test_a_dropped_view_clears_only_pointers_to_what_dies_with_it():
    params = d.CUDA_KERNEL_NODE_PARAMS()
    for value in (lambda: bytearray(8), lambda: ((1,), (ctypes.c_int,))):
        view = d.CUDA_KERNEL_NODE_PARAMS(_ptr=params.getPtr())
        view.kernelParams = value()
        assert params.kernelParams
        del view
        assert not params.kernelParams
    view = d.CUDA_KERNEL_NODE_PARAMS(_ptr=params.getPtr())
    view.kernelParams = bytearray(8)
    params.kernelParams = 64
    del view
    assert params.kernelParams == 64
