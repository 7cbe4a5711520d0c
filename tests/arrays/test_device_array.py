import sys

import ml_dtypes
import numpy as np
import pytest

import cuwire
from cuwire import core
from support.arrays import address_of

pytestmark = pytest.mark.usefixtures("device")
GRID = np.arange(24, dtype=np.int32).reshape(4, 6)


@pytest.mark.parametrize(
    "host",
    [
        GRID,
        GRID.T,
        GRID[::2, ::-1],
        GRID.astype(">i2"),
        np.broadcast_to(1.5, (2, 3)),
        np.float32(2),
        np.zeros((0, 3)),
        np.array([(1.5, 2)], "f4,i2"),
        np.array(["2026-01-01"], "datetime64[D]"),
        [[1j, 2]],
    ],
)
def test_round_trip(host):
    array, expected = cuwire.to_device(host), np.asarray(host)
    assert (array.shape, array.ndim, array.size, array.nbytes) == (
        expected.shape,
        expected.ndim,
        expected.size,
        expected.nbytes,
    )
    assert array.dtype == expected.dtype.newbyteorder("=")
    assert np.array_equal(array.to_numpy(), expected)


def test_zeros_and_empty(device, stream):
    assert np.array_equal(cuwire.zeros([2, np.int64(3)], "int8", stream=stream).to_numpy(), np.zeros((2, 3)))
    assert repr(cuwire.empty(5, device=device)) == "DeviceArray(shape=(5,), dtype=float64, device=0)"


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((2.0,), TypeError, "shape must be an integer"),
        (((2, -1),), ValueError, "negative length"),
        ((2, object), TypeError, "can't hold the dtype object"),
        ((2, ">f4"), TypeError, "native byte order"),
        (((2**40, 2**40),), OverflowError, "size must be"),
    ],
)
def test_bad_constructors(args, error, message):
    with pytest.raises(error, match=message):
        cuwire.empty(*args)


@pytest.mark.parametrize("key", [slice(1, 3), slice(-2, None), slice(3, 1), slice(None, 99), 2, -1, np.int64(0)])
def test_first_axis_views(key):
    assert np.array_equal(cuwire.to_device(GRID)[key].to_numpy(), GRID[key])


def test_a_view_shares_and_keeps_the_memory():
    array = cuwire.to_device(GRID)
    row = array[1]
    row.copy_from([9] * 6)
    assert array.to_numpy()[:, 0].tolist() == [0, 9, 12, 18]
    del array
    cuwire.zeros(GRID.shape, GRID.dtype)
    assert row.to_numpy().tolist() == [9] * 6


@pytest.mark.parametrize(
    ("key", "error"), [(4, IndexError), (slice(None, None, 2), ValueError), ((0, 0), TypeError), (1.0, TypeError)]
)
def test_bad_views(key, error):
    with pytest.raises(error):
        cuwire.to_device(GRID)[key]


def test_to_numpy_into_out():
    array, out = cuwire.to_device(GRID), np.zeros((6, 4), np.int32).T
    assert array.to_numpy(out=out) is out
    assert np.array_equal(out, GRID)
    with pytest.raises(TypeError, match="out has dtype int64"):
        array.to_numpy(out=np.zeros((4, 6), np.int64))
    with pytest.raises(ValueError, match=r"out has shape \(24,\)"):
        array.to_numpy(out=np.zeros(24, np.int32))
    with pytest.raises(ValueError, match="read-only"):
        array.to_numpy(out=np.broadcast_to(np.int32(0), (4, 6)))


def test_copy_from_converts_nothing_silently():
    array = cuwire.to_device(np.int8([1, 2]))
    for source, error in [
        (np.int64([3, 4]), TypeError),
        ([1.5, 2], TypeError),
        ([1, 300], OverflowError),
        ([1], ValueError),
    ]:
        with pytest.raises(error):
            array.copy_from(source)
    assert array.to_numpy().tolist() == [1, 2]


