"""A function for each kind of resource, which makes one, uses it a little and returns it."""

import asyncio
import ctypes
from unittest import mock

import numpy as np

import cuwire
from cuwire import core
from cuwire.core import _linker
from cuwire.core._memory.unpooled import SynchronousMemoryResource
from cuwire.core.texture import ResourceDescriptor
from cuwire.core.utils import StridedMemoryView
from leaks.bench import IMAGE, SOURCE
from support.graphs import HOST_FUNCTION, smallest_context

MAKERS = {}
SMALL_POOL = {"max_size": 1 << 25}
IR = """
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""
FREE = ctypes.cast(ctypes.CDLL(None).free, HOST_FUNCTION)


def maker(cycles=100_000):
    """`cycles` is how often a GPU makes it in the test of flat memory: fewer only where they would take too long."""

    def register(make):
        make.cycles, MAKERS[make.__name__] = cycles, make
        return make

    return register


@maker()
def stream(bench):
    return bench.device.create_stream()


@maker()
def borrowed_stream(bench):
    made = core.Stream.from_handle(int(bench.stream.handle))
    made.wait(bench.event)
    return made


@maker()
def event(bench):
    return bench.stream.record()


@maker()
def shared_event(bench):
    made = bench.device.create_event({"ipc_enabled": True})
    assert made.ipc_descriptor is not None
    return made


@maker()
def imported_event(bench):
    return core.Event.from_ipc_descriptor(bench.foreign[2])


@maker(20)
def green_context(bench):
    return smallest_context(bench.device)


@maker(20)
def stream_of_a_green_context(bench):
    return smallest_context(bench.device).create_stream()


@maker()
def device_buffer(bench):
    return bench.allocate()


@maker()
def buffer_slice(bench):
    return bench.allocate()[8:16]


@maker()
def wrapped_buffer(bench):
    return core.Buffer.from_handle(bench.buffer.handle, 8, owner=bench.buffer)


@maker()
def pinned_buffer(bench):
    return bench.allocate(bench.pinned_pool)


@maker()
def managed_buffer(bench):
    return bench.allocate(bench.managed_pool)


@maker(2000)
def legacy_pinned_buffer(bench):
    return bench.allocate(core.LegacyPinnedMemoryResource())


@maker(2000)
def synchronous_buffer(bench):
    return bench.allocate(SynchronousMemoryResource(0))


@maker(2000)
def virtual_buffer(bench):
    return bench.allocate(core.VirtualMemoryResource(0))


@maker(1000)
def grown_virtual_buffer(bench):
    first = virtual_buffer(bench)
    return first.memory_resource.modify_allocation(first, first.size + 1)


@maker(1000)
def virtual_descriptor(bench):
    return virtual_buffer(bench).ipc_descriptor


@maker(1000)
def imported_virtual_buffer(bench):
    return core.Buffer.from_ipc_descriptor(
        core.VirtualMemoryResource(0), virtual_descriptor(bench), stream=bench.stream
    )


@maker()
def imported_buffer(bench):
    return core.Buffer.from_ipc_descriptor(*bench.foreign[:2], stream=bench.stream)


def _used(bench, pool):
    bench.allocate(pool)
    bench.stream.sync()
    return pool


@maker(2000)
def device_pool(bench):
    return _used(bench, core.DeviceMemoryResource(0, SMALL_POOL))


@maker(200)
def pinned_pool(bench):
    return _used(bench, core.PinnedMemoryResource(SMALL_POOL))


@maker(5000)
def managed_pool(bench):
    return core.ManagedMemoryResource({})


@maker(20_000)
def shared_pool(bench):
    return core.DeviceMemoryResource(0, {**SMALL_POOL, "ipc_enabled": True})


@maker(20_000)
def imported_pool(bench):
    return core.DeviceMemoryResource.from_allocation_handle(0, bench.foreign[3])


@maker()
def device_array(bench):
    return cuwire.zeros(64, np.int32, stream=bench.stream)


@maker(2000)
def copied_array(bench):
    made = cuwire.to_device(bench.host)
    bench.kernel[1, 1, bench.stream](made, 1)
    return made[1:]


@maker()
def dlpack_export(bench):
    return device_array(bench).__dlpack__(max_version=(1, 0)), bench.allocate().__dlpack__()


@maker()
def view(bench):
    return StridedMemoryView.from_dlpack(device_array(bench), -1)


@maker()
def tensor_map(bench):
    return view(bench).as_tensor_map((8,))


@maker(200)
def program(bench):
    made = core.Program(SOURCE, "c++", bench.arch)
    made.compile("ptx")
    return made


@maker(500)
def nvvm_program(bench):
    made = core.Program(IR, "nvvm", bench.arch)
    made.compile("ptx")
    return made


@maker(5000)
def linker(bench):
    made = core.Linker(bench.ptx, options=bench.arch)
    made.link("cubin")
    return made


@maker(2000)
def ptx_program(bench):
    made = core.Program(bench.ptx.code.decode(), "ptx", bench.arch)
    made.compile("cubin")
    return made


@maker(5000)
def driver_linker(bench):
    with mock.patch.object(_linker, "has_nvjitlink", lambda: False):
        return linker(bench)


@maker()
def program_cache(bench):
    made = core.utils.InMemoryProgramCache()
    made["key"] = bench.code
    return made


@maker()
def program_cache_on_disk(bench):
    return core.utils.FileStreamProgramCache()


@maker(2000)
def kernel(bench):
    made = core.ObjectCode.from_cubin(bench.code.code).get_kernel("add")
    core.launch(bench.stream, bench.one_thread, made, bench.array, np.int32(1))
    return made


@maker(1000)
def module(bench):
    made = cuwire.compile(SOURCE)
    made.add[1, 1, bench.stream](bench.array, 1)
    return made


@maker()
def graph_definition(bench):
    made = core.graph.GraphDefinition()
    made.launch(bench.one_thread, bench.kernel, bench.allocate(), 1).record(event(bench)).callback(lambda: None)
    return made


@maker(20_000)
def exported_graph(bench):
    made = graph_definition(bench)
    assert int(made.handle)
    return made


@maker(20_000)
def event_of_a_node(bench):
    definition = core.graph.GraphDefinition()
    return definition.record(event(bench)).event


@maker(20_000)
def open_capture(bench):
    made = bench.device.create_graph_builder().begin_building()
    bench.kernel[1, 1, made](bench.array, 1)
    return made


@maker(20_000)
def recording(bench):
    with cuwire.capture() as made:
        bench.kernel[1, 1](cuwire.zeros(1, np.int32), 1)
    made()
    return made


@maker()
def graph_builder(bench):
    forks = open_capture(bench).split(2)
    return core.graph.GraphBuilder.join(*forks).end_building()


@maker()
def executable(bench):
    made = bench.definition.instantiate()
    made.launch(bench.stream)
    return made


@maker(5000)
def executable_that_allocates(bench):
    builder = bench.device.create_graph_builder().begin_building()
    core.GraphMemoryResource(0).allocate(256, stream=builder)
    made = builder.end_building().complete()
    made.launch(bench.stream)
    return made


@maker()
def opaque_array(bench):
    return bench.device.create_opaque_array(IMAGE)


@maker()
def mipmap_level(bench):
    return bench.device.create_mipmapped_array({**IMAGE, "num_levels": 2}).get_level(1)


@maker(5000)
def texture(bench):
    return bench.device.create_texture_object(resource=ResourceDescriptor.from_opaque_array(opaque_array(bench)))


@maker(5000)
def surface(bench):
    return bench.device.create_surface_object(resource=ResourceDescriptor.from_opaque_array(bench.image))


@maker()
def graphics_resource(bench):
    return core.GraphicsResource.from_gl_buffer(3, stream=bench.stream)


@maker()
def mapped_graphics(bench):
    return [core.GraphicsResource.from_gl_buffer(3).map(stream=bench.stream)]  # closing that would only unmap it


@maker()
def host_functions(bench):
    core.host_launch(bench.stream, lambda owned=bench.buffer[:8]: None)
    core.host_launch(bench.stream, FREE)


@maker(5000)
def asyncio_wait(bench):
    async def wait():
        await bench.stream

    asyncio.run(wait())
