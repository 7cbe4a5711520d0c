"""What the sweeps of wrong calls and of fields don't reach, and what the messages say."""

import gc
import weakref

import numpy as np
import pytest

from cuwire.bindings import cudla, cufile, driver, nvml, runtime, utils
from cuwire.bindings.checked import runtime as checked_runtime
from support.references import leaks


class Fickle:
    """It gives each of some numbers in turn."""

    def __init__(self, *numbers):
        self.numbers = iter(numbers)

    def __index__(self):
        return next(self.numbers)


def released():
    with memoryview(b"abc") as view:
        return view


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda cu: cu.cuPointerGetAttribute(-1, 0), ValueError, ": -1 is not a member of CUpointer_attribute"),
        (lambda cu: cu.cuCtxCreate(cu.CUctxCreateParams(numExecAffinityParams=-1), 0, 0), ValueError, "is -1, but"),
        (lambda cu: cu.cuInit(10**5000), OverflowError, "'Flags': an int of 16610 bits is out of range"),
        (lambda cu: cu.cuMemcpyHtoD(0, released(), 1), ValueError, "can't use this memoryview: .* released"),
        (lambda cu: cu.cuModuleLoad("\ud800"), UnicodeEncodeError, r"in cuModuleLoad\(\) argument 'fname'"),
        (lambda cu: cu.cuModuleLoadDataEx(b"", 2, [3, 4], [memoryview(bytes(8)), 8]), ValueError, "is read-only"),
        (lambda cu: cu.cuModuleLoadDataEx(b"", 3, [3, 4, 4], [bytearray(8), 8, 9]), ValueError, "is given as 9"),
        (lambda cu: cu.cuModuleLoadDataEx(b"", 2, [3, 4], [bytearray(8), Fickle(9, 1)]), ValueError, "is given as 9"),
    ],
)
def test_a_refusal_names_its_cause(cu, call, error, message):
    with pytest.raises(error, match=message):
        call(cu)


def test_sizes_and_tags_are_read_once(cu):
    """Or the library could be told of more room than it is given."""
    assert cu.cuMemRangeGetAttribute(Fickle(8), Fickle(3), 0, 0) == [-1, 0]
    assert cu.cuMemRangeGetAttributes([Fickle(8)], [Fickle(3)], 1, 0, 0) == [[-1, 0]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "args"),
    [
        *((module.getLocalRuntimeVersion, ()) for module in (runtime, checked_runtime)),
        (runtime.make_cudaExtent, (1, 2, 3)),
        (runtime.make_cudaPitchedPtr, (1, 2, 3, 4)),
        (runtime.make_cudaPos, (1, 2, 3)),
        (driver.sizeof, (driver.CUuuid,)),
        (nvml.check_status, (0,)),
        (nvml.check_status_size, (0,)),
        (cudla.check_status, (0,)),
        (cufile.op_status_error, (0,)),
        (utils.get_cuda_native_handle, (driver.CUstream(),)),
        (utils.get_ptx_ver, (".version 8.0",)),
        (utils.get_minimal_required_cuda_ver_from_ptx_ver, ("8.0",)),
    ],
)
def test_functions_that_have_no_description(function, args):
    junk = [object(), 1.5j, [], "text"]
    wrong = [(*args[:at], value, *args[at + 1 :]) for at in range(len(args)) for value in junk]

    def work():
        for each in (*wrong, (*args, 0)):
            with pytest.raises((TypeError, ValueError)):
                function(*each)

    work()
    assert leaks(work, junk) == []


@pytest.mark.slow
@pytest.mark.parametrize("base", [driver.CUmemLocation, driver.CUstream, nvml.Memory, nvml.ProcessInfo])
def test_a_subclass_that_holds_its_own_instance_is_collected(base):
    class Own(base):
        pass

    Own.default, alive = Own(), weakref.ref(Own)
    del Own
    gc.collect()
    assert alive() is None


def test_a_call_holds_what_a_struct_is_made_to_point_to_while_it_runs(cu):
    params, made, still_alive = cu.CUDA_HOST_NODE_PARAMS(userData=bytearray(1)), [], []

    def replace(_):
        for _ in range(3):
            params.userData = data = np.zeros(4)
            made.append(weakref.ref(data))
        still_alive.extend(each() is not None for each in made)

    params.fn = replace
    cu.cuGraphHostNodeSetParams(0, params)  # which calls it at once
    assert (still_alive, [each() is not None for each in made]) == ([True] * 3, [False, False, True])


def test_a_slice_of_a_live_list_is_assigned_whole_or_not_at_all():
    params = driver.CUDA_MEM_ALLOC_NODE_PARAMS()
    params.accessDescs = [driver.CUmemAccessDesc(flags=flags) for flags in (0, 1, 3)]
    items = params.accessDescs
    with pytest.raises(TypeError, match="item 1"):
        items[:2] = [items[2], None]
    items[:] = items[::-1]
    assert [[each.flags for each in found] for found in (items, params.accessDescs)] == [[3, 1, 0]] * 2


def test_a_read_only_record_refuses_a_pickles_state():
    memory = nvml.Memory.from_buffer(bytes(nvml.Memory()))
    with pytest.raises(ValueError, match="read-only"):
        memory.__setstate__(bytes(nvml.Memory(free=1)))


def test_a_column_of_arrays_or_structs_takes_only_what_loses_nothing():
    samples, fields = nvml.PwrModelMetricsSamplePfpp1x(2), nvml.FieldValue(2)
    samples["freqk_hz"] = np.array([[1], [2]])
    fields.value = [nvml.Value(ui_val=1), nvml.Value(ui_val=2)]
    fields.value = fields.value[::-1].copy()
    for wrong in (np.complex64(1), np.array([-1]), 2**32):
        with pytest.raises((TypeError, OverflowError), match=r"Pfpp1x\.freqk_hz"):
            samples["freqk_hz"] = wrong
    with pytest.raises(TypeError, match=r"FieldValue\.value: expected records"):
        fields["value"] = np.zeros(2)
    assert (samples.freqk_hz[:, -1].tolist(), fields.value.ui_val.tolist()) == ([1, 2], [2, 1])
