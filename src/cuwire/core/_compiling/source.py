"""Source text on its way to a compiler."""

import os

MAX_SIZE = 256 << 20  # characters


def read_source(path: os.PathLike[str]) -> str:
    # Bytes that are not UTF-8, as in a Latin-1 comment, reach the compiler unchanged.
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        return text_of(file.read(MAX_SIZE + 1), os.fspath(path))


def text_of(code: object, name: str = "the source") -> str:
    if not isinstance(code, str):
        raise TypeError(f"code must be a str, got {type(code).__name__}")
    if len(code) > MAX_SIZE:
        raise ValueError(f"{name} has more than {MAX_SIZE:,} characters, which is the limit")
    text = code.removeprefix("\ufeff").rstrip("\0")
    if "\0" in text:
        raise ValueError(f"{name} has NUL characters, so it is UTF-16 or is not text: save it as UTF-8")
    return text
