"""nvFatbin, which packs device code into fatbins. A failure raises nvFatbinError."""

from cuwire.bindings._catalogue import NVFATBIN

__getattr__, __dir__ = NVFATBIN.module_hooks(globals())
