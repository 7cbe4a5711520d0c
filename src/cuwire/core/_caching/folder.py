"""Entries on disk, shared by processes without locks. docs/cache.md gives the format, which is a promise.

An entry is written under another name and renamed, so it is there whole or not at all. Nothing is flushed to the disk:
what a power cut leaves fails its checksum.
"""

import os
import stat
import struct
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from cuwire._patterns import pattern
from cuwire.core._caching.home import is_trusted, make_folders

FORMAT = 1
MAGIC = b"\0cuwire\0"
TRAILER = struct.Struct("<Q32sI8s")  # the note's size, the checksum, FORMAT and MAGIC
MAX_SIZE = 1 << 30  # of an entry's file
ABANDONED_NS = 600 * 10**9  # a temporary file of this age has lost its writer

_OURS = pattern(r"[0-9a-f]{64}\.v\d+(\.[0-9a-f]+\.tmp)?")  # of any format; no other file is ever removed


class Entry(NamedTuple):
    value: bytes
    note: bytes


class File(NamedTuple):
    used_ns: int
    size: int
    path: str


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def read(self, key: bytes) -> Entry | None:
        """None if the entry is missing, unreadable or damaged, or if another user could have written it."""
        path = self._path(key)
        try:
            with open(path, "rb", opener=_open) as file:
                status = os.fstat(file.fileno())  # of the open file, so it doesn't matter who can change the folders
                if not (stat.S_ISREG(status.st_mode) and is_trusted(status)):
                    return None
                data = file.read() if status.st_size <= MAX_SIZE else b""
        except OSError:
            return None
        entry = _decode(key, data)
        with suppress(OSError):  # a read-only cache still serves
            if entry is None:
                os.unlink(path)
            else:
                _mark_used(path)
        return entry

    def write(self, key: bytes, entry: Entry) -> None:
        make_folders(self.path)
        path = self._path(key)
        temporary = f"{path}.{os.urandom(8).hex()}.tmp"
        try:
            with open(temporary, "xb", opener=_open) as file:
                file.write(_encode(key, entry))
            with suppress(FileNotFoundError):  # another process has just cleared or trimmed the cache
                _mark_used(temporary)
                os.replace(temporary, path)
        finally:
            _remove(temporary)

    def remove(self, key: bytes) -> bool:
        return _remove(self._path(key))

    def files(self) -> list[File]:
        """Those of other formats and unfinished ones too, least recently used first."""
        found = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path) as listing:
            for each in listing:
                with suppress(FileNotFoundError):
                    if _OURS.fullmatch(each.name) and each.is_file():
                        found.append(File(each.stat().st_mtime_ns, each.stat().st_size, each.path))
        return sorted(found)

    def count(self) -> int:
        return sum(file.path.endswith(f".v{FORMAT}") for file in self.files())

    def trim(self, limit: float, uncounted: int = 0) -> list[File]:
        """Removes abandoned files, and the least recently used beyond the limit. Returns the rest, in their order.

        `uncounted` bytes of each are free.
        """
        room, long_ago, left = limit, time.time_ns() - ABANDONED_NS, []
        for file in reversed(self.files()):
            is_abandoned = file.path.endswith(".tmp") and file.used_ns < long_ago
            room -= 0 if is_abandoned else max(file.size - uncounted, 0)
            if is_abandoned or room < 0:
                _remove(file.path)
            else:
                left.append(file)
        return left[::-1]

    def clear(self) -> None:
        for file in self.files():
            _remove(file.path)

    def _path(self, key: bytes) -> str:
        return os.path.join(self.path, f"{sha256(key).hexdigest()}.v{FORMAT}")


class Bound:
    """Keeps a folder within a limit, and lists it only every so often: a listing takes longer the more it holds."""

    LISTINGS = 32  # in as many writes as there are entries. In between, what other processes write goes unseen

    def __init__(self, folder: Folder, limit: float) -> None:
        self.folder, self.limit = folder, limit
        self.files: OrderedDict[str, File] = OrderedDict()  # the least recently used first, as far as is known
        self.size = self.writes_left = 0
        self.lock = threading.Lock()

    def enforce(self, key: bytes) -> None:
        """After a write."""
        if not self.lock.acquire(blocking=False):  # another thread has it, or had it at a fork
            self.folder.trim(self.limit, TRAILER.size)
            return
        try:
            self.writes_left -= 1
            if self.writes_left < 0 or not self._make_room(self.folder._path(key)):
                self.files = OrderedDict((file.path, file) for file in self.folder.trim(self.limit, TRAILER.size))
                self.size = sum(map(_counted, self.files.values()))
                self.writes_left = len(self.files) // self.LISTINGS
        finally:
            self.lock.release()

    def _make_room(self, path: str) -> bool:
        """False if only a listing can tell what should go."""
        try:
            status = os.stat(path)
            self.size -= _counted(self.files.pop(path)) if path in self.files else 0
            self.files[path] = File(status.st_mtime_ns, status.st_size, path)
            self.size += _counted(self.files[path])
            while self.size > self.limit:
                _, oldest = self.files.popitem(last=False)
                status = os.stat(oldest.path)
                if status.st_mtime_ns == oldest.used_ns:
                    _remove(oldest.path)
                    self.size -= _counted(oldest)
                else:  # it has been used since
                    self.files[oldest.path] = oldest._replace(used_ns=status.st_mtime_ns)
        except FileNotFoundError:
            return False
        return True


def _counted(file: File) -> int:
    return max(file.size - TRAILER.size, 0)


def digest(parts: Iterable[bytes]) -> bytes:
    return sha256(b"".join(sha256(part).digest() for part in parts)).digest()


def _open(path: str, flags: int) -> int:
    """It follows no link and waits for no pipe, and what it makes is private."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _checksum(key: bytes, entry: Entry) -> bytes:
    """With the key in it, a file under another's name counts as damaged."""
    return digest((key, *entry))


def _encode(key: bytes, entry: Entry) -> bytes:
    return b"".join([*entry, TRAILER.pack(len(entry.note), _checksum(key, entry), FORMAT, MAGIC)])


def _decode(key: bytes, data: bytes) -> Entry | None:
    end = len(data) - TRAILER.size
    if end < 0:
        return None
    note_size, checksum, version, magic = TRAILER.unpack_from(data, end)
    if (version, magic) != (FORMAT, MAGIC) or note_size > end:
        return None
    entry = Entry(data[: end - note_size], data[end - note_size : end])
    return entry if checksum == _checksum(key, entry) else None


def _mark_used(path: str) -> None:
    """The file system's own clock is too coarse to put entries in order."""
    now = time.time_ns()
    with suppress(PermissionError):
        os.utime(path, ns=(now, now))


def _remove(path: str) -> bool:
    try:
        os.unlink(path)
    except FileNotFoundError:
        return False
    return True
