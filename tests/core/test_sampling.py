"""What kernels read from textures and surfaces. Every value here holds on a GPU and on the simulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.api import compile_code, core
from support.memory_views import pinned, upload

pytestmark = pytest.mark.both
Descriptor = core.texture.ResourceDescriptor
READS = {
    "fetch": "tex1Dfetch<float4>(object, int(p.x))",
    "one": "tex1D<float4>(object, p.x)",
    "two": "tex2D<float4>(object, p.x, p.y)",
    "three": "tex3D<float4>(object, p.x, p.y, p.z)",
    "level": "tex2DLod<float4>(object, p.x, p.y, p.z)",
    "gather": "tex2Dgather<float4>(object, p.x, p.y, 1)",
    "integers": "tex1D<int4>(object, p.x)",
    "either": "tex1D<float4>(threadIdx.x % 2 ? object : __float_as_uint(p.y), p.x)",
    "clamped": "int4{surf2Dread<int>(object, p.x, p.y, cudaBoundaryModeClamp)}",
    "zeroed": "int4{surf2Dread<int>(object, p.x, p.y, cudaBoundaryModeZero)}",
    "widths": "int4{surf1Dread<uchar4>(object, 4).y, surf1Dread<short>(object, 2), surf1Dread<int2>(object, 8).y}",
    "write": "(surf3Dwrite(short2{short(p.w), -1}, object, p.x, p.y, p.z, cudaBoundaryModeZero), p)",
}
SOURCE = "".join(
    f"""extern "C" __global__ void {name}(unsigned long long object, float4* points) {{
        float4 p = points[threadIdx.x];
        auto value = {read};
        ((decltype(value)*)points)[threadIdx.x] = value;
    }}"""
    for name, read in READS.items()
)
RAMP = np.arange(1, 5, dtype=np.float32)[:, None]
IMPULSES = np.eye(4, dtype=np.float32)  # four texels whose channels give their weights


@pytest.fixture(scope="module")
def code():
    core.Device(0).set_current()
    return compile_code(SOURCE)


@pytest.fixture
def resource(device, stream):
    def make(data):
        """The last axis is the channels."""
        options = core.texture.OpaqueArrayOptions(data.shape[-2::-1], data.dtype, data.shape[-1], True)
        array = device.create_opaque_array(options)
        array.copy_from(np.ascontiguousarray(data), stream=stream)
        stream.sync()
        return Descriptor.from_opaque_array(array)

    return make


@pytest.fixture
def read(device, stream, code, resource):
    def run(name, source, points, **options):
        source = resource(source) if isinstance(source, np.ndarray) else source
        if "surf" in READS[name]:
            made = device.create_surface_object(resource=source)
        else:
            made = device.create_texture_object(resource=source, options=options)
        given = np.array(points, np.float32).reshape(len(points), -1)
        buffer, values = pinned(np.pad(given, ((0, 0), (0, 4 - given.shape[1]))))
        config = core.LaunchConfig(grid=1, block=len(points))
        core.launch(stream, config, code.get_kernel(name), np.uint64(made.handle), buffer)
        stream.sync()
        return values.copy()

    return run


@pytest.mark.parametrize(
    ("mode", "expected", "unnormalized"),
    [
        ("clamp", [1, 1, 1, 4, 4, 4], [1, 4]),
        ("wrap", [4, 3, 1, 4, 1, 2], [1, 4]),
        ("mirror", [4, 2, 1, 4, 4, 3], [1, 4]),
        ("border", [9, 9, 1, 4, 9, 9], [9, 9]),
    ],
)
def test_address_modes(read, mode, expected, unnormalized):
    options, points = {"address_mode": mode, "border_color": (9, 8, 7, 6)}, np.array([-4.5, -1.5, 0, 3.99, 4, 5.5])
    assert_array_equal(read("one", RAMP, points / 4, normalized_coords=True, **options)[:, 0], expected)
    assert_array_equal(read("one", RAMP, [-1.5, 5.5], **options), np.pad([unnormalized], ((0, 3), (0, 0))).T)


def test_each_axis_has_its_own_mode(read):
    data, modes = np.arange(8, dtype=np.float32).reshape(2, 2, 2, 1), ("wrap", "clamp", "mirror")
    found = read("three", data, [(1.25, 1.25, 1.75), (-0.25, -0.25, 1.25)], address_mode=modes, normalized_coords=True)
    assert_array_equal(found[:, 0], [data[0, 1, 0, 0], data[1, 0, 1, 0]])


def test_a_normalized_coordinate_is_cut_short(read):
    found = read("one", np.arange(7, dtype=np.float32)[:, None], [2 / 7, 2 / 7 + 1e-6, np.nan], normalized_coords=True)
    assert_array_equal(found[:, 0], [1, 2, 0])


def test_linear_filtering_has_weights_of_eight_bits(read):
    steps = np.arange(1024)
    found = read("one", IMPULSES, 0.5 + steps / 1024, filter_mode="linear")
    assert_array_equal(found[:, 1] * 256, (steps + 2) // 4)
    assert_array_equal(found.sum(axis=1), 1)

    x, y = np.random.default_rng(0).integers(0, 257, (2, 200))
    both = (x * y + 128) // 256
    found = read("two", IMPULSES.reshape(2, 2, 4), 0.5 + np.c_[x, y] / 256, filter_mode="linear")
    assert_array_equal(found * 256, np.c_[256 - x - y + both, x - both, y - both, both])


def test_linear_filtering_in_three_dimensions(read):
    data = np.stack([IMPULSES, 256 * IMPULSES]).reshape(2, 2, 2, 4)
    found = read("three", data, 0.5 + np.array([(185, 247, 173), (108, 170, 97)]) / 256, filter_mode="linear")
    assert_array_equal(
        np.divmod(found * 256, 256), [[(2, 4, 46, 121), (19, 14, 37, 27)], [(1, 2, 22, 58), (31, 23, 61, 44)]]
    )


def test_filtering_across_an_edge(read):
    options = {"filter_mode": "linear", "normalized_coords": True, "border_color": (9, 0, 0, 0)}
    for mode, expected in (("wrap", 2.5), ("mirror", 1), ("border", 5)):
        assert read("two", RAMP[None], [(0, 0.5)], address_mode=mode, **options)[0, 0] == expected
    # A 1D texture is read at the top edge of a row, so half of it is the border above.
    assert read("one", RAMP, [0.125], address_mode="border", **options)[0, 0] == 5


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_read_modes(read, dtype):
    limits = np.iinfo(dtype)
    data = np.array([[limits.min, 1], [limits.max, 100]], dtype)
    assert_array_equal(read("integers", data, [0, 1]).view(np.int32), np.pad(data, ((0, 0), (0, 2))))
    scaled = np.maximum(data / limits.max, -1)
    assert_array_equal(read("one", data, [0, 1], read_mode="normalized_float")[:, :2], scaled.astype(np.float32))
    blended = read("one", data[:, 1:], [0.75], read_mode="normalized_float", filter_mode="linear")
    assert_allclose(blended[0, 0], scaled[:, 1] @ (0.75, 0.25), rtol=0, atol=4e-5)


def test_halves_are_filtered_to_their_own_precision(read):
    data = np.array([[0.1], [3.3]], np.float16)
    assert read("one", data, [0.75], filter_mode="linear")[0, 0] == np.float16(data[:, 0] @ np.array([0.75, 0.25]))


def test_the_border_takes_the_format(read):
    options = {"address_mode": "border", "border_color": (7, -2, 0.25, 1e6)}
    assert read("one", np.ones((1, 4), "f2"), [-1], **options).tolist() == [[7, -2, 0.25, 65504]]
    found = read("one", np.ones((1, 4), "u1"), [-1], read_mode="normalized_float", **options)
    assert_array_equal(found, np.float32([[1, 0, 64 / 255, 1]]))


def test_gather(read):
    data = np.arange(18, dtype=np.float32).reshape(3, 3, 2)
    assert_array_equal(read("gather", data, [(2, 1)])[0], data[(1, 1, 0, 0), (1, 2, 2, 1), 1])


def test_levels_of_detail(device, stream, read):
    whole = device.create_mipmapped_array(core.texture.MipmappedArrayOptions((8, 8), "float32", 1, 4))
    for level in range(4):
        whole.get_level(level).copy_from(np.full((8 >> level) ** 2, level, np.float32), stream=stream)
    stream.sync()

    def levels(**options):
        points = [(0.3, 0.3, level) for level in (-1, 0.25, 1.5, 7)]
        return read("level", Descriptor.from_mipmapped_array(whole), points, **options)[:, 0].tolist()

    assert levels() == [0, 0, 0, 0]
    assert levels(max_mipmap_level_clamp=9) == [0, 0, 2, 3]
    limits = {"min_mipmap_level_clamp": 0.5, "max_mipmap_level_clamp": 2.25, "mipmap_level_bias": 0.5}
    assert levels(mipmap_filter_mode="linear", **limits) == [0.5, 0.75, 2, 2.25]


def test_linear_and_pitched_memory(stream, read):
    buffer, options = upload(np.arange(1, 33, dtype=np.float32), stream), {"format": "float32", "num_channels": 2}
    found = read("fetch", Descriptor.from_linear(buffer, size_bytes=40, **options), [-1, 0, 4, 5])
    assert_array_equal(found[:, :2], [(0, 0), (1, 2), (9, 10), (0, 0)])
    rows = Descriptor.from_pitch2d(buffer, width=3, height=2, pitch_bytes=64, **options)
    assert_array_equal(read("two", rows, [(1.5, 1.5), (9, 0), (1, 1)], filter_mode="linear")[:, 0], [19, 5, 10])


def test_threads_may_use_different_textures(device, read, resource):
    other = device.create_texture_object(resource=resource(-RAMP))
    handle = np.uint32(other.handle).view(np.float32)
    assert_array_equal(read("either", RAMP, [(x, handle) for x in range(4)])[:, 0], [-1, 2, -3, 4])


def test_surface_reads(read):
    data, points = np.arange(1, 7, dtype=np.int32).reshape(2, 3, 1), [(4, 1), (-4, 0), (12, 0), (8, 2)]
    assert_array_equal(read("clamped", data, points).view(np.int32)[:, 0], [5, 1, 3, 6])
    assert_array_equal(read("zeroed", data, points).view(np.int32)[:, 0], [5, 0, 0, 0])
    row = np.arange(120, 136, dtype=np.uint8)
    found = read("widths", row.view(np.int32)[:, None], [0]).view(np.int32)
    assert_array_equal(found[0, :3], [row[5], row.view(np.int16)[1], row.view(np.int32)[3]])


def test_surface_writes(stream, read, resource):
    data = np.zeros((2, 3, 4, 2), np.int16)
    target = resource(data)
    read("write", target, [(12, 2, 1, 5), (0, 1, 0, 6), (16, 0, 0, 7), (0, 0, 2, 8)])
    found = target.source.copy_to(np.empty_like(data), stream=stream)
    data[1, 2, 3], data[0, 1, 0] = (5, -1), (6, -1)
    assert_array_equal(found, data)
