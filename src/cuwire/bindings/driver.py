"""The CUDA driver API. Each function returns (status, *outputs)."""

from cuwire.bindings._catalogue import DRIVER

__getattr__, __dir__ = DRIVER.module_hooks(globals())
