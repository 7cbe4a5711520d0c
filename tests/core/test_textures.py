"""Arrays, descriptors and objects: their fields, checks and lifetimes. What kernels read is in test_sampling.py."""

import ctypes
import gc
import pickle
import threading

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from support.api import compile_code, core
from support.memory_views import download, pinned, upload

texture = core.texture
Descriptor = texture.ResourceDescriptor
FLOATS = {"format": "float32", "num_channels": 1}
DATA = np.arange(12, dtype=np.float32).reshape(3, 4)
SOURCE = r"""
extern "C" __global__ void sample(cudaTextureObject_t texture, long long delay, float* out) {
    for (long long start = clock64(); delay && clock64() - start < delay;) {}
    *out = tex2D<float>(texture, 1.5f, 2.5f);
}
extern "C" __global__ void store(cudaSurfaceObject_t surface, float value) { surf2Dwrite(value, surface, 4, 2); }"""
both = pytest.mark.both


@pytest.fixture(scope="module")
def code():
    core.Device(0).set_current()
    return compile_code(SOURCE)


@pytest.fixture
def array(device, stream):
    made = device.create_opaque_array({"shape": (4, 3), "is_surface_load_store": True, **FLOATS})
    made.copy_from(DATA, stream=stream)
    stream.sync()
    return made


def texture_of(device, array, **options):
    return device.create_texture_object(resource=Descriptor.from_opaque_array(array), options=options)


@both
def test_options_are_normalized_and_checked():
    options = texture.MipmappedArrayOptions([4, 3], np.float16, 2, 2)
    assert (options.shape, options.format) == ((4, 3), core.typing.ArrayFormatType.FLOAT16)
    assert texture.OpaqueArrayOptions((4,), np.dtype("u1"), 1) == texture.OpaqueArrayOptions((4,), "uint8", 1)
    assert texture.TextureObjectOptions(filter_mode="linear").filter_mode is core.typing.FilterModeType.LINEAR
    good = {"shape": (4,), "num_levels": 1, **FLOATS}
    for name, values in {
        "shape": [(), (0,), (1, 1, 1, 1)],
        "format": ["float64", np.float64, 3],
        "num_channels": [3, True],
        "num_levels": [0],
    }.items():
        for value in values:
            with pytest.raises(ValueError):
                texture.MipmappedArrayOptions(**{**good, name: value})
    with pytest.raises(TypeError):
        texture.OpaqueArrayOptions(4, "uint8", 1)


@both
@pytest.mark.parametrize(
    "name", ["OpaqueArray", "MipmappedArray", "ResourceDescriptor", "TextureObject", "SurfaceObject"]
)
def test_only_factories_make_them(name):
    with pytest.raises(RuntimeError):
        getattr(texture, name)()


@both
def test_an_array_from_creation_to_close(device, stream):
    with device.create_opaque_array(texture.OpaqueArrayOptions((5, 3, 2), "int16", 4)) as array:
        assert (array.shape, array.format, array.num_channels) == ((5, 3, 2), "int16", 4)
        assert (array.element_bytes, array.size_bytes, array.is_surface_load_store) == (8, 240, False)
        assert (array.device, array.is_closed, bool(array.handle)) == (device, False, True)
        assert repr(array) == "OpaqueArray(shape=(5, 3, 2), format=INT16, num_channels=4)"
        with pytest.raises(TypeError):
            pickle.dumps(array)
    array.close()
    assert (array.is_closed, array.handle) == (True, 0)
    for use in (lambda: array.copy_to(bytearray(240), stream=stream), lambda: Descriptor.from_opaque_array(array)):
        with pytest.raises(RuntimeError, match="closed"):
            use()


@both
@pytest.mark.parametrize(("shape", "dtype", "channels"), [((7,), "u1", 1), ((5, 3), "f2", 2), ((3, 4, 2), "i4", 4)])
def test_copies_with_host_and_device_memory(device, stream, shape, dtype, channels):
    array = device.create_opaque_array({"shape": shape, "format": np.dtype(dtype), "num_channels": channels})
    data = np.random.default_rng(0).bytes(array.size_bytes)
    array.copy_from(data + b"more", stream=stream)
    buffer = array.copy_to(device.allocate(len(data), stream=stream), stream=stream)
    assert download(buffer, np.uint8, stream).tobytes() == data
    array.copy_from(source := upload(np.frombuffer(data[::-1], np.uint8), stream), stream=stream)
    out = array.copy_to(bytearray(len(data)), stream=stream)
    stream.sync()
    assert out == data[::-1] == download(source, np.uint8, stream).tobytes()


