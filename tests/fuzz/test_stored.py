"""Damaged cache entries, IPC descriptors and .npy headers."""

import json
import os
import warnings
import zlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.parsers import read_npy
from cuwire._array import npy
from cuwire.core import ProgramOptions
from cuwire.core._caching import folder, notes
from cuwire.core._caching.folder import Entry, Folder
from cuwire.core._compiling.cxx import Cxx
from cuwire.core._interop import ipc
from cuwire.core._launch.signature import signature
from cuwire.core._memory.virtual_descriptor import VirtualMemoryDescriptor
from support.generated import damaged_bytes, damaged_text, quickly, verdicts

pytestmark = pytest.mark.slow

VALUES = ["null", "1", "-1e999", "[]", "{}", '""', "[[]]", '{"k":1}', '"\\u0000"', '"\\ud800"', "[" * 100_000]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An entry that has every part of a note, and a function that reads it with another note."""
    header = tmp_path_factory.mktemp("headers") / "a.h"
    header.write_text("template <class T> __global__ void g(T) {}")
    backend = Cxx(f'#include "{header}"\nextern "C" __global__ void k(int) {{}}', ProgramOptions(arch="compute_80"))
    compiled = backend.compile("ptx", ["g<int>"], watch=True)
    entry = Entry(compiled.code.code, notes.write(compiled, backend.setting()))
    return entry, lambda note: notes.read(entry._replace(note=note), backend, "ptx", ["g<int>"])


def test_a_damaged_file_is_a_miss(tmp_path, stored):
    cache = Folder(str(tmp_path))
    cache.write(b"key", stored[0])
    (path,) = tmp_path.iterdir()
    good = path.read_bytes()

    @quickly(300)
    @given(damaged_bytes(good, [*range(len(good)), *list(range(len(good) - 52, len(good))) * 30]))
    def check(bad):
        cache.write(b"key", stored[0])
        path.write_bytes(bad)
        assert cache.read(b"key") is None

    check()


def test_a_damaged_note_is_a_miss_or_means_the_same(stored):
    entry, read = stored
    facts = read(entry.note).code._learned()

    @quickly(500)
    @given(damaged_bytes(entry.note))
    def check(note):
        assert (found := read(note)) is None or found.code._learned() == facts

    check()


def test_a_note_of_another_shape_is_a_miss_or_can_be_used(stored):
    entry, read = stored

    def use(text):
        if found := read(zlib.compress(text.encode())):
            assert isinstance(found.log, str)
            return [signature(name, [(0, 4)], *found.code._facts(name)) for name in found.code._entries]

    texts = damaged_text(zlib.decompress(entry.note).decode(), VALUES, r'\[[^][]*\]|\{[^{}]*\}|"[^"]*"|.')
    counts = verdicts(use, texts, 2000)
    assert counts["read"] > 10 and counts["refused"] > 1000
    for name in json.loads(zlib.decompress(entry.note)):
        for value in VALUES:
            use(zlib.decompress(entry.note).decode()[:-1] + f',"{name}":{value}}}')


def test_the_limits_of_an_entry_and_its_note(tmp_path, stored, monkeypatch):
    (entry, read), cache = stored, Folder(str(tmp_path))
    cache.write(b"key", entry)
    for less, is_hit in (0, True), (1, False):
        monkeypatch.setattr(folder, "MAX_SIZE", sum(map(len, entry)) + folder.TRAILER.size - less)
        monkeypatch.setattr(notes, "MAX_SIZE", len(zlib.decompress(entry.note)) - less)
        assert (cache.read(b"key") is not None, read(entry.note) is not None) == (is_hit, is_hit)


def test_a_huge_file_is_not_read(tmp_path):
    cache = Folder(str(tmp_path))
    cache.write(b"key", Entry(b"value", b""))
    os.truncate(next(tmp_path.iterdir()), 1 << 40)
    assert cache.read(b"key") is None


def test_a_damaged_descriptor_is_refused():
    restore, (sealed, files, size) = VirtualMemoryDescriptor._of([b"a" * 64, b"b" * 64], [8, 16], 24).__reduce__()
    assert restore(sealed, files, size).sizes == (8, 16)

    @quickly(2000)
    @given(damaged_bytes(sealed), st.just(size))
    @example(sealed, "24")
    @example(sealed, None)
    @example(sealed.hex(), size)
    def check(bad, claimed):
        with pytest.raises(ValueError, match="truncated or damaged"):
            restore(bad, files, claimed).sizes  # noqa: B018

    check()


def test_the_limit_of_a_descriptor():
    content = bytes(ipc.MAX_SIZE - ipc.SEAL.size)
    assert ipc._unseal(ipc._seal(content, 1), 1) == content
    with pytest.raises(ValueError, match="truncated or damaged"):
        ipc._unseal(ipc._seal(content + b"\0", 1), 1)


def npy_of(text):
    return npy.MAGIC + b"\3\0" + len(text.encode()).to_bytes(4, "little") + text.encode()


def test_a_damaged_npy_header():
    text = "{'descr': [('a', '<f4', (2,)), (('t', 'b'), [('c', '|S3')])], 'fortran_order': False, 'shape': (3, 4)}"
    words = [*"()[]{},'\\\0\né", "-1", "None", "''", "()", "[]", "'O'", "'V99999999999'", "1.5", "2L", "9" * 30]
    words += ["0x" + "f" * 5000, "(" * 500, "-" * 5000, "'f4,,'", "'(2,'", "'M8[0s/0]'", "{1}", "b'a'"]
    headers = damaged_text(text, words, r"'[^']*'|\w+|.").map(npy_of)

    def read(data):
        try:
            return read_npy(data)
        except ValueError as error:
            assert "'x.npy'" in str(error)

    with warnings.catch_warnings(action="ignore"):  # NumPy's, of Python 2's headers and old names of types
        counts = verdicts(read, headers, 1500) + verdicts(read, damaged_bytes(npy_of(text)), 500)
    assert counts["read"] > 50 and counts["refused"] > 1000


def test_a_unit_of_time_is_not_divided_by_zero():
    header = "{'descr': [('speed [m/s]', '<M8[%s]')], 'fortran_order': False, 'shape': ()}"
    assert read_npy(npy_of(header % "s"))[2].names == ("speed [m/s]",)
    with pytest.raises(ValueError, match="has a divisor"):
        read_npy(npy_of(header % "s/0"))


def test_the_limits_of_a_npy_header():
    def read(dimensions, size):
        return read_npy(npy_of(repr({"descr": "<f4", "fortran_order": False, "shape": (1,) * dimensions}).ljust(size)))

    assert read(npy.MAX_DIMENSIONS, npy.MAX_HEADER) == ((1,) * 64, False, np.float32)
    for beyond in (npy.MAX_DIMENSIONS + 1, 0), (1, npy.MAX_HEADER + 1):
        with pytest.raises(ValueError, match=r"damaged \.npy header"):
            read(*beyond)
