import ctypes
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import cuwire
from support import arrays
from support.api import compile_code, core
from support.memory_views import download, pinned, upload

View = core.utils.StridedMemoryView
FLOAT = np.dtype(np.float32)
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
both = pytest.mark.both


def facts(view):
    return view.ptr, view.shape, view.strides, view.dtype, view.size, view.device_id, view.is_device_accessible


class Unversioned(ctypes.Structure):
    _fields_ = (("tensor", arrays.Tensor), ("manager", ctypes.c_void_p), ("deleter", arrays.Deleter))


class Counted:
    """A producer of host memory whose capsule has no destructor, so that only a consumer can run the deleter."""

    def __init__(self, data, versioned=True, **fields):
        self.data, self.versioned, self.deleted = data, versioned, 0
        tensor = arrays.Tensor(data.ctypes.data, 1, 0, 1, 2, 32, 1, (ctypes.c_int64 * 1)(2))
        for name, value in fields.items():
            setattr(tensor, name, value)
        deleter = arrays.Deleter(lambda _: setattr(self, "deleted", self.deleted + 1))
        self.block = (
            arrays.Versioned((1, 0), None, deleter, 0, tensor) if versioned else Unversioned(tensor, None, deleter)
        )

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, stream=None, **newer):
        if newer and not self.versioned:
            raise TypeError("unexpected keyword")
        name = b"dltensor_versioned" if self.versioned else b"dltensor"
        self.capsule = arrays.make_capsule(ctypes.addressof(self.block), name, None)
        return self.capsule


def interface(buffer, **changes):
    fields = {"version": 3, "shape": (2, 3), "typestr": "<f4", "data": (int(buffer.handle), False), **changes}
    return SimpleNamespace(__cuda_array_interface__=fields, buffer=buffer)


@pytest.fixture
def buffer(stream):
    return upload(np.arange(24, dtype=FLOAT), stream)


@both
@pytest.mark.parametrize("make", [View.from_dlpack, View.from_any_interface])
def test_a_view_of_a_host_array(make):
    array = np.zeros((2, 3, 4), FLOAT)[::-1, :, ::2]
    view = make(array, -1)
    assert facts(view) == (array.ctypes.data, (2, 3, 2), (-12, 4, 2), FLOAT, 12, -1, False)
    assert view.exporting_obj is array
    assert not view.readonly
    array.flags.writeable = False
    assert make(array, -1).readonly


@both
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8", "c8", "c16"])
def test_dtypes_go_both_ways(dtype):
    view = View.from_dlpack(np.ones(3, dtype), -1)
    assert view.dtype == np.from_dlpack(view).dtype == dtype


@both
def test_bfloat16(buffer):
    bfloat16 = np.dtype(pytest.importorskip("ml_dtypes").bfloat16)
    assert View.from_dlpack(Counted(np.zeros(2, FLOAT), code=4, bits=16), -1).dtype == bfloat16
    assert View.from_dlpack(View.from_buffer(buffer, (4,), dtype=bfloat16), -1).dtype == bfloat16


def test_a_type_that_numpy_lacks_still_has_a_layout():
    view = View.from_dlpack(Counted(np.zeros(2, FLOAT), code=7, bits=8), -1)
    assert view._layout.itemsize == 1
    with pytest.raises(NotImplementedError, match="no dtype"):
        _ = view.dtype


@pytest.mark.parametrize("versioned", [True, False])
def test_the_byte_offset_counts_and_the_deleter_runs_once(versioned):
    producer = Counted(np.arange(4, dtype=FLOAT), versioned, byte_offset=8)
    view = View.from_dlpack(producer, -1)
    assert view.ptr == producer.data.ctypes.data + 8
    assert capsule_name(producer.capsule).startswith(b"used_")
    exported = np.from_dlpack(view.view(dtype=FLOAT))
    del view
    assert (exported.tolist(), producer.deleted) == ([2, 3], 0)
    del exported
    assert producer.deleted == 1


