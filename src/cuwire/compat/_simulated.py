"""Lets numba-cuda use simulated devices on a machine without a driver.

It gives up unless it can open libcuda.so, though it makes every call through the bindings.
"""

from contextlib import suppress

from cuwire.bindings._symbols import SIMULATION


def stand_in_for_driver() -> None:
    """Now, or when simulation is turned on."""
    SIMULATION.on_switch.append(_load)
    with suppress(ValueError):  # a bad CUWIRE_SIMULATE is for the first call to report
        if SIMULATION.devices:
            _load()


def _load() -> None:
    from cuwire.pathfinder import _dl

    try:
        _dl.load("libcuda.so.1")
    except OSError:  # so it hides no real driver from anyone
        __import__("cuwire.compat._empty_driver")
