"""Peers, masks, and keeping two devices apart."""

import threading

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core import Device, DeviceMemoryResource, Stream
from support.build import run_python
from support.kernels import download, kernels, launch

pytestmark = [pytest.mark.two_devices, pytest.mark.usefixtures("device")]
finds = pytest.mark.simulator("a GPU would lose its context")


@pytest.fixture
def remote():
    """An int on device 1, where a kernel that sets it to 7 may still be pending."""
    with Device(1):
        address = cu.cuMemAlloc(4)
        launch("put", 0, address, 7)
    yield address
    cu.cuMemFree(address)


@pytest.fixture
def peer(device):
    if not device.can_access_peer(1):
        pytest.skip("the devices are not peers")
    return Device(1).context.handle


def test_a_peer_copy_comes_after_the_other_devices_work(device, remote):
    local = cu.cuMemAlloc(4)
    cu.cuMemcpyPeer(local, device.context.handle, remote, Device(1).context.handle, 4)
    assert download(local) == [7]
    cu.cuMemFree(local)


def test_a_kernel_reads_a_peer_with_access(cells, remote, peer):
    Device(1).sync()
    cu.cuCtxEnablePeerAccess(peer, 0)
    with pytest.raises(CUDAError, match="PEER_ACCESS_ALREADY_ENABLED"):
        cu.cuCtxEnablePeerAccess(peer, 0)
    launch("copy", 0, cells.at(0), remote)
    cu.cuCtxSynchronize()
    cu.cuCtxDisablePeerAccess(peer)
    assert cells[0] == 7


@finds
def test_access_goes_one_way_and_can_be_taken_back(device, remote, peer):
    local = cu.cuMemAlloc(4)
    cu.cuCtxEnablePeerAccess(peer, 0)
    with Device(1), pytest.raises(sim.OutOfBoundsError):
        launch("put", 0, local, 1)
        cu.cuCtxSynchronize()
    cu.cuCtxDisablePeerAccess(peer)
    launch("put", 0, remote, 1)
    Device(1).sync()  # the finding is device 0's
    with pytest.raises(sim.OutOfBoundsError):
        device.sync()


def test_a_pool_has_its_own_access(peer, stream):
    with DeviceMemoryResource(1, {}) as pool:
        buffer = pool.allocate(4, stream=Device(1).default_stream)
        Device(1).sync()
        with pytest.raises(ValueError, match="a launch on device 0 can't reach"):
            kernels().put[1, 1](buffer, 3)
        cu.cuMemPoolSetAccess(pool.handle, [cu.CUmemAccessDesc(location=cu.CUmemLocation(type=1), flags=3)], 1)
        kernels().put[1, 1](buffer, 3)
        assert download(buffer.handle) == [3]


def test_an_array_moves_after_its_pending_work():
    source = cuwire.zeros(1, np.int32, device=1)
    with Device(1):
        kernels().put[1, 1, Device(1).create_stream()](source, 4)
    assert cuwire.to_device(source, device=0).to_numpy() == [4]


def test_a_foreign_stream_keeps_its_device_and_the_callers_context(device):
    with Device(1):
        handle = cu.cuStreamCreate(1)
    foreign, before = Stream.from_handle(handle), cu.cuCtxGetCurrent()
    array = cuwire.zeros(1, np.int32, stream=foreign)
    kernels().put[1, 1, foreign](array, 6)
    assert (foreign.context, foreign.record().device, array.device) == (Device(1).context, Device(1), Device(1))
    assert (array.to_numpy()[0], cu.cuCtxGetCurrent()) == (6, before)
    cu.cuStreamDestroy(handle)


def test_memory_of_device_1_is_freed_from_a_thread_with_no_context():
    pool = DeviceMemoryResource(1, {})
    held = [pool.allocate(64, stream=Device(1).default_stream)]
    assert pool.attributes.used_mem_current == 64
    thread = threading.Thread(target=held.clear)
    thread.start(), thread.join()
    Device(1).sync()
    assert pool.attributes.used_mem_current == 0


def test_each_device_has_its_own_variables_and_shares_managed_ones(cells):
    module = cuwire.compile("""
        __device__ int own = 10;
        __managed__ int shared = 100;
        extern "C" __global__ void count(int* out) { out[0] = ++own; out[1] = ++shared; }""")
    seen = []
    for ordinal in (0, 0, 1):
        with Device(ordinal) as device:
            module.count[1, 1](cells.address)
            device.sync()
        seen.append((cells[0], cells[1]))
    assert seen == [(11, 101), (12, 102), (11, 103)]


@pytest.mark.slow
@pytest.mark.simulator("a real machine's devices may be hidden already")
@pytest.mark.parametrize("mask", ["1,0", "1", "GPU-{1},GPU-{0}", "1,7,0"])
def test_a_mask_renumbers_devices_and_keeps_their_identity(mask):
    uuids = [Device(ordinal).uuid for ordinal in (0, 1)]
    code = "from cuwire.core import Device; print(*(each.uuid for each in Device.get_all_devices()))"
    shown = run_python(code, CUWIRE_SIMULATE=2, CUDA_VISIBLE_DEVICES=mask.format(*uuids)).stdout.split()
    assert shown == (uuids[::-1] if mask.count(",") == 1 else uuids[1:])
