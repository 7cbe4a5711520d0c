"""Reads kernels' parameter declarations from PTX."""

import re

from cuwire._patterns import pattern

MAX_SIZE = 1 << 30
SOURCE_COPY = pattern(r"/cuda-sources-[0-9]+/[0-9a-f]{16}/[^/]+$")  # what a debug build names, for source in no file

_COMMENT = pattern(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"?', re.DOTALL)  # or a path, which may have the look of one
_ENTRY = pattern(rb"\.entry\s+([\w$%]+)\s*(?:\(([^(){}]*)\))?")
_TYPE = pattern(rb"\.([busf]\d+)\b")
_VERSION = pattern(rb"(?:^|\0)[ \t]*\.version\s+(\d+\.\d+)", re.MULTILINE)


def entries(ptx: bytes) -> dict[str, tuple[str, ...]]:
    """For each kernel, each parameter as "pointer", "aggregate" or a PTX type such as "f32"."""
    if len(ptx) > MAX_SIZE:
        raise ValueError(f"the PTX has {len(ptx):,} bytes, and the limit is {MAX_SIZE:,}")
    return {
        name.decode(): tuple(_kind(param) for param in params.split(b",") if param.strip())
        for name, params in _ENTRY.findall(_COMMENT.sub(b"", ptx))
    }


def _kind(declaration: bytes) -> str:
    if b"[" in declaration:
        return "aggregate"
    if b".ptr" in declaration:
        return "pointer"
    found = _TYPE.search(declaration)
    return found[1].decode() if found else "unknown"


def version(ptx: bytes) -> str | None:
    found = _VERSION.search(ptx)
    return found[1].decode() if found else None
