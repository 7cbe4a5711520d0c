"""cuwire.capture()."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import CUDAError, runtime
from cuwire.bindings.checked import driver as cu
from cuwire.core import Device, LaunchConfig, host_launch, launch
from cuwire.core.utils import StridedMemoryView


def scalar(value=0):
    return cuwire.to_device(np.array([value], np.float32))


def test_nothing_runs_until_a_replay_and_all_runs_at_each(add, copy):
    x, y, z, counts = scalar(), scalar(), scalar(), cuwire.zeros(2, np.float64)
    with cuwire.capture() as step:
        add(x, 1)
        copy(x, y)
        z.copy_from(y)
        y.fill(-1)
        counts[1:].fill(0.1)
    assert [x.item(), y.item(), z.item(), counts.item(1)] == [0, 0, 0, 0]
    step(), step()
    assert [x.item(), y.item(), z.item(), counts.item(1)] == [2, -1, 2, 0.1]


def test_work_that_names_a_stream_is_recorded_too(add, loaded, device, stream):
    x, y, buffer = scalar(), scalar(), device.allocate(4, stream=stream)
    with cuwire.capture() as step:
        add(x, 1, stream)
        add(x, 2, device.default_stream)
        buffer.fill(0, stream=stream)
        launch(stream, LaunchConfig(1, block=1), loaded.add, buffer, 5, False)
        loaded.copy[1, 1](buffer, y, False)
        StridedMemoryView.from_any_interface(x, -1).copy_from(y)
        add(x, 10)
    assert x.item() == 0
    step(stream), step(stream)
    assert x.item() == 15


def test_replays_are_ordered_with_the_arrays_other_uses(add, copy, device):
    first, second, x, y = device.create_stream(), device.create_stream(), scalar(), scalar()
    add(x, 1, first)
    with cuwire.capture() as step:
        copy(x, y, slow=False)
        add(y, 10)
    for turn, stream in enumerate([None, None, second, second, None], 2):
        add(x, 1, first)
        step(stream)
        add(y, 100, first, slow=False)
        assert y.item() == turn + 110


def test_a_recording_keeps_its_arrays_until_it_goes(add, copy, device):
    x, y = scalar(3), scalar()
    memory = weakref.ref(x._buffer)
    with cuwire.capture() as step:
        copy(x, y)
    del x
    others = [scalar(9) for _ in range(4)]
    step()
    del step
    assert y.item() == 3 and others
    device.sync()
    assert memory() is None


def test_scratch_arrays_share_memory_and_results_outlive_the_recording(add, copy):
    x, addresses = scalar(1), set()
    with cuwire.capture() as step:
        for _ in range(6):
            spare = cuwire.zeros(1, np.float32)
            add(spare, 2, slow=False)
            copy(spare, x, slow=False)
            addresses.add(spare._pointer)
        del spare
        result, empty = x.copy(), cuwire.zeros((0, 3))
        add(result, 5)
    assert len(addresses) == 2 and empty.shape == (0, 3)
    for _ in range(2):
        step()
        assert result.item() == 7
    with cuwire.capture() as later:
        copy(result, x)
    step()
    del step, result
    gc.collect()
    others = [scalar(9) for _ in range(4)]
    later()
    assert x.item() == 7 and others


def test_a_recording_can_be_called_in_another_and_given_a_builder(add, device, stream):
    x = scalar()
    with cuwire.capture() as inner:
        spare = x.copy()
        add(spare, 1)
        x.copy_from(spare)
        del spare
    with cuwire.capture() as outer:
        inner(), inner(stream)
    builder = device.create_graph_builder().begin_building()
    inner(builder)
    graph = builder.end_building().complete()
    del inner
    assert x.item() == 0
    outer(), graph.launch(stream), outer()
    assert x.item() == 5


REFUSED = {
    "to_numpy": lambda x, stream: x.to_numpy(),
    "to_numpy(out)": lambda x, stream: x.to_numpy(np.zeros(1, np.float32), stream=stream),
    "item": lambda x, stream: x.item(),
    "copy_from": lambda x, stream: x.copy_from(np.ones(1, np.float32)),
    "to_device": lambda x, stream: cuwire.to_device(np.ones(1)),
    "Stream.sync": lambda x, stream: stream.sync(),
    "Stream.record": lambda x, stream: stream.record(),
    "Stream.wait": lambda x, stream: stream.wait(Device().default_stream),
    "Device.sync": lambda x, stream: Device().sync(),
    "host_launch": lambda x, stream: host_launch(stream, print),
    "benchmark": lambda x, stream: cuwire.benchmark(print),
    "tune": lambda x, stream: cuwire.tune(print),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_recorded_raises_and_the_block_can_go_on(add, stream, name):
    x = scalar()
    with cuwire.capture() as step:
        with pytest.raises(RuntimeError, match="can't record"):
            REFUSED[name](x, stream)
        add(x, 1)
    step()
    assert x.item() == 1


def test_files_and_graphs_are_refused(add, stream, tmp_path):
    x, builder = scalar(), stream.create_graph_builder().begin_building()
    add(x, 1, builder)
    graph, path = builder.end_building().complete(), tmp_path / "x.npy"
    graph.launch(stream), x.to_file(path)
    with cuwire.capture():
        for work in lambda: graph.launch(stream), lambda: x.to_file(path), lambda: cuwire.from_file(path):
            with pytest.raises(RuntimeError, match="can't record"):
                work()
    assert (x.item(), np.load(path)) == (1, 1)


def test_another_librarys_work_raises(device):
    x = scalar(1)
    with pytest.raises(CUDAError, match="another library's work"), cuwire.capture(), device:
        cu.cuMemsetD8Async(x._pointer, 0, 4, 0)
    assert x.item() == 1
    with pytest.raises(RuntimeError, match="another library used the device"), cuwire.capture() as step:
        runtime.cudaMemsetAsync(x._pointer, 0, 4, 0)
    with pytest.raises(RuntimeError, match="nothing to replay"):
        step()
    assert cu.cuCtxGetCurrent() == device.context.handle


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, CUDAError])
def test_an_exception_leaves_everything_usable(add, loaded, device, error):
    x, context = scalar(), cu.cuCtxGetCurrent()
    with pytest.raises(error), device, cuwire.capture():
        add(x, 1)
        made = cuwire.empty(1, np.float32)
        if error is not CUDAError:
            raise error
        loaded.add[1, 2048](x, 1, False)
    assert cu.cuCtxGetCurrent() == context
    add(x, 2), made.fill(4), device.sync()
    with cuwire.capture() as step:
        add(x, 3)
    step()
    assert (x.item(), made.item()) == (5, 4)


def test_set_up_works_in_the_block(device, stream):
    x, dropped = scalar(), [scalar(), cuwire.core.LegacyPinnedMemoryResource().allocate(8), device.create_stream()]
    with cuwire.capture() as step:
        Device().set_current()
        module = cuwire.compile("__device__ float v; template <class T> __global__ void k(T* x) { *x += v; }")
        assert module["k<float>"].attributes.num_regs and module["k<float>"].occupancy.max_potential_block_size(0, 0)
        cuwire.variable(module, "v").fill(2)
        module.k[1, 1, None, 60_000](x)
        assert x.__cuda_array_interface__ and x.__dlpack__() and device.allocate(8, stream=stream).size == 8
        del module, dropped
        gc.collect()
    step(), step()
    assert x.item() == 4


def test_other_threads_go_on_as_usual(add, device):
    x, stop = scalar(), threading.Event()

    def work():
        y, count = scalar(), 0
        while not (stop.is_set() and count):
            add(y, 1, slow=False)
            cu.cuMemsetD8Async((spare := cuwire.empty(4))._pointer, 0, spare.nbytes, 0)
            count += 1
            assert y.item() == count
        return count

    with ThreadPoolExecutor(2, initializer=device.set_current) as pool:
        busy = pool.submit(work)
        try:
            for _ in range(10):
                with cuwire.capture() as step:
                    add(x, 1, slow=False)
                    y = pool.submit(scalar, 5).result()
                    assert pool.submit(lambda y=y: (add(y, 1, slow=False), device.sync(), y.item())).result()[2] == 6
                step()
        finally:
            stop.set()
        assert busy.result() > 0 and x.item() == 10


def test_a_replay_is_ordered_with_the_stream_that_an_array_names(add, device, stream):
    class Foreign:
        def __init__(self, buffer):
            interface = {"version": 3, "shape": (1,), "typestr": "<f4", "data": (buffer.handle, False)}
            self.buffer, self.__cuda_array_interface__ = buffer, interface | {"stream": int(stream.handle)}

    buffer, result = device.allocate(4, stream=stream), np.zeros(1, np.float32)
    with cuwire.capture() as step:
        add(Foreign(buffer), 1)
    add(scalar(), 0, stream), buffer.fill(0, stream=stream)
    step()
    cu.cuMemcpyDtoHAsync(result, buffer.handle, 4, stream.handle), stream.sync()
    assert result == 1


def test_misuse_is_explained(device):
    with cuwire.capture() as step:
        with pytest.raises(RuntimeError, match="nothing to replay"):
            step()
        with pytest.raises(RuntimeError, match="don't nest"), cuwire.capture():
            pass
    step()
    with pytest.raises(RuntimeError, match="made once"), step:
        pass


@pytest.mark.two_devices
def test_a_block_records_on_the_current_device_alone(add):
    other = scalar()
    with Device(1):
        x = scalar()
        with cuwire.capture() as step:
            add(x, 1)
            assert cuwire.zeros(1).device.device_id == 1
            with pytest.raises(ValueError, match="recording on device 1"):
                other.fill(1)
            with pytest.raises(ValueError, match="device"):
                add(other, 1)
            with pytest.raises(RuntimeError, match="records in one context"), Device(0):
                pass
    step(), step()
    assert (x.item(), other.item()) == (2, 0)
