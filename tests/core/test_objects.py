"""What all of core's objects have in common, and the names that lead to them."""

import pickle
import weakref

import numpy as np
import pytest

import cuwire
from support.api import compile_code, core
from support.racing import Intercepted

SOURCE = 'extern "C" __global__ void nothing() {}'


def kernel():
    return compile_code(SOURCE).get_kernel("nothing")


def host():
    return core.LegacyPinnedMemoryResource().allocate(8)


def with_definition(add):
    return lambda device: add(core.graph.GraphDefinition(), device)


MAKERS = {
    "Buffer": lambda device: host(),
    "Context": lambda device: device.context,
    "Event": lambda device: device.create_event(),
    "Kernel": lambda device: kernel(),
    "ObjectCode": lambda device: compile_code(SOURCE),
    "Stream": lambda device: device.create_stream(),
    "LaunchConfig": lambda device: core.LaunchConfig(grid=1, block=1),
    "AllocNode": with_definition(lambda graph, device: graph.allocate(8)),
    "ChildGraphNode": with_definition(lambda graph, device: graph.embed(core.graph.GraphDefinition())),
    "EmptyNode": with_definition(lambda graph, device: graph.empty()),
    "EventRecordNode": with_definition(lambda graph, device: graph.record(device.create_event())),
    "EventWaitNode": with_definition(lambda graph, device: graph.wait(device.create_event())),
    "FreeNode": with_definition(lambda graph, device: (made := graph.allocate(8)).deallocate(made.dptr)),
    "GraphCondition": with_definition(lambda graph, device: graph.create_condition()),
    "HostCallbackNode": with_definition(lambda graph, device: graph.callback(print)),
    "IfNode": with_definition(lambda graph, device: graph.if_then(graph.create_condition())),
    "KernelNode": with_definition(lambda graph, device: graph.launch(core.LaunchConfig(grid=1, block=1), kernel())),
    "MemcpyNode": with_definition(lambda graph, device: graph.memcpy(host(), host(), 8)),
    "MemsetNode": with_definition(lambda graph, device: graph.memset(host(), 0, 8)),
}


@pytest.mark.both
@pytest.mark.parametrize("name", MAKERS)
def test_an_object_names_its_class_and_can_be_a_key(device, name):
    made = MAKERS[name](device)
    assert type(made) is (getattr(core, name, None) or getattr(core.graph, name))
    assert name in repr(made)
    assert {made: 1}[made] == 1 and made != object()
    assert weakref.ref(made)() is made


@pytest.mark.parametrize("name", sorted(set(MAKERS) - {"Buffer", "Kernel", "LaunchConfig", "ObjectCode"}))
def test_what_belongs_to_the_process_does_not_pickle(device, name):
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(MAKERS[name](device))


@pytest.mark.parametrize("name", sorted(set(MAKERS) - {"LaunchConfig"}))
def test_what_has_a_factory_says_so(name):
    with pytest.raises(RuntimeError, match="directly: use"):
        (getattr(core, name, None) or getattr(core.graph, name))()


@pytest.mark.parametrize("module", ["", "checkpoint", "graph", "texture", "typing", "utils"])
def test_every_listed_name_is_there(module):
    found = getattr(cuwire.core, module) if module else cuwire.core
    assert set(found.__all__) <= set(dir(found))
    assert all(getattr(found, name) is not None for name in found.__all__)
    assert not hasattr(found, "misspelt")


@pytest.mark.both
def test_a_memory_resource_must_fill_in_its_interface(stream):
    class Empty(core.MemoryResource):
        pass

    for name in ("is_device_accessible", "is_host_accessible", "device_id"):
        with pytest.raises(TypeError, match=name):
            getattr(Empty(), name)
    with pytest.raises(TypeError, match="deallocate"):
        Empty().deallocate(8, 8, stream=stream)


@pytest.mark.both
def test_the_deallocation_stream_can_be_set(device, stream):
    freed_on = []

    class Noting(core.MemoryResource):
        is_device_accessible = True

        def deallocate(self, ptr, size, *, stream):
            freed_on.append(int(stream.handle))

    buffer, other = core.Buffer.from_handle(256, 8, mr=Noting(), stream=stream), device.create_stream()
    buffer.set_deallocation_stream(other)
    buffer.close()
    assert freed_on == [int(other.handle)]


@pytest.mark.both
def test_a_pinned_pools_node(device):
    assert core.PinnedMemoryResource().numa_id == -1
    assert core.PinnedMemoryResource(core.PinnedMemoryResourceOptions(numa_id=0)).numa_id == 0


def test_a_launchs_attributes_reach_the_driver(stream):
    seen = {}

    def noting(real, address, *rest):
        config = cuwire.bindings.driver.CUlaunchConfig(_ptr=address)
        seen.update({each.id.name.removeprefix("CU_LAUNCH_ATTRIBUTE_"): bytes(each.value)[:4] for each in config.attrs})
        return real(address, *rest)

    config = core.LaunchConfig(grid=1, block=1, programmatic_stream_serialization=True, priority=-1)
    with Intercepted(cuLaunchKernelEx=noting):
        core.launch(stream, config, kernel())
    assert seen == {"PROGRAMMATIC_STREAM_SERIALIZATION": np.int32(1).tobytes(), "PRIORITY": np.int32(-1).tobytes()}
