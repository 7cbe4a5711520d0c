"""With a fake for the driver's calls; and with OpenGL itself on a GPU whose machine has EGL."""

import gc
import threading
from functools import partial

import numpy as np
import pytest

import cuwire
from cuwire.core.texture import ResourceDescriptor
from cuwire.core.utils import StridedMemoryView
from support import opengl
from support.api import core
from support.fakes import FakeGraphics
from support.memory_views import download, upload

Graphics = core.GraphicsResource
HANDLE, NOT_MAPPED_AS_POINTER = FakeGraphics.HANDLE, 213
DATA = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def fake(device, stream):
    array = device.create_opaque_array({"shape": (4, 3), "format": "float32", "num_channels": 1})
    array.copy_from(DATA, stream=stream)
    with FakeGraphics(upload(DATA, stream), array) as fake:
        yield fake
        gc.collect()


def test_a_buffer_from_registration_to_close(device, stream, fake):
    other, resource = (
        device.create_stream(),
        Graphics.from_gl_buffer(np.uint32(3), flags=["read_only", "texture_gather"]),
    )
    assert (resource.handle, resource.resource_handle, resource.is_mapped) == (HANDLE, HANDLE, False)
    buffer = resource.map(stream=stream)
    assert resource.is_mapped
    assert "mapped" in repr(resource)
    assert np.array_equal(download(buffer, np.float32, stream), DATA.ravel())
    with pytest.raises(RuntimeError, match="already mapped"):
        resource.map(stream=stream)
    resource.unmap(stream=other)
    assert buffer.is_closed
    with pytest.raises(RuntimeError, match="not mapped"):
        resource.unmap()
    for _ in range(2):
        resource.close()
    steps = [("map", HANDLE, int(stream.handle)), ("unmap", HANDLE, int(other.handle)), ("unregister", HANDLE, 0)]
    assert fake.take() == [("register", 3, 9), *steps]
    assert (resource.is_closed, resource.handle) == (True, 0)
    for call in (resource.unmap, resource.__enter__, lambda: resource.map(stream=stream)):
        with pytest.raises(RuntimeError, match="closed"):
            call()


def test_closing_the_buffer_unmaps_even_if_it_is_exported_and_dropping_it_does_not(stream, fake):
    with Graphics.from_gl_buffer(3) as resource:
        with resource.map(stream=stream) as buffer:
            exported = buffer.__dlpack__()
        assert not resource.is_mapped
        del exported
        resource.map(stream=stream)
        assert resource.is_mapped
    assert [step[0] for step in fake.take()] == ["register", "map", "unmap", "map", "unmap", "unregister"]


def test_given_a_stream_it_is_mapped_for_a_with_block(device, stream, fake):
    with Graphics.from_gl_buffer(3, stream=stream) as buffer:
        assert buffer == fake.buffer
    assert buffer.is_closed
    Graphics.from_gl_buffer(3, stream=stream).close(other := device.create_stream())
    assert [step[2] for step in fake.take() if step[0] == "unmap"] == [int(stream.handle), int(other.handle)]


def test_a_failed_mapping_is_undone(stream, fake):
    fake.status = NOT_MAPPED_AS_POINTER
    with pytest.raises(core.CUDAError, match="NOT_MAPPED_AS_POINTER"):
        Graphics.from_gl_buffer(3, stream=stream)
    assert [step[0] for step in fake.take()] == ["register", "map", "unmap", "unregister"]


def test_an_image_is_mapped_as_an_array(stream, fake):
    with Graphics.from_gl_image(4, opengl.TEXTURE_2D, flags="surface_load_store") as resource:
        with pytest.raises(TypeError, match="map_array"):
            resource.map(stream=stream)
        array = resource.map_array(stream=stream, level=2, layer=1)
        assert np.array_equal(array.copy_to(np.empty_like(DATA), stream=stream), DATA)
    assert array.is_closed
    assert fake.take()[:3:2] == [("register", 4, opengl.TEXTURE_2D, 4), ("array", 1, 2)]
    with pytest.raises(TypeError, match=r"use map\(\)"):
        Graphics.from_gl_buffer(3).map_array(stream=stream)


@pytest.mark.two_devices
def test_it_stays_with_its_device_whichever_thread_drops_it(stream, fake):
    with core.Device(1):
        resources = [Graphics.from_gl_buffer(3)]
    with pytest.raises(ValueError, match="stream is on device 0"):
        resources[0].map(stream=stream)
    thread = threading.Thread(target=resources.clear)
    thread.start()
    thread.join()
    assert fake.take()[-1] == ("unregister", HANDLE, 1)


@pytest.mark.both
def test_bad_arguments(device):
    for flags, error in (("readonly", ValueError), (3, TypeError)):
        with pytest.raises(error):
            Graphics.from_gl_buffer(1, flags=flags)
    with pytest.raises(RuntimeError):
        Graphics()


@pytest.fixture(scope="module")
def gl():
    try:
        return opengl.OpenGL()
    except OSError as error:
        pytest.skip(f"needs OpenGL through EGL: {error}")


@pytest.mark.both
@pytest.mark.gpu("the simulator has no OpenGL")
def test_an_opengl_buffer(stream, gl):
    name = gl.buffer(DATA)
    with Graphics.from_gl_buffer(name) as resource, resource.map(stream=stream) as buffer:
        assert np.array_equal(download(buffer, np.float32, stream), DATA.ravel())
        buffer.copy_from(upload(-DATA, stream), stream=stream)
    assert np.array_equal(gl.read_buffer(name, np.empty_like(DATA)), -DATA)


@pytest.mark.gpu("the simulator has no OpenGL")
def test_an_opengl_texture(stream, gl):
    with Graphics.from_gl_image(gl.texture(DATA), opengl.TEXTURE_2D) as resource:
        array = resource.map_array(stream=stream)
        assert (array.shape, array.format, array.num_channels) == ((4, 3), "float32", 1)
        assert np.array_equal(array.copy_to(np.empty_like(DATA), stream=stream), DATA)


def test_what_was_made_from_a_mapped_buffer_is_refused_after_the_unmap(stream, fake):
    with Graphics.from_gl_buffer(3) as resource:
        buffer = resource.map(stream=stream)
        part = buffer[:32][:16]
        views = [StridedMemoryView.from_buffer(each, (4,), dtype="f4") for each in (buffer, part)]
        views.append(StridedMemoryView.from_dlpack(buffer, stream).view(dtype="u1"))
        views[1].copy_to(seen := np.empty(4, "f4"), stream)
        assert seen.tolist() == [0, 1, 2, 3]
        resource.unmap()
        resource.map(stream=stream)
        assert part.is_closed
        for view in views:
            for use in (view.__dlpack__, partial(view.copy_to, seen), partial(takes_a_pointer()[1, 1], view)):
                with pytest.raises(RuntimeError, match="has been unmapped"):
                    use()


def takes_a_pointer():
    return cuwire.compile("__global__ void k(void*) {}").k


def test_a_texture_of_a_mapped_image_is_closed_by_the_unmap(device, stream, fake):
    with Graphics.from_gl_image(4, opengl.TEXTURE_2D) as resource:
        array = resource.map_array(stream=stream)
        texture = device.create_texture_object(resource=ResourceDescriptor.from_opaque_array(array))
        assert not texture.is_closed
        resource.unmap()
        assert texture.is_closed
