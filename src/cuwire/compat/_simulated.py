"""While simulating, a library that opens libcuda.so.1 itself gets the simulated driver."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM, SIMULATION

NOT_SUPPORTED = 801


def stand_in_for_driver() -> None:
    """Now, or when simulation is turned on."""
    SIMULATION.on_switch.append(_load_if_simulating)
    _load_if_simulating()


def _load_if_simulating() -> None:
    with suppress(ValueError):  # a bad CUWIRE_SIMULATE is for the first call to report
        if SIMULATION.devices:
            load()


class _Exports:
    """A stub for each function and default stream. The simulator is imported by the first that is called."""

    def __init__(self) -> None:
        from cuwire._engine.stubs import Stubs
        from cuwire.compat import _driver_library as library

        self.keys = [(symbol, stream) for stream in (LEGACY_STREAM, PER_THREAD_STREAM) for symbol in library.SYMBOLS]
        self.stubs = Stubs([NOT_SUPPORTED] * len(self.keys), self.look_up)
        self.addresses = dict(zip(self.keys, self.stubs.addresses(), strict=True))
        library.point_at(self.stubs.addresses())

    def look_up(self, index: int) -> None:
        from cuwire.sim._driver.exports import exported

        self.stubs.bind(index, exported(*self.keys[index], self.addresses), NOT_SUPPORTED)


@cache
def load() -> _Exports:
    return _Exports()
