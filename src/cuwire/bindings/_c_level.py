"""The capsules through which Cython extensions call a library. Each holds a stub, so making them loads nothing."""

from __future__ import annotations

import warnings
from contextlib import suppress
from functools import cached_property

from cuwire._engine import stubs
from cuwire.bindings._symbols import SIMULATION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cuwire.bindings._library import Library


def capsules(
    library: Library, signatures: dict[str, str], other_symbols: dict[str, tuple[str, int]], missing: int, raised: int
) -> dict[str, object]:
    """`missing` is the status of a function that can't be had, and `raised` the one that comes with an exception."""
    exported = Exported(library, signatures, other_symbols, missing, raised)
    return {name: stubs.capsule(address, signatures[name]) for name, address in exported.addresses.items()}


class Exported:
    def __init__(
        self,
        library: Library,
        signatures: dict[str, str],
        other_symbols: dict[str, tuple[str, int]],
        missing: int,
        raised: int,
    ) -> None:
        self.library, self.other_symbols, self.raised = library, other_symbols, raised
        self.names = [name for name in signatures if name not in stubs.INLINE]
        self.stubs = stubs.Stubs([_failure(name, signatures[name], missing) for name in self.names], self.look_up)
        self.addresses = dict(zip(self.names, self.stubs.addresses(), strict=True))
        self.addresses |= {name: address for name, address in stubs.INLINE.items() if name in signatures}
        self._has_bound_all = False
        SIMULATION.on_switch.append(self.stubs.unbind)

    def look_up(self, index: int) -> None:
        """At a stub's first call. If that binds nothing, the stub gives its failure."""
        try:
            self._bind(index)
        except (RuntimeError, ValueError) as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=2)  # a status can't say why
            return
        if not self._has_bound_all and not SIMULATION.devices:
            # So that no later call needs the GIL, which a callback's thread or a destructor at exit may never get.
            self._has_bound_all = True
            for other in range(len(self.names)):
                with suppress(RuntimeError):
                    self._bind(other)

    def _bind(self, index: int) -> None:
        name = self.names[index]
        self.stubs.bind(index, self.library.address_of(name, self._described[name]), self.raised)

    @cached_property
    def _described(self) -> dict[str, Any]:
        """Under the "raising" convention a description goes by a function's name in Python, and not in C."""
        functions = self.library.types.api.FUNCTIONS
        others = {name: (symbol, since, None, (), ()) for name, (symbol, since) in self.other_symbols.items()}
        return others | {described[0]: described for described in functions.values()} | dict(functions)


def _failure(name: str, signature: str, status: int) -> int | bytes:
    """What a function gives when it can't be had. Callers print a description without looking for null."""
    if signature.startswith("char const *"):
        return f"{name} is not available".encode()
    return -status if signature.startswith(("Py_ssize_t", "long")) else status
