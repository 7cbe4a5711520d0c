"""Where no device has TMA, a fake takes the driver's two calls."""

import contextlib
import gc
import sys
import weakref

import numpy as np
import pytest

from support.api import compile_code, core
from support.fakes import FakeTMA
from support.memory_views import download, upload

View, Options = core.utils.StridedMemoryView, core.TensorMapDescriptorOptions
enums = sys.modules[Options.__module__]
FLOAT = np.dtype(np.float32)
MAP = "struct __align__(128) Map { unsigned long long words[16]; };"
LOAD_TILE = r"""
extern "C" __global__ void load_tile(char before, const __grid_constant__ Map map, int row, int column, float* out) {
    __shared__ __align__(128) float tile[32];
    __shared__ unsigned long long barrier;
    unsigned to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier);
    asm volatile(
        "{ .reg .pred done;"
        "mbarrier.init.shared.b64 [%1], 1; fence.proxy.async;"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 128;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4}], [%1];"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%1], 0; @!done bra again; }"
        :: "r"(to), "r"(at), "l"(&map), "r"(column), "r"(row) : "memory");
    for (int i = 0; i < 32; i++) out[i] = tile[i];
}"""


@pytest.fixture
def tma(device):
    with FakeTMA() if device.compute_capability < (9, 0) else contextlib.nullcontext():
        yield


@pytest.fixture
def view(stream):
    return View.from_buffer(upload(np.arange(1024, dtype=FLOAT), stream), (16, 64), dtype=FLOAT)


@pytest.mark.both
def test_options():
    assert Options([8, 8], [1, 2], "f4") == Options((8, 8), (1, 2), FLOAT)
    assert Options((8,)).swizzle is enums.TensorMapSwizzle.NONE
    for wrong in ({"box_dim": (2.0,)}, {"box_dim": (8,), "swizzle": 1}, {"box_dim": (8,), "data_type": "x"}):
        with pytest.raises(TypeError):
            Options(**wrong)
    with pytest.raises(RuntimeError):
        core.TensorMapDescriptor()


def test_the_driver_gets_the_fastest_axis_first(device, view):
    box = view.view(view._layout.reshaped((2, 8, 64))[:, ::2, :32])
    modes = {"swizzle": enums.TensorMapSwizzle.SWIZZLE_64B, "l2_promotion": enums.TensorMapL2Promotion.L2_256B}
    with FakeTMA() as fake:
        made = box.as_tensor_map((1, 2, 16), element_strides=(1, 2, 1), **modes)
        assert fake.encoded == (7, [512, 2048], [32, 4, 2], [16, 2, 1], [1, 2, 1], [0, 2, 3, 0])
        view.view(dtype="i4").as_tensor_map(options={"box_dim": (4, 8), "data_type": enums.TensorMapDataType.TFLOAT32})
        assert fake.encoded[0] == 11
        view.view(view._layout.repacked(2), "i2").as_tensor_map(options=Options((4, 8)))
        assert fake.encoded[0] == 1
    assert made.device is device
    assert repr(made) == "TensorMapDescriptor(tiled, rank=3, dtype=FLOAT32, swizzle=SWIZZLE_64B)"


def test_over_bytes_the_shape_counts_the_wider_elements_and_stays_within_the_memory(device, stream):
    buffer = device.allocate(4096, stream=stream)
    with FakeTMA() as fake:
        View.from_any_interface(buffer, -1).as_tensor_map((64,), data_type=FLOAT)
        assert (fake.encoded[0], fake.encoded[2]) == (7, [1024])
        for rows, fitting in (8, 8), (16, 16), (64, 16):
            View.from_buffer(buffer, (rows, 32), (64, 1), itemsize=1).as_tensor_map((4, 16), data_type=FLOAT)
            assert fake.encoded[1:3] == ([256], [32, fitting])
        with pytest.raises(ValueError, match="no row within the memory's 4096 bytes"):
            View.from_buffer(buffer, (2, 2048), itemsize=1).as_tensor_map((1, 16), data_type=FLOAT)


