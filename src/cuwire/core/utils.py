"""Views of arrays, batched copies and program caches."""

from cuwire._names import publish as _publish
from cuwire.core._caching.key import make_program_cache_key as make_program_cache_key
from cuwire.core._caching.stores import FileStreamProgramCache as FileStreamProgramCache
from cuwire.core._caching.stores import InMemoryProgramCache as InMemoryProgramCache
from cuwire.core._caching.stores import ProgramCacheResource as ProgramCacheResource
from cuwire.core._interop.view import StridedMemoryView as StridedMemoryView
from cuwire.core._interop.view import args_viewable_as_strided_memory as args_viewable_as_strided_memory
from cuwire.core._memory.batches import copy_batch as copy_batch
from cuwire.core._memory.batches import discard_batch as discard_batch
from cuwire.core._memory.batches import discard_prefetch_batch as discard_prefetch_batch
from cuwire.core._memory.batches import prefetch_batch as prefetch_batch
from cuwire.core._memory.copy_options import CopyOptions as CopyOptions
from cuwire.core._memory.copy_options import MemcpyOverlapMode as MemcpyOverlapMode
from cuwire.core._memory.copy_options import MemcpySrcAccessOrder as MemcpySrcAccessOrder

_publish(globals())
