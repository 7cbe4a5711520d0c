"""Where the caches are, and who may write there: whoever can chooses the code that this user runs."""

import os
import stat


def cache_home() -> str:
    """The folder below which cuwire keeps everything that can be made again."""
    if chosen := os.environ.get("CUWIRE_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):  # the XDG specification says to ignore such a value
        base = os.path.expanduser("~/.cache")
    if not os.path.isabs(base):
        raise FileNotFoundError("this user has no home folder")
    return os.path.join(base, "cuwire")


def is_trusted(status: os.stat_result) -> bool:
    """Whether only this user, and root, can write to it. A link's own mode means nothing."""
    is_open = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not stat.S_ISLNK(status.st_mode)
    return status.st_uid in (os.geteuid(), 0) and not is_open


def make_folders(path: str) -> None:
    """For this user alone. os.makedirs() would leave all but the last to the umask."""
    if not os.path.exists(parent := os.path.dirname(path)):
        make_folders(parent)
    os.makedirs(path, 0o700, exist_ok=True)


def make_private(path: str) -> None:
    """Makes a folder below the cache's home, or checks the one that is there."""
    make_folders(path)
    if not (is_trusted(os.lstat(path)) and is_trusted(os.stat(path))):
        raise PermissionError(f"another user owns {path} or can write to it. Remove it, or run `chmod 700` on it")
