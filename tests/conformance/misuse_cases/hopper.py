"""Clusters and tensor maps."""

from conformance.misuse_cases.resources import function
from conformance.misuse_cases.world import value
from cuwire.bindings import driver as cu
from cuwire.bindings.checked import driver as checked

MUST_BE_SET, WIDTH, HEIGHT, DEPTH, NOT_PORTABLE, POLICY = range(10, 16)
CLUSTER, COOPERATIVE = 4, 2


def configured(grid, cluster=None, threads=32, shared=0, is_cooperative=False):
    sizes = dict(zip(("gridDimX", "gridDimY", "gridDimZ"), grid, strict=True))
    config, given = cu.CUlaunchConfig(**sizes, blockDimX=threads, blockDimY=1, blockDimZ=1, sharedMemBytes=shared), []
    if cluster:
        given.append(cu.CUlaunchAttribute(id=CLUSTER))
        shape = given[0].value.clusterDim
        shape.x, shape.y, shape.z = cluster
    if is_cooperative:
        given.append(cu.CUlaunchAttribute(id=COOPERATIVE, value=cu.CUlaunchAttributeValue(cooperative=1)))
    config.attrs, config.numAttrs = given, len(given)
    return config


def launch(kernel, *shape, **how):
    return cu.cuLaunchKernelEx(configured(*shape, **how), kernel, 0, 0)


def attributes(kernel):
    return [value(cu.cuFuncGetAttribute(number, kernel)) for number in range(MUST_BE_SET, POLICY + 1)]


def compiled_in(w):
    kernel = function(w, "paired")
    plain = [w.launch(kernel, grid=grid) for grid in ((4, 1, 1), (3, 1, 1), (1, 2, 1))]
    given = [launch(kernel, (4, 1, 1), cluster) for cluster in ((2, 1, 1), (4, 1, 1), (1, 1, 1), (0, 0, 0))]
    return [attributes(kernel), plain, given, [cu.cuFuncSetAttribute(kernel, WIDTH, width) for width in (2, 4)]]


def set_later(w):
    steps = [cu.cuFuncSetAttribute(w.nothing, WIDTH, 2), attributes(w.nothing), w.launch(grid=(4, 1, 1))]
    steps += [cu.cuFuncSetAttribute(w.nothing, axis, 1) for axis in (HEIGHT, DEPTH)]
    steps += [attributes(w.nothing), *(w.launch(grid=(blocks, 1, 1)) for blocks in (4, 3))]
    return [*steps, launch(w.nothing, (4, 1, 1), (4, 1, 1))]


def large(w):
    def attempts():
        sizes = [launch(w.nothing, (size, 1, 1), (size, 1, 1)) for size in (8, 9, 16, 17)]
        return [*sizes, value(cu.cuOccupancyMaxPotentialClusterSize(w.nothing, configured((64, 1, 1))))]

    return [attempts(), cu.cuFuncSetAttribute(w.nothing, NOT_PORTABLE, 1), attempts()]


def active(kernel, *shape, **how):
    return value(cu.cuOccupancyMaxActiveClusters(kernel, configured(*shape, **how)), lambda count: count > 0)


def in_a_graph(w):
    checked.cuStreamBeginCapture(w.stream, 0)
    config = configured((4, 1, 1), (2, 1, 1))
    config.hStream = w.stream
    checked.cuLaunchKernelEx(config, w.nothing, 0, 0)
    (node,), _ = checked.cuGraphGetNodes(checked.cuStreamEndCapture(w.stream), 1)
    shown = checked.cuGraphKernelNodeGetAttribute(node, CLUSTER)
    steps = [shown.clusterDim.x, shown.clusterDim.y]
    for shown.clusterDim.x in (4, 3):
        steps.append(cu.cuGraphKernelNodeSetAttribute(node, CLUSTER, shown))
    return steps


def encode(w, kind=7, offset=0, shape=(64, 8), strides=(256,), box=(8, 8), steps=(1, 1), options=(0, 0, 0, 0)):
    return cu.cuTensorMapEncodeTiled(
        kind, len(shape), w.memory + offset, *map(list, (shape, strides, box, steps)), *options
    )


