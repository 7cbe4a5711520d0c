"""Replacing a file so that it is either the old one or the new one, and whole."""

from __future__ import annotations

import errno
import fcntl
import glob
import os
import stat
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from io import FileIO

A_DAY = 24 * 3600


def check_regular(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR, path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path!r} is a pipe, a socket or a device, and only a regular file will do")


def replace(path: str, write: Callable[[int], None], needs_a_name: bool) -> None:
    """Has `write` fill a new file by its descriptor, which then replaces what `path` names or links to."""
    old, target = _existing(path), os.path.realpath(path)
    if old is not None and not (os.path.exists(target) and os.path.samestat(old, os.stat(target))):
        raise ValueError(f"{path!r} leads to a file that has no name, and so can't be replaced")
    folder, mode = os.path.dirname(target), 0o666 if old is None else 0o600
    temporary = os.path.join(folder, f".cuwire-{_this_host()}-{os.urandom(8).hex()}.tmp")
    try:
        unnamed = None if needs_a_name else _create_unnamed(folder, mode)
        with unnamed or _create_locked(temporary, mode) as file:
            write(file.fileno())
            if old is not None:
                _inherit(file.fileno(), target, old)
                os.fsync(file.fileno())  # or a power failure could leave neither the old data nor the new
            if unnamed:
                os.link(f"/proc/self/fd/{file.fileno()}", temporary, src_dir_fd=file.fileno())  # so that it is linkat()
            os.close(os.dup(file.fileno()))  # a network file system reports a failed write only at a close
            os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and temporary in (error.filename, error.filename2):
            raise _error(error.errno, path) from None
        raise


def _create_unnamed(folder: str, mode: int) -> FileIO | None:
    """It goes with its process, however that ends. NFS and some others have no such files."""
    with suppress(OSError):
        return FileIO(folder, "w", opener=lambda name, _: os.open(name, os.O_TMPFILE | os.O_WRONLY, mode))
    return None


def _create_locked(path: str, mode: int) -> FileIO:
    _remove_orphans(os.path.dirname(path))
    file = FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, mode))
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX)
    return file


@cache  # a folder may be large, and whoever left them is in an earlier process
def _remove_orphans(folder: str) -> None:
    """A live writer holds a lock, from just before it writes. Another host's locks may not be seen here."""
    for name in glob.glob(".cuwire-*.tmp", root_dir=folder):
        path = os.path.join(folder, name)
        with (
            suppress(OSError),
            FileIO(path, "r+", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as file,
        ):
            status = os.fstat(file.fileno())
            if (f"-{_this_host()}-" in name and status.st_size) or time.time() - status.st_mtime > A_DAY:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(path)


def _this_host() -> str:
    return f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"


def _existing(path: str) -> os.stat_result | None:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if not _may_create(path):
            raise
        return None
    check_regular(path, old)
    if not os.access(path, os.W_OK, effective_ids=True):  # a rename would not ask
        raise _error(errno.EACCES, path)
    return old


def _may_create(path: str) -> bool:
    """realpath() would make a file's name of "missing/" or "missing/.", and would drop "missing/.." unseen."""
    while os.path.islink(path):
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    folder, name = os.path.split(path)
    return name != "" and os.path.isdir(folder or ".")


def _inherit(file: int, path: str, old: os.stat_result) -> None:
    """As far as the user's rights and the file system allow. An access control list is one of the attributes."""
    with suppress(OSError):
        for name in os.listxattr(path):
            with suppress(OSError):
                os.setxattr(file, name, os.getxattr(path, name))
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(file, owner, group)
    with suppress(OSError):
        os.fchmod(file, stat.S_IMODE(old.st_mode))


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
