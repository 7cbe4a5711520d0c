"""A compile through a cache: the user's, or that of cuwire.compile()."""

from collections.abc import Callable

from cuwire.core._caching import notes
from cuwire.core._caching.folder import Entry
from cuwire.core._compiling.backend import Backend, Compiled


def compile_through(
    backend: Backend,
    target: str,
    names: list[str],
    make_key: Callable[[Backend, str, list[str]], bytes],
    recall: Callable[[bytes], Entry | None],
    remember: Callable[[bytes, Compiled, list[str]], None],
) -> Compiled:
    key = make_key(backend, target, names)
    if (entry := recall(key)) and (found := notes.read(entry, backend, target, names)):
        return found
    compiled = backend.compile(target, names, watch=True)
    # The key changes if the compiler that loaded is not the one that was expected.
    if compiled.inputs is not None and key == make_key(backend, target, names):
        remember(key, compiled, backend.setting())
    return compiled
