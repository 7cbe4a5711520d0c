from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, SupportsIndex, TypeAlias, TypeVar

from cuwire._engine.values import truncated
from cuwire.bindings import driver
from cuwire.core._launch.launch import LaunchConfigBase, dimensions

Dimensions: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Value = TypeVar("Value")

POLICIES = ("DEFAULT", "SPREAD", "LOAD_BALANCING")  # in the order of CUclusterSchedulingPolicy
FIELDS = (
    "grid",
    "cluster",
    "block",
    "shmem_size",
    "is_cooperative",
    "programmatic_stream_serialization",
    "cluster_scheduling_policy_preference",
    "priority",
)


class _Extra(Generic[Value]):
    """A setting that needs a launch attribute. Only those that are set are stored, so a plain config costs nothing."""

    def __init__(self, unset: Value, check: Callable[[Any], Value]) -> None:
        self.unset, self.check = unset, check

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, config: LaunchConfig | None, owner: type) -> Value:
        return config._extras.get(self.name, self.unset) if config and config._extras else self.unset

    def __set__(self, config: LaunchConfig, value: Any) -> None:
        extras = {**(config._extras or {}), self.name: self.unset if value is None else self.check(value)}
        config._extras = {name: item for name, item in extras.items() if item} or None


def _policy(name: str) -> str:
    if name not in POLICIES:
        raise ValueError(f"cluster_scheduling_policy_preference must be one of {', '.join(POLICIES)}, got {name!r}")
    return name


class LaunchConfig(LaunchConfigBase):
    """The shape of a launch. With a `cluster`, `grid` counts clusters and not blocks."""

    __slots__ = ("__weakref__",)
    cluster = _Extra[tuple[int, int, int] | None](None, lambda value: dimensions(value, "LaunchConfig.cluster"))
    is_cooperative = _Extra(False, bool)
    programmatic_stream_serialization = _Extra(False, bool)
    cluster_scheduling_policy_preference = _Extra[str | None](None, _policy)
    priority = _Extra(0, lambda value: truncated("priority", value))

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
        self._set_shape(grid, block, shmem_size)
        if cluster is not None:
            self.cluster = cluster
        if is_cooperative:
            self.is_cooperative = True
        if programmatic_stream_serialization:
            self.programmatic_stream_serialization = True
        if cluster_scheduling_policy_preference is not None:
            self.cluster_scheduling_policy_preference = cluster_scheduling_policy_preference
        if priority is not None:
            self.priority = priority

    def _blocks(self) -> tuple[int, int, int]:
        """The grid as the driver counts it."""
        x, y, z = (count * size for count, size in zip(self.grid, self.cluster or (1, 1, 1), strict=True))
        return x, y, z

    def _for_driver(self, stream: int) -> driver.CUlaunchConfig:
        made = driver.CUlaunchConfig(hStream=stream, attrs=self._attributes())
        self._write_shape(made)
        return made

    def _write_shape(self, target: Any) -> None:
        """Into a launch's struct or a kernel node's, which name these alike."""
        target.gridDimX, target.gridDimY, target.gridDimZ = self._blocks()
        target.blockDimX, target.blockDimY, target.blockDimZ = self.block
        target.sharedMemBytes = self.shmem_size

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


LaunchConfig._construct_natively()
