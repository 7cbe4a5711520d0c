"""Source text on its way to a compiler."""

import io
import os
import re
from contextlib import suppress
from typing import BinaryIO

from cuwire._patterns import pattern

MAX_SIZE = 256 << 20  # characters

_NOT_UTF_8 = pattern(r"[\udc80-\udcff]")
_LAST_BACKSLASH = pattern(r"(?m)^(.*[^\0-\x7f])\\(?=[ \t\r]*$)")


def read_source(path: os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return decoded(file, os.fspath(path))


def decoded(file: BinaryIO, name: str) -> str:
    # Bytes that are not UTF-8, as in a Latin-1 comment, reach the compiler unchanged.
    with io.TextIOWrapper(file, "utf-8", "surrogateescape") as text:
        return text_of(text.read(MAX_SIZE + 1), name)


def text_of(code: object, name: str = "the source") -> str:
    if not isinstance(code, str):
        raise TypeError(f"code must be a str, got {type(code).__name__}")
    if len(code) > MAX_SIZE:
        raise ValueError(f"{name} has more than {MAX_SIZE:,} characters, which is the limit")
    text = code.removeprefix("\ufeff").rstrip("\0")
    if "\0" in text:
        raise ValueError(f"{name} has NUL characters, so it is UTF-16 or is not text: save it as UTF-8")
    return text if text.isascii() else without_false_continuations(text)


def without_false_continuations(text: str) -> str:
    """In Shift-JIS, GBK and Big5 a character may end in the byte of a backslash, which would continue a comment."""
    if not _NOT_UTF_8.search(text):
        return text
    return _LAST_BACKSLASH.sub(lambda found: found[1] + "?" if "//" in found[1] else found[0], text)


def for_debugger(source: str, name: str) -> str:
    """The path of a file that has the source. If `name` is none, one is made among the temporary files."""
    import tempfile
    from hashlib import sha256

    from cuwire.core._caching.home import make_private

    if os.path.isfile(name):
        return name
    data = source.encode(errors="surrogateescape")
    # The path depends on the text alone, so that code from a cache names a file that this has made again.
    base = re.sub(r'["\\\0-\x1f]', "_", os.path.basename(name))[-63:].strip(".") or "source"  # fits in 255 bytes
    with suppress(OSError):  # the code is of use without it
        make_private(copies := os.path.join(tempfile.gettempdir(), f"cuda-sources-{os.geteuid()}"))
        os.makedirs(folder := os.path.join(copies, sha256(data).hexdigest()[:16]), exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(data)
        os.replace(file.name, path := os.path.join(folder, base))
        return path
    return name
