"""What the makers of resources start from. It outlives them all."""

import multiprocessing
from contextlib import ExitStack, closing
from functools import cached_property

import numpy as np

import cuwire
from cuwire import core
from support import sharing
from support.fakes import FakeGraphics, FakeTMA

SOURCE = 'extern "C" __global__ void add(int* x, int value) { *x += value; }'
IMAGE = {"shape": (8, 8), "format": "float32", "num_channels": 1, "is_surface_load_store": True}


class Bench:
    def __init__(self):
        self.device = core.Device(0)
        self.device.set_current()
        self.stream, self.event = self.device.create_stream(), self.device.create_event()
        self.arch, self.one_thread = {"arch": f"sm_{self.device.arch}"}, core.LaunchConfig(grid=1, block=1)
        self.code = core.Program(SOURCE, "c++", self.arch).compile("cubin")
        self.kernel = self.code.get_kernel("add")
        self.host = np.zeros(64, np.int32)
        self.array, self.buffer = cuwire.to_device(self.host, stream=self.stream), self.allocate()
        self.buffer.fill(0, stream=self.stream)
        self.image = self.device.create_opaque_array(IMAGE)
        self._exits = ExitStack()
        fakes = (FakeGraphics, FakeTMA) if self.device.compute_capability < (9, 0) else (FakeGraphics,)
        self._fake = self._exits.enter_context(type("Fakes", fakes, {})(self.buffer, self.image))

    def allocate(self, resource=None):
        return (resource or self.device).allocate(256, stream=self.stream)

    def settle(self):
        """Lets all that is pending finish."""
        self.device.sync()
        self._fake.take()

    @cached_property
    def ptx(self):
        return core.Program(SOURCE, "c++", self.arch).compile("ptx")

    @cached_property
    def pinned_pool(self):
        return core.PinnedMemoryResource()

    @cached_property
    def managed_pool(self):
        return core.ManagedMemoryResource()

    @cached_property
    def definition(self):
        definition = core.graph.GraphDefinition()
        definition.launch(self.one_thread, self.kernel, self.array, 1)
        return definition

    @cached_property
    def foreign(self):
        """What another process shares."""
        exporter = multiprocessing.get_context("spawn").Pool(1)
        self._exits.callback(exporter.join)
        return self._exits.enter_context(closing(exporter)).apply_async(sharing.share_for_good).get(sharing.TIMEOUT)

    def close(self):
        exits = self._exits
        vars(self).clear()
        exits.close()
