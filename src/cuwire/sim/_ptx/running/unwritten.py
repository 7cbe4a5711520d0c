"""Follows values that were read from unwritten memory, and reports one only when it matters.

Correct code often loads such a value and throws it away: CUB's partial tiles do, and so do hoisted loads.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from cuwire.sim._errors import UninitializedError
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.code import Step
from cuwire.sim._ptx.running.cohort import CLEAN, Cohort
from cuwire.sim._ptx.source import Site
from cuwire.sim._ptx.values import Array

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine
    from cuwire.sim._ptx.running.regions import Region


def of_any(cohort: Cohort, registers: Iterable[int]) -> Array:
    taint = CLEAN
    for register in registers:
        if (other := cohort[~register]) is not CLEAN:
            taint = other if taint is CLEAN else np.maximum(taint, other)
    return taint


def simplified(taint: Array) -> Array:
    return taint if taint.any() else CLEAN


class Taints:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._loads: dict[tuple[Site, str], int] = {}  # each load that found unwritten memory, numbered from 1

    def start(self, region: Region, is_unwritten: Array) -> Array:
        """The taint of the load that is running."""
        site = findings.here(self.machine)
        if region.owner and any("/cub/" in file for file, _ in site.lines()):
            return CLEAN  # CUB passes the unused cells of its scratch space to an operator, which may branch on them
        self.machine.is_tainted = True
        number = self._loads.setdefault((site, region.label), len(self._loads) + 1)
        return is_unwritten * np.int32(number)

    def follow(self, cohort: Cohort, step: Step) -> None:
        """Runs before the step, which may then taint its results further."""
        for register, use in step.decides:
            self.require(cohort[~register], cohort.lanes, use)
        if step.writes:
            taint = of_any(cohort, step.reads)
            if taint is not CLEAN and step.taint is not None:
                taint = simplified(step.taint(cohort))
            for register in step.writes:
                cohort[~register] = taint

    def require(self, taint: Array, lanes: Array, use: str) -> None:
        if taint is CLEAN or not taint.any():
            return
        position = int(np.flatnonzero(taint)[0])
        site, label = list(self._loads)[taint[position] - 1]
        used_at = findings.here(self.machine)
        problem = f"read of uninitialized memory: nothing wrote that part of {label}. The value {use}, at {used_at}"
        raise findings.error(self.machine, UninitializedError, lanes[position], problem, site)
