"""A CUDA driver in Python.

The model (state, work, places, blocks, operations, queues, code) lies below `api`, whose modules register the calls.
"""

from cuwire.sim._driver import api as api
from cuwire.sim._driver.calls import address_of
from cuwire.sim._driver.version import VERSION

__all__ = ["VERSION", "address_of"]