@pytest.mark.parametrize(
    ("fields", "why"),
    [({"data": None}, "no memory"), ({"ndim": -1}, "shape"), ({"bits": 4}, "4 bits"), ({"device_type": 7}, "type 7")],
)
def test_a_damaged_capsule_is_refused_and_deleted(fields, why):
    producer = Counted(np.zeros(2, FLOAT))
    for name, value in fields.items():
        setattr(producer.block.tensor, name, value)
    with pytest.raises(BufferError, match=why):
        View.from_dlpack(producer, -1)
    assert producer.deleted == 1


def test_a_host_array_takes_any_stream(stream):
    for array in (np.zeros(3), pinned(np.zeros(3))[1]):
        for given in (None, -1, 1, stream.handle, stream):
            assert View.from_any_interface(array, given).ptr == array.ctypes.data


@both
def test_the_producer_is_told_the_stream(buffer, stream):
    asked = []

    class Producer:
        __dlpack_device__ = buffer.__dlpack_device__

        def __dlpack__(self, stream, **request):
            asked.append(stream)
            return buffer.__dlpack__(**request)

    for given in (-1, stream.handle):
        assert facts(View.from_dlpack(Producer(), given)) == (int(buffer.handle), (96,), (1,), np.int8, 96, 0, True)
    assert asked == [-1, int(stream.handle)]
    with pytest.raises(BufferError):
        View.from_dlpack(Producer())


@both
def test_the_array_interface():
    array = np.zeros((2, 3), ">i2")
    assert facts(View.from_array_interface(array)) == (array.ctypes.data, (2, 3), None, array.dtype, 6, -1, False)
    assert View.from_array_interface(array.T).strides == (1, 3)


def test_records_and_scalars_come_through_the_array_interface():
    records = np.zeros(3, "i4,f8")
    assert View.from_any_interface(records).dtype == records.dtype
    scalar, out = View.from_any_interface(np.float32(2.5)), np.zeros((), FLOAT)
    scalar.copy_to(out)
    assert out == 2.5


@both
def test_the_cuda_array_interface(buffer):
    view = View.from_any_interface(interface(buffer, strides=(4, 8), data=(int(buffer.handle), True)), -1)
    assert facts(view) == (int(buffer.handle), (2, 3), (1, 2), FLOAT, 6, 0, True)
    assert view.readonly
    assert View.from_cuda_array_interface(interface(buffer, shape=(0,), data=(0, False)), -1).size == 0


@both
@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"version": 2}, BufferError),
        ({"mask": 1}, BufferError),
        ({"strides": (3, 8)}, ValueError),
        ({"stream": 0}, ValueError),
    ],
)
def test_a_bad_cuda_array_interface(buffer, changes, error):
    with pytest.raises(error):
        View.from_cuda_array_interface(interface(buffer, **changes), 1).strides  # noqa: B018


@both
def test_the_stream_of_an_interface_is_not_read_unless_it_is_followed(buffer):
    interface = {"version": 3, "shape": (2,), "typestr": "<f4", "data": (int(buffer.handle), False), "stream": 0}
    assert View.from_any_interface(SimpleNamespace(__cuda_array_interface__=interface), -1).ptr == int(buffer.handle)


def test_the_driver_says_where_an_interface_points_on_any_thread(buffer):
    host, unknown = (
        pinned(np.zeros(6, FLOAT))[0],
        core.Buffer.from_handle((array := np.zeros(6)).ctypes.data, 48, owner=array),
    )
    with ThreadPoolExecutor(1) as pool:
        views = [pool.submit(View.from_any_interface, interface(each), -1) for each in (buffer, host, unknown)]
    assert [view.result().__dlpack_device__() for view in views[:2]] == [(2, 0), (3, 0)]
    with pytest.raises(BufferError, match="no device knows"):
        views[2].result()


@both
def test_the_consumer_waits_for_the_stream_of_the_interface(device, stream, buffer):
    other = device.create_stream()
    buffer.fill(0, stream=stream)
    View.from_cuda_array_interface(interface(buffer, stream=int(stream.handle)), int(other.handle))
    assert not download(buffer, FLOAT, other).any()


