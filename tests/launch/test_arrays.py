"""Arrays and buffers as kernel arguments."""

import ctypes
import struct
import sys
import threading
import weakref

import numpy as np
import pytest

import cuwire
from cuwire import core
from support import echo
from support.arrays import Exchanged, Interface, OldProducer, Producer, address_of

pytestmark = pytest.mark.usefixtures("device")
WRAPPERS = [lambda array: array, Interface, Producer, OldProducer, Exchanged]


def passed(type_, value, launch=echo.strict):
    return struct.unpack("Q", launch(echo.kernel(type_), value))[0]


@pytest.mark.parametrize("launch", [echo.strict, echo.lenient])
@pytest.mark.parametrize("wrap", WRAPPERS)
def test_every_protocol_gives_the_address_and_the_element_type(wrap, launch):
    array = cuwire.zeros((4, 2), np.float32)
    assert passed("const float*", wrap(array[1:]), launch) == address_of(array) + 8
    with pytest.raises(TypeError, match=r"argument 2 \(double\*\): expected float64, got a .* of float32"):
        passed("double*", wrap(array), launch)


@pytest.mark.parametrize(
    ("type_", "right", "wrong"),
    [
        ("int*", ["int32"], ["uint32", "int64", "float32"]),
        ("char*", ["int8", "uint8"], ["bool", "int16"]),
        ("bool*", ["bool"], ["uint8"]),
        ("__half*", ["float16"], ["int16"]),
        ("float2*", ["float32", "complex64"], ["float64"]),
        ("cuda::std::complex<double>*", ["complex128"], ["float64"]),
        ("float**", ["uint64", "int64"], ["float32"]),
        ("Pair*", ["f4,i4", "uint8"], []),
        ("const void*", ["f4,i4", "float64"], []),
    ],
)
def test_element_types(type_, right, wrong):
    for dtype in right:
        array = cuwire.empty(4, dtype)
        assert passed(type_, array) == address_of(array)
    for dtype in wrong:
        with pytest.raises(TypeError, match=f"(?m)of {dtype}$"):
            passed(type_, cuwire.empty(4, dtype))


def test_only_c_order_is_contiguous():
    array = cuwire.zeros((2, 3), np.float32)
    for strided in (Interface(array, strides=(4, 8)), Exchanged(array, strides=(1, 2))):
        with pytest.raises(ValueError, match=r"argument 2 \(float\*\).*not contiguous"):
            passed("float*", strided)
    row = array[:1]
    for whole in (Interface(row, strides=(99, 4)), Exchanged(row, strides=(99, 1))):
        assert passed("float*", whole) == address_of(array)


def test_read_only_needs_const():
    array = cuwire.zeros(2, np.float32)
    for frozen in (Interface(array, data=(address_of(array), True)), Exchanged(array, readonly=True)):
        assert passed("const float*", frozen) == address_of(array)
        with pytest.raises(ValueError, match="read-only, and the pointer is not const"):
            passed("float*", frozen)


def test_alignment():
    with pytest.raises(ValueError, match="not a multiple of 16"):
        passed("float4*", cuwire.zeros(8, np.float32)[1:])


def test_dlpack_byte_offset_and_deleter():
    array = cuwire.zeros(4, np.float32)
    assert passed("float*", Exchanged(array, byte_offset=8)) == address_of(array) + 8
    assert Exchanged.exported == Exchanged.deleted > 0


def test_a_producer_is_held_until_the_kernel_is_done_and_then_released(device):
    array = cuwire.zeros(4, np.float32)
    before, producer = sys.getrefcount(array), Interface(array)
    alive, opened = weakref.ref(producer), threading.Event()
    kernel = cuwire.compile("__global__ void k(float* x) {}").k
    kernel[1, 1](Producer(array))  # loading a kernel may wait for the device
    core.host_launch(device.default_stream, lambda: opened.wait(20))
    kernel[1, 1](producer)
    del producer
    assert alive() is not None
    opened.set()
    device.sync()
    assert (alive(), sys.getrefcount(array)) == (None, before)


def test_host_memory_must_be_pinned(stream, no_pageable_access):
    with pytest.raises(TypeError, match=r"argument 2 \(float\*\): the ndarray is in ordinary host memory"):
        passed("float*", np.zeros(4, np.float32))
    for resource in (core.LegacyPinnedMemoryResource(), core.PinnedMemoryResource()):
        pinned = resource.allocate(16, stream=stream)
        stream.sync()
        assert passed("float*", np.from_dlpack(pinned).view(np.float32)) == passed("float*", pinned) == pinned.handle


def test_ordinary_host_memory_passes_where_the_device_reaches_it(device, calls, monkeypatch):
    host, is_real = np.zeros(4, np.float32), device.properties.pageable_memory_access
    monkeypatch.setattr(type(device.properties), "pageable_memory_access", True)
    assert passed("float*", host) == passed("float*", core.Buffer.from_handle(host.ctypes.data, 16)) == host.ctypes.data
    kernel = cuwire.compile("__global__ void k(float* x, bool writes) { if (writes) *x = 1; }").k
    calls()
    kernel[1, 1](host, is_real)
    assert [name for name, _ in calls() if name in ("launch", "sync")] == ["launch", "sync"]
    assert host[0] == is_real


def test_buffers(device, stream, no_pageable_access):
    buffer = device.allocate(16, stream=stream)
    assert passed("float*", buffer) == passed("int*", core.Buffer.from_handle(buffer.handle, 16)) == buffer.handle
    assert passed("unsigned long", buffer, echo.lenient) == buffer.handle
    with pytest.raises(TypeError, match="expected a number"):
        passed("unsigned long", buffer)
    host = ctypes.create_string_buffer(16)
    with pytest.raises(TypeError, match="the Buffer is in ordinary host memory"):
        passed("float*", core.Buffer.from_handle(ctypes.addressof(host), 16))
    buffer.close()
    with pytest.raises(RuntimeError, match=r"argument 2 \(float\*\): the Buffer has been closed"):
        passed("float*", buffer)


def test_an_empty_array_passes():
    assert passed("float*", cuwire.empty(0, np.float32)) == 0


def test_a_broken_producer_is_named():
    class Broken:
        def __dlpack__(self, **request):
            raise BufferError("not today")

    with pytest.raises(TypeError, match=r"argument 2 \(float\*\): can't use this .*Broken: not today"):
        passed("float*", Broken())
    hollow = Exchanged(cuwire.zeros(1, np.float32))
    hollow.managed.tensor.data = None
    for array in (hollow, Interface(hollow.array, data=(0, False))):
        with pytest.raises(TypeError, match="has elements but no memory"):
            passed("float*", array)
    with pytest.raises(TypeError, match="has a mask"):
        passed("float*", Interface(cuwire.zeros(1, np.float32), mask=1))


@pytest.mark.two_devices
@pytest.mark.parametrize("wrap", WRAPPERS)
def test_an_unreachable_device(wrap):
    with pytest.raises(ValueError, match=r"argument 2 .* is on device 1, which a launch on device 0 can't reach"):
        passed("float*", wrap(cuwire.zeros(1, np.float32, device=1)))
