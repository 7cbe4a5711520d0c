"""from_file() and DeviceArray.to_file()."""

import ctypes
import errno
import io
import os
import resource
import shutil
import stat
from contextlib import contextmanager

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire._array import replacing
from support import build
from support.kernels import kernels
from support.transfers import LARGE, MIB, noise

pytestmark = pytest.mark.usefixtures("device", "folder")
GRID = np.arange(24, dtype=np.int32).reshape(4, 6)
ARRAYS = [
    GRID,
    np.float32(2),
    np.zeros((0, 3)),
    np.array([(1.5, [2, 3])], [("größe", "f4"), ("ω", "i2", 2)]),
    np.array([(1, 2.5)], np.dtype("i1,f8", align=True)),
    np.array(["2026-01-01"], "datetime64[D]"),
    np.array(["ab", "c"]),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def npy_bytes(array, version=None):
    np.lib.format.write_array(file := io.BytesIO(), np.asarray(array), version)
    return file.getvalue()


def with_header(text):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + GRID.tobytes()


def is_same(array, expected):
    return array.dtype == expected.dtype.newbyteorder("=") and np.array_equal(array.to_numpy(), expected)


@pytest.mark.parametrize("array", [*ARRAYS, GRID.T, GRID.astype(">f8"), GRID.astype(">i2").T, np.array(3, ">i4")])
def test_reading_npy(array, folder):
    for version in [(3, 0)] if array.dtype.names else [(1, 0), (2, 0), (3, 0)]:
        (folder / "a.npy").write_bytes(npy_bytes(array, version))
        assert is_same(cuwire.from_file(folder / "a.npy"), array)
    assert is_same(cuwire.from_file(shutil.copy("a.npy", "unnamed")), array)
    assert is_same(cuwire.from_file("a.npy", array.dtype.newbyteorder("="), array.shape), array)


@pytest.mark.parametrize("array", [*ARRAYS, np.ones(1, [(f"field {n}", "u1") for n in range(4000)])])
def test_numpy_reads_what_is_written(array, folder):
    ours = cuwire.to_device(array)
    ours.to_file("a.npy"), ours.to_file(folder / "a.bin")
    assert is_same(ours, np.load("a.npy", max_header_size=MIB))
    assert is_same(ours, np.fromfile("a.bin", array.dtype).reshape(array.shape))
    assert is_same(cuwire.from_file("a.npy"), array)
    assert (os.path.getsize("a.npy") - array.nbytes) % 64 == 0
    assert sorted(os.listdir()) == ["a.bin", "a.npy"]


def test_a_dtype_that_npy_would_lose_is_refused():
    array = cuwire.zeros(3, pytest.importorskip("ml_dtypes").bfloat16)
    with pytest.raises(TypeError, match="can't record the dtype bfloat16"):
        array.to_file("a.npy")
    array.to_file("a.bin")
    assert cuwire.from_file("a.bin", array.dtype).shape == (3,)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, GRID.ravel()),
        ({"shape": (-1, 6)}, GRID),
        ({"shape": [2, 6], "offset": np.int64(24)}, GRID[1:3]),
        ({"shape": (), "offset": 20}, GRID[0, 5]),
        ({"shape": 3}, GRID[0, :3]),
        ({"offset": 96}, GRID[0, :0]),
        ({"dtype": ">i4", "offset": 4}, GRID.ravel()[1:].view(">i4")),
        ({"dtype": (np.int32, 6)}, GRID),
        ({"dtype": (">i4", 6)}, GRID.view(">i4")),
        ({"dtype": "u1", "offset": 3}, GRID.ravel().view("u1")[3:]),
    ],
)
def test_reading_raw(arguments, expected):
    GRID.tofile("raw")
    assert is_same(cuwire.from_file("raw", **{"dtype": np.int32, **arguments}), expected)


