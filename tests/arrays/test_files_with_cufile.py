"""The route through cuFile. No machine at hand has GPUDirect Storage, so these tests only claim that it does."""

import os
import tempfile

import numpy as np
import pytest

import cuwire
from cuwire._array import gds
from cuwire.bindings import cufile
from cuwire.bindings.checked import driver as cu
from support.build import run_python
from support.transfers import MIB, noise

pytestmark = pytest.mark.usefixtures("device")
STEP, DATA = MIB, noise(3 * MIB + 5)


class FakeCuFile:
    """Its reads and writes, like cuFile's, wait for no stream's work."""

    def __init__(self):
        self.flags, self.is_forced, self.fails_after = 1 << cufile.DriverStatusFlags.NVME_SUPPORTED, False, 99
        self.handles, self.calls, self.stream = set(), 0, cuwire.core.Device(0).create_stream()

    def driver_open(self):
        if self.flags is None:
            raise cuwire.pathfinder.DynamicLibNotFoundError("cufile")

    def driver_get_properties(self, properties):
        properties.nvfs.dstatusflags = self.flags

    def get_parameter_bool(self, parameter):
        return parameter == cufile.BoolConfigParameter.FORCE_COMPAT_MODE and self.is_forced

    def handle_register(self, described):
        self.handles.add(file := int(described.handle.fd[0]))
        return file

    def handle_deregister(self, handle):
        self.handles.remove(handle)

    def _copy(self, target, source, size):
        if self.calls == self.fails_after:
            raise cufile.cuFileError(cufile.OpError.IO_NOT_SUPPORTED)
        self.calls += 1
        cu.cuMemcpyAsync(target, source, size, self.stream.handle)
        self.stream.sync()

    def read(self, handle, pointer, size, offset, shift):
        data = np.frombuffer(os.pread(handle, size, offset), np.uint8)
        self._copy(pointer + shift, data.ctypes.data, data.size)
        return data.size

    def write(self, handle, pointer, size, offset, shift):
        data = np.empty(size, np.uint8)
        self._copy(data.ctypes.data, pointer + shift, size)
        return os.pwrite(handle, data, offset)


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """A function that says what the test's folder is on."""
    device = tmp_path.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    for name, value in ("MOUNTS", tmp_path / "mounts"), ("BLOCK_DEVICES", tmp_path), ("KERNEL_MODULE", tmp_path):
        monkeypatch.setattr(gds, name, str(value))

    def describe(system, drive="none", options="rw", members=()):
        lines = f"1 0 999:9 / / rw - lustre a rw\n2 1 {number} / /a\\040b rw shared:1 - {system} b {options}\n"
        (tmp_path / "mounts").write_text(lines)
        (tmp_path / number).symlink_to(drive)
        for member in members:
            (tmp_path / drive / "slaves" / member).mkdir(parents=True)

    return describe


@pytest.mark.parametrize(
    ("described", "kind"),
    [
        (("ext4", "nvme0n1/nvme0n1p2"), "NVME"),
        (("xfs", "md0", "rw", ["nvme0n1", "nvme1n1"]), "NVME"),
        (("xfs", "md0", "rw", ["nvme0n1", "sda"]), None),
        (("ext4", "vda"), None),
        (("btrfs", "nvme0n1"), None),
        (("tmpfs",), None),
        (("nfs4", "none", "rw,proto=rdma,port=20049"), "NFS"),
        (("nfs4", "none", "rw,proto=tcp"), None),
        (("lustre",), "LUSTRE"),
    ],
)
def test_what_holds_a_file(described, kind, mount, tmp_path):
    mount(*described)
    with open(tmp_path / "mounts") as file:
        assert gds.storage_kind(file.fileno()) == kind


@pytest.mark.parametrize(
    ("change", "calls"),
    [
        ({}, 8),
        ({"fails_after": 2}, 2),
        ({"fails_after": 6}, 6),
        ({"flags": 1 << cufile.DriverStatusFlags.LUSTRE_SUPPORTED}, 0),
        ({"flags": None}, 0),
        ({"is_forced": True}, 0),
    ],
)
def test_cufile_moves_what_it_can_and_the_pipeline_the_rest(change, calls, mount, tmp_path, monkeypatch, stream):
    mount("ext4", "nvme0n1")
    vars(fake := FakeCuFile()).update(change)
    for name in vars(FakeCuFile):
        if not name.startswith("_"):
            monkeypatch.setattr(cufile, name, getattr(fake, name))
    monkeypatch.setattr(os, "O_DIRECT", 0)  # the fake's buffers are not aligned
    for name, value in ("MIN_BYTES", STEP), ("STEP_BYTES", STEP), ("supported_kinds", gds.supported_kinds.__wrapped__):
        monkeypatch.setattr(gds, name, value)

    reports, array = [], cuwire.to_device(cuwire.to_device(DATA), stream=stream)  # whose copy is still to be done
    array.to_file(tmp_path / "a.npy")
    assert np.array_equal(np.load(tmp_path / "a.npy"), DATA)
    array = cuwire.from_file(tmp_path / "a.npy", progress=lambda done, total: reports.append(done))
    assert np.array_equal(array.to_numpy(), DATA)
    assert (fake.calls, fake.handles) == (calls, set())
    assert reports == sorted(set(reports)) and reports[-1] == DATA.size


@pytest.mark.gpu("cuFile is not simulated")
def test_the_real_library_in_its_compatibility_mode():
    """CUWIRE_TEST_FILES names a folder on a file system that cuFile can use."""
    code = """
        import os, numpy as np, cuwire
        from cuwire._array import gds
        data = np.arange(20_000_001, dtype=np.int32)
        array, moved, move, ask = cuwire.to_device(data), [], gds.move, gds.supported_kinds
        gds.move = lambda *arguments: moved.append(move(*arguments)) or moved[-1]
        gds.KERNEL_MODULE, gds.storage_kind, gds.supported_kinds = ".", lambda file: "any", lambda: ask() | {"any"}
        array.to_file("a.npy")
        assert np.array_equal(np.load("a.npy"), data) and np.array_equal(cuwire.from_file("a.npy").to_numpy(), data)
        print(moved == [data.nbytes] * 2 or moved)
    """
    with tempfile.TemporaryDirectory(dir=os.environ.get("CUWIRE_TEST_FILES", "/dev/shm")) as folder:
        assert run_python(code, cwd=folder).stdout == "True\n"
