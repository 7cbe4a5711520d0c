"""Reads from PTX what a launch must know of each kernel."""

import re

from cuwire._patterns import pattern

MAX_SIZE = 1 << 30
SOURCE_COPY = pattern(r"/cuda-sources-[0-9]+/[0-9a-f]{16}/[^/]+$")  # what a debug build names, for source in no file

_COMMENT = pattern(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"?', re.DOTALL)  # or a path, which may have the look of one
_ENTRY = pattern(rb"\.entry\s+([\w$%]+)\s*(?:\(([^(){}]*)\))?")
_BODY_SIGN = pattern(rb"[{};]")
_TYPE = pattern(rb"\.([busf]\d+)\b")
_LENGTH, _ALIGN = pattern(rb"\[\s*(\d{1,9})\s*\]"), pattern(rb"\.align\s+(\d{1,9})")
_VARIABLE = pattern(rb"(?<![\w.])\.(?:global|const)\s++[^;=\[]{0,128}?(?<![\w$%])([\w$%]++)\s*+[;=\[]")
_FUNCTION = pattern(rb"\.(entry|func)\b\s*(?:\.attribute\([^{;]*?\)\s+)?(?:\([^()]*\)\s*)?([\w$%]+)")
_VISIBLE = pattern(rb"\.visible\s+")
_CALL = pattern(rb"\bcall(?:\.uni)?\s+(?:\([^()]*\)\s*,\s*)?([\w$%]+)")
# grid.sync() is inlined. It finds its counter through these registers, flips the counter's top bit, and spins on it.
_SIGNS_OF_GRID_SYNC = pattern(rb"%envreg[12]\b"), pattern(rb"-214748364[78]\b"), pattern(rb"ld\.(?:acquire|volatile)")
_VERSION = pattern(rb"(?:^|\0)[ \t]*\.version\s+(\d+\.\d+)", re.MULTILINE)


def entries(ptx: bytes) -> dict[str, tuple[str, ...]]:
    """For each kernel, each parameter as "pointer", "aggregate" or a PTX type such as "f32"."""
    return {name: tuple(map(_kind, params)) for name, params in declared_parameters(ptx).items()}


def declared_parameters(ptx: bytes) -> dict[str, list[bytes]]:
    if len(ptx) > MAX_SIZE:
        raise ValueError(f"the PTX has {len(ptx):,} bytes, and the limit is {MAX_SIZE:,}")
    return {
        name.decode(): [param for param in params.split(b",") if param.strip()]
        for name, params in _ENTRY.findall(_COMMENT.sub(b"", ptx))
    }


def size_and_alignment(declaration: bytes) -> tuple[int, int]:
    """Of a parameter. Both are 0 for a type that has no width."""
    found, length = _TYPE.search(declaration), _LENGTH.search(declaration)
    aligned = _ALIGN.search(declaration.partition(b".ptr")[0])  # after .ptr it is of what the pointer points to
    size = int(found[1][1:4]) // 8 if found else 0
    return size * (int(length[1]) if length else 1), int(aligned[1]) if aligned else size


def variables(ptx: bytes) -> set[str]:
    return {name.decode() for name in _VARIABLE.findall(_COMMENT.sub(b"", ptx))}


def strong_names(ptx: bytes) -> set[str]:
    """The functions and variables that no other unit of a link may define."""
    text = _COMMENT.sub(b"", ptx)
    found = (_FUNCTION.match(text, at.end()) or _VARIABLE.match(text, at.end()) for at in _VISIBLE.finditer(text))
    return {each.groups()[-1].decode() for each in found if each}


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


def with_only_kernel(ptx: bytes, kernel: str) -> bytes:
    """Without the other kernels. A comment or a path that has a brace in it counts for nothing."""
    blanked, kept, start = _COMMENT.sub(lambda found: b" " * len(found[0]), ptx), [], 0
    for entry in _ENTRY.finditer(blanked):
        if entry[1] == kernel.encode() or entry.start() < start:
            continue
        depth = 0
        for sign in _BODY_SIGN.finditer(blanked, entry.end()):
            depth += {b"{": 1, b"}": -1, b";": 0}[sign[0]]
            if depth <= 0:
                kept.append(ptx[start : max(ptx.rfind(b"\n", 0, entry.start()), start)])
                start = sign.end()
                break
    others = re.compile(rb"[ \t]*// \.globl\s+(?!%s\s)\S+\n" % re.escape(kernel.encode()))
    return others.sub(b"", b"".join([*kept, ptx[start:]]))
