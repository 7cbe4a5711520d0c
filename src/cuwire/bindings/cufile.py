"""cuFile, for I/O between files and device memory. A failure raises cuFileError."""

from cuwire.bindings._catalogue import CUFILE

__getattr__, __dir__ = CUFILE.module_hooks(globals())
