"""The PTX interpreter. The driver needs only what is named here."""

from cuwire.sim._ptx.code import WARP
from cuwire.sim._ptx.instance import Instance, Launch
from cuwire.sim._ptx.program import KernelInfo, Program

__all__ = ["WARP", "Instance", "KernelInfo", "Launch", "Program"]
