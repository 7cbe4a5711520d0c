"""The PTX interpreter. The driver needs only what is named here."""

from cuwire.sim._ptx.instance import Instance, Launch
from cuwire.sim._ptx.program import KernelInfo, Program
from cuwire.sim._ptx.running.threads import WARP

__all__ = ["WARP", "Instance", "KernelInfo", "Launch", "Program"]
