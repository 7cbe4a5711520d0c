"""Views of arrays, batched copies and program caches."""

from cuwire.core._caching.key import make_program_cache_key
from cuwire.core._caching.stores import FileStreamProgramCache, InMemoryProgramCache, ProgramCacheResource
from cuwire.core._interop.view import StridedMemoryView, args_viewable_as_strided_memory
from cuwire.core._memory.batches import copy_batch, discard_batch, discard_prefetch_batch, prefetch_batch
from cuwire.core._memory.copy_options import CopyOptions, MemcpyOverlapMode, MemcpySrcAccessOrder

__all__ = [
    "CopyOptions",
    "FileStreamProgramCache",
    "InMemoryProgramCache",
    "MemcpyOverlapMode",
    "MemcpySrcAccessOrder",
    "ProgramCacheResource",
    "StridedMemoryView",
    "args_viewable_as_strided_memory",
    "copy_batch",
    "discard_batch",
    "discard_prefetch_batch",
    "make_program_cache_key",
    "prefetch_batch",
]
