"""The CUDA runtime API. A failure raises CUDAError."""

from cuwire.bindings._catalogue import RUNTIME

__getattr__, __dir__ = RUNTIME.module_hooks(globals(), checked=True)
