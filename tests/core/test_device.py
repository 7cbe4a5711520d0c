import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuwire.bindings.checked import driver as cu
from cuwire.core import Context, Device
from cuwire.core._device_properties import DeviceProperties
from support.build import run_python


def test_devices_come_from_the_driver(device):
    assert [each.device_id for each in Device.get_all_devices()] == list(range(cu.cuDeviceGetCount()))
    assert (
        "libnvidia-ml"
        not in run_python(
            "from cuwire.core import Device; Device.get_all_devices(); print(open('/proc/self/maps').read())"
        ).stdout
    )


def test_there_is_one_object_for_a_device(device):
    assert device is Device() is Device(np.int64(0)) is Device(device) is pickle.loads(pickle.dumps(device))


def test_bad_device_numbers():
    for number in (-1, 1000):
        with pytest.raises(ValueError, match=rf"device_id must be within \[0, \d+\), got {number}"):
            Device(number)
    with pytest.raises(TypeError, match="not a Device must be an integer, got str"):
        Device("cuda:0")


def test_identity(device):
    assert repr(device) == f"<Device 0 ({device.name})>"
    assert device.name.isprintable()
    assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", device.uuid)
    assert re.fullmatch(r"\w{4}:\w\w:\w\w\.\w", device.pci_bus_id)
    assert device.arch == f"{device.compute_capability.major}{device.compute_capability.minor}"
    assert device.can_access_peer(device)


def test_properties(device):
    names = [name for name in dir(DeviceProperties) if not name.startswith("_")]
    values = {name: getattr(device.properties, name) for name in names}
    assert (values["warp_size"], values["max_threads_per_block"]) == (32, 1024)
    assert values["cooperative_launch"] is True
    assert {type(value) for value in values.values()} == {int, bool}


def test_set_current_swaps_contexts(device):
    primary = device.context
    created = cu.cuCtxCreate(None, 0, 0)
    try:
        other = device.context
        assert other.handle == created
        assert device.create_stream().context == other != primary
        assert device.set_current(primary) == other
        assert cu.cuCtxGetCurrent() == primary.handle
        with pytest.raises(RuntimeError, match="while it is current"):
            primary.close()
        other.close()
        with pytest.raises(RuntimeError, match="Context has been closed"):
            device.set_current(other)
    finally:
        cu.cuCtxPopCurrent()
        cu.cuCtxDestroy(created)
    with pytest.raises(RuntimeError, match="cannot be instantiated directly"):
        Context()


def test_a_thread_with_no_context_can_use_a_device_and_is_left_without_one(device):
    def work():
        stream = device.create_stream()
        buffer = device.allocate(8, stream=stream)
        buffer.fill(1, stream=stream)
        event = stream.record()
        stream.wait(event), event.sync(), stream.sync(), device.sync()
        return event.is_done, stream.device, device.default_stream.device, int(cu.cuCtxGetCurrent())

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == (True, device, device, 0)


@pytest.mark.two_devices
def test_methods_work_on_their_own_device(device, calls):
    other, before = Device(1), cu.cuCtxGetCurrent()
    assert other.create_stream().device is other
    assert other.create_event().device is other
    assert other.allocate(8, stream=other.default_stream).device_id == 1
    calls()
    other.sync()
    assert calls() == [("sync-device-on-device-1", 1)]
    assert cu.cuCtxGetCurrent() == before


@pytest.mark.two_devices
def test_with_restores_the_callers_device(device):
    with pytest.raises(KeyError), Device(1) as other:
        assert Device() is other
        raise KeyError
    assert Device() is device
