"""numba-cuda-mlir takes these from the private cuda.core._memoryview."""

from cuwire.core.utils import StridedMemoryView as StridedMemoryView
from cuwire.core.utils import args_viewable_as_strided_memory as args_viewable_as_strided_memory
