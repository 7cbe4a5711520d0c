"""Many threads close a resource while others use it: it is freed once, and never under a call or before one."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from cuwire import core
from cuwire.bindings.checked import driver as cu
from cuwire.core.texture import ResourceDescriptor
from support.graphs import smallest_context
from support.racing import THREADS, Intercepted, kernels, race

INVALID_HANDLE = 400
ONE = core.LaunchConfig(grid=1, block=1)
TEXELS = {"shape": (16,), "format": np.float32, "num_channels": 1, "is_surface_load_store": True}


class Kind(NamedTuple):
    make: Callable  # of the stream
    free: str  # the driver's call
    uses: dict[str, Callable]  # by the driver's call that each makes; of the resource and the stream
    handle: Callable = lambda resource: int(resource.handle)  # what `free` is given


def graph_of(stream):
    builder = stream.device.create_graph_builder().begin_building()
    kernels().take[1, 1, builder](0)
    return builder.end_building()


def of_array(create):
    def make(stream):
        resource = ResourceDescriptor.from_opaque_array(stream.device.create_opaque_array(TEXELS))
        return create(stream.device, resource=resource)

    return make


def take(resource, stream):
    kernels().take[1, 1, stream](resource)


def launch_on_a_thread_with_a_context(buffer, stream):
    stream.device.set_current()
    core.launch(stream, ONE, kernels().put, buffer, 1)


BUFFER_USES = {
    "cuMemsetD8Async": lambda buffer, stream: buffer.fill(1, stream=stream),
    "cuMemsetD32Async": lambda buffer, stream: buffer[4:].fill(np.int32(1), stream=stream),
    "cuMemcpyAsync": lambda buffer, stream: buffer.copy_from(buffer, stream=stream),
    "cuLaunchKernel": launch_on_a_thread_with_a_context,
}
KINDS = {
    "event": Kind(
        lambda stream: stream.record(),
        "cuEventDestroy",
        {
            "cuEventRecord": lambda event, stream: stream.record(event),
            "cuEventQuery": lambda event, _: event.is_done,
            "cuEventSynchronize": lambda event, _: event.sync(),
            "cuStreamWaitEvent": lambda event, stream: stream.wait(event),
        },
    ),
    "stream": Kind(
        lambda stream: stream.device.create_stream(),
        "cuStreamDestroy",
        {
            "cuLaunchKernel": lambda own, _: take(0, own),
            "cuStreamSynchronize": lambda own, _: own.sync(),
            "cuLaunchHostFunc": lambda own, _: core.host_launch(own, int),
            "cuStreamGetPriority": lambda own, _: own.priority,
        },
    ),
    "buffer": Kind(lambda stream: stream.device.allocate(64, stream=stream), "cuMemFreeAsync", BUFFER_USES),
    "pinned buffer": Kind(
        lambda stream: core.LegacyPinnedMemoryResource().allocate(64, stream=stream), "cuMemFreeHost", BUFFER_USES
    ),
    "virtual buffer": Kind(
        lambda stream: core.VirtualMemoryResource(0).allocate(64, stream=stream),
        "cuMemUnmap",
        {"cuLaunchKernel": launch_on_a_thread_with_a_context},
    ),
    "managed buffer": Kind(
        lambda stream: core.ManagedMemoryResource().allocate(64, stream=stream),
        "cuMemFreeAsync",
        {"cuMemPrefetchAsync": lambda buffer, stream: buffer.prefetch(stream.device, stream=stream)},
    ),
    "pool": Kind(
        lambda stream: core.DeviceMemoryResource(0, {"max_size": 32 << 20}),
        "cuMemPoolDestroy",
        {
            "cuMemAllocFromPoolAsync": lambda pool, stream: pool.allocate(64, stream=stream),
            "cuMemPoolTrimTo": lambda pool, _: pool.trim(),
            "cuMemPoolGetAttribute": lambda pool, _: pool.attributes.used_mem_current,
        },
    ),
    "graph": Kind(
        lambda stream: graph_of(stream).complete(),
        "cuGraphExecDestroy",
        {
            "cuGraphLaunch": lambda graph, stream: graph.launch(stream),
            "cuGraphUpload": lambda graph, stream: graph.upload(stream),
            "cuGraphExecUpdate": lambda graph, stream: graph.update(graph_of(stream)),
        },
    ),
    "opaque array": Kind(
        lambda stream: stream.device.create_opaque_array(TEXELS),
        "cuArrayDestroy",
        {"cuMemcpy3DAsync": lambda array, stream: array.copy_from(bytes(64), stream=stream)},
    ),
    "mipmapped array": Kind(
        lambda stream: stream.device.create_mipmapped_array({**TEXELS, "num_levels": 2}),
        "cuMipmappedArrayDestroy",
        {"cuMipmappedArrayGetLevel": lambda array, _: array.get_level(1)},
    ),
    "texture": Kind(of_array(core.Device.create_texture_object), "cuTexObjectDestroy", {"cuLaunchKernel": take}),
    "surface": Kind(of_array(core.Device.create_surface_object), "cuSurfObjectDestroy", {"cuLaunchKernel": take}),
    "green context": Kind(
        lambda stream: smallest_context(stream.device),
        "cuGreenCtxDestroy",
        {"cuStreamCreateWithPriority": lambda context, _: context.create_stream()},
        lambda context: context._ref.green.handle,
    ),
}


class Witness(Intercepted):
    """Counts one handle's frees, and notes any call that overlaps or follows one. Those never reach the driver."""

    def __init__(self, kind, resource, before_use=lambda: None):
        super().__init__(**dict.fromkeys(kind.uses, self.use), **{kind.free: self.free})
        self.handle, self.before_use, self.lock = kind.handle(resource), before_use, threading.Lock()
        self.in_use, self.frees, self.faults = 0, 0, []

    def use(self, real, *words):
        if threading.current_thread().name != "user":
            return real(*words)
        self.before_use()
        with self.lock:
            if self.frees:
                self.faults.append("used after its free")
                return INVALID_HANDLE
            self.in_use += 1
        status = real(*words)
        with self.lock:
            self.in_use -= 1
        return status

    def free(self, real, *words):
        if words[0] == self.handle:
            with self.lock:
                self.frees += 1
                if self.in_use or self.frees > 1:
                    self.faults.append("freed under a call" if self.in_use else "freed twice")
                    return 0
        return real(*words)