@pytest.mark.parametrize(
    ("change", "options", "why"),
    [
        (lambda layout: layout[:, 1:], {}, "16-byte aligned"),
        (lambda layout: layout.permuted((1, 0)), {}, "last axis must have stride 1"),
        (lambda layout: layout[::-1], {}, "stride of axis 0"),
        (lambda layout: layout.dense((16, 63), 4), {}, "multiple of 16 bytes.*252"),
        (lambda layout: layout[:0], {}, "lengths must be from 1"),
        (lambda layout: layout[0, 0], {"box_dim": ()}, "rank must be from 1 to 5, got 0"),
        (lambda layout: layout.reshaped((2, 2, 2, 2, 2, 32)), {}, "rank must be from 1 to 5, got 6"),
        (None, {"interleave": enums.TensorMapInterleave.INTERLEAVE_16B}, "from 3 to 5 for an interleaved"),
        (None, {"box_dim": (8,)}, "box_dim must have an entry for each"),
        (None, {"box_dim": (257, 8)}, "from 1 to 256"),
        (None, {"box_dim": (8, 3)}, "multiple of 16 bytes, got 12"),
        (None, {"box_dim": (256, 256)}, "shared memory"),
        (None, {"element_strides": (9, 1)}, "from 1 to 8"),
        (None, {"box_dim": (8, 16), "swizzle": enums.TensorMapSwizzle.SWIZZLE_32B}, "at most 32 bytes, got 64"),
        (None, {"data_type": np.float64}, "has 8 bytes"),
        (None, {"data_type": np.complex64}, "no type for complex64"),
        (None, {"data_type": np.int32, "oob_fill": enums.TensorMapOOBFill.NAN_REQUEST_ZERO_FMA}, "floating-point"),
    ],
)
def test_an_error_names_the_broken_rule(view, change, options, why):
    with pytest.raises(ValueError, match=why):
        view.view(change and change(view._layout)).as_tensor_map(**{"box_dim": (8, 8), **options})


@pytest.mark.both
def test_either_options_or_fields(view):
    for wrong in ({}, {"box_dim": (8, 8), "options": Options((8, 8))}):
        with pytest.raises(TypeError):
            view.as_tensor_map(**wrong)


@pytest.mark.simulator("it has compute capability 8.0")
def test_an_older_device_says_what_is_needed(view):
    with pytest.raises(core.CUDAError, match=r"compute capability 9\.0"):
        view.as_tensor_map((8, 8))


def test_it_passes_by_value_and_keeps_its_tensor(device, stream, tma):
    source = (
        MAP + 'extern "C" __global__ void first(char, const __grid_constant__ Map map, size_t* x) { *x = *map.words; }'
    )
    kernel, out = compile_code(source).get_kernel("first"), device.allocate(8, stream=stream)
    old, new = (View.from_buffer(device.allocate(256, stream=stream), (8, 8), dtype=FLOAT) for _ in range(2))
    made, address, alive = old.as_tensor_map((4, 4)), old.ptr, weakref.ref(old)
    del old
    builder = device.create_graph_builder().begin_building()
    kernel[1, 1, builder](0, made, out)
    graph = builder.end_building().complete()

    made.replace_address(new)
    kernel[1, 1, stream](0, made, out)
    assert download(out, np.uint64, stream) == new.ptr
    graph.launch(stream)
    gc.collect()
    assert download(out, np.uint64, stream) == address == alive().ptr
    with pytest.raises(TypeError, match="passed by value"):
        kernel[1, 1, stream](0, made, made)
    made.close()
    with pytest.raises(RuntimeError, match=r"argument 2.*closed"):
        kernel[1, 1, stream](0, made, out)


def test_a_tensor_of_one_axis(view, tma):
    assert "rank=1" in repr(view.view(view._layout[1]).as_tensor_map((8,)))


def test_a_new_address_is_checked(device, stream, view, tma):
    made = view.view(view._layout[:8]).as_tensor_map((8, 8))
    made.replace_address(device.allocate(2048, stream=stream))
    for wrong, why in (
        (np.zeros(1024, FLOAT), "host memory"),
        (view.view(view._layout[:, 1:]), "aligned"),
        (view.view(view._layout[9:]), "covers 2048 bytes.*only 1792"),
    ):
        with pytest.raises(ValueError, match=why):
            made.replace_address(wrong)


@pytest.mark.two_devices
def test_a_new_address_is_on_the_same_device(view, tma):
    other = core.Device(1)
    with pytest.raises(ValueError, match="on device 1"):
        view.as_tensor_map((8, 8)).replace_address(other.allocate(4096, stream=other.create_stream()))


@pytest.mark.both
@pytest.mark.hopper
def test_a_kernel_loads_a_tile(device, stream, view):
    kernel, out = compile_code(MAP + LOAD_TILE).get_kernel("load_tile"), device.allocate(128, stream=stream)
    made = view.as_tensor_map((4, 8), oob_fill=enums.TensorMapOOBFill.NAN_REQUEST_ZERO_FMA)

    def tile():
        core.launch(
            stream, core.LaunchConfig(grid=1, block=1), kernel, np.int8(0), made, np.int32(13), np.int32(16), out
        )
        return download(out, FLOAT, stream).reshape(4, 8)

    data = np.arange(1024, dtype=FLOAT)
    expected = np.vstack([data.reshape(16, 64)[13:, 16:24], np.full(8, np.nan)])
    np.testing.assert_array_equal(tile(), expected)
    made.replace_address(upload(-data, stream))
    np.testing.assert_array_equal(tile(), -expected)
