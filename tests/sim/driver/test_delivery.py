"""How a finding reaches the program."""

import gc
import warnings
import weakref

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core import LegacyPinnedMemoryResource
from support.build import run_python
from support.kernels import download, launch

pytestmark = pytest.mark.simulator("a GPU reports no findings")


def poll(stream):
    while not cu.cuStreamQuery(stream):
        pass


def wait_for_event(stream):
    event = cu.cuEventCreate(0)
    cu.cuEventRecord(event, stream)
    cu.cuEventSynchronize(event)


def copy_down(stream):
    cuwire.zeros(1).to_numpy(stream=cuwire.core.Stream.from_handle(stream))


@pytest.mark.parametrize(
    "wait",
    [
        cu.cuStreamSynchronize,
        driver.cuStreamSynchronize,
        lambda _: cu.cuCtxSynchronize(),
        poll,
        wait_for_event,
        copy_down,
    ],
)
def test_it_is_raised_once_by_the_next_wait(cells, new_stream, wait):
    stream = new_stream()
    launch("put", stream, cells.at(16), 1)
    launch("put", stream, cells.at(0), 2)
    with pytest.raises(sim.OutOfBoundsError, match=r"put\(\)"):
        wait(stream)
    wait(stream)
    assert cells[0] == 2


def test_later_ones_are_notes_on_the_first(cells):
    for _ in range(3):
        launch("put", 0, cells.at(16), 1)
        launch("add", 0, cells.at(0) + 1, 1)
    with pytest.raises(sim.OutOfBoundsError) as caught:
        cu.cuCtxSynchronize()
    (note,) = caught.value.__notes__
    assert "add()" in note
    cu.cuCtxSynchronize()


def test_a_free_runs_the_kernel_and_leaves_the_finding(device):
    memory = int(cu.cuMemAlloc(4))
    launch("put", 0, memory + 4, 1)
    cu.cuMemFree(memory)
    with pytest.raises(sim.OutOfBoundsError):
        cu.cuCtxSynchronize()


def test_a_destructor_that_waits_leaves_it_too(device, stream):
    buffer, holder = LegacyPinnedMemoryResource().allocate(4, stream=stream), np.zeros(1)
    address = buffer.handle
    weakref.finalize(holder, stream.sync)
    launch("put", stream.handle, address + 4, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        del buffer, holder
        gc.collect()
    assert driver.cuMemHostGetFlags(address)[0] == driver.CUresult.CUDA_ERROR_INVALID_VALUE
    with pytest.raises(sim.OutOfBoundsError):
        stream.sync()


def test_one_that_nothing_waited_for_is_printed_at_exit():
    code = """
        import cuwire
        from cuwire.bindings.checked import driver as cu
        cuwire.core.Device().set_current()
        memory = cu.cuMemAlloc(4)
        cuwire.compile('extern "C" __global__ void stray(int* out) { out[1] = 7; }').stray[1, 1](memory)
        cu.cuMemFree(memory)
    """
    errors = run_python(code, returncode=1).stderr
    assert "nothing waited for it" in errors
    assert "OutOfBoundsError: stray()" in errors


def test_a_free_takes_effect_in_stream_order(device, new_stream):
    owner, other = new_stream(), new_stream()
    memory = cu.cuMemAllocAsync(4, owner)
    launch("put", owner, memory, 1)
    cu.cuMemFreeAsync(memory, owner)
    launch("put", other, memory, 2)
    cu.cuStreamSynchronize(owner)
    with pytest.raises(sim.UseAfterFreeError):
        cu.cuStreamSynchronize(other)


@pytest.mark.parametrize(
    ("allocate", "free"),
    [(cu.cuMemAllocHost, cu.cuMemFreeHost), (lambda size: cu.cuMemAllocManaged(size, 1), cu.cuMemFree)],
)
def test_host_memory_has_gaps_and_is_not_reused_at_once(device, allocate, free):
    first, second = int(allocate(4096)), int(allocate(4096))
    for stray in (first - 4, first + 4096, second - 4, second + 4096):
        launch("put", 0, stray, 1)
        with pytest.raises(sim.OutOfBoundsError):
            cu.cuCtxSynchronize()
    free(first), free(second)
    third = allocate(4096)
    launch("put", 0, second, 1)
    with pytest.raises(sim.UseAfterFreeError):
        cu.cuCtxSynchronize()
    free(third)


def test_copies_and_fills_carry_what_was_written(device):
    source, target = int(cu.cuMemAlloc(32)), int(cu.cuMemAlloc(32))
    cu.cuMemsetD2D32(source, 16, 5, 1, 2)  # the words 0 and 4
    cu.cuMemcpyHtoD(source + 8, np.int32([6]), 4)
    cu.cuMemsetD8(target, 0, 32)
    cu.cuMemcpyDtoD(target, source, 24)
    unwritten = []
    for index in range(8):
        launch("add", 0, target + 4 * index, 1)
        try:
            cu.cuCtxSynchronize()
        except sim.UninitializedError:
            unwritten.append(index)
    assert unwritten == [1, 3, 5]
    assert download(target, 8)[::2] == [6, 7, 6, 1]


def test_checks_are_those_in_force_at_the_launch(device, monkeypatch):
    monkeypatch.setenv("CUWIRE_SIMULATE_CHECKS", "")  # so that it is put back
    count = cu.cuDeviceGetCount()
    sim.enable(count, checks=[])
    launch("add", 0, cu.cuMemAlloc(4), 1)
    sim.enable(count, checks=["uninitialized"])
    cu.cuCtxSynchronize()
    launch("add", 0, cu.cuMemAlloc(4), 1)
    with pytest.raises(sim.UninitializedError):
        cu.cuCtxSynchronize()
