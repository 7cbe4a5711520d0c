"""What the runtime's headers define inline, and cuda.bindings adds."""

from typing import SupportsIndex

from cuwire.bindings import runtime


def getLocalRuntimeVersion() -> "tuple[runtime.cudaError_t, int]":
    """The version of the installed libcudart. That is the one which these bindings call."""
    return runtime.cudaRuntimeGetVersion()


def make_cudaExtent(w: int, h: int, d: int) -> "runtime.cudaExtent":
    return runtime.cudaExtent(width=w, height=h, depth=d)


def make_cudaPitchedPtr(d: SupportsIndex | None, p: int, xsz: int, ysz: int) -> "runtime.cudaPitchedPtr":
    return runtime.cudaPitchedPtr(ptr=d, pitch=p, xsize=xsz, ysize=ysz)


def make_cudaPos(x: int, y: int, z: int) -> "runtime.cudaPos":
    return runtime.cudaPos(x=x, y=y, z=z)
