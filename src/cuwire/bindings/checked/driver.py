"""The CUDA driver API. A failure raises CUDAError."""

from cuwire.bindings._catalogue import DRIVER

__getattr__, __dir__ = DRIVER.module_hooks(globals(), checked=True)
