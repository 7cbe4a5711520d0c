"""The host, as a place where memory can be."""

from __future__ import annotations

import operator
from typing import Any, ClassVar, SupportsIndex

from cuwire import core
from cuwire.bindings import driver
from cuwire.core._memory.locations import ON_DEVICE, ON_HOST, ON_NEAREST_NODE, ON_NUMA_NODE
from cuwire.core._upward import device_class, device_object


class Host:
    """The host as a whole, one of its NUMA nodes, or the calling thread's node. There is one object for each."""

    __slots__ = ("__weakref__", "_is_numa_current", "_numa_id")
    _all: ClassVar[dict[tuple[int | None, bool], Host]] = {}
    _numa_id: int | None
    _is_numa_current: bool

    def __new__(cls, numa_id: SupportsIndex | None = None, *, is_numa_current: bool = False) -> Host:
        if numa_id is not None:
            if is_numa_current:
                raise ValueError("numa_id and is_numa_current cannot be both specified")
            if isinstance(numa_id, bool) or not hasattr(numa_id, "__index__") or operator.index(numa_id) < 0:
                raise ValueError(f"numa_id must be a non-negative int, got {numa_id!r}")
            numa_id = operator.index(numa_id)
        self = super().__new__(cls)
        self._numa_id, self._is_numa_current = key = numa_id, bool(is_numa_current)
        return cls._all.setdefault(key, self)

    @classmethod
    def numa_current(cls) -> Host:
        """The node of the thread that makes a call, at the time of that call."""
        return cls(is_numa_current=True)

    @property
    def numa_id(self) -> int | None:
        return self._numa_id

    @property
    def is_numa_current(self) -> bool:
        return self._is_numa_current

    def __reduce__(self) -> tuple[Any, ...]:
        return (Host.numa_current, ()) if self._is_numa_current else (Host, (self._numa_id,))

    def __repr__(self) -> str:
        if self._is_numa_current:
            return "Host.numa_current()"
        return "Host()" if self._numa_id is None else f"Host(numa_id={self._numa_id})"


def location_of(place: object) -> driver.CUmemLocation:
    if isinstance(place, device_class()):
        return driver.CUmemLocation(type=ON_DEVICE, id=place.device_id)
    if place is None:
        raise ValueError("a location is required: a Device or a Host")
    if not isinstance(place, Host):
        raise TypeError(f"a location is a Device or a Host, got {type(place).__name__}")
    if place.numa_id is not None:
        return driver.CUmemLocation(type=ON_NUMA_NODE, id=place.numa_id)
    return driver.CUmemLocation(type=ON_NEAREST_NODE if place.is_numa_current else ON_HOST)


def place_at(kind: int, number: int) -> core.Device | Host | None:
    if kind == ON_DEVICE:
        return device_object(number)
    if kind in (ON_NUMA_NODE, ON_NEAREST_NODE):
        return Host(number)
    return Host() if kind == ON_HOST else None