def is_refused(use, resource, stream):
    """Whether it raises the use-after-close error, the only one that a user may get."""
    thread = threading.current_thread()
    name, thread.name = thread.name, "user"
    try:
        use(resource, stream)
    except RuntimeError as error:
        if f"{type(resource).__name__} has been closed" not in str(error):
            raise
        return True
    finally:
        thread.name = name
    return False


@pytest.mark.parametrize(("name", "call"), [(name, call) for name, kind in KINDS.items() for call in kind.uses])
def test_a_close_just_before_the_driver_is_called_puts_off_the_free(name, call, stream):
    kind = KINDS[name]
    resource, use = kind.make(stream), kind.uses[call]
    use(resource, stream)  # so that the next one takes the short way
    with Witness(kind._replace(uses={call: use}), resource, lambda: race(lambda _: resource.close(), 2)) as witness:
        is_refused(use, resource, stream)
        assert resource.is_closed
        stream.sync()
        assert (witness.frees, witness.faults) == (1, [])
    assert is_refused(use, resource, stream)


@pytest.mark.parametrize("name", KINDS)
def test_half_the_threads_close_what_the_others_use(name, stream):
    kind = KINDS[name]
    uses, called_back = list(kind.uses.values()), []

    def close_among_users(resource):
        in_use = threading.Event()

        def work(index):
            if index % 2:
                in_use.wait()
                resource.close()
                return
            try:
                while not is_refused(uses[index // 2 % len(uses)], resource, stream):
                    in_use.set()
            finally:
                in_use.set()

        with Witness(kind, resource) as witness:
            race(work)
            stream.sync()
            return witness.frees, witness.faults

    for _ in range(5):
        resource = kind.make(stream)
        core.host_launch(stream, lambda: called_back.append(1))
        assert close_among_users(resource) == (1, [])
    assert len(called_back) == 5


def test_threads_and_host_functions_close_the_same_buffers(device, stream):
    buffers, freed = [device.allocate(64, stream=stream) for _ in range(200)], []
    pointers = sorted(buffer.handle for buffer in buffers)

    def close_all():
        for buffer in buffers:
            buffer.close()

    def work(index):
        if index % 4 == 0:
            core.host_launch(stream, close_all)
            stream.sync()
        close_all()

    with Intercepted(cuMemFreeAsync=lambda real, pointer, on: freed.append(pointer) or real(pointer, on)):
        race(work)
        stream.sync()
    assert sorted(pointer for pointer in freed if pointer in pointers) == pointers


def test_a_pool_is_destroyed_only_after_the_frees_of_its_buffers(stream):
    pool, calls = core.DeviceMemoryResource(0, {"max_size": 32 << 20}), []
    buffers = [pool.allocate(64, stream=stream) for _ in range(THREADS)]
    slices = [buffer[4:] for buffer in buffers[::2]]  # these are freed by the longer way

    def logged(name):
        return lambda real, *words: calls.append(name) or real(*words)

    def work(index):
        pool.close()
        buffers[index].close()
        slices[index // 2].close()

    with Intercepted(cuMemFreeAsync=logged("free"), cuMemPoolDestroy=logged("destroy")):
        race(work)
        stream.sync()
    assert calls[-THREADS - 1 :] == ["free"] * THREADS + ["destroy"]


def test_a_pool_waits_for_a_buffer_that_was_made_from_an_address(stream):
    pool, destroyed = core.DeviceMemoryResource(0, {"max_size": 32 << 20}), []
    address = cu.cuMemAllocFromPoolAsync(64, pool.handle, stream.handle)
    buffer = core.Buffer.from_handle(address, 64, pool, stream=stream)
    with Intercepted(cuMemPoolDestroy=lambda real, handle: destroyed.append(buffer.is_closed) or real(handle)):
        pool.close()
        buffer.close()
    assert destroyed == [True]


def test_slices_that_are_closed_at_once_all_come_before_the_free(device, stream):
    whole = core.LegacyPinnedMemoryResource().allocate(4 * THREADS, stream=stream)
    slices = [whole[4 * index : 4 * index + 4] for index in range(THREADS)]
    streams, done, done_at_free = [device.create_stream() for _ in slices], [], []
    whole.close()

    def work(index):
        core.host_launch(streams[index], lambda: done.append(index))
        slices[index].close(streams[index])

    with Intercepted(cuMemFreeHost=lambda real, pointer: done_at_free.append(len(done)) or real(pointer)):
        race(work)
    assert done_at_free == [THREADS]


def test_a_builder_that_many_close_ends_its_capture_once(device):
    builder, ended = device.create_graph_builder().begin_building(), []
    stream = builder.stream
    kernels().take[1, 1, builder](0)
    with Intercepted(cuStreamEndCapture=lambda real, *words: ended.append(words[0]) or real(*words)):
        race(lambda _: builder.close())
    assert ended == [int(stream.handle)]
    assert not cu.cuStreamIsCapturing(stream.handle)


def test_a_borrowed_stream_that_is_closed_during_its_first_use_stays_closed(stream):
    borrowed = core.Stream.from_handle(stream.handle)
    with Intercepted(cuStreamGetCtx_v2=lambda real, *words: borrowed.close() or real(*words)):
        is_refused(lambda own, _: own.sync(), borrowed, None)
    assert is_refused(lambda own, _: own.sync(), borrowed, None)


@pytest.mark.parametrize("name", ["Program", "Linker"])
def test_a_compiler_is_closed_while_others_use_it(name, device):
    program = core.Program("__global__ void k() {}", "c++", {"arch": f"sm_{device.arch}"})
    if name == "Program":
        compiler, run = program, core.Program.compile
    else:
        compiler, run = core.Linker(program.compile("ptx"), options={"arch": f"sm_{device.arch}"}), core.Linker.link
    sizes = set()

    def work(index):
        is_refused(lambda *_: sizes.add(len(run(compiler, "cubin").code)), compiler, None)
        compiler.close()

    race(work, 4)
    assert len(sizes) == 1
    assert is_refused(lambda *_: run(compiler, "cubin"), compiler, None)
