"""cuFile's errors, and its statistics across the library's releases."""

from __future__ import annotations

import os
from operator import index
from typing import TYPE_CHECKING, Any

from cuwire._engine import records
from cuwire._engine.values import Block
from cuwire.bindings import cufile
from cuwire.bindings._handwritten.errors import StatusError
from cuwire.bindings._marshal import word_of
from cuwire.bindings._types import BASIC
from cuwire.bindings.driver import CUresult as pyCUresult

if TYPE_CHECKING:
    from cuwire.bindings._typing import Address

__all__ = ["cuFileError", "get_stats_l2", "get_stats_l3", "op_status_error", "pyCUresult"]

REMEDIES = {
    "DRIVER_NOT_INITIALIZED": "Load the nvidia-fs module, or set allow_compat_mode in cufile.json.",
    "HANDLE_NOT_REGISTERED": "Register the file with handle_register() first.",
    "IO_NOT_SUPPORTED": "cuFile can't use this file system. Its log, cufile.log, may say why.",
}


class cuFileError(StatusError):
    """A cuFile call failed. `cuda_error` is the driver's status if the driver is the cause, and otherwise None."""

    _enum = "OpError"
    errno: int | None = None  # set if the operating system is the cause

    def __init__(self, status: int, cu_err: int | None = None) -> None:
        super().__init__(status)
        self.cuda_error = cu_err
        if cu_err is not None:
            name = next((member.name for member in pyCUresult if member == cu_err), "UNKNOWN")
            self.args = (f"{self}; the driver's status is {name} ({cu_err})",)


class cuFileSystemError(cuFileError):
    """The operating system refused a read or a write. `status` and `errno` are its error number."""

    def __init__(self, status: int) -> None:
        self.status = self.errno = status
        self.cuda_error, self.args = None, (f"errno {status}: {os.strerror(status)}",)


cuFileSystemError.__module__ = __name__  # it is not a name of the public module


def failure(call: str, status: Any, arguments: tuple[Any, ...]) -> cuFileError:
    """`status` is the struct that most calls return, or for a transfer an int: a status, or -errno."""
    code = status if isinstance(status, int) else status.err
    if code <= 0:
        return cuFileSystemError(-code)._of(call)
    # The second field is left unset for any other failure.
    cause = status.cu_err if code == cufile.OpError.CUDA_DRIVER_ERROR and not isinstance(status, int) else None
    remedy = REMEDIES.get(cuFileError._name(code))
    return cuFileError(code, cause)._of(call, f". {remedy}" if remedy else "")


def op_status_error(status: int) -> str:
    """A status in words."""
    return cuFileError._name(index(status)).lower().replace("_", " ")


# Before version 1.19 the level 1 statistics, with which the higher levels start, ended at readv_ops.
GROWN_IN, OLDER_LEVEL_1_SIZE = 1190, 512


def get_stats_l2(stats: Address) -> None:
    """Fills a StatsLevel2."""
    cufile._get_stats_l2(stats)
    _update_layout(stats, cufile.StatsLevel2._ctype.size)


def get_stats_l3(stats: Address) -> None:
    """Fills a StatsLevel3."""
    cufile._get_stats_l3(stats)
    _update_layout(stats, cufile.StatsLevel3._ctype.size)


def _update_layout(stats: Address, size: int) -> None:
    """Moves what an older library wrote after the level 1 statistics to where the classes have it."""
    address, held = word_of(BASIC["void*"], stats)
    if address and cufile.get_version() < GROWN_IN:
        tail = memoryview(records.view(Block, address, size, held))[OLDER_LEVEL_1_SIZE:]
        gap = cufile.StatsLevel1._ctype.size - OLDER_LEVEL_1_SIZE
        tail[:] = bytes(gap) + bytes(tail[:-gap])
