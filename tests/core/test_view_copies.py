import itertools
import threading
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cuwire
from support import build
from support.api import core
from support.arrays import Interface
from support.memory_views import download, pinned, upload

View = core.utils.StridedMemoryView
SIZE = 4096


class Memory:
    """Random elements in one kind of memory, and a NumPy array that does what they should."""

    def __init__(self, kind, dtype, stream, seed):
        self.expected = np.frombuffer(np.random.default_rng(seed).bytes(SIZE * np.dtype(dtype).itemsize), dtype).copy()
        self.stream, self.buffer = stream, None
        if kind == "pageable":
            self.whole = View.from_array_interface(self.expected.copy())
            return
        if kind == "other device":
            self.stream = core.Device(1).create_stream()
        self.buffer = pinned(self.expected)[0] if kind == "pinned" else upload(self.expected, self.stream)
        if kind in ("managed", "pinned pool"):
            pool = core.ManagedMemoryResource() if kind == "managed" else core.PinnedMemoryResource({})
            self.buffer = self.buffer.copy_to(pool.allocate(self.buffer.size, stream=stream), stream=stream)
            stream.sync()
        self.whole = View.from_buffer(self.buffer, (SIZE,), dtype=dtype)

    def part(self, shape, start, strides):
        size = self.expected.itemsize
        layout = type(self.whole._layout)(shape, strides, size)
        layout.slice_offset = start
        return self.whole.view(layout), as_strided(self.expected[start:], shape, [step * size for step in strides])

    def check(self):
        found = self.whole.exporting_obj if self.buffer is None else download(self.buffer, np.uint8, self.stream)
        assert found.tobytes() == self.expected.tobytes()


# A shape, and then the start and the strides of the target and of the source.
CASES = {
    "plain": ((6, 40), (3, (40, 1)), (8, (40, 1))),
    "both transposed": ((6, 40), (0, (1, 6)), (0, (1, 6))),
    "pitched": ((5, 70), (1, (100, 1)), (2, (75, 1))),
    "boxed": ((3, 4, 64), (0, (500, 100, 1)), (0, (256, 64, 1))),
    "slices that are no multiple of rows": ((3, 4, 64), (0, (450, 100, 1)), (0, (256, 64, 1))),
    "transposed": ((37, 21), (0, (21, 1)), (0, (1, 37))),
    "reversed": ((7, 9), (70, (-9, 1)), (300, (20, -2))),
    "gaps on both sides": ((50,), (1, (3,)), (0, (5,))),
    "broadcast": ((4, 5, 8), (0, (40, 8, 1)), (16, (0, 0, 1))),
    "windows": ((9, 64), (0, (64, 1)), (0, (1, 1))),
    "five axes": ((2, 3, 2, 3, 2), (0, (1, 200, 4, 700, 16)), (50, (500, -7, 100, 30, 2))),
    "one element": ((), (5, ()), (9, ())),
    "nothing": ((3, 0), (0, (5, 1)), (0, (1, 3))),
}
KINDS = ("device", "pinned", "pageable")


def copy_and_check(case, target, source, stream, **options):
    shape, to, from_ = case
    (target_view, target_array), (source_view, source_array) = target.part(shape, *to), source.part(shape, *from_)
    target_view.copy_from(source_view, stream, **options)
    target_array[...] = source_array.copy()
    stream.sync()
    target.check()
    source.check()


@pytest.mark.parametrize(
    ("to", "from_"),
    [*itertools.product(KINDS, KINDS), ("managed", "pageable"), ("device", "managed"), ("pinned pool", "device")],
)
def test_any_strides_between_any_memory(stream, to, from_):
    target, source = Memory(to, "u4", stream, 1), Memory(from_, "u4", stream, 2)
    for case in CASES.values():
        copy_and_check(case, target, source, stream)


