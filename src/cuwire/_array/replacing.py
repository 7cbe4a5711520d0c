"""Replacing a file so that it is either the old one or the new one, and whole."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress


def check_regular(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR, path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path!r} is a pipe, a socket or a device, and only a regular file will do")


def replace(path: str, write: Callable[[int], None]) -> None:
    """Has `write` fill a new file by its descriptor, which then replaces what `path` names or links to."""
    old, target = _existing(path), os.path.realpath(path)
    if old is not None and not (os.path.exists(target) and os.path.samestat(old, os.stat(target))):
        raise ValueError(f"{path!r} leads to a file that has no name, and so can't be replaced")
    temporary = os.path.join(os.path.dirname(target), f".cuwire-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", 0, opener=lambda name, flags: os.open(name, flags, mode)) as file:
            write(file.fileno())
            if old is not None:
                _inherit(file.fileno(), old)
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename == temporary:
            raise _error(error.errno, path) from None
        raise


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


def _inherit(file: int, old: os.stat_result) -> None:
    """As far as the user's rights and the file system allow."""
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(file, owner, group)
    with suppress(OSError):
        os.fchmod(file, stat.S_IMODE(old.st_mode))


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