@both
def test_a_copy_checks_the_other_side(device, stream, array):
    for wrong, error in (
        (np.zeros(11, np.float32), ValueError),
        (device.allocate(47, stream=stream), ValueError),
        (np.zeros((4, 3), np.float32).T, ValueError),
        (np.frombuffer(bytes(48), np.float32), ValueError),
        (bytes(48), BufferError),
        ([0.0] * 12, TypeError),
    ):
        with pytest.raises(error):
            array.copy_to(wrong, stream=stream)
    assert np.array_equal(array.copy_to(np.empty_like(DATA), stream=stream), DATA)


@both
def test_a_copy_takes_bytes_of_any_format(stream, array):
    pointers = array.copy_to((ctypes.c_void_p * 6)(), stream=stream)
    stream.sync()
    assert bytes(pointers) == DATA.tobytes()
    with pytest.raises(BufferError, match="contiguous"):
        array.copy_from(memoryview(bytes(96))[::2], stream=stream)


@both
def test_counts_may_be_whole_floats(device, stream, array):
    levels = device.create_mipmapped_array(texture.MipmappedArrayOptions((8 / 2, 4), "float32", 1, np.log2(4)))
    assert (levels.num_levels, levels.get_level(1.0).shape) == (2, (2, 2))
    assert Descriptor.from_linear(device.allocate(16, stream=stream), size_bytes=16 / 2, **FLOATS).size_bytes == 8
    assert texture_of(device, array, max_anisotropy=2.0).handle


def test_copies_with_any_array_which_is_kept_until_then(stream, array):
    array.copy_from(pinned(-DATA)[1], stream=stream)
    assert np.array_equal(array.copy_to(cuwire.empty((3, 4), np.float32), stream=stream).to_numpy(), -DATA)


def test_too_large_an_array_names_the_limit(device):
    limit = device.properties.maximum_texture2d_height
    with pytest.raises(core.CUDAError, match=rf"shape is \(1, {limit + 1}\), and the limit is \(\d+, {limit}\)"):
        device.create_opaque_array({"shape": (1, limit + 1), **FLOATS})


@both
def test_the_levels_of_a_mipmapped_array(device, stream):
    with device.create_mipmapped_array(
        {"shape": (9, 2), "num_levels": 3, "is_surface_load_store": True, **FLOATS}
    ) as whole:
        assert (whole.shape, whole.format, whole.num_channels, whole.num_levels) == ((9, 2), "float32", 1, 3)
        assert (whole.device, whole.is_surface_load_store, bool(whole.handle)) == (device, True, True)
        assert [whole.get_level(level).shape for level in range(3)] == [(9, 2), (4, 1), (2, 1)]
        for wrong in (-1, 3):
            with pytest.raises(ValueError):
                whole.get_level(wrong)
        whole.get_level(1).copy_from(DATA, stream=stream)
        level = whole.get_level(1)
    assert (whole.is_closed, level.is_surface_load_store) == (True, True)
    assert np.array_equal(level.copy_to(np.empty(4, np.float32), stream=stream), DATA[0])
    with pytest.raises(RuntimeError, match="closed"):
        whole.get_level(0)


