"""Keys: digests of all that decides a compile's result and is known before it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from cuwire.bindings._symbols import SIMULATION
from cuwire.core._caching import directives, files
from cuwire.core._caching.folder import FORMAT, digest
from cuwire.core._compiling.backend import Backend, backend_for
from cuwire.core._options import as_options
from cuwire.core._program_options import ProgramOptions

SAMPLE = 1 << 16


def make_program_cache_key(
    *,
    code: str | bytes,
    code_type: str,
    options: ProgramOptions | Mapping[str, Any] | None,
    target_type: str,
    name_expressions: Sequence[str | bytes | bytearray] = (),
    extra_digest: bytes | None = None,
) -> bytes:
    """32 bytes that cover the source, the options, the compiler and the headers beside the source.

    Options that lead to other files need `extra_digest`, a digest of those files. Program.compile(cache=...) does not:
    it learns what was read.
    """
    try:
        backend = backend_for(code, code_type, as_options(ProgramOptions, options))
    except RuntimeError as error:
        raise ValueError(*error.args) from None
    target, names = backend.target(target_type), backend.names(name_expressions)
    if writers := backend.options_that_write():
        raise ValueError(f"a cache hit would skip the files that these options write: {', '.join(writers)}")
    if extra_digest is not None:
        return digest([program_key(backend, target, names), bytes(memoryview(extra_digest))])
    reasons = backend.options_that_read()
    texts = backend.nearby_texts()
    reasons += ["a builtin name that ## makes"] if directives.may_paste_a_builtin(texts) else []
    for text in texts:
        reasons += ["an #include of a macro"] if "" in directives.included(text) else []
        reasons += [] if directives.is_repeatable(text) else ["the date or the time"]
    if reasons:
        raise ValueError(
            f"a key can't cover what comes from {', '.join(dict.fromkeys(reasons))}. Pass a digest of that as "
            "extra_digest, or use Program.compile(cache=...), which learns what is read"
        )
    return program_key(backend, target, names)


def program_key(backend: Backend, target: str, names: Iterable[str | bytes]) -> bytes:
    """Code that is compiled for simulated devices differs, so it is kept apart."""
    head = f"{FORMAT} {type(backend).__name__} {target} {SIMULATION.is_compiled_for}"
    return digest(
        [
            head.encode(),
            os.fsencode(backend.name),
            digest(backend.ingredients(target)),
            digest(backend.nearby_texts()),
            digest(map(_fingerprint, backend.tools())),
            digest(sorted(repr(name).encode() for name in names)),
        ]
    )


@cache  # a process goes on using the library that it loaded, even if that is upgraded
def _fingerprint(path: str) -> bytes:
    """Tells builds of a library apart without loading or reading it all: its build ID is at the start.

    Where and when it was installed don't count, so machines can share a cache.
    """

    def samples() -> Iterator[bytes]:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            yield str(size).encode()
            for offset in (0, size // 2, max(size - SAMPLE, 0)):
                yield os.pread(file.fileno(), SAMPLE, offset)

    return digest(samples()) if files.kind(path) == "file" else b""
