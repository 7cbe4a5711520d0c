"""The cache of cuwire.compile(). It is there to save time, so no fault of its folder fails a compile."""

import os
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

from cuwire._ownership.closing import CUDAWarning
from cuwire.bindings._symbols import is_switched_on
from cuwire.core._caching import notes
from cuwire.core._caching.compiling import compile_through
from cuwire.core._caching.folder import TRAILER, Entry, Folder, digest
from cuwire.core._caching.home import cache_home, make_private
from cuwire.core._caching.key import program_key
from cuwire.core._compiling.backend import Backend, Compiled

DEFAULT_LIMIT = "256M"
TRIMS = 256  # in the time that it takes to write as much as the limit

_warned: set[str] = set()


class Usage(NamedTuple):
    path: str
    is_on: bool
    entries: int
    size: int
    limit: int


def usage() -> Usage:
    folder = _folder()
    return Usage(folder.path, _is_on(), folder.count(), sum(file.size for file in folder.files()), _limit())


def clear() -> None:
    _folder().clear()


def compile_cached(backend: Backend, target: str, names: list[str]) -> Compiled:
    if backend.options.no_cache or not _is_on() or backend.options_that_defy_caching():
        return backend.compile(target, names)
    return compile_through(backend, target, names, _key, _recall, _remember)


def _recall(key: bytes) -> Entry | None:
    with suppress(FileNotFoundError):  # there is no home folder, which the write reports
        return _folder().read(key)
    return None


def _key(backend: Backend, target: str, names: list[str]) -> bytes:
    """With the setting in it, environments that share the folder don't replace each other's entries."""
    return digest([program_key(backend, target, names), *map(os.fsencode, backend.setting())])


def _remember(key: bytes, compiled: Compiled, setting: list[str]) -> None:
    _store(key, Entry(compiled.code._image(), notes.write(compiled, setting)))


def _store(key: bytes, entry: Entry) -> None:
    limit, where = _limit(), "the cache folder"
    try:
        folder = _folder()
        make_private(where := folder.path)
        size = sum(map(len, entry)) + TRAILER.size
        if size <= limit:
            folder.write(key, entry)
        # Listing a full folder takes longer than most compiles. Drawing lots by the key needs no count to be shared.
        if int.from_bytes(key[:4]) / 2**32 < size * TRIMS / limit:
            folder.trim(limit)
    except OSError as error:
        if where not in _warned:
            _warned.add(where)
            advice = "Set CUWIRE_CACHE_DIR to a folder that only you can write to, or CUWIRE_CACHE=0."
            warnings.warn(f"kernels can't be cached in {where}: {error}. {advice}", CUDAWarning, stacklevel=9)


def _folder() -> Folder:
    return Folder(os.path.join(cache_home(), "kernels"))


def _is_on() -> bool:
    return is_switched_on("CUWIRE_CACHE", default=True) and _limit() > 0


def _limit() -> int:
    text = os.environ.get("CUWIRE_CACHE_SIZE", "").strip() or DEFAULT_LIMIT
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMG])i?)?B?", text, re.IGNORECASE)
    if not found:
        raise ValueError(f"CUWIRE_CACHE_SIZE is {text!r}; it must be a number of bytes, such as 500000, 64M or 2G")
    return int(float(found[1]) * 1024 ** " KMG".index((found[2] or " ").upper()))