@both
def test_descriptors(device, stream, array):
    def fields(each):
        names = "kind", "source", "format", "num_channels", "size_bytes", "width", "height", "pitch_bytes"
        return tuple(getattr(each, name) for name in names)

    buffer, whole = (
        device.allocate(96, stream=stream),
        device.create_mipmapped_array({"shape": (2,), "num_levels": 1, **FLOATS}),
    )
    rows = {"width": 8, "height": 3, "pitch_bytes": 32, **FLOATS}
    assert fields(Descriptor.from_opaque_array(array)) == ("array", array, *[None] * 6)
    assert fields(Descriptor.from_mipmapped_array(whole)) == ("mipmapped_array", whole, *[None] * 6)
    assert fields(Descriptor.from_linear(buffer, **FLOATS)) == ("linear", buffer, "float32", 1, 96, None, None, None)
    assert fields(Descriptor.from_pitch2d(buffer, **rows)) == ("pitch2d", buffer, "float32", 1, None, 8, 3, 32)
    for size in (0, 6, 100):
        with pytest.raises(ValueError):
            Descriptor.from_linear(buffer, size_bytes=size, **FLOATS)
    for wrong in ({"width": 9}, {"width": 0}, {"height": 4}):
        with pytest.raises(ValueError):
            Descriptor.from_pitch2d(buffer, **{**rows, **wrong})
    with pytest.raises(TypeError):
        Descriptor.from_opaque_array(whole)


@both
def test_objects_from_creation_to_close(device, array):
    resource, options = Descriptor.from_opaque_array(array), texture.TextureObjectOptions(filter_mode="linear")
    sampler = device.create_texture_object(resource=resource, options=options)
    assert sampler.options is options
    for made in (sampler, device.create_surface_object(resource=resource)):
        with made:
            assert (made.resource, made.device, made.is_closed) == (resource, device, False)
            assert repr(made) == f"{type(made).__name__}(handle={made.handle:#x})"
        made.close()
        assert (made.resource, made.handle, made.is_closed) == (None, 0, True)


@both
def test_every_option_reaches_the_driver(device, array):
    flags = dict.fromkeys(("normalized_coords", "srgb", "disable_trilinear_optimization"), True)
    levels = {"mipmap_level_bias": 0.5, "min_mipmap_level_clamp": 1.0, "max_mipmap_level_clamp": 2.0}
    modes = {"address_mode": ("wrap", "border"), "mipmap_filter_mode": "linear", "read_mode": "normalized_float"}
    made = texture_of(device, array, max_anisotropy=4, **flags, **levels, **modes)
    found = cu.cuTexObjectGetTextureDesc(made.handle)
    assert (list(found.addressMode), found.filterMode, found.mipmapFilterMode, found.flags) == ([0, 3, 3], 0, 1, 50)
    assert [found.mipmapLevelBias, found.minMipmapLevelClamp, found.maxMipmapLevelClamp] == list(levels.values())
    assert found.maxAnisotropy == 4


@both
def test_what_an_object_refuses(device, stream, array):
    for wrong in ({"address_mode": "repeat"}, {"address_mode": ()}, {"max_anisotropy": -1}, {"border_color": (0, 0)}):
        with pytest.raises(ValueError):
            texture_of(device, array, **wrong)
    with pytest.raises(Exception, match="CUDA_ERROR_INVALID_VALUE"):
        texture_of(device, array, seamless_cubemap=True)
    plain = Descriptor.from_opaque_array(device.create_opaque_array({"shape": (4,), **FLOATS}))
    for resource in (plain, Descriptor.from_linear(device.allocate(16, stream=stream), **FLOATS)):
        with pytest.raises(ValueError):
            device.create_surface_object(resource=resource)
    with pytest.raises(TypeError):
        device.create_texture_object(resource=array)
    plain.source.close()
    with pytest.raises(RuntimeError, match="closed"):
        device.create_texture_object(resource=plain)


def test_a_buffer_must_suit_the_texture_unit(device, stream):
    buffer, host = device.allocate(1024, stream=stream), np.zeros(4)
    for resource, error, why in (
        (Descriptor.from_linear(buffer[4:], **FLOATS), core.CUDAError, "not a multiple of 512"),
        (
            Descriptor.from_pitch2d(buffer, width=2, height=2, pitch_bytes=40, **FLOATS),
            core.CUDAError,
            "multiple of 32",
        ),
        (Descriptor.from_linear(core.Buffer.from_handle(host.ctypes.data, 32), **FLOATS), ValueError, "host memory"),
    ):
        with pytest.raises(error, match=why):
            device.create_texture_object(resource=resource)


def test_an_array_of_another_context_is_refused(device, array):
    context = cu.cuCtxCreate(None, 0, 0)
    try:
        with pytest.raises(ValueError, match="another context"):
            texture_of(device, array)
    finally:
        cu.cuCtxDestroy(context)


