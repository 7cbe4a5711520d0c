"""The native short cuts give what the long way gives, and step aside for subclasses and unusual arguments."""

import ctypes
import gc

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from cuwire.core import Buffer, Device, DeviceMemoryResource, LaunchConfig, MemoryResource, launch
from support.build import run_python
from support.kernels import download, kernels


def test_device_by_any_spelling_is_one_object(device):
    number = device.device_id
    assert {Device(), Device(number), Device(np.int8(number)), Device(device_id=number), Device(device)} == {device}
    for bad, error in (("0", TypeError), (0j, TypeError), (-1, ValueError), (1 << 70, ValueError)):
        with pytest.raises(error, match="device"):
            Device(bad)
    with pytest.raises(TypeError):
        Device(0, 0)


@pytest.mark.two_devices
def test_device_without_a_number_follows_the_context():
    first, second = Device(0), Device(1)
    with second:
        assert Device() is second
        with first:
            assert Device() is first


def test_a_config_is_the_same_however_it_is_made():
    class Noted(LaunchConfig):
        def __init__(self, **given):
            super().__init__(**given)
            self.note = "mine"

    built_names = {"".join(name): value for name, value in ((("gr", "id"), (2, 3)), (("blo", "ck"), 4))}
    made = [
        LaunchConfig(grid=(2, 3), block=4, shmem_size=8),
        LaunchConfig(shmem_size=8, block=4, grid=[2, 3]),
        LaunchConfig((2, 3), None, 4, 8),
        LaunchConfig(grid=(2, 3), block=4, shmem_size=8, priority=None),
        LaunchConfig(**built_names, shmem_size=8),
        Noted(grid=(2, 3), block=4, shmem_size=8),
    ]
    assert {(each.grid, each.block, each.shmem_size, each.cluster) for each in made} == {
        ((2, 3, 1), (4, 1, 1), 8, None)
    }
    assert made[-1].note == "mine"
    with pytest.raises(TypeError, match="blocks"):
        LaunchConfig(grid=1, blocks=1)
    with pytest.raises(ValueError, match=r"LaunchConfig\.block"):
        LaunchConfig(grid=1)


@pytest.mark.parametrize("name", ["allocate", "deallocate"])
def test_a_subclass_of_a_pool_sees_every_call(device, stream, name, monkeypatch):
    def noting(self, *args, **kwargs):
        sizes.append(args[-1])
        return getattr(DeviceMemoryResource, name)(self, *args, **kwargs)

    sizes, pool = [], type("Noting", (DeviceMemoryResource,), {name: noting})(device, {})
    monkeypatch.setattr(device, "memory_resource", pool)
    pool.allocate(8, stream=stream).close()
    device.allocate(16, stream=stream)
    cuwire.empty(24, np.uint8, stream=stream)
    stream.sync()
    assert (sizes, pool.attributes.used_mem_current) == ([8, 16, 24], 0)


class Mine(MemoryResource):
    is_device_accessible, is_host_accessible, device_id = True, False, 0

    def __init__(self, make):
        self.make = make

    def allocate(self, size, *, stream):
        return self.make(self, size, stream)

    def deallocate(self, ptr, size, *, stream):
        cu.cuMemFreeAsync(ptr, stream.handle)


@pytest.mark.parametrize("kind", ["without its stream", "a slice"])
def test_an_array_from_a_users_resource_remembers_its_stream(device, stream, kind, monkeypatch):
    def make(resource, size, stream):
        pointer = cu.cuMemAllocAsync(size, stream.handle) if kind != "a slice" else arena.handle
        cu.cuMemsetD8Async(pointer, 9, size, stream.handle)
        return arena[:size] if kind == "a slice" else Buffer.from_handle(pointer, size, mr=resource)

    arena, data = device.allocate(64, stream=stream), np.arange(4.0)
    monkeypatch.setattr(device, "memory_resource", Mine(make))
    array = cuwire.empty(4, stream=stream)
    array.copy_from(data)
    stream.sync()
    assert array.to_numpy().tolist() == cuwire.to_device(data, stream=stream).to_numpy().tolist() == data.tolist()


@pytest.mark.parametrize("result", [None, 4096, Buffer.from_handle(4096, 8)])
def test_an_array_refuses_what_is_no_buffer_of_its_size(device, result, monkeypatch):
    monkeypatch.setattr(device, "memory_resource", Mine(lambda *_: result))
    with pytest.raises(TypeError, match=r"Mine.allocate\(\) must return a Buffer of 32 bytes"):
        cuwire.empty(4)


def test_objects_that_a_subclass_left_blank_raise_and_do_not_crash():
    done = run_python("""
        from cuwire import core
        Event, Buffer, Stream = (
            type("Blank", (cls,), {"__init__": lambda self: None}) for cls in (core.Event, core.Buffer, core.Stream)
        )
        Event().close(), Buffer().close(), Stream().close()
        try:
            Event().sync()
        except core.CUDAError as error:
            print(error.status.name)
    """)
    assert done.stdout == "CUDA_ERROR_INVALID_HANDLE\n"


