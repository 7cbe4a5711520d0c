"""Compiles through a cache that the user gave."""

from cuwire.core._caching import notes
from cuwire.core._caching.key import program_key
from cuwire.core._caching.stores import ProgramCacheResource
from cuwire.core._compiling.backend import Backend, Compiled


def compile_with(cache: ProgramCacheResource, backend: Backend, target: str, names: list[str]) -> Compiled:
    if not isinstance(cache, ProgramCacheResource):
        raise TypeError(f"cache must be a core.utils.ProgramCacheResource, got {type(cache).__name__}")
    if obstacles := backend.options_that_defy_caching():
        raise ValueError(
            f"a cache can't follow the files that these options write or read: {', '.join(obstacles)}. Leave it out"
        )
    key = program_key(backend, target, names)
    entry = cache._recall(key)
    if entry and (found := notes.read(entry, backend, target, names)):
        return found
    compiled = backend.compile(target, names, watch=True)
    if compiled.inputs is not None and key == program_key(backend, target, names):
        cache._remember(key, compiled.code, notes.write(compiled._replace(ptx=b""), backend.setting()))
    return compiled
