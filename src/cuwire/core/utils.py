"""Views of arrays, batched copies and program caches."""

from importlib import import_module

_HOMES = {
    "copy_batch": "_batches",
    "discard_batch": "_batches",
    "discard_prefetch_batch": "_batches",
    "prefetch_batch": "_batches",
    "CopyOptions": "_copy_options",
    "MemcpyOverlapMode": "_copy_options",
    "MemcpySrcAccessOrder": "_copy_options",
    "make_program_cache_key": "_caching.key",
    "FileStreamProgramCache": "_caching.stores",
    "InMemoryProgramCache": "_caching.stores",
    "ProgramCacheResource": "_caching.stores",
    "StridedMemoryView": "_views.view",
    "args_viewable_as_strided_memory": "_views.view",
}


def __getattr__(name):
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"cuwire.core.{_HOMES[name]}"), name)