def replaced(w):
    made = encode(w)[1]
    return [cu.cuTensorMapReplaceAddress(*pair) for pair in ((made, w.memory2), (made, w.memory2 + 8), (made, 0))]


CASES = {
    "a plain kernel's attributes": lambda w: attributes(w.nothing),
    "shapes of clusters": lambda w: [
        launch(w.nothing, (4, 6, 2), cluster)
        for cluster in ((2, 2, 2), (1, 3, 1), (3, 1, 1), (1, 4, 1), (8, 1, 1), (0, 0, 0), (2, 0, 1), (2, 3, 2))
    ],
    "a shape that is compiled in": compiled_in,
    "a shape that is set later": set_later,
    "a shape that must be given": lambda w: [
        attributes(kernel := function(w, "clustered")),
        w.launch(kernel, grid=(2, 1, 1)),
        launch(kernel, (2, 1, 1), (2, 1, 1)),
    ],
    "a bound on the size": lambda w: [
        launch(function(w, "at_most_two"), (4, 1, 1), (size, 1, 1)) for size in (1, 2, 4)
    ],
    "large clusters": large,
    "cooperative clusters": lambda w: launch(w.nothing, (4, 1, 1), (2, 1, 1), is_cooperative=True),
    "bad attributes": lambda w: [
        cu.cuFuncSetAttribute(w.nothing, *pair)
        for pair in ((MUST_BE_SET, 1), (WIDTH, -1), (WIDTH, 0), (NOT_PORTABLE, 2), (POLICY, 2), (POLICY, 3))
    ],
    "active clusters": lambda w: [
        active(w.nothing, (4, 1, 1), (2, 1, 1)),
        active(w.nothing, (4, 1, 1)),
        active(w.nothing, (4, 1, 1), (3, 1, 1)),
        active(w.nothing, (16, 1, 1), (16, 1, 1)),
        active(w.nothing, (4, 1, 1), (2, 1, 1), shared=1 << 16),
        active(function(w, "paired"), (4, 1, 1)),
    ],
    "clusters in a graph": in_a_graph,
    "a tensor's type": lambda w: [encode(w, kind, box=(16, 8)) for kind in (0, 12, 13, 99)],
    "a tensor's address": lambda w: [encode(w, offset=offset) for offset in (16, 8, -w.memory, w.pageable - w.memory)],
    "a tensor's rank": lambda w: [
        encode(w, shape=(4,) * rank, strides=(16,) * rank, box=(4,) * rank, steps=(1,) * rank) for rank in (1, 5, 6)
    ],
    "no strides": lambda w: encode(w, shape=[4], strides=[], box=[4], steps=[1]),
    "a tensor's shape": lambda w: [encode(w, shape=(64, rows)) for rows in (0, 1, 1 << 32, (1 << 32) + 1)],
    "a tensor's strides": lambda w: [encode(w, strides=[size]) for size in (0, 16, 264, (1 << 40) - 16, 1 << 40)],
    "a tensor's box": lambda w: [
        encode(w, box=box) for box in ((4, 1), (2, 8), (8, 0), (8, 256), (8, 257), (256, 256))
    ],
    "the largest box": lambda w: [encode(w, box=(256, rows)) for rows in (227, 228, 229)],
    "a tensor's steps": lambda w: [encode(w, steps=steps) for steps in ((1, 0), (1, 8), (1, 9), (0, 1), (2, 1))],
    "a tensor's swizzle": lambda w: [
        [encode(w, box=(width, 8), options=(0, swizzle, 0, 0)) for width in (4, 8, 12, 32, 36)]
        for swizzle in (1, 3, 4, 9)
    ],
    "a tensor's other options": lambda w: [
        *(
            encode(w, options=options)
            for options in ((0, 0, 3, 1), (0, 0, 4, 0), (0, 0, 0, 2), (1, 0, 0, 0), (3, 0, 0, 0))
        ),
        encode(w, kind=3, options=(0, 0, 0, 1)),
    ],
    "a tensor's new address": replaced,
}
