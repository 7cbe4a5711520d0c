"""Another library resets the primary context. On a GPU, its handles then dangle and its addresses are used again."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.bindings.checked import runtime
from cuwire.core.texture import _arrays
from cuwire.core.utils import StridedMemoryView
from leaks.census import ENDING, Census
from leaks.makers import mipmap_level
from mishaps.world import World, assert_all_say, assert_work_runs, run
from support.graphs import smallest_context

pytestmark = pytest.mark.slow

STILL_TO_FREE = {"cuLibraryUnload", "cuMemFreeAsync", "cuMemPoolDestroy", "cuMemUnmap", "cuMemRelease"}
STILL_TO_FREE |= {"cuMemAddressFree", "nvJitLinkDestroy", "nvrtcDestroyProgram", "nvvmDestroyProgram"}
FOR_A_MOMENT = {"cuCtxPopCurrent", "cuEventDestroy", "cuArrayDestroy"}  # which the frees use to wait


def reset_with_everything_alive():
    old = World(without=["green"])
    cu.cuDevicePrimaryCtxReset(0)
    assert_all_say("was reset", old.messages(core.LEGACY_DEFAULT_STREAM))
    assert_work_runs()

    new = World(without=["open_capture", "mipmap"])
    assert_all_say("was reset", messages := old.messages(new.bench.stream))
    assert_all_say("CUDAError: ", messages)
    old.look_at_everything()
    new.bench.device.sync()  # so that what the new ones have put off is not freed below
    pinned = new.made["legacy_pinned_buffer"]
    pinned.fill(5, stream=new.bench.stream)
    with Census() as census:
        assert old.drop() == []
        new.bench.device.sync()
    assert census.calls.keys() & ENDING <= STILL_TO_FREE | FOR_A_MOMENT, census.calls
    assert census.alive()["event"] == census.alive()["array"] == 0, census.calls
    assert ctypes.string_at(pinned.handle, 1) == b"\5"
    new.made["open_capture"] = new.bench.device.create_graph_builder().begin_building()
    assert_all_say("no error", new.messages(new.bench.stream))
    return old, new


@pytest.mark.quick
def test_old_objects_name_the_reset_and_free_nothing_of_the_new_ones():
    assert run(reset_with_everything_alive).stderr.count("Warning") == 0


def mipmaps_across_resets():
    _arrays.DRIVER_580 = cu.cuDriverGetVersion()
    device = core.Device(0)
    device.set_current()
    mipmap_level(SimpleNamespace(device=device)).close()
    cu.cuDevicePrimaryCtxReset(0)
    kept = mipmap_level(SimpleNamespace(device=device))
    cu.cuDevicePrimaryCtxReset(0)
    with pytest.raises(RuntimeError, match="Close mipmapped arrays before a reset"):
        mipmap_level(SimpleNamespace(device=device))
    return kept


def test_a_mipmapped_array_that_would_corrupt_the_heap_is_refused():
    run(mipmaps_across_resets)


def first_call_after_a_reset(by_the_runtime):
    device = core.Device(0)
    device.set_current()
    kernel = cuwire.compile("__global__ void k() { extern __shared__ int cells[]; cells[14000] = 1; }").k
    first_calls = [
        device.sync,
        device.create_event,
        lambda: device.create_stream().sync(),
        lambda: cuwire.zeros(1).to_numpy(),
        lambda: cuwire.to_device(np.ones(1)),
        lambda: core.LegacyPinnedMemoryResource().allocate(1),
        lambda: core.graph.GraphDefinition().instantiate().launch(device.default_stream),
        kernel[1, 1, None, 60_000],
        kernel[1, 1, None, 60_000],
    ]
    for call in first_calls[:: 4 if by_the_runtime else 1]:
        runtime.cudaDeviceReset() if by_the_runtime else cu.cuDevicePrimaryCtxReset(0)
        call()
        device.sync()
    print("all ran")


@pytest.mark.parametrize("by_the_runtime", [False, True])
def test_any_new_work_starts_the_context_again(by_the_runtime):
    done = run(first_call_after_a_reset, by_the_runtime)
    assert (done.stdout, done.stderr) == ("all ran\n", "")


class HostOnly(core.MemoryResource):
    is_device_accessible = False

    def deallocate(self, ptr, size, *, stream):
        print("deallocated", size)


def frees_that_meet_a_reset():
    device, pool = core.Device(0), core.DeviceMemoryResource(0, {"max_size": 1 << 25})
    device.set_current()
    stream, builder = device.create_stream(), device.create_graph_builder()
    on_the_host = core.Buffer.from_handle(8, 24, HostOnly())
    sliced, in_a_graph = (pool.allocate(1024, stream=stream) for _ in range(2))
    sliced[:8].close(stream)
    in_a_graph.fill(0, stream=builder.begin_building())
    graph = builder.end_building().complete()
    del builder, in_a_graph
    device.sync()
    cu.cuDevicePrimaryCtxReset(0)
    on_the_host.close()
    sliced.close(device.create_stream())
    graph.close()
    device.sync()
    print(pool.attributes.used_mem_current)


def test_what_a_reset_has_not_freed_is_freed_by_close():
    done = run(frees_that_meet_a_reset)
    assert (done.stdout, done.stderr) == ("deallocated 24\n0\n", "")


def reset_of_another_device():
    array = cuwire.zeros(1, device=0)
    array.copy_from(cuwire.to_device(np.ones(1), device=1), stream=core.Device(1).create_stream())
    core.Device(1).sync()
    cu.cuDevicePrimaryCtxReset(1)
    print(array.to_numpy())


@pytest.mark.two_devices
def test_an_array_outlives_the_reset_of_a_device_that_used_it():
    assert run(reset_of_another_device).stdout == "[1.]\n"


def pool_memory_across_a_reset():
    device, pool = core.Device(0), core.DeviceMemoryResource(0, {"max_size": 1 << 25})
    kept, dropped = (pool.allocate(1024, stream=device.create_stream()) for _ in range(2))
    kept.fill(9, stream=device.default_stream)
    device.sync()
    green = smallest_context(device)
    print(driver.cuDevicePrimaryCtxReset(0)[0].name)
    del green
    cu.cuDevicePrimaryCtxReset(0)
    del dropped
    print("active:", cu.cuDevicePrimaryCtxGetState(0)[1])
    host = core.LegacyPinnedMemoryResource().allocate(1024)
    kept.copy_to(host, stream=device.default_stream)
    device.sync()
    device.sync()  # the first one queued the free
    print(ctypes.string_at(host.handle, 1)[0], pool.attributes.used_mem_current)


def test_a_pools_memory_outlives_the_reset_and_its_free_waits_for_new_work():
    done = run(pool_memory_across_a_reset)
    assert (done.stdout, done.stderr) == ("CUDA_ERROR_NOT_PERMITTED\nactive: 0\n9 1024\n", "")


def a_view_across_a_reset():
    core.Device(0).set_current()
    view = StridedMemoryView.from_buffer(core.LegacyPinnedMemoryResource().allocate(16), (4,), dtype="f4")
    kernel = cuwire.compile("__global__ void k(float*) {}").k
    cu.cuDevicePrimaryCtxReset(0)
    for use in view.__dlpack__, lambda: view.copy_to(np.empty(4, "f4")), lambda: kernel[1, 1](view):
        with pytest.raises(core.CUDAError, match="was reset"):
            use()


def test_a_view_of_memory_that_a_reset_took_is_refused():
    assert "Warning" not in run(a_view_across_a_reset).stderr