@pytest.mark.two_devices
def test_each_stays_with_its_device(device, stream, array, code):
    other = core.Device(1)
    far = other.create_opaque_array({"shape": (4, 3), **FLOATS})
    assert (far.device, core.Device()) == (other, device)
    for wrong in (
        lambda: texture_of(device, far),
        lambda: far.copy_from(DATA, stream=stream),
        lambda: other.create_texture_object(resource=Descriptor.from_linear(upload(DATA, stream), **FLOATS)),
        lambda: code.get_kernel("sample")[1, 1, stream](texture_of(other, far), 0, None),
    ):
        with pytest.raises(ValueError, match="device 1"):
            wrong()


def test_objects_are_kernel_arguments(device, stream, array, code):
    sample, store, out = code.get_kernel("sample"), code.get_kernel("store"), cuwire.empty(1, np.float32)
    sampler, surface = (
        texture_of(device, array),
        device.create_surface_object(resource=Descriptor.from_opaque_array(array)),
    )
    core.launch(stream, core.LaunchConfig(grid=1, block=1), store, surface, 7.0)
    sample[1, 1, stream](sampler, 0, out)
    assert out.to_numpy() == 7
    with pytest.raises(TypeError, match=r"argument 3 \(float\*\).*cudaTextureObject_t"):
        sample[1, 1](sampler, 0, sampler)
    sampler.close()
    with pytest.raises(RuntimeError, match=r"argument 1.*TextureObject has been closed"):
        sample[1, 1](sampler, 0, out)


@pytest.mark.parametrize("kind", ["array", "buffer"])
def test_no_close_pulls_memory_from_under_a_kernel(device, stream, array, code, kind):
    source, out = (
        array if kind == "array" else upload(np.pad(DATA, ((0, 0), (0, 4))), stream),
        cuwire.empty(1, np.float32),
    )
    rows = {"width": 4, "height": 3, "pitch_bytes": 32, **FLOATS}
    resource = Descriptor.from_opaque_array(array) if kind == "array" else Descriptor.from_pitch2d(source, **rows)
    with device.create_texture_object(resource=resource) as sampler:
        source.close()
        delay = 0 if cuwire.sim.is_enabled() else 20_000_000
        code.get_kernel("sample")[1, 1, device.create_stream()](sampler.handle, delay, out)
    with device.create_opaque_array({"shape": (4, 3), **FLOATS}) as other, texture_of(device, other):
        assert out.to_numpy() == DATA[2, 1]


def test_a_capture_keeps_what_it_uses_and_survives_set_up(device, stream, code):
    out, builder = device.allocate(4, stream=stream), device.create_graph_builder().begin_building("global")
    with device.create_opaque_array({"shape": (4, 3), **FLOATS}) as array, texture_of(device, array) as sampler:
        array.copy_from(pinned(DATA)[0], stream=builder)
        code.get_kernel("sample")[1, 1, builder](sampler, 0, out)
        texture_of(device, device.create_opaque_array({"shape": (4,), **FLOATS})).close()
    graph = builder.end_building().complete()
    del array, sampler
    gc.collect()
    graph.launch(stream)
    assert download(out, np.float32, stream) == DATA[2, 1]


@pytest.mark.simulator("other processes change a GPU's free memory")
def test_memory_returns_whichever_thread_drops_the_last_user(device):
    gc.collect()
    device.sync()
    before = cu.cuMemGetInfo()
    whole = device.create_mipmapped_array({"shape": (64, 64), "num_levels": 2, "is_surface_load_store": True, **FLOATS})
    users = [
        device.create_surface_object(resource=Descriptor.from_opaque_array(whole.get_level(1))),
        texture_of(device, device.create_opaque_array({"shape": (64,), **FLOATS})),
    ]
    whole.close()
    assert before[0] - cu.cuMemGetInfo()[0] == 4 * (64 * 64 + 32 * 32 + 64)
    thread = threading.Thread(target=users.clear)
    thread.start()
    thread.join()
    device.sync()  # without the GIL, a free that starts inside the simulator waits for this
    assert cu.cuMemGetInfo() == before
