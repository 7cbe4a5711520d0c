"""NVRTC, the run-time compiler for CUDA C++. A failure raises NVRTCError."""

from cuwire.bindings._catalogue import NVRTC

__getattr__, __dir__ = NVRTC.module_hooks(globals(), checked=True)
