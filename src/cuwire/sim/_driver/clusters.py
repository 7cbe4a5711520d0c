"""The shape of a launch's clusters, from its attribute and from what its kernel requires."""

from __future__ import annotations

import math

from cuwire.sim._driver import hardware
from cuwire.sim._driver.code import CLUSTER_AXES, Function
from cuwire.sim._driver.state import need
from cuwire.sim._errors import Triple

PORTABLE_SIZE, MAX_SIZE = 8, 16
NOT_GIVEN = 0, 0, 0


def need_support(status: str = "NOT_SUPPORTED") -> None:
    need(hardware.HAS_CLUSTERS, status, hardware.needs_arch("a cluster needs", 90))


def largest(function: Function) -> int:
    most = MAX_SIZE if function.attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED") else PORTABLE_SIZE
    return min(most, function.info.max_cluster_size or most)


def shape_for(function: Function, grid: Triple, given: Triple) -> Triple | None:
    """None if the launch has no clusters."""
    x, y, z = map(function.attribute, CLUSTER_AXES)
    shape = given if any(given) else (x, y, z)
    if not any(shape) and not function.info.needs_cluster:
        return None
    if shape == (1, 1, 1) and not hardware.HAS_CLUSTERS:
        return None
    need_support("INVALID_CLUSTER_SIZE")
    need(all(shape) and (x, y, z) in (shape, NOT_GIVEN), "INVALID_CLUSTER_SIZE", "the kernel needs another shape")
    need(math.prod(shape) <= largest(function), "INVALID_CLUSTER_SIZE", f"its limit is {largest(function)} blocks")
    is_whole = not any(blocks % length for blocks, length in zip(grid, shape, strict=True))
    need(is_whole, "INVALID_CLUSTER_SIZE", f"the grid {grid} is not made of whole clusters of {shape}")
    return shape