@pytest.mark.two_devices
@pytest.mark.parametrize(
    "kinds",
    [
        *itertools.permutations(("device", "other device")),
        *itertools.permutations(("pinned pool", "other device")),  # which only the first device can reach
        ("other device", "pageable"),
    ],
)
def test_between_devices(device, stream, kinds):
    target, source = (Memory(kind, "u2", stream, seed) for seed, kind in enumerate(kinds))
    for case in CASES.values():
        copy_and_check(case, target, source, stream)
    assert core.Device() is device


@pytest.mark.two_devices
def test_an_allocator_of_host_memory_between_devices(stream):
    target, source = Memory("device", "u2", stream, 1), Memory("other device", "u2", stream, 2)
    copy_and_check(CASES["reversed"], target, source, stream, allocator=core.LegacyPinnedMemoryResource())


@pytest.mark.two_devices
def test_a_copy_that_fails_midway_leaves_no_work_on_its_sides(stream, calls):
    class Full(core.MemoryResource):
        is_device_accessible, device_id = True, 0

        def allocate(self, size, *, stream):
            calls()
            raise MemoryError

    shape, to, from_ = CASES["reversed"]
    target, source = Memory("device", "u2", stream, 1), Memory("other device", "u2", stream, 2)
    target, source = target.part(shape, *to)[0], source.part(shape, *from_)[0]
    with pytest.raises(MemoryError):
        target.copy_from(source, stream, Full())
    assert ("sync", int(stream.handle)) in calls()


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8", "c16", "V3", "i4,f8"])
def test_any_size_of_element(stream, dtype):
    for kind in ("device", "pageable"):
        target, source = Memory("device", dtype, stream, 1), Memory(kind, dtype, stream, 2)
        for name in ("transposed", "reversed"):
            copy_and_check(CASES[name], target, source, stream)


@pytest.mark.parametrize("kind", KINDS)
def test_overlapping_sides_copy_what_was_there_before(stream, kind):
    memory = Memory(kind, "u4", stream, 1)
    for case in (
        ((3000,), (1, (1,)), (0, (1,))),
        ((60, 60), (0, (60, 1)), (0, (1, 60))),
        ((999,), (0, (1,)), (998, (-1,))),
        ((999,), (1, (1,)), (0, (3,))),
    ):
        copy_and_check(case, memory, memory, stream)


def test_the_driver_does_what_it_can_in_one_call(stream, calls):
    target, source = Memory("device", "u4", stream, 1), Memory("device", "u4", stream, 2)
    for name, expected in (("both transposed", ["copy"]), ("boxed", []), ("five axes", ["launch"])):
        shape, to, from_ = CASES[name]
        calls()
        source.part(shape, *from_)[0].copy_to(target.part(shape, *to)[0], stream)
        assert [call for call, _ in calls() if call in ("copy", "launch", "allocate", "sync")] == expected


@pytest.mark.gpu("the simulator would take too long")
def test_more_blocks_than_a_grid_has(stream):
    torch = pytest.importorskip("torch")
    source = torch.randint(0, 255, (1 << 25, 3), dtype=torch.uint8, device="cuda")
    for given in (source[:, :2], source.T, source.view(-1, 2, 2, 3).permute(0, 2, 1, 3)[..., ::2]):
        target = torch.empty(given.shape, dtype=torch.uint8, device="cuda")
        View.from_dlpack(given, stream).copy_to(target, stream, blocking=True)
        assert torch.equal(target, given)


def test_blocking_is_the_default_only_with_the_host(stream, calls):
    device, host = (Memory(kind, "u4", stream, 1).whole for kind in ("device", "pinned"))
    other = Memory("device", "u4", stream, 2).whole
    for target, blocking, waits in (
        (host, None, True),
        (host, False, False),
        (other, None, False),
        (other, True, True),
    ):
        calls()
        device.copy_to(target, stream, blocking=blocking)
        assert (("sync", int(stream.handle)) in calls()) == waits


