"""Reads CUDA source as editors save it."""

import codecs
import os

# UTF-32's mark begins with UTF-16's, so it comes first.
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_source(path: os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        data = file.read()
    encoding = next((encoding for mark, encoding in MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        # Bytes that are not UTF-8, as in a Latin-1 comment, reach the compiler unchanged.
        text = data.decode(encoding, "surrogateescape" if encoding == "utf-8-sig" else "strict")
    except UnicodeDecodeError as error:
        raise ValueError(f"{os.fspath(path)} starts like {encoding.upper()} but is not: {error}") from None
    if "\0" in text.rstrip("\0"):
        raise ValueError(f"{os.fspath(path)} has NUL bytes, so it is binary or UTF-16 with no mark; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
