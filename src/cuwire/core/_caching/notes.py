"""What a cache keeps beside a binary: kernels' signatures, name expressions, the log, and the files that went in."""

import json
import os
import zlib
from hashlib import sha256
from typing import Any

from cuwire.core._caching import files
from cuwire.core._caching.folder import FORMAT, Entry
from cuwire.core._compiling.backend import Backend, Compiled
from cuwire.core._object_code import ObjectCode

MAX_SIZE = 256 << 20  # once inflated
LOST = b"?"  # stands for a note that was evicted after its binary was read; it is never valid


def write(compiled: Compiled, setting: list[str] | None) -> bytes:
    """`setting` is None for code of which nobody knows how it was made."""
    code = compiled.code
    note = {
        "format": FORMAT,
        "binary": sha256(code._image()).hexdigest(),
        "setting": setting,
        "files": compiled.inputs,
        "symbols": [[os.fsdecode(name), os.fsdecode(symbol)] for name, symbol in code._symbols.items()],
        "probes": code._probes,
        "layouts": code._layouts,
        "entries": code._entries,
        "grid_syncing": code._grid_syncing,
        "log": compiled.log,
        "ptx": compiled.ptx.decode("latin-1"),
    }
    return zlib.compress(json.dumps(note, separators=(",", ":")).encode(), 1)


def read(entry: Entry, backend: Backend, target: str, names: list[str]) -> Compiled | None:
    """What a compile would give now, or None if the entry can't be shown to be that."""
    code = ObjectCode._wrap(entry.value, target, backend.name, None)
    if not entry.note:  # the user put the binary there
        return Compiled(code) if backend.is_self_contained() and not names else None
    try:
        note = _parsed(entry.note)
        if note["format"] != FORMAT or note["binary"] != sha256(entry.value).hexdigest():
            return None
        if note["setting"] is None:
            if not backend.is_self_contained():
                return None
        elif note["setting"] != backend.setting() or not files.are_unchanged(note["files"]):
            return None
        symbols = dict(note["symbols"])
        code._symbols = {name: os.fsencode(symbols[os.fsdecode(name)]) for name in names}
        code._learn(note | {"entries": {symbol: tuple(types) for symbol, types in note["entries"].items()}})
        return Compiled(code, note["log"], note["ptx"].encode("latin-1"), note["files"])
    except (zlib.error, ValueError, KeyError, TypeError, AttributeError):
        return None  # a user's cache has no checksum


def _parsed(packed: bytes) -> Any:
    """The parts that only a launch or a log would look into are checked here."""
    inflater = zlib.decompressobj()
    text = inflater.decompress(packed, MAX_SIZE)
    if not inflater.eof:
        raise ValueError("the note is cut short or too long")
    try:
        note = json.loads(text)
    except RecursionError:
        raise ValueError("the note is nested too deep") from None
    words = [*note["probes"].values(), *(kind for kinds in note["entries"].values() for kind in kinds)]
    words += [*note.get("layouts", {}).values(), *note.get("grid_syncing", ())]
    if not isinstance(note["log"], str) or not all(isinstance(word, str) and word for word in words):
        raise TypeError("the note has something else in place of text")
    return note