def test_copy_from_other_sources():
    array = cuwire.zeros(3, np.uint8)
    array.copy_from([1, 2, 255])
    assert array.to_numpy().tolist() == [1, 2, 255]
    array.copy_from(memoryview(bytes(range(6)))[::2])
    assert array.to_numpy().tolist() == [0, 2, 4]
    with pytest.raises(TypeError, match="source has dtype int64"):
        array.copy_from(memoryview(np.arange(3)))
    with pytest.raises(OverflowError, match="out of range for float32"):
        cuwire.zeros(1, np.float32).copy_from([1e300])


def test_copies_on_the_device_may_overlap(stream):
    array = cuwire.to_device(np.arange(100_000))
    clone = cuwire.to_device(array, stream=stream)
    array[1:].copy_from(array[:-1])
    assert np.array_equal(array.to_numpy()[1:], clone.to_numpy()[:-1])


def test_nothing_reaches_the_host_implicitly():
    with pytest.raises(TypeError, match="call to_numpy"):
        np.asarray(cuwire.zeros(1))
    with pytest.raises(TypeError, match="mask would be lost"):
        cuwire.to_device(np.ma.array([1]))


def test_exports():
    array = cuwire.to_device(GRID)
    interface = array[1:].__cuda_array_interface__
    assert (interface["shape"], interface["typestr"]) == ((3, 6), "<i4")
    assert interface["data"] == (address_of(array) + 24, False)
    assert array.__dlpack_device__() == (2, 0)
    before = sys.getrefcount(array)
    capsules = [array.__dlpack__(), array.__dlpack__(max_version=(1, 0))]
    assert [repr(capsule).split('"')[1] for capsule in capsules] == ["dltensor", "dltensor_versioned"]
    assert sys.getrefcount(array) == before + 2
    del capsules
    assert sys.getrefcount(array) == before
    for request in ({"dl_device": (2, 7)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError):
            array.__dlpack__(**request)
    with pytest.raises(BufferError, match="no type for the dtype"):
        cuwire.empty(1, "f4,i4").__dlpack__()


@pytest.mark.two_devices
def test_placement_on_two_devices(device):
    other = cuwire.core.Device(1)
    assert cuwire.zeros(1, device=1).device is cuwire.zeros(1, stream=other.create_stream()).device is other
    source = cuwire.to_device(GRID)
    assert cuwire.to_device(source, device=1).to_numpy().tolist() == GRID.tolist()
    assert source._home().device == 0
    assert cuwire.core.Device() is device
    with other:
        assert cuwire.zeros(1).device is other
    with pytest.raises(ValueError, match="device is 0, but the stream is on device 1"):
        cuwire.zeros(1, device=0, stream=other.create_stream())


def test_an_array_whose_buffer_the_collector_has_freed_says_so(stream):
    """A destructor can meet one, if both are in a cycle."""
    array, kernel = cuwire.zeros(1), cuwire.compile("__global__ void k(double* x) { *x = 1; }").k
    array._buffer.__del__()
    for use in (
        array.to_numpy,
        array.__dlpack__,
        lambda: array.copy_from(np.ones(1)),
        lambda: cuwire.zeros(1).copy_from(array),
        lambda: array[0].to_numpy(stream=stream),
        lambda: kernel[1, 1](array),
        lambda: kernel[1, 1, stream](array),
    ):
        with pytest.raises((RuntimeError, TypeError), match="the garbage collector has freed"):
            use()


def test_reshape_gives_a_view():
    array = cuwire.to_device(np.arange(6))
    assert array.reshape(2, -1).shape == array.reshape((2, 3)).shape == array.reshape([2, 3]).shape == (2, 3)
    array.reshape(3, 2)[1].fill(9)
    assert array.to_numpy().tolist() == [0, 1, 9, 9, 4, 5]
    with pytest.raises(ValueError, match="cannot reshape array of size 6"):
        array.reshape(4)


@pytest.mark.parametrize("count", [0, 1, 7])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *[
            ("?", True),
            ("i1", -3),
            ("u2", 258),
            ("i4", 2.0),
            ("u8", 2**64 - 2),
            ("f2", 0.1),
            ("f8", 0.1),
            ("f4", -np.inf),
        ],
        *[
            ("c16", 1 + 2j),
            (ml_dtypes.bfloat16, 0.1),
            ("i1,f8,i2", (1, 2.5, 3)),
            ("S3", b"ab"),
            ("M8[D]", "2026-01-01"),
        ],
    ],
)
def test_fill_sets_every_element_and_no_other(dtype, value, count):
    array, expected = cuwire.zeros(count + 2, dtype), np.zeros(count + 2, dtype)
    array[1:-1].fill(value)
    expected[1:-1] = value
    assert array.to_numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("dtype", "value", "error"),
    [
        *[("i1", 128, OverflowError), ("u4", np.int64(-1), OverflowError), ("f2", 1e6, OverflowError)],
        *[
            ("i4", 1.5, TypeError),
            ("i4", np.nan, TypeError),
            ("f4,i1", (0, 1.5), TypeError),
            ("f4", 1j, TypeError),
            ("f4", [1, 2], TypeError),
        ],
        *[("f4", None, TypeError), ("f4", "1", TypeError), ("f4", np.ma.masked, TypeError)],
    ],
)
def test_fill_refuses_what_the_dtype_cannot_hold(dtype, value, error):
    with pytest.raises(error):
        cuwire.zeros(2, dtype).fill(value)


