"""Reads from PTX what a launch must know of each kernel."""

import re

from cuwire._patterns import pattern

MAX_SIZE = 1 << 30
SOURCE_COPY = pattern(r"/cuda-sources-[0-9]+/[0-9a-f]{16}/[^/]+$")  # what a debug build names, for source in no file

_COMMENT = pattern(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"?', re.DOTALL)  # or a path, which may have the look of one
_ENTRY = pattern(rb"\.entry\s+([\w$%]+)\s*(?:\(([^(){}]*)\))?")
_TYPE = pattern(rb"\.([busf]\d+)\b")
_FUNCTION = pattern(rb"\.(entry|func)\b\s*(?:\.attribute\([^{;]*?\)\s+)?(?:\([^()]*\)\s*)?([\w$%]+)")
_CALL = pattern(rb"\bcall(?:\.uni)?\s+(?:\([^()]*\)\s*,\s*)?([\w$%]+)")
# grid.sync() is inlined. It finds its counter through these registers, flips the counter's top bit, and spins on it.
_SIGNS_OF_GRID_SYNC = pattern(rb"%envreg[12]\b"), pattern(rb"-214748364[78]\b"), pattern(rb"ld\.(?:acquire|volatile)")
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


def grid_syncing(ptx: bytes) -> list[str]:
    """The kernels that call grid.sync(), themselves or through other functions."""
    if b"%envreg" not in ptx:
        return []
    parts = _FUNCTION.split(_COMMENT.sub(b"", ptx).partition(b".debug_abbrev")[0])
    bodies = dict(zip(parts[2::3], parts[3::3], strict=True))  # a definition follows its declaration
    calls = {name: set(_CALL.findall(body)) & bodies.keys() for name, body in bodies.items()}
    signs = [{name for name, body in bodies.items() if sign.search(body)} for sign in _SIGNS_OF_GRID_SYNC]

    def syncs(kernel: bytes) -> bool:
        reached, new = set(), {kernel}
        while new:
            reached |= new
            new = {callee for name in new for callee in calls[name]} - reached
        return all(reached & functions for functions in signs)

    kernels = (name for kind, name in zip(parts[1::3], parts[2::3], strict=True) if kind == b"entry")
    return [name.decode() for name in kernels if syncs(name)]


def version(ptx: bytes) -> str | None:
    found = _VERSION.search(ptx)
    return found[1].decode() if found else None
