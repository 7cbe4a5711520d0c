"""The runtime API's everyday calls, on the simulated driver. Importing a module registers its calls."""

from cuwire.sim._runtime import devices as devices
from cuwire.sim._runtime import graphs as graphs
from cuwire.sim._runtime import kernels as kernels
from cuwire.sim._runtime import memory as memory
from cuwire.sim._runtime import streams as streams
from cuwire.sim._runtime.calls import address_of

__all__ = ["address_of"]