@both
def test_a_view_of_a_buffer(buffer):
    view = View.from_buffer(buffer, (4, 6), (1, 4), dtype=FLOAT, is_readonly=True)
    assert facts(view) == (int(buffer.handle), (4, 6), (1, 4), FLOAT, 24, 0, True)
    assert view.readonly
    assert view.exporting_obj is buffer
    assert View.from_buffer(buffer, (32,), itemsize=3).dtype is None
    host = View.from_buffer(pinned(np.zeros(4))[0], (4,), itemsize=8)
    assert (host.device_id, host.is_device_accessible, host.__dlpack_device__()) == (-1, True, (3, 0))


@both
@pytest.mark.parametrize(
    ("shape", "strides", "options"),
    [
        ((25,), None, {"dtype": FLOAT}),
        ((2, 3), (-3, 1), {"dtype": FLOAT}),
        ((2, 3), (1,), {"dtype": FLOAT}),
        ((-2,), None, {"dtype": FLOAT}),
        ((2,), None, {"dtype": FLOAT, "itemsize": 8}),
        ((2,), None, {}),
    ],
)
def test_a_layout_must_fit_its_buffer(buffer, shape, strides, options):
    with pytest.raises(ValueError):
        View.from_buffer(buffer, shape, strides, **options)


def test_a_view_puts_off_the_free_of_its_buffer(device, stream):
    pool = core.DeviceMemoryResource(device, {})
    buffer = pool.allocate(64, stream=stream)
    view = View.from_buffer(buffer, (16,), dtype=FLOAT).view(dtype="i4")
    buffer.close()
    assert pool.attributes.used_mem_current == 64
    del view
    stream.sync()
    assert pool.attributes.used_mem_current == 0
    with pytest.raises(RuntimeError, match="closed"):
        View.from_buffer(buffer, (16,), dtype=FLOAT)


@both
def test_export(buffer):
    array = np.zeros(3)
    array.flags.writeable = False
    view = View.from_dlpack(array, -1)
    assert not np.from_dlpack(view).flags.writeable
    writable = View.from_dlpack(np.zeros(3), -1)
    assert capsule_name(writable.__dlpack__()) == b"dltensor"
    assert capsule_name(view.__dlpack__(max_version=(1, 0))) == b"dltensor_versioned"
    assert View.from_buffer(buffer, (2,), dtype=FLOAT).__dlpack_device__() == (2, 0)
    for refused in (View.from_buffer(buffer, (2,), itemsize=4), View.from_array_interface(np.zeros(2, ">f4"))):
        with pytest.raises(BufferError):
            refused.__dlpack__()
    with pytest.raises(BufferError):
        view.__dlpack__(copy=True)
    with pytest.raises(TypeError):
        pickle.dumps(view)


@both
def test_the_c_exchange_api():
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(
        View.__dlpack_c_exchange_api__, b"dlpack_exchange_api"
    )
    table, array = (ctypes.c_uint64 * 7).from_address(address), np.zeros((2, 3), FLOAT).T
    from_object = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    view, tensor, managed, made = View.from_dlpack(array, -1), arrays.Tensor(), ctypes.c_void_p(), ctypes.py_object()
    assert from_object(table[5])(view, ctypes.byref(tensor)) == from_object(table[3])(view, ctypes.byref(managed)) == 0
    assert (tensor.data, tensor.shape[:2], tensor.strides[:2], tensor.bits) == (view.ptr, [3, 2], [1, 3], 32)
    assert ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(table[4])(managed, ctypes.byref(made)) == 0
    assert facts(made.value) == facts(view)


@both
def test_a_view_keeps_its_array_and_no_longer():
    array = np.zeros(3)
    alive, view = weakref.ref(array), View.from_dlpack(array, -1)
    del array
    assert alive() is not None
    del view
    gc.collect()
    assert alive() is None


@both
def test_the_constructor_is_deprecated():
    array = np.zeros(3)
    with pytest.warns(DeprecationWarning):
        view = View(array, -1)
    assert facts(view) == facts(View.from_dlpack(array, -1))
    assert "shape=(3,)" in repr(view)


