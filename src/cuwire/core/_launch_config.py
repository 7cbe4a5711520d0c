from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

from cuwire._native.config import LaunchConfigBase, dimensions
from cuwire.bindings import driver

Dimensions: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

POLICIES = ("DEFAULT", "SPREAD", "LOAD_BALANCING")  # in the order of CUclusterSchedulingPolicy
EXTRAS = {
    "cluster": None,
    "is_cooperative": False,
    "programmatic_stream_serialization": False,
    "cluster_scheduling_policy_preference": None,
    "priority": 0,
}
FIELDS = ("grid", "cluster", "block", "shmem_size", *list(EXTRAS)[1:])


class LaunchConfig(LaunchConfigBase):
    """The shape of a launch. With a `cluster`, `grid` counts clusters and not blocks."""

    __slots__ = ("__weakref__", *EXTRAS)
    cluster: tuple[int, int, int] | None
    is_cooperative: bool
    programmatic_stream_serialization: bool
    cluster_scheduling_policy_preference: str | None
    priority: int

    def __init__(
        self,
        grid: Dimensions | None = None,
        cluster: Dimensions | None = None,
        block: Dimensions | None = None,
        shmem_size: SupportsIndex | None = None,
        is_cooperative: bool = False,
        programmatic_stream_serialization: bool = False,
        cluster_scheduling_policy_preference: str | None = None,
        priority: int | None = None,
    ) -> None:
        given = (grid, cluster, block, shmem_size, is_cooperative, programmatic_stream_serialization)
        for name, value in zip(FIELDS, (*given, cluster_scheduling_policy_preference, priority), strict=True):
            object.__setattr__(self, name, _checked(name, value))
        self._note_extras()

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, _checked(name, value))
        self._note_extras()

    def _note_extras(self) -> None:
        object.__setattr__(self, "_is_plain", all(getattr(self, name) == unset for name, unset in EXTRAS.items()))

    def _blocks(self) -> tuple[int, int, int]:
        """The grid as the driver counts it."""
        x, y, z = (count * size for count, size in zip(self.grid, self.cluster or (1, 1, 1), strict=True))
        return x, y, z

    def _attributes(self) -> list[driver.CUlaunchAttribute]:
        attributes = []

        def add(name: str) -> driver.CUlaunchAttributeValue:
            attributes.append(driver.CUlaunchAttribute(id=driver.CUlaunchAttributeID["CU_LAUNCH_ATTRIBUTE_" + name]))
            return attributes[-1].value

        if self.cluster is not None:
            cluster = add("CLUSTER_DIMENSION").clusterDim
            cluster.x, cluster.y, cluster.z = self.cluster
        if self.is_cooperative:
            add("COOPERATIVE").cooperative = 1
        if self.programmatic_stream_serialization:
            add("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
        if self.cluster_scheduling_policy_preference is not None:
            policy = POLICIES.index(self.cluster_scheduling_policy_preference)
            add("CLUSTER_SCHEDULING_POLICY_PREFERENCE").clusterSchedulingPolicyPreference = policy
        if self.priority:
            add("PRIORITY").priority = self.priority
        return attributes

    def _values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in FIELDS)

    def __eq__(self, other: object) -> bool:
        return self._values() == other._values() if isinstance(other, LaunchConfig) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._values())

    def __reduce__(self) -> tuple[type[LaunchConfig], tuple[Any, ...]]:
        return type(self), self._values()

    def __repr__(self) -> str:
        return f"LaunchConfig({', '.join(f'{name}={getattr(self, name)!r}' for name in FIELDS)})"


def _checked(name: str, value: Any) -> Any:
    """The native base checks the grid, the block and the shared memory."""
    if name == "cluster" and value is not None:
        return dimensions(value, "LaunchConfig.cluster")
    if name == "priority":
        return 0 if value is None else operator.index(value)
    if name == "cluster_scheduling_policy_preference" and value is not None and value not in POLICIES:
        raise ValueError(f"{name} must be one of {', '.join(POLICIES)}, got {value!r}")
    return bool(value) if EXTRAS.get(name) is False else value
