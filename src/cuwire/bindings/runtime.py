"""The CUDA runtime API. Each function returns (status, *outputs)."""

from cuwire.bindings._catalogue import RUNTIME

__getattr__, __dir__ = RUNTIME.module_hooks(globals())
