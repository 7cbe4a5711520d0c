"""Keeps large headers precompiled, so that a kernel which is edited, or a template's instance, compiles quickly.

NVRTC's precompiled headers hold its addresses, so they serve one process. It does not check whether a header has
changed: that is done here, as for the cache.
"""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from cuwire._device_code.messages import Message, joined, messages
from cuwire._patterns import pattern
from cuwire.bindings import nvrtc
from cuwire.bindings._symbols import SIMULATION
from cuwire.bindings.checked import NVRTCError
from cuwire.core._caching import directives, files
from cuwire.core._caching.folder import digest
from cuwire.core._compiling.backend import Compiled
from cuwire.core._compiling.cxx import Cxx

MAX_KEPT = 2  # one of CUB takes up to 300 MB
HEAP_SIZE = 1 << 30  # only what is used takes memory, and a heap that is too small costs a second compile
ROOM = 2 * HEAP_SIZE  # on the disk, for the file and for NVRTC's scratch file
SINCE = 12, 8
END = "the end of the precompiled headers"

_OF_FILES = pattern(r"catastrophic error: (?!#error|(?:cannot|could not) open source file)")
_LEADING = pattern(r"\s++|//(?:[^\n\\]|\\\n?)*+|/\*(?s:.*?)\*/|#[ \t]*(\w*)(?:[^\n\\/]|\\\n?|/\*(?s:.*?)\*/|/)*+\n")
_PACK = pattern(rb'\b(?:pragma|_Pragma\s*\(\s*")\s*pack\s*\(\s*(\w*)')


class File:
    """It has no name, so that nothing is left behind however the process ends."""

    def __init__(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        self.path = f"/proc/self/fd/{descriptor}"
        weakref.finalize(self, os.close, descriptor)


class Precompiled(NamedTuple):
    file: File
    inputs: files.Inputs
    said: list[Message]  # of the headers


_kept: dict[bytes, Precompiled] = {}  # the least recently used first


def compile_quickly(plain: Cxx, target: str, names: list[str], watch: bool) -> Compiled:
    """For source that includes a large header."""
    options, end = plain.options, _end_of_includes(plain.source)
    head, rest = plain.source[:end], plain.source[end:]
    is_barred = options.no_cache or plain.options_that_defy_caching() or options._has_options_file()
    is_separate = head and not directives.names_files(code := os.fsencode(rest)) and directives.is_repeatable(code)
    is_barred = is_barred or directives.may_paste_a_builtin([os.fsencode(plain.source)])
    if is_barred or not is_separate or not _has_room():
        return plain.build(target, names, watch)
    setting = [plain.name, str(SIMULATION.is_compiled_for), *plain.setting(), *plain.folders]
    texts = [head, *setting, *plain.headers, *plain.headers.values()]
    key = digest([*map(os.fsencode, texts), *plain.ingredients(target)[1:]])
    line = head.count("\n") + 1
    source = f'{head}#pragma nv_hdrstop\n#pragma message("{END}")\n#line {line}\n{rest}'
    found = _kept.pop(key, None)
    if found is None or not files.are_unchanged(found.inputs):
        return _precompile(key, plain, source, target, names)
    _kept[key] = found
    using = plain.variant(source, replace(options, use_pch=found.file.path, pch_messages=False))
    try:
        compiled = using.build(target, names, False)
    except NVRTCError as error:
        error.args = (_tidied(str(error)),)
        raise
    if found.file.path in compiled.log:  # it was refused, as when another library has resized NVRTC's heap
        _kept.pop(key, None)
    return compiled._replace(log=_tidied(joined(found.said) + compiled.log), inputs=found.inputs)


def _precompile(key: bytes, plain: Cxx, source: str, target: str, names: list[str]) -> Compiled:
    import tempfile

    with suppress(OSError), _turn(tempfile.gettempdir()), tempfile.TemporaryDirectory(prefix="cuwire-") as folder:
        path = os.path.join(folder, "headers.pch")
        making = plain.variant(source, replace(plain.options, create_pch=path, pch_messages=False))
        try:
            compiled = making.build(target, names, True)
        except NVRTCError as error:
            _keep(key, making, path, log := str(error).partition("\n")[2])
            if not _OF_FILES.search(log):
                error.args = (_tidied(str(error)),)
                raise
        else:
            _keep(key, making, path, compiled.log)
            return compiled._replace(log=_tidied(compiled.log))
    return plain.build(target, names, True)


@contextmanager
def _turn(folder: str) -> Iterator[None]:
    """Where room is scarce, one process at a time makes them. For the others this raises, and they do without."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if _free(folder) < ROOM * (os.cpu_count() or 1):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _keep(key: bytes, making: Cxx, path: str, log: str) -> None:
    if making.pch_status == "created" and making.inputs is not None and not _leaves_packing_on(making, making.inputs):
        said = messages(log)
        end = next((at for at, each in enumerate(said) if END in each.words), 0)
        _kept[key] = Precompiled(File(path), making.inputs, [each for each in said[:end] if each.kind])
        for old in list(_kept)[:-MAX_KEPT]:
            _kept.pop(old, None)


def _leaves_packing_on(making: Cxx, inputs: files.Inputs) -> bool:
    """A precompiled header forgets a #pragma pack that is still in force at its end."""
    toolkit = tuple(making.toolkit_dirs())
    texts = [making.source.partition(END)[0], *making.headers.values()]
    headers = (files.read(path) for path in inputs["read"] if not path.startswith(toolkit))
    packs = (_PACK.findall(text) for text in (*map(os.fsencode, texts), *headers))
    return any(
        found and (found[-1] not in (b"", b"pop") or found.count(b"push") > found.count(b"pop")) for found in packs
    )


def _tidied(log: str) -> str:
    said = messages(log)
    return joined([each for each in said if END not in each.words and not _is_of_precompiling(each)])


def _is_of_precompiling(message: Message) -> bool:
    return message.kind != "error" and bool(re.search(r"precompiled header|\bPCH\b", message.text.partition("\n")[0]))


def _end_of_includes(source: str) -> int:
    """Of those that come before any code, outside any #if."""
    at = end = depth = 0
    has_include = False
    while found := _LEADING.match(source, at):
        at, keyword = found.end(), found[1] or ""
        depth += keyword.startswith("if") - (keyword == "endif")
        has_include |= keyword == "include"
        if keyword == "line":
            break
        if has_include and not depth:
            end, has_include = at, False
    return end


def _has_room() -> bool:
    """NVRTC maps a scratch file while it makes or uses them, and the process dies of SIGBUS if that fills the disk."""
    if nvrtc.nvrtcVersion()[1:] < SINCE or _free(os.environ.get("TMPDIR") or "/tmp") < ROOM:
        return False
    return nvrtc.nvrtcGetPCHHeapSize()[1] >= HEAP_SIZE or not nvrtc.nvrtcSetPCHHeapSize(HEAP_SIZE)[0]


def _free(folder: str) -> int:
    if not os.access(folder, os.W_OK):
        return 0
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize
