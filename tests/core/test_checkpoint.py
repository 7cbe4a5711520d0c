"""Checkpoints: of a child process on a GPU, and as far as the driver call anywhere."""

import subprocess
import sys
import uuid

import pytest

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support.api import core

CHILD = """
import cuwire, numpy
x = cuwire.to_device(numpy.arange(5))
print("ready", flush=True)
input()
print(x.to_numpy().tolist())
"""
OLD, NEW = uuid.UUID(int=1), uuid.UUID(int=2)


@pytest.mark.both
@pytest.mark.gpu("the simulator has no checkpoints")
def test_a_child_goes_on_with_its_memory(device):
    with subprocess.Popen([sys.executable, "-c", CHILD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            process = core.checkpoint.Process(child.pid)
            assert (process.pid, process.state) == (child.pid, "running") and process.restore_thread_id > child.pid
            with pytest.raises(core.CUDAError, match="ILLEGAL_STATE"):
                process.checkpoint()
            states = []
            for step in (lambda: process.lock(timeout_ms=20_000), process.checkpoint, process.restore, process.unlock):
                step()
                states.append(process.state)
            assert states == ["locked", "checkpointed", "locked", "running"]
            assert child.communicate(b"\n", timeout=30)[0] == b"[0, 1, 2, 3, 4]\n"
        finally:
            child.kill()


@pytest.mark.both
@pytest.mark.parametrize(("pid", "error"), [(0, ValueError), (-1, ValueError), ("1", TypeError), (True, TypeError)])
def test_what_is_no_pid(pid, error):
    with pytest.raises(error, match="pid"):
        core.checkpoint.Process(pid)


@pytest.fixture
def seen(device, monkeypatch):
    """The driver's calls, of which none is made."""
    seen = []
    for step in ("Lock", "Checkpoint", "Restore", "Unlock"):
        monkeypatch.setattr(cu, "cuCheckpointProcess" + step, lambda *given, step=step: seen.append((step, *given)))
    monkeypatch.setattr(cu, "cuCheckpointProcessGetState", lambda pid: driver.CUprocessState(pid % 4))
    monkeypatch.setattr(cu, "cuCheckpointProcessGetRestoreThreadId", lambda pid: pid + 1)
    return seen


def test_each_step_reaches_the_driver(seen):
    process = core.checkpoint.Process(41)
    process.lock(250)
    process.checkpoint()
    process.restore()
    process.unlock()
    assert [call[:2] for call in seen] == [("Lock", 41), ("Checkpoint", 41), ("Restore", 41), ("Unlock", 41)]
    assert seen[0][2].timeoutMs == 250 and (process.pid, process.restore_thread_id) == (41, 42)
    states = [core.checkpoint.Process(pid).state for pid in range(4, 8)]
    assert states == ["running", "locked", "checkpointed", "failed"]


@pytest.mark.parametrize("form", [str, lambda u: u, lambda u: f"GPU-{u}", lambda u: driver.CUuuid(bytes=u.bytes)])
def test_a_mapping_of_gpus(seen, form):
    core.checkpoint.Process(41).restore({form(OLD): form(NEW)})
    arguments = seen[0][2]
    assert arguments.gpuPairsCount == 1
    assert (arguments.gpuPairs[0].oldUuid.bytes, arguments.gpuPairs[0].newUuid.bytes) == (OLD.bytes, NEW.bytes)


def test_bad_arguments_never_reach_the_driver(seen, monkeypatch):
    process = core.checkpoint.Process(41)
    monkeypatch.setattr(cu, "cuDriverGetVersion", lambda: 12090)
    for call, error, text in (
        (lambda: process.lock(-1), ValueError, "timeout_ms"),
        (lambda: process.lock(1.5), TypeError, "timeout_ms"),
        (lambda: process.restore([OLD]), TypeError, "gpu_mapping"),
        (lambda: process.restore({"a": NEW}), ValueError, "'a'"),
        (lambda: process.restore({0: 1}), TypeError, "UUID"),
        (lambda: process.restore({OLD: NEW}), RuntimeError, "13.0"),
    ):
        with pytest.raises(error, match=text):
            call()
    assert not seen


@pytest.mark.parametrize(
    ("status", "text"),
    [
        ("ILLEGAL_STATE", "Process 40 is running, and must be locked"),
        ("NOT_INITIALIZED", "process 40 is not using CUDA"),
    ],
)
def test_a_refusal_is_explained(seen, monkeypatch, status, text):
    def refuse(pid, arguments):
        raise core.CUDAError("refused.", driver.CUresult["CUDA_ERROR_" + status])

    monkeypatch.setattr(cu, "cuCheckpointProcessUnlock", refuse)
    with pytest.raises(core.CUDAError, match=text):
        core.checkpoint.Process(40).unlock()
