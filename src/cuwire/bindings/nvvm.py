"""NVVM, the compiler from NVVM IR to PTX. A failure raises nvvmError."""

from cuwire.bindings._catalogue import NVVM

__getattr__, __dir__ = NVVM.module_hooks(globals())
