"""What most programs do: kernels, streams, graphs and transfers. It prints the driver's calls that failed."""

import tempfile
from pathlib import Path

import numpy as np

import cuwire
from cuwire import core
from cuwire.core.graph import GraphDefinition
from cuwire.sim._driver import log

SOURCE = """
#include <cooperative_groups.h>
struct Step { union { struct { float by, unused; }; float both[2]; }; };
struct alignas(64) Wide { float by; };
namespace tally { __device__ int launches; }
__global__ void add(float* x, Wide wide) {
    Step step;
    step.both[0] = wide.by;
    x[threadIdx.x] += step.by;
    if (threadIdx.x == 0) tally::launches++;
}
template <class T> __global__ void count(T* x) { x[0] = tally::launches; }
__global__ void together(float* x) { cooperative_groups::this_grid().sync(); if (blockIdx.x == 1) x[0] = -1; }
"""

device = core.Device()
device.set_current()
module, x = cuwire.compile(SOURCE), cuwire.zeros(8, np.float32)
add, config, by_one = module.add, core.LaunchConfig(grid=1, block=8), {"by": 1}
add[1, 8](x, by_one)

first, second = device.create_stream(), device.create_stream()
start = first.record(options={"timing_enabled": True})
add[1, 8, first](x, by_one)
second.wait(first)
add[1, 8, core.Stream.from_handle(int(second.handle))](x, by_one)
(end := second.record(options={"timing_enabled": True})).sync()
assert end - start >= 0

builder = device.create_graph_builder().begin_building()
left, right = builder.split(2)
add[1, 8, right](x, by_one)
builder.join(left, right).end_building().complete().launch(first)

graph = GraphDefinition()
nodes = [graph.launch(config, add, x, by_one) for _ in range(3)]
nodes[1].pred.add(nodes[0])
nodes[2].pred = nodes[:2]
nodes[2].pred.discard(nodes[0])
assert graph.edges() == {(nodes[0], nodes[1]), (nodes[1], nodes[2])}
assert list(nodes[0].succ) == [nodes[1]]
graph.instantiate().launch(first)
assert x.to_numpy().tolist() == [7] * 8

module.count[1, 1](counted := cuwire.zeros(1, np.int64))
assert counted.item() == cuwire.variable(module, "tally::launches").item() == 7
module.together[2, 1](x)
assert x.to_numpy()[0] == -1
assert add.occupancy.max_active_blocks_per_multiprocessor(32, 0) > 0
assert 32 in [getattr(device.properties, name) for name in dir(device.properties)]
assert cuwire.benchmark(lambda: add[1, 8](x, by_one), repeat=2).median > 0

code = core.Program("__global__ void plain(int* y, double a) { *y = a; }", "c++").compile("cubin")
plain = core.ObjectCode.from_cubin(code.code).get_kernel("plain")
assert core.Kernel.from_handle(int(plain.handle)).arguments_info == [(0, 8), (8, 8)]

large = np.arange(3 << 20, dtype=np.float32)
with tempfile.TemporaryDirectory() as folder:
    cuwire.to_device(large).to_file(path := Path(folder, "large.npy"))
    assert np.array_equal(cuwire.from_file(path).copy().to_numpy(), large)
pinned = core.PinnedMemoryResource().allocate(16, stream=first)
pinned.fill(5, stream=first)
device.allocate(16, stream=first).copy_from(pinned, stream=first)
first.sync()

print(*(text for _, text in log.entries), sep="", end="")
