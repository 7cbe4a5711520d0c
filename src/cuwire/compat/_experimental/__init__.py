"""cuda.core.experimental: today's `core`, with the graph classes at the top, where they were."""

from cuwire import core
from cuwire.compat._experimental import system as system
from cuwire.core import graph

_MOVED = ("Graph", "GraphBuilder", "GraphCompleteOptions", "GraphDebugPrintOptions")

__all__ = [*vars(core)["__all__"], *_MOVED, "system", "utils"]


def __getattr__(name: str) -> object:
    if name.startswith("_"):
        raise AttributeError(f"module 'cuda.core.experimental' has no attribute {name!r}")
    return getattr(graph if name in _MOVED else core, name)


def __dir__() -> list[str]:
    return sorted(__all__)
