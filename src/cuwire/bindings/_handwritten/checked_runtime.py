"""The same names for the module that raises."""

from cuwire.bindings._handwritten.runtime import make_cudaExtent, make_cudaPitchedPtr, make_cudaPos
from cuwire.bindings.checked import runtime

__all__ = ["getLocalRuntimeVersion", "make_cudaExtent", "make_cudaPitchedPtr", "make_cudaPos"]


def getLocalRuntimeVersion() -> int:
    """The version of the installed libcudart. That is the one which these bindings call."""
    return runtime.cudaRuntimeGetVersion()