def test_copy_and_item(stream):
    array = cuwire.to_device(np.arange(6).reshape(2, 3))
    copy = array.copy(stream=stream)
    array.fill(0)
    assert (copy.item(4), copy.item(-1), copy.item(1, 0), copy.item((0, 2)), copy[1][1:2].item()) == (4, 5, 3, 2, 4)
    with pytest.raises(ValueError, match="needs a flat index"):
        copy.item()
    with pytest.raises(IndexError):
        copy.item(0, 3)


def test_truth_is_numpys_and_a_comparison_with_a_number_is_refused():
    flag = cuwire.zeros(1, "i4")
    assert not flag and cuwire.to_device(np.float32(2))
    for size in 0, 2:
        with pytest.raises(ValueError, match="ambiguous"):
            bool(cuwire.zeros(size))
    for compare in lambda: flag == 0, lambda: flag != 0.0, lambda: np.int32(0) == flag, lambda: flag < 1:
        with pytest.raises(TypeError):
            compare()
    assert flag in [None, cuwire.zeros(1), flag] and flag in {flag}


def test_dlpack_copies_when_it_is_asked_to():
    array = cuwire.to_device(np.arange(4, dtype="f4"))
    on_host = core.utils.StridedMemoryView._from_capsule(None, array.__dlpack__(dl_device=(1, 0), max_version=(1, 0)))
    copy = core.utils.StridedMemoryView._from_capsule(None, array.__dlpack__(copy=True))
    array.fill(0)
    copy.copy_to(found := np.empty(4, "f4"))
    assert np.from_dlpack(on_host).tolist() == found.tolist() == [0, 1, 2, 3]
    assert copy.is_device_accessible and not on_host.is_device_accessible


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("through_a_view", [False, True])
@pytest.mark.parametrize("is_over_bytes", [False, True])
def test_a_copy_to_some_columns_leaves_the_others(step, through_a_view, is_over_bytes):
    table = np.array([(0, 7, 0)] * 3, [("x", "f4"), ("id", "i4"), ("y", "f4")])
    columns = table[["x", "y"]]
    columns = (np.frombuffer(table.view("u1").data, columns.dtype) if is_over_bytes else columns)[::step]
    array = cuwire.to_device(np.array([(1, 2)] * 3, columns.dtype))
    if through_a_view:
        core.utils.StridedMemoryView.from_any_interface(array, -1).copy_to(columns)
    else:
        array.to_numpy(out=columns)
    assert table.tolist() == [(1, 7, 2)] * 3
