"""The caches that Program.compile() takes. Beside each binary they keep a note of what else the compile found out."""

from __future__ import annotations

import math
import os
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from typing import Self, TypeAlias

from cuwire.core._caching import notes
from cuwire.core._caching.compiling import compile_through
from cuwire.core._caching.folder import Bound, Entry, Folder
from cuwire.core._caching.home import cache_home, make_folders, make_private
from cuwire.core._caching.key import program_key
from cuwire.core._compiling.backend import Backend, Compiled
from cuwire.core._object_code import ObjectCode

Key: TypeAlias = bytes | str
Value: TypeAlias = bytes | bytearray | memoryview | ObjectCode


class ProgramCacheResource(ABC):
    """Compiled code by key. It takes bytes or an ObjectCode, and gives back bytes. A str key is its UTF-8."""

    @abstractmethod
    def __getitem__(self, key: Key) -> bytes:
        """Raises KeyError for a miss."""

    @abstractmethod
    def __setitem__(self, key: Key, value: Value) -> None: ...

    @abstractmethod
    def __delitem__(self, key: Key) -> None: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def clear(self) -> None:
        """Removes every entry."""

    def get(self, key: Key, default: bytes | None = None) -> bytes | None:
        """The entry's bytes, or `default` if there is none."""
        try:
            return self[key]
        except KeyError:
            return default

    def __contains__(self, key: Key) -> bool:
        """In a shared cache the answer may be out of date at once, so prefer get()."""
        return self.get(key) is not None

    def update(self, items: Mapping[Key, Value] | Iterable[tuple[Key, Value]], /) -> None:
        """Stores each item of a mapping, or each pair."""
        for key, value in items.items() if isinstance(items, Mapping) else items:
            self[key] = value

    def close(self) -> None:  # noqa: B027
        """Releases what the cache holds open. The built-in caches hold nothing, and stay usable."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _recall(self, key: bytes) -> Entry | None:
        value = self.get(key)
        return None if value is None else Entry(_entry(value).value, self._note(key))

    # A user's cache holds nothing but code, so there the note is a second entry.

    def _note(self, key: bytes) -> bytes:
        return _entry(self.get(_note_key(key)) or b"").value

    def _remember(self, key: bytes, code: ObjectCode, note: bytes) -> None:
        self[_note_key(key)] = ObjectCode._wrap(note, "object", "note", None)  # first, so that no reader misses it
        self[key] = code


class _Noted(ObjectCode):
    """Takes a note through __setitem__, which a subclass of a built-in cache may have wrapped."""

    note: bytes


class _BuiltInCache(ProgramCacheResource):
    def __init__(self, max_size_bytes: int | None) -> None:
        if max_size_bytes is not None and not max_size_bytes > 0:
            raise ValueError(f"max_size_bytes must be positive, or None for no bound, got {max_size_bytes}")
        self._limit = math.inf if max_size_bytes is None else max_size_bytes

    @abstractmethod
    def _read(self, key: bytes) -> Entry | None: ...

    def __getitem__(self, key: Key) -> bytes:
        entry = self._read(_bytes(key))
        if entry is None:
            raise KeyError(key)
        return entry.value

    def _note(self, key: bytes) -> bytes:
        entry = self._read(key)
        return entry.note if entry else notes.LOST

    def _remember(self, key: bytes, code: ObjectCode, note: bytes) -> None:
        noted = _Noted._wrap(code.code, code.code_type, code.name, code.symbol_mapping)
        assert isinstance(noted, _Noted)
        noted.note = note
        self[key] = noted


class InMemoryProgramCache(_BuiltInCache):
    """For one process and all its threads. Beyond `max_size_bytes` of code, the least recently used entries go."""

    def __init__(self, *, max_size_bytes: int | None = None) -> None:
        super().__init__(max_size_bytes)
        self._entries: OrderedDict[bytes, Entry] = OrderedDict()
        self._size = 0
        self._lock = threading.RLock()

    def _read(self, key: bytes) -> Entry | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def __setitem__(self, key: Key, value: Value) -> None:
        name, entry = _bytes(key), _entry(value)
        with self._lock:
            self._remove(name)
            if len(entry.value) <= self._limit:
                self._entries[name] = entry
                self._size += len(entry.value)
            while self._size > self._limit:
                self._remove(next(iter(self._entries)))

    def __delitem__(self, key: Key) -> None:
        with self._lock:
            if not self._remove(_bytes(key)):
                raise KeyError(key)

    def _remove(self, key: bytes) -> bool:
        entry = self._entries.pop(key, None)
        self._size -= len(entry.value) if entry else 0
        return entry is not None

    def __len__(self) -> int:
        return len(self._entries)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0


class FileStreamProgramCache(_BuiltInCache):
    """In a folder, which any number of one user's processes may share.

    An entry that is damaged, or that another user could have written, is a miss. Beyond `max_size_bytes`, the least
    recently used entries go.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, max_size_bytes: int | None = None) -> None:
        super().__init__(max_size_bytes)
        self._folder = Folder(os.path.join(cache_home(), "programs") if path is None else os.path.abspath(path))
        (make_private if path is None else make_folders)(self._folder.path)
        self._is_swept = False

    @cached_property
    def _bound(self) -> Bound:
        return Bound(self._folder, self._limit)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_bound"}

    def _read(self, key: bytes) -> Entry | None:
        return self._folder.read(key)

    def __setitem__(self, key: Key, value: Value) -> None:
        name, entry = _bytes(key), _entry(value)
        if sum(map(len, entry)) > self._limit:
            self._folder.remove(name)
            return
        self._folder.write(name, entry)
        if self._limit < math.inf:
            self._bound.enforce(name)
        elif not self._is_swept:  # with no bound, only what killed writers left can go
            self._folder.trim(self._limit)
            self._is_swept = True

    def __delitem__(self, key: Key) -> None:
        if not self._folder.remove(_bytes(key)):
            raise KeyError(key)

    def __len__(self) -> int:
        return self._folder.count()

    def clear(self) -> None:
        self._folder.clear()


def _bytes(key: Key) -> bytes:
    if not isinstance(key, str | bytes | bytearray):
        raise TypeError(f"a cache's key is bytes or a str, got {type(key).__name__}")
    return key.encode() if isinstance(key, str) else bytes(key)


def _note_key(key: bytes) -> bytes:
    return sha256(b"note on " + key).digest()


def _entry(value: Value) -> Entry:
    if isinstance(value, _Noted):
        return Entry(value._image(), value.note)
    if isinstance(value, ObjectCode):
        is_known = value._probes or value._symbols or value._entries
        return Entry(value._image(), notes.write(Compiled(value), None) if is_known else b"")
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"a cache holds bytes or an ObjectCode, got {type(value).__name__}")
    return Entry(bytes(value), b"")


def compile_with(cache: ProgramCacheResource, backend: Backend, target: str, names: list[str]) -> Compiled:
    if not isinstance(cache, ProgramCacheResource):
        raise TypeError(f"cache must be a core.utils.ProgramCacheResource, got {type(cache).__name__}")
    if obstacles := backend.options_that_defy_caching():
        raise ValueError(
            f"a cache can't follow the files that these options write or read: {', '.join(obstacles)}. Leave it out"
        )

    def remember(key: bytes, compiled: Compiled, setting: list[str]) -> None:
        cache._remember(key, compiled.code, notes.write(compiled._replace(ptx=b""), setting))

    return compile_through(backend, target, names, program_key, cache._recall, remember)
