"""nvJitLink, the linker for device code. A failure raises nvJitLinkError."""

from cuwire.bindings._catalogue import NVJITLINK

__getattr__, __dir__ = NVJITLINK.module_hooks(globals())
