"""Which stream a launch goes on and what waits for what, from a log of the driver's calls."""

import gc
import weakref

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from cuwire.core import Device, Stream
from support.arrays import Exchanged, Interface
from support.graphs import comes_true

pytestmark = pytest.mark.usefixtures("device")
LEGACY = 1


@pytest.fixture(scope="module")
def kernel():
    return cuwire.compile('extern "C" __global__ void k(float*, float*) {}').k


@pytest.fixture
def library(device):
    """The stream that Exchanged arrays' library has current."""
    stream = device.create_stream()
    Exchanged.stream = int(stream.handle)
    yield Exchanged.stream
    Exchanged.stream = 0


def zeros(**placement):
    return cuwire.zeros(4, np.float32, **placement)


def test_the_usual_launch_is_one_call(kernel, calls):
    own, theirs = zeros(), Exchanged(zeros())
    calls()
    kernel[1, 1](own, theirs)
    assert calls() == [("launch", LEGACY)]


def test_the_first_array_decides(kernel, library, calls):
    own, theirs = zeros(), Exchanged(zeros())
    calls()
    kernel[1, 1](None, theirs)
    assert calls() == [("launch", library)]
    kernel[1, 1](own, theirs)
    assert calls() == [("record", library), ("wait", LEGACY), ("launch", LEGACY), ("record", LEGACY), ("wait", library)]


def test_on_another_stream_each_waits_for_the_other_once(kernel, library, stream, calls):
    first, second, side = Exchanged(zeros()), Exchanged(zeros()), int(stream.handle)
    calls()
    kernel[1, 1, stream](first, second)
    assert calls() == [("record", library), ("wait", side), ("launch", side), ("record", side), ("wait", library)]


def test_the_array_interfaces_stream_is_waited_for(kernel, library, calls):
    array = Interface(zeros(), stream=library)
    calls()
    kernel[1, 1](array, None)
    log = calls()
    assert (log[:3], log[-1]) == ([("record", library), ("wait", 1), ("launch", 1)], ("wait", library))


def test_managed_memory_is_ordered_too(kernel, library, stream, calls):
    array = Exchanged(zeros())
    array.managed.tensor.device_type = 13
    calls()
    kernel[1, 1, stream](array, None)
    assert calls()[:2] == [("record", library), ("wait", int(stream.handle))]


def test_a_stream_and_an_event_outlive_an_array_in_a_dead_cycle(kernel, device, calls):
    gc.collect()
    cycle = [device.create_stream()]
    cycle += [zeros(stream=cycle[0]), zeros(stream=Stream.from_handle(cycle[0].handle)), cycle]
    side = int(cycle[0].handle)
    calls()
    del cycle
    gc.collect()
    log = calls()
    assert (sorted(log[:-1]), log[-1]) == ([("free", LEGACY), ("free", side), ("wait", LEGACY)], ("destroy", side))


def test_a_free_waits_for_the_end_of_a_capture_that_did_not_allocate(device, stream, calls):
    before, side = zeros(stream=stream), int(stream.handle)
    cu.cuStreamBeginCapture(stream.handle, 0)
    calls()
    del before
    cuwire.empty(1, stream=stream)
    assert calls() == [("allocate", side), ("free", side)]
    cu.cuStreamEndCapture(stream.handle)
    stream.sync()
    assert calls() == [("sync", side), ("free", side)]


def test_a_device_array_remembers_its_last_stream(kernel, stream, calls):
    array, side = zeros(), int(stream.handle)
    calls()
    kernel[1, 1, stream](array[1:], None)
    assert calls() == [("record", LEGACY), ("wait", side), ("launch", side)]
    kernel[1, 1, stream](array, None)
    array.to_numpy()
    assert calls() == [("launch", side), ("copy", side), ("sync", side)]
    stream.close()
    del array
    assert calls() == [("free", side), ("destroy", side)]


def test_exports_come_after_the_last_use(stream, library, calls):
    array = zeros(stream=stream)
    calls()
    array.__dlpack__(stream=-1)
    assert calls() == []
    array.__dlpack__(stream=library)
    assert calls()[:2] == [("record", int(stream.handle)), ("wait", library)]
    assert array.__cuda_array_interface__["stream"] == LEGACY
    assert calls()[-2:] == [("record", library), ("wait", LEGACY)]


def test_a_foreign_stream_may_be_destroyed_after_use(kernel, calls):
    array, handle = zeros(), cu.cuStreamCreate(1)
    kernel[1, 1, Stream.from_handle(handle)](array, None)
    cu.cuStreamDestroy(handle)
    calls()
    del array
    assert calls() == [("wait", LEGACY), ("free", LEGACY)]


def test_a_capture_never_waits_for_a_stream_outside_it(kernel, library, stream, calls):
    own, theirs = zeros(), Exchanged(zeros())
    cu.cuStreamBeginCapture(stream.handle, 0)
    calls()
    kernel[1, 1, stream](own, theirs)
    assert calls() == [("launch", int(stream.handle))]
    cu.cuStreamEndCapture(stream.handle)


def test_what_a_capture_could_not_wait_for_still_comes_before_the_next_use_and_the_free(kernel, stream, calls):
    used, dropped, side = zeros(), zeros(), int(stream.handle)
    cu.cuStreamBeginCapture(side, 0)
    kernel[1, 1, stream](used, dropped)
    kernel[1, 1, stream](used, dropped)
    graph = cu.cuStreamEndCapture(side)
    calls()
    kernel[1, 1, stream](used, None)
    assert calls()[:3] == [("record", LEGACY), ("wait", side), ("launch", side)]
    alive = weakref.ref(dropped)
    del dropped
    cu.cuGraphDestroy(graph)
    assert comes_true(lambda: alive() is None)
    assert calls() == [("record", side), ("wait", LEGACY), ("free", LEGACY)]


def test_a_launch_with_no_stream_joins_a_librarys_capture_and_one_on_the_default_stream_cannot(kernel, library, calls):
    own, theirs = zeros(), Exchanged(zeros())
    cu.cuStreamBeginCapture(library, 0)
    try:
        calls()
        kernel[1, 1](own, theirs)
        assert calls() == [("launch", library)]
        with pytest.raises(RuntimeError, match="being captured"):
            kernel[1, 1, cuwire.core.LEGACY_DEFAULT_STREAM](own, theirs)
    finally:
        cu.cuGraphDestroy(cu.cuStreamEndCapture(library))


@pytest.mark.two_devices
def test_a_launch_goes_to_its_streams_or_its_librarys_device(kernel, device, calls):
    array = zeros(device=1)
    theirs, stream = Exchanged(array), Device(1).create_stream()
    calls()
    kernel[1, 1](theirs, None)
    assert calls() == [("launch-on-device-1", LEGACY)]
    kernel[1, 1, stream](array, None)
    assert ("launch-on-device-1", int(stream.handle)) in calls()
    assert Device() is device