@pytest.mark.simulator("a real driver need not refuse")
def test_a_host_function_that_drops_and_allocates_is_refused():
    done = run_python("""
        from cuwire import core
        device = core.Device()
        device.set_current()
        stream = device.create_stream()
        buffers = [device.allocate(8, stream=stream)]

        def misuse():
            buffers.clear()
            try:
                buffers.append(device.allocate(8, stream=stream))
            except core.CUDAError as error:
                print(error.status.name)

        core.host_launch(stream, misuse)
        stream.sync()
    """)
    assert done.stdout == "CUDA_ERROR_NOT_PERMITTED\n"


def test_a_repeated_launch_still_checks_each_argument(device, stream):
    put, config = kernels().put, LaunchConfig(grid=1, block=1)
    buffer, closed = (device.allocate(8, stream=stream) for _ in range(2))
    closed.close()

    def result(value):
        launch(stream, config, put, buffer, value)
        stream.sync()
        return download(buffer.handle)[0]

    elsewhere = ctypes.c_int.from_buffer(bytearray(b"\7\0\0\0"))
    values = [np.int32(1), np.int32(2), np.int32(3), np.int64(4), np.int64(5), ctypes.c_int(6), elsewhere, np.int32(8)]
    assert [result(value) for value in values] == [1, 2, 3, 4, 5, 6, 7, 8]
    with pytest.raises(OverflowError):
        result(np.int64(1 << 40))
    with pytest.raises(RuntimeError, match="closed"):
        launch(stream, config, put, closed, 1)
    with pytest.raises(ValueError, match="not a multiple of 4"):
        launch(stream, config, put, buffer[1:], 1)
    for _ in range(3):
        put[1, 1](cuwire.zeros(1, np.int32), 1)
    with pytest.raises(TypeError, match="float32"):
        put[1, 1](cuwire.zeros(1, np.float32), 1)


def test_scalar_types_that_come_and_go_are_not_mistaken_for_each_other(device, stream):
    put, config, buffer = kernels().put, LaunchConfig(grid=1, block=1), device.allocate(4, stream=stream)
    for value in range(1, 9):
        cls = type("Mine", (np.int32 if value % 2 else np.int16,), {})
        for _ in range(3):
            launch(stream, config, put, buffer, cls(value))
        stream.sync()
        assert download(buffer.handle)[0] == value
        del cls
        gc.collect(0)


@pytest.mark.simulator("it closes things from inside the driver's call")
@pytest.mark.parametrize(
    ("call", "statement", "free"),
    [
        ("cuEventSynchronize", "thing = stream.record(); thing.sync()", "cuEventDestroy"),
        ("cuEventRecord", "thing = device.create_event(); stream.record(thing)", "cuEventDestroy"),
        (
            "cuMemsetD8Async",
            "thing = device.allocate(8, stream=stream); thing.fill(1, stream=stream)",
            "cuMemFreeAsync",
        ),
    ],
)
def test_a_close_during_a_call_waits_for_that_call(call, statement, free):
    done = run_python(f"""
        import ctypes
        from cuwire._ownership.driver import bind
        from cuwire.bindings._catalogue import DRIVER
        from cuwire.core import Device

        device = Device()
        stream, kept = device.create_stream(), []
        Call = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 4)

        def watch(name, address):
            def watching(*words):
                if name == {call!r}:
                    thing.close()
                print(name)
                return Call(address)(*words)

            kept.append(Call(watching))
            return ctypes.cast(kept[-1], ctypes.c_void_p).value if name in {(call, free)} else address

        find = DRIVER.symbols.find
        DRIVER.symbols.find = lambda name, *more: watch(name, find(name, *more))
        DRIVER.rebind(), bind()
        {statement}
    """)
    assert done.stdout.split() == [call, free]


def test_a_repeated_launch_with_attributes_follows_changes_to_its_config(stream):
    count = cuwire.compile("__global__ void count(int* out) { atomicAdd(out, 1); }").count
    out, config = cuwire.zeros(1, np.int32, stream=stream), LaunchConfig(grid=2, block=3, is_cooperative=True)

    def threads():
        before = out.to_numpy()[0]
        launch(stream, config, count, out)
        return out.to_numpy()[0] - before

    assert [threads(), threads()] == [6, 6]
    config.grid = 4
    assert threads() == 12
    config.grid = 1 << 20
    with pytest.raises(ValueError, match="cooperative launch has room for"):
        threads()
    config.grid, config.priority = 1, -1000
    for _ in range(2):
        with pytest.raises(ValueError, match="priority"):
            threads()
    config.priority = 0
    builder = stream.create_graph_builder()
    assert threads() == 3
    launch(builder.begin_building(), config, count, out)
    config.grid = 1 << 20
    with pytest.raises(ValueError, match="cooperative launch has room for"):
        launch(builder, config, count, out)
    builder.end_building().complete().launch(stream)
    assert out.to_numpy()[0] == 30


@pytest.mark.hopper
def test_a_repeated_launch_counts_its_grid_in_clusters(device, stream):
    size = cuwire.compile("__global__ void size(int* out) { *out = gridDim.x * 100 + __clusterDim().x; }").size
    out, config = cuwire.zeros(1, np.int32, stream=stream), LaunchConfig(grid=3, cluster=2, block=1)
    seen = []
    for config.grid, cluster in ((3, 2), (3, None), (5, None), (5, 4), (1, None)):
        if cluster:
            config.cluster = cluster
        launch(stream, config, size, out)
        seen.append(out.to_numpy()[0])
    assert seen == [602, 602, 1002, 2004, 404]