def test_with_an_offset_any_file_is_raw():
    np.save("a.npy", GRID)
    assert cuwire.from_file("a.npy", "u1", offset=0).to_numpy().tobytes() == npy_bytes(GRID)


RAW, NPY, INT = GRID.tobytes(), npy_bytes(GRID), {"dtype": "i4"}
HEADER = "{'descr': '<i4', 'fortran_order': False, 'shape': (%s,)}"
BAD_SHAPES = "-1", "True", f"0, {10**30}", "1, " * 70 + "1", "-" * 9000 + "1"


@pytest.mark.parametrize(
    ("name", "content", "arguments", "error", "message"),
    [
        ("a", RAW, {}, TypeError, "'a' is read as raw data, as it is not a .npy file, and that needs a dtype"),
        ("a", RAW[:-1], INT, ValueError, "95 bytes from offset 0.* multiple of 4"),
        ("a", RAW, INT | {"shape": (5, 6)}, ValueError, "too short.* takes 120 bytes, and it has 96"),
        ("a", RAW, INT | {"shape": 2**70}, ValueError, "too short"),
        ("a", RAW, INT | {"shape": (-1, -1)}, ValueError, "one length of -1"),
        ("a", RAW, INT | {"shape": (-1, 0)}, ValueError, "beside one of 0"),
        ("a", RAW, INT | {"offset": 97}, ValueError, "within the 96 bytes"),
        ("a", RAW, INT | {"offset": -1}, ValueError, "within the 96 bytes"),
        ("a", RAW, INT | {"offset": 1.0}, TypeError, "number of bytes"),
        ("a", RAW, INT | {"progress": True}, TypeError, "progress must be a function"),
        ("a", RAW, {"dtype": object}, TypeError, "can't hold the dtype object"),
        ("a", RAW, {"dtype": "S"}, TypeError, "can't hold the dtype"),
        ("a", NPY, INT, ValueError, "starts as a .npy file"),
        ("a.npz", b"PK\3\4....", {}, ValueError, "zip archive"),
        ("a.npy", RAW, INT, ValueError, "not a .npy file"),
        ("a.npy", b"", {}, ValueError, "ends within its .npy header"),
        ("a.npy", NPY[:50], {}, ValueError, "ends within its .npy header"),
        ("a.npy", NPY[:-1], {}, ValueError, "too short.* takes 96 bytes, and it has 95 from offset 128"),
        ("a.npy", NPY, {"dtype": "f4"}, TypeError, "has dtype int32, but float32 was asked for"),
        ("a.npy", NPY, {"shape": (6, -1)}, ValueError, r"has shape \(4, 6\), but"),
        ("a.npy", b"\x93NUMPY\4\0", {}, ValueError, "version 4.0"),
        ("a.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", {}, ValueError, "damaged"),
        ("a.npy", with_header("{'descr': "), {}, ValueError, "damaged"),
        *(("a.npy", with_header(HEADER % shape), {}, ValueError, "damaged") for shape in BAD_SHAPES),
        ("a.npy", npy_bytes(np.array([{}])), {}, TypeError, "pickled Python objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_or_argument(name, content, arguments, error, message, folder):
    (folder / name).write_bytes(content)
    with pytest.raises(error, match=message):
        cuwire.from_file(name, **arguments)


@pytest.mark.parametrize(
    ("path", "error", "message"),
    [
        ("no/file", FileNotFoundError, "'no/file'"),
        ("no/", FileNotFoundError, "'no/'"),
        ("no/.", FileNotFoundError, "'no/.'"),
        ("no/../pipe", FileNotFoundError, "'no/../pipe'"),
        ("astray", FileNotFoundError, "'astray'"),
        ("", FileNotFoundError, "''"),
        (".", IsADirectoryError, "'.'"),
        ("pipe", ValueError, "'pipe' is a pipe"),
        (1, TypeError, "path must be a str or a path, got int"),
    ],
)
def test_a_bad_path(path, error, message):
    os.mkfifo("pipe")
    os.symlink("no/../pipe", "astray")
    for call in lambda: cuwire.from_file(path, "u1"), lambda: cuwire.zeros(1).to_file(path):
        with pytest.raises(error, match=message):
            call()
    assert sorted(os.listdir()) == ["astray", "pipe"] and stat.S_ISFIFO(os.stat("pipe").st_mode)


@pytest.mark.parametrize(("size", "dtype"), [(0, "u1"), (5, "u1"), (LARGE, "u1"), (20 * MIB, ">u2")])
def test_progress_rises_from_nothing_to_all(size, dtype):
    data, written, read = noise(size), [], []
    cuwire.to_device(data).to_file("raw", progress=lambda *counts: written.append(counts))
    assert np.array_equal(np.fromfile("raw", "u1"), data)
    assert is_same(cuwire.from_file("raw", dtype, progress=lambda *counts: read.append(counts)), data.view(dtype))
    for reports in written, read:
        assert reports == sorted(set(reports)) and (reports[0], reports[-1]) == ((0, size), (size, size))
    assert (len(written) > 2) == (size > MIB)


def stop_midway(done, total):
    if done:
        raise KeyboardInterrupt


def test_a_read_that_is_cancelled_or_cut_leaves_nothing_broken():
    noise(LARGE).tofile("raw")
    files = os.listdir("/proc/self/fd")
    with pytest.raises(KeyboardInterrupt):
        cuwire.from_file("raw", "u1", progress=stop_midway)
    with pytest.raises(ValueError, match="cut while it was being read"):
        cuwire.from_file("raw", "u1", progress=lambda *counts: os.truncate("raw", 3 * MIB + 1))
    assert len(os.listdir("/proc/self/fd")) <= len(files)
    assert is_same(cuwire.from_file("raw", "u1"), noise(3 * MIB + 1))


@contextmanager
def files_limited_to(size):
    """As good as a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_failed_write_leaves_the_old_file_and_no_other(folder):
    array = cuwire.to_device(noise(LARGE))
    (folder / "a.npy").write_bytes(NPY)
    for room in 10, 3 * MIB + 1:
        with pytest.raises(OSError, match=r"'a\.npy'") as caught, files_limited_to(room):
            array.to_file("a.npy")
        assert caught.value.errno == errno.EFBIG
    for name in "a.npy", "new":
        with pytest.raises(KeyboardInterrupt):
            array.to_file(name, progress=stop_midway)
    assert (os.listdir(), (folder / "a.npy").read_bytes()) == (["a.npy"], NPY)
    array.to_file("a.npy")
    assert np.array_equal(np.load("a.npy"), noise(LARGE))


def test_replacing_keeps_the_mode_and_follows_a_link(folder):
    name, array = "n" * 255, cuwire.to_device(GRID)
    os.symlink(name, "link")
    array.to_file("link")
    (folder / "plain").touch()
    assert os.stat(name).st_mode == os.stat("plain").st_mode
    os.chmod(name, 0o640)
    array[1].to_file("link")
    assert (os.readlink("link"), stat.S_IMODE(os.stat(name).st_mode)) == (name, 0o640)
    assert (folder / name).read_bytes() == GRID[1].tobytes()


def test_a_file_without_a_name_is_not_replaced(folder):
    with open("gone", "wb") as file:
        os.unlink("gone")
        with pytest.raises(ValueError, match="has no name"):
            cuwire.zeros(1).to_file(f"/dev/fd/{file.fileno()}")
    assert not os.listdir(folder)


def test_a_read_only_file_is_not_replaced(folder):
    array, user = cuwire.zeros(1), os.geteuid()
    (folder / "kept").touch(0o444)
    folder.chmod(0o777)
    os.seteuid(user or 65534)  # root may write any file
    try:
        with pytest.raises(PermissionError, match="'kept'"):
            array.to_file("kept")
    finally:
        os.seteuid(user)


def test_files_keep_the_streams_order(device, stream):
    GRID.tofile("raw")
    array = cuwire.from_file("raw", np.int32, stream=stream)
    core.host_launch(stream, lambda: ctypes.CDLL(None).usleep(20_000))
    kernels().add[1, 1, stream](array, 7)
    array.to_file("raw", stream=device.create_stream())
    assert np.fromfile("raw", np.int32)[:2].tolist() == [7, 1]


def test_work_that_a_callback_starts_is_not_forgotten(device, stream):
    array = cuwire.to_device(GRID)

    def at_the_end(done, total):
        if done:
            core.host_launch(stream, lambda: ctypes.CDLL(None).usleep(20_000))
            kernels().put[1, 1, stream](array, 7)

    array.to_file("raw", stream=device.create_stream(), progress=at_the_end)
    assert array.to_numpy()[0, 0] == 7


@pytest.mark.two_devices
def test_on_another_device(device):
    GRID.tofile("raw")
    array = cuwire.from_file("raw", np.int32, device=1)
    array.to_file("copy")
    assert (array.device.device_id, core.Device(), np.fromfile("copy", "u1").tobytes()) == (1, device, RAW)


def test_an_npz_file_is_neither_read_nor_written_as_raw_data():
    np.savez("a.npz", x=GRID)
    with pytest.raises(ValueError, match="zip archive"):
        cuwire.from_file("a.npz", np.uint8)
    with pytest.raises(ValueError, match="zip archive"):
        cuwire.to_device(GRID).to_file("a.npz")
    with np.load("a.npz") as archive:
        assert archive["x"].tolist() == GRID.tolist()


@pytest.mark.parametrize("array", [np.ones((512, 512)), np.ones((512, 512), order="F"), np.ones(1 << 18, ">f8")])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_file_that_is_saved_again_during_the_read(array, is_cut):
    np.save("a.npy", array)
    os.utime("a.npy", (0, 0))
    with pytest.raises(ValueError, match="while it was being read"):
        cuwire.from_file("a.npy", progress=lambda *_: np.save("a.npy", array[:1] if is_cut else 2 * array))


@pytest.mark.slow
@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_killed_write_leaves_no_file_for_good(folder, has_unnamed_files):
    code = f"""
        import os, sys, cuwire
        if not {has_unnamed_files}:
            os.O_TMPFILE = os.O_DIRECTORY  # which can't be written
        os.chdir({str(folder)!r})
        cuwire.zeros(1 << 20).to_file("x.npy", progress=lambda done, _: done and KILLS and os.kill(os.getpid(), 9))"""
    simulate = {"CUWIRE_SIMULATE": "1" if cuwire.sim.is_enabled() else None}
    for kills in 1, 1, 0:
        build.run_python(code.replace("KILLS", str(kills)), returncode=-9 * kills, **simulate)
    assert os.listdir() == ["x.npy"]


def test_a_write_that_is_under_way_is_not_taken_for_a_killed_one(monkeypatch):
    def write_another(done, total):
        replacing._remove_orphans.cache_clear()
        cuwire.to_device(GRID).to_file("other.npy")

    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    cuwire.to_device(GRID).to_file("a.npy", progress=write_another)
    assert sorted(os.listdir()) == ["a.npy", "other.npy"]


def test_replacing_keeps_extended_attributes():
    np.save("a.npy", GRID)
    try:
        os.setxattr("a.npy", "user.origin", b"run 7")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    cuwire.zeros(2).to_file("a.npy")
    assert (os.getxattr("a.npy", "user.origin"), np.load("a.npy").shape) == (b"run 7", (2,))


def test_new_data_is_on_the_disk_before_it_replaces_the_old(folder, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, os.path.getsize("x"))))
    cuwire.to_device(GRID[0]).to_file("x")
    cuwire.to_device(GRID).to_file("x")
    assert synced == [(GRID.nbytes, GRID[0].nbytes)]