@both
def test_arguments_become_viewable():
    @core.utils.args_viewable_as_strided_memory((1,))
    def describe(first, second, *, third):
        return first, second.view(-1).shape, second.has_dlpack, third

    assert describe("a", np.zeros((2, 3)), third="c") == ("a", (2, 3), True, "c")
    assert describe.__name__ == "describe"
    with pytest.raises(BufferError):
        describe("a", [1, 2], third="c")
    with pytest.raises(IndexError):
        describe("a", second=np.zeros(2), third="c")


@pytest.mark.usefixtures("no_pageable_access")
def test_a_view_is_a_kernel_argument_with_the_usual_checks(stream, buffer):
    kernel = compile_code('extern "C" __global__ void negate(float* x) { x[threadIdx.x] *= -1; }').get_kernel("negate")
    view = View.from_buffer(buffer, (6, 4), dtype=FLOAT)
    kernel[1, 4, stream](view.view(view._layout[1]))
    core.launch(stream, core.LaunchConfig(grid=1, block=2), kernel, View.from_buffer(buffer, (2,), itemsize=4))
    assert download(buffer, FLOAT, stream)[:9].tolist() == [0, -1, 2, 3, -4, -5, -6, -7, 8]
    for wrong, error, why in (
        (view.view(dtype="i4"), TypeError, "expected float32"),
        (view.view(view._layout[:, ::2]), ValueError, "not contiguous"),
        (View.from_buffer(buffer, (4,), dtype=FLOAT, is_readonly=True), ValueError, "read-only"),
        (View.from_dlpack(np.zeros(4, FLOAT)), TypeError, "ordinary host memory"),
    ):
        with pytest.raises(error, match=why):
            kernel[1, 1, stream](wrong)


def test_a_view_of_a_device_array_comes_after_its_work(device, stream):
    array, out = cuwire.zeros(4, FLOAT, stream=device.create_stream()), np.ones(4, FLOAT)
    View.from_any_interface(array, stream).copy_to(out, stream)
    assert not out.any()


@both
@pytest.mark.gpu("PyTorch talks to the real driver")
def test_pytorch_and_cupy(device, stream):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    tensor = torch.zeros(4, 6, device="cuda", requires_grad=True)[1:].T
    for make in (View.from_dlpack, View.from_any_interface, View.from_cuda_array_interface):
        assert facts(make(tensor, -1)) == (tensor.data_ptr(), (6, 3), (1, 6), FLOAT, 18, 0, True)
    assert View.from_any_interface(tensor.detach().cpu(), int(stream.handle)).device_id == -1
    with pytest.raises(BufferError):
        View.from_any_interface(tensor)
    array = cupy.arange(6.0)[::2]
    assert torch.from_dlpack(View.from_any_interface(array, 1)).tolist() == [0, 2, 4]

    late, host = torch.zeros(1, device="cuda"), pinned(np.zeros(1, FLOAT))
    for value in (7, 8):  # the first finds the driver's calls for the second
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            torch.cuda._sleep(50_000_000)
            view = View.from_any_interface(late.fill_(value), int(stream.handle))
        core.Buffer.from_handle(view.ptr, 4).copy_to(host[0], stream=stream)
        stream.sync()
        assert host[1].tolist() == [value]


@pytest.mark.gpu("PyTorch talks to the real driver")
def test_tensors_that_need_care(stream):
    torch = pytest.importorskip("torch")
    source = torch.arange(6, device="cuda").to(torch.float8_e4m3fn).view(2, 3)
    target = torch.empty(3, 2, dtype=source.dtype, device="cuda")
    View.from_dlpack(source.T, stream).copy_to(target, stream)
    assert target.float().tolist() == [[0, 3], [1, 4], [2, 5]]
    for wrong in (torch.ones(2, dtype=torch.cfloat).conj(), torch.ones(2).to_sparse(), torch.ones(2, device="meta")):
        with pytest.raises(BufferError):
            View.from_any_interface(wrong, -1)
    with pytest.raises(BufferError, match="host memory"):
        View.from_array_interface(target)
