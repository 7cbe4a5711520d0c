"""What is remembered or used again for speed must never show."""

import copy
import ctypes
import gc
import pickle
import sys
import weakref
from unittest import mock

import numpy as np
import pytest

from cuwire.bindings import driver, nvml
from support.build import run_python

# Around the ints that CPython shares, and each change in the number of its digits.
EDGES = [0, 256, 257, 300, 2**30 - 1, 2**30, 2**31, 2**45, 2**60 - 1, 2**60, 2**63, 2**64 - 1, 999, 2**40, 7]


def test_a_module_shows_every_change_of_a_name():
    original = driver.cuInit
    with mock.patch.object(driver, "cuInit", "patched"):
        assert driver.cuInit == "patched"
    assert driver.cuInit is original
    with mock.patch.dict(vars(driver), cuInit="in the dict", extra=1):
        assert (driver.cuInit, driver.extra) == ("in the dict", 1)
    assert driver.cuInit is original
    assert not hasattr(driver, "extra")


def test_a_module_pickles_by_name():
    assert pickle.loads(pickle.dumps(driver)) is driver


def test_a_field_gives_each_value_whether_or_not_the_last_is_kept():
    region, kept = driver.CUDA_MEMCPY2D(), []
    for value in EDGES:
        region.Height = value
        assert str(region.Height) == str(value)
        assert hash(region.Height) == hash(value)
    for value in EDGES:
        region.Height = value
        kept.append(region.Height)
    assert kept == EDGES


def test_a_signed_field_keeps_its_sign_and_its_range():
    location = driver.CUmemLocation()
    for value in (1000, -1000, 1001, -1, -(2**31), 2**31 - 1):
        location.id = value
        assert str(location.id) == str(value)
    for value in (2**31, -(2**31) - 1, 2**45):
        with pytest.raises(OverflowError, match=r"CUmemLocation\.id"):
            location.id = value
    with pytest.raises(TypeError, match="got NoneType"):
        location.id = None


def test_an_integer_result_gives_each_value_whether_or_not_the_last_is_kept(raw):
    shifts = [3, 9, 10, 29, 30, 31, 59, 60, 63, 40, 9]
    expected = [2**shift + 1 for shift in shifts]
    assert [str(raw.cuCtxGetLimit(shift)[1]) for shift in shifts] == list(map(str, expected))
    assert [raw.cuCtxGetLimit(shift)[1] for shift in shifts] == expected


def test_arguments_of_every_length_arrive(cu, seen):
    for value in EDGES:
        cu.cuMemsetD16(value, 0, np.uint64(value))
        assert seen() == f"{value} 0 {value}"


def test_each_failure_has_its_own_status(raw):
    assert [raw.cuInit(status) for status in (1, 1, 2, 0, 1)] == [(1,), (1,), (2,), (0,), (1,)]


def test_a_subclass_may_override_a_field_or_all_assignments():
    class Logged(driver.CUmemLocation):
        type = "its own"

        def __setattr__(self, name, value):
            super().__setattr__(name, 2 * value)

    location = Logged()
    location.id = location.note = 21
    assert (location.id, location.note, location.type) == (42, 42, "its own")
    del location.note
    assert vars(location) == {}


def test_a_struct_shows_a_change_of_its_class():
    location = driver.CUmemLocation(id=3)
    assert location.id == 3
    with mock.patch.object(driver.CUmemLocation_st, "id", 4):
        assert location.id == 4
    assert location.id == 3


def test_a_field_can_be_neither_deleted_nor_misspelled():
    location = driver.CUmemLocation()
    with pytest.raises(NotImplementedError):
        del location.id
    with pytest.raises(AttributeError, match="idd"):
        location.idd = 1


def test_a_new_struct_inherits_nothing_from_a_dead_one():
    data = np.zeros(4)
    alive = weakref.ref(data)
    structs = [driver.CUDA_MEMCPY2D(srcHost=data, Height=5) for _ in range(40)]
    structs += [nvml.Utilization.from_buffer(bytes(8)) for _ in range(40)]
    del data
    structs.reverse()
    while structs:
        structs.pop()
    assert alive() is None
    for record in [nvml.Utilization() for _ in range(40)]:
        record.gpu += 1
        assert bytes(record) == b"\1" + bytes(7)
    assert pickle.loads(pickle.dumps(driver.CUDA_MEMCPY2D())).Height == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CUstream", "CUmemLocation"])
def test_instances_leak_no_references_to_their_class(name):
    base = getattr(driver, name)
    for cls in (base, type("Subclass", (base,), {})):
        gc.collect()
        before = sys.getrefcount(cls)
        assert len([copy.copy(cls()) if cls is base else cls() for _ in range(100)]) == 100
        gc.collect()  # without the GIL, this adds up what each thread has counted
        assert sys.getrefcount(cls) == before


def test_constructors_take_positions_and_keywords():
    cell = ctypes.c_uint64(7)
    at = ctypes.addressof(cell)
    assert driver.CUstream(0, at) == driver.CUstream(_ptr=at) == driver.CUstream(init_value=7) == driver.CUstream(7)
    assert driver.CUmemLocation(at, id=9).type == 7
    assert cell.value == 9 << 32 | 7


@pytest.mark.parametrize("count", [1, 31, 32, 33, 64, 65, 5000])
def test_arrays_that_fit_the_frame_and_those_that_do_not(cu, seen, count):
    sources = list(range(count))
    for targets in ([cu.CUgraphNode(2**40 + at) for at in sources], np.arange(count) + 2**40):
        cu.cuGraphAddDependencies(0, sources, targets, None, count)
        assert seen() == f"{count - 1} {2**40 + count - 1} -1"
    nodes, _ = cu.cuGraphGetNodes(0, count)
    assert [int(node) for node in nodes] == ([1, 2, 3] + [0] * count)[:count]
    assert cu.cuDeviceGetName(8 * count, 0) == b"GPU\0".ljust(8 * count)


def test_a_call_holds_what_a_struct_pointed_to_when_it_began(cu):
    data, still_alive = np.zeros(4), []
    alive = weakref.ref(data)
    params = cu.CUDA_HOST_NODE_PARAMS(userData=data)

    def replace(_):
        params.userData = None
        still_alive.append(alive() is not None)

    params.fn = replace
    del data
    cu.cuGraphHostNodeSetParams(0, params)  # which calls it at once
    assert (still_alive, alive()) == ([True], None)


def test_a_pure_query_keeps_the_gil_only_once_it_has_succeeded(raw, symbols, seen):
    flag, held = ctypes.c_int.in_dll(symbols.library, "flag"), []
    for flag.value in (-1, -1, 0, 0):
        raw.cuDeviceGetCount()
        held.append(seen())
    assert held == ["0", "0", "0", "1"]


def test_a_function_is_the_same_key_after_its_first_call():
    code = """
        from cuwire.bindings import driver
        table = {function: 1 for function in (driver.cuInit, driver.cuDeviceGetName)}
        driver.cuInit(0), driver.cuDeviceGetName(9, 0)
        print(driver.cuInit in table, driver.cuDeviceGetName in table)
    """
    assert run_python(code).stdout == "True True\n"


def test_the_base_of_the_records_is_refused():
    with pytest.raises(TypeError, match="Record stands for no C type"):
        nvml.Memory.__mro__[1]()
