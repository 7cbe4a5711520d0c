"""NVRTC, the run-time compiler for CUDA C++. Each function returns (status, *outputs)."""

from cuwire.bindings._catalogue import NVRTC

__getattr__, __dir__ = NVRTC.module_hooks(globals())
