"""cuDLA, for the deep learning accelerators of Jetson boards. A failure raises CudlaError."""

from cuwire.bindings._catalogue import CUDLA

__getattr__, __dir__ = CUDLA.module_hooks(globals())
