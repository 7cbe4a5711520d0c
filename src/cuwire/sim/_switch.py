"""Turning simulation on, and choosing its devices and checks."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from functools import cache

from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from cuwire.bindings._symbols import MAX_SIMULATED, SIMULATION, simulated_arch

CHECKS = ("barriers", "races", "uninitialized")


def enable(
    devices: int | None = None,
    *,
    checks: Iterable[str] | None = None,
    arch: str | None = None,
    host_arrays: bool | None = None,
) -> None:
    """Puts simulated devices in the driver's place, for the rest of this process and for those that it starts.

    Without `devices` there is one, or as many as there already are.

    Bounds, alignment and use after free are always checked. `checks` names the others that later launches get, out of
    "races", "uninitialized" and "barriers". None leaves them as they are: at first, all.

    `arch` is the devices' architecture, from "sm_75" to "sm_90"; at first, "sm_80". With `host_arrays`, kernels take
    NumPy arrays and CPU tensors in place, which a GPU would refuse. None leaves each as it is.
    """
    if devices is None:
        devices = SIMULATION.devices or 1
    if isinstance(devices, bool) or not hasattr(devices, "__index__"):
        raise TypeError(f"devices must be a number, got {type(devices).__name__}")
    count = operator.index(devices)
    if not 1 <= count <= MAX_SIMULATED:
        raise ValueError(f"devices must be from 1 to {MAX_SIMULATED}, got {count}")
    if isinstance(checks, str):
        raise TypeError(f"checks is a list of names, such as [{checks!r}]")
    chosen = current_checks() if checks is None else _known(checks, "checks")
    number = SIMULATION.arch if arch is None else simulated_arch(arch, "arch")
    if SIMULATION.fixed_arch not in (None, number):
        raise RuntimeError(
            f"the simulated devices are in use as sm_{SIMULATION.fixed_arch}, and that can't change to {arch}. "
            "Choose it before anything asks for a device, or set CUWIRE_SIMULATE_ARCH"
        )
    if SIMULATION.devices not in (0, count):
        raise RuntimeError(
            f"this process already simulates {SIMULATION.devices} device(s), and that can't change to {count}. "
            "The number came from CUWIRE_SIMULATE or an earlier enable()"
        )
    if not SIMULATION.fixed and DRIVER_SYMBOLS.is_using_a_gpu():
        raise RuntimeError(
            "this process already uses a real GPU. Call cuwire.sim.enable() before anything that asks for a device, "
            "cuwire.is_available() included, or set CUWIRE_SIMULATE"
        )
    os.environ["CUWIRE_SIMULATE"] = str(count)
    if checks is not None:
        os.environ["CUWIRE_SIMULATE_CHECKS"] = ",".join(sorted(chosen)) or "none"
    if arch is not None:
        os.environ["CUWIRE_SIMULATE_ARCH"] = f"sm_{number}"
    if host_arrays is not None:
        os.environ["CUWIRE_SIMULATE_HOST_ARRAYS"] = "1" if host_arrays else "0"
    if not SIMULATION.fixed:
        SIMULATION.fixed = count
        SIMULATION.announce()


def is_enabled() -> bool:
    """Whether the devices are simulated, through enable() or CUWIRE_SIMULATE."""
    return SIMULATION.devices > 0


def current_checks() -> frozenset[str]:
    return _parse(os.environ.get("CUWIRE_SIMULATE_CHECKS", ""))


@cache
def _parse(text: str) -> frozenset[str]:
    names = text.replace(",", " ").split()
    return frozenset() if names == ["none"] else _known(names or CHECKS, "CUWIRE_SIMULATE_CHECKS")


def _known(names: Iterable[str], source: str) -> frozenset[str]:
    chosen = frozenset(names)
    for name in chosen.difference(CHECKS):
        raise ValueError(f"{source} has {name!r}; the optional checks are {', '.join(CHECKS)}")
    return chosen