def test_a_copy_keeps_its_sides_until_it_is_done(stream):
    target, source = Memory("device", "u4", stream, 1), Memory("pinned", "u4", stream, 2)
    theirs = type("Theirs", (), {"buffer": source.buffer})()
    theirs.__cuda_array_interface__ = np.from_dlpack(source.buffer).view("u4").__array_interface__
    core.host_launch(stream, (gate := threading.Event()).wait)
    target.whole.copy_from(View.from_cuda_array_interface(theirs, -1), stream, blocking=False)
    target.expected, alive = source.expected, weakref.ref(theirs)
    del source, theirs
    was_kept = alive() is not None
    gate.set()
    assert was_kept
    target.check()
    assert alive() is None


def test_spare_memory_comes_from_the_allocator_and_goes_back(device, stream):
    pool = core.DeviceMemoryResource(device, {})
    target, source = Memory("device", "u4", stream, 1), Memory("pageable", "u4", stream, 2)
    copy_and_check(CASES["transposed"], target, source, stream, allocator=pool)
    assert (pool.attributes.used_mem_high, pool.attributes.used_mem_current) == (37 * 21 * 4, 0)
    with pytest.raises(TypeError, match="allocator"):
        target.whole.copy_from(source.whole, stream, allocator=np.empty)


def test_arrays_stand_for_views_and_the_stream_is_optional(stream):
    view, data = View.from_buffer(upload(np.zeros(6), stream), (2, 3), dtype=float), np.arange(6.0).reshape(3, 2)
    view.copy_from(data.T)
    view.copy_to(out := np.empty((2, 3)))
    assert np.array_equal(out, data.T)


def test_an_array_has_its_later_work_after_the_copy(device, stream, calls):
    view, other = View.from_buffer(upload(np.arange(4.0), stream), (4,), dtype=float), device.create_stream()
    view.copy_to(array := cuwire.zeros(4), stream)
    assert array.to_numpy().tolist() == [0, 1, 2, 3]
    assert calls()[-1] == ("sync", int(stream.handle))
    view.copy_to(Interface(array, stream=int(other.handle)), stream)
    assert calls()[-1] == ("wait", int(other.handle))


def test_host_arrays_need_no_driver(no_driver):
    program = """import numpy, cuwire.core
cuwire.core.utils.StridedMemoryView.from_dlpack(numpy.arange(4)[::-1]).copy_to(out := numpy.zeros(4, int))
print(out)"""
    assert build.run_python(program, **no_driver).stdout == "[3 2 1 0]\n"


def test_a_captured_copy_runs_at_each_launch(device, stream):
    memory, builder = Memory("device", "u4", stream, 1), device.create_graph_builder().begin_building()
    (target, target_array), (source, source_array) = memory.part((8, 9), 0, (9, 1)), memory.part((8, 9), 0, (1, 8))
    target.copy_from(source, builder)
    with pytest.raises(RuntimeError, match="page-locked"):
        target.copy_from(target_array, builder)
    with pytest.raises(RuntimeError, match="can't block"):
        target.copy_from(source, builder, blocking=True)
    graph = builder.end_building().complete()
    for _ in range(2):
        graph.launch(stream)
        target_array[...] = source_array.copy()
        memory.check()


@pytest.mark.parametrize(
    ("target", "error", "why"),
    [
        (np.zeros((3, 2), "f4"), ValueError, r"shape \(2, 3\).*\(3, 2\)"),
        (np.zeros((2, 3), "i4"), TypeError, "float32.*int32"),
        (np.zeros((2, 3), ">f4"), TypeError, "float32.*>f4"),
        (np.broadcast_to(np.zeros(3, "f4"), (2, 3)), ValueError, "read-only"),
        (as_strided(np.zeros(4, "f4"), (2, 3), (4, 4)), ValueError, "several elements at one address"),
        ([[0] * 3] * 2, TypeError, "got list"),
    ],
)
def test_what_does_not_match_is_refused(target, error, why):
    with pytest.raises(error, match=why):
        View.from_dlpack(np.ones((2, 3), "f4")).copy_to(target)
    assert not np.any(target)


def test_python_objects_are_refused():
    with pytest.raises(TypeError, match="Python objects"):
        View.from_any_interface(np.array([None])).copy_to(np.array([None]))
