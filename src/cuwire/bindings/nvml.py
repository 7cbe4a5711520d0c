"""NVML, for watching and managing devices. A failure raises a subclass of NvmlError."""

from cuwire.bindings._catalogue import NVML

__getattr__, __dir__ = NVML.module_hooks(globals())
