"""GPUDirect Storage: cuFile moves a file's data where the hardware lets it go past the host's memory.

Elsewhere cuFile would copy through the host, more slowly than the pipeline does.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from cuwire._ownership.contexts import ContextRef, relaxed_capture_mode
from cuwire._ownership.streams import Queue, synchronize

KERNEL_MODULE = "/proc/driver/nvidia-fs"
MOUNTS = "/proc/self/mountinfo"
BLOCK_DEVICES = "/sys/dev/block"
MIN_BYTES = 16 << 20  # less is not worth starting cuFile for
STEP_BYTES = 64 << 20  # between two looks at signals and progress
REMOTE = {"lustre": "LUSTRE", "wekafs": "WEKAFS", "gpfs": "GPFS", "beegfs": "BEEGFS", "scatefs": "SCATEFS"}


def may_move(size: int) -> bool:
    return size >= MIN_BYTES and os.path.exists(KERNEL_MODULE)


def move(
    file: int, offset: int, pointer: int, size: int, upward: bool, queue: Queue, report: Callable[[int], object]
) -> int:
    """Returns how many bytes it moved. The rest is left to the pipeline, which also finds the cause of a failure."""
    if not may_move(size) or (kind := storage_kind(file)) is None:
        return 0
    from cuwire.bindings import cufile

    done, call = 0, cufile.read if upward else cufile.write
    with _registered(file, upward, kind, queue.context) as handle:
        if handle is None:
            return 0
        synchronize(queue)  # these calls of cuFile's are in no stream's order
        while done < size:
            try:
                with relaxed_capture_mode(queue.context):
                    moved = call(handle, pointer + done, min(STEP_BYTES, size - done), offset + done, 0)
            except cufile.cuFileError:
                break
            if not moved:
                break
            done += moved
            report(done)
    return done


def storage_kind(file: int) -> str | None:
    """cuFile's name for what holds the file, if that is of a kind that can have GPUDirect Storage."""
    device = os.fstat(file).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    with open(MOUNTS, errors="replace") as mounts:
        fields = next((line.split() for line in mounts if line.split()[2] == number), None)
    if fields is None:
        return None
    system, options = fields[fields.index("-") + 1], fields[-1].split(",")
    if system in ("ext4", "xfs"):
        return "NVME" if _is_nvme(f"{BLOCK_DEVICES}/{number}") else None
    if system in ("nfs", "nfs4"):
        return "NFS" if "proto=rdma" in options or "proto=rdma6" in options else None
    return REMOTE.get(system)


def _is_nvme(device: str) -> bool:
    """An NVMe drive, a partition of one, or a software RAID of those."""
    path = os.path.realpath(device)
    if os.path.basename(path).startswith("md") and os.path.isdir(members := f"{path}/slaves"):
        return all(name.startswith("nvme") for name in os.listdir(members))
    return os.path.basename(path).startswith("nvme")


@cache
def supported_kinds() -> frozenset[str]:
    """Starts cuFile, and asks what it can reach without its compatibility mode."""
    from cuwire.bindings import cufile

    properties = cufile.DrvProps()
    try:
        cufile.driver_open()
        cufile.driver_get_properties(properties)
        if cufile.get_parameter_bool(cufile.BoolConfigParameter.FORCE_COMPAT_MODE):
            return frozenset()
    except (cufile.cuFileError, RuntimeError):  # the latter if it is not installed, or too old
        return frozenset()
    flags = properties.nvfs.dstatusflags
    return frozenset(kind.name.removesuffix("_SUPPORTED") for kind in cufile.DriverStatusFlags if flags >> kind & 1)


@contextmanager
def _registered(file: int, upward: bool, kind: str, context: ContextRef) -> Iterator[int | None]:
    from cuwire.bindings import cufile

    handle = None
    with ExitStack() as stack:
        try:
            with relaxed_capture_mode(context):
                if kind in supported_kinds():
                    direct = os.open(f"/proc/self/fd/{file}", (os.O_RDONLY if upward else os.O_RDWR) | os.O_DIRECT)
                    stack.callback(os.close, direct)
                    described = cufile.Descr(type=cufile.FileHandleType.OPAQUE_FD)
                    described.handle.fd = direct
                    handle = cufile.handle_register(described)
                    stack.callback(cufile.handle_deregister, handle)
        except (cufile.cuFileError, OSError):
            pass
        yield handle
