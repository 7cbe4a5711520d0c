"""A device's multiprocessors and work queues, and the parts of them that green contexts are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cuwire._engine.values import truncated
from cuwire._ownership.closing import NoConstructor
from cuwire._ownership.contexts import ContextRef, relaxed_capture_mode
from cuwire._ownership.devices import has_driver, require_driver
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._options import as_options
from cuwire.core._upward import device_object
from cuwire.core.typing import WorkqueueSharingScopeType

if TYPE_CHECKING:
    from cuwire.core._device import Device

SM, WORKQUEUE_CONFIG = 1, 1000  # CUdevResourceType
SCOPES = (WorkqueueSharingScopeType.DEVICE_CTX, WorkqueueSharingScopeType.GREEN_CTX_BALANCED)  # in the driver's order
STRUCTURED = 13010  # the driver that brought work queues, and groups that differ
BACKFILL = 1


@dataclass
class SMResourceOptions:
    """A sequence of counts asks for several groups; the other fields then take one value for all, or one for each."""

    count: int | Sequence[int | None] | None = None  # None leaves it to the driver
    coscheduled_sm_count: int | Sequence[int | None] | None = None
    preferred_coscheduled_sm_count: int | Sequence[int | None] | None = None
    backfill: bool | Sequence[bool] = False


@dataclass
class WorkqueueResourceOptions:
    sharing_scope: WorkqueueSharingScopeType | str | None = None
    concurrency_limit: int | None = None

    def __post_init__(self) -> None:
        if self.sharing_scope is not None and self.sharing_scope not in SCOPES:
            raise ValueError(f"sharing_scope must be {' or '.join(SCOPES)}, got {self.sharing_scope!r}")
        if self.concurrency_limit is not None and truncated("concurrency_limit", self.concurrency_limit) < 1:
            raise ValueError(f"concurrency_limit must be at least 1, got {self.concurrency_limit}")


def _for_each_group(options: SMResourceOptions, name: str) -> list[int]:
    value, counts = getattr(options, name), options.count
    groups = len(counts) if isinstance(counts, Sequence) else 1
    if isinstance(value, str) or not isinstance(value, Sequence):
        value = [value] * groups
    elif not isinstance(counts, Sequence) or len(value) != groups:
        raise ValueError(f"{name} has {len(value)} values, so count must be a sequence of as many")
    if not value:
        raise ValueError("count must ask for at least one group")
    numbers = [truncated(name, item or 0) for item in value]
    if min(numbers) < 0:
        raise ValueError(f"{name} must be at least 0, got {min(numbers)}")
    return numbers


class SMResource(NoConstructor):
    """Some of a device's multiprocessors."""

    __slots__ = ("__weakref__", "_device", "_granularity", "_is_dry", "_raw")
    _raw: driver.CUdevResource
    _device: int
    _granularity: tuple[int, int]  # the smallest partition and the alignment
    _is_dry: bool
    _made_by = "Device.resources.sm or SMResource.split()"

    @classmethod
    def _wrap(cls, raw: driver.CUdevResource, device: int, granularity: tuple[int, int], is_dry: bool) -> SMResource:
        """`granularity` is for where the driver gives none: in a part, and before CUDA 13."""
        self = cls.__new__(cls)
        self._raw, self._device, self._is_dry = raw, device, is_dry
        self._granularity = raw.sm.minSmPartitionSize or granularity[0], raw.sm.smCoscheduledAlignment or granularity[1]
        return self

    @property
    def handle(self) -> int:
        """The address of the CUdevResource."""
        return self._raw.getPtr()

    @property
    def sm_count(self) -> int:
        return self._raw.sm.smCount

    @property
    def flags(self) -> int:
        return self._raw.sm.flags

    @property
    def min_partition_size(self) -> int:
        """The fewest multiprocessors that split() gives a group."""
        return self._granularity[0]

    @property
    def coscheduled_alignment(self) -> int:
        return self._granularity[1]

    def split(
        self, options: SMResourceOptions | Mapping[str, Any], *, dry_run: bool = False
    ) -> tuple[list[SMResource], SMResource]:
        """The groups and what is left. Those of a dry run only show the sizes."""
        chosen = as_options(SMResourceOptions, options)
        names = ("count", "coscheduled_sm_count", "preferred_coscheduled_sm_count", "backfill")
        counts, together, preferred, backfills = (_for_each_group(chosen, name) for name in names)
        if any(together + preferred):
            require_driver(STRUCTURED, "choosing how many multiprocessors are scheduled together")
        if len(set(counts)) > 1:
            require_driver(STRUCTURED, "a split into groups of different sizes")
        if not has_driver(STRUCTURED):
            parts, made, rest = cu.cuDevSmResourceSplitByCount(len(counts), self._raw, 0, counts[0])
            del parts[made:]
        else:
            groups = [
                driver.CU_DEV_SM_RESOURCE_GROUP_PARAMS(
                    smCount=count,
                    coscheduledSmCount=pair,
                    preferredCoscheduledSmCount=wish,
                    flags=BACKFILL if fill else 0,
                )
                for count, pair, wish, fill in zip(counts, together, preferred, backfills, strict=True)
            ]
            parts, rest = cu.cuDevSmResourceSplit(len(groups), self._raw, 0, groups)
        *wrapped, remainder = (self._wrap(raw, self._device, self._granularity, dry_run) for raw in (*parts, rest))
        return wrapped, remainder

    def __repr__(self) -> str:
        return f"<SMResource sm_count={self.sm_count} device={self._device}>"


class WorkqueueResource(NoConstructor):
    """How a green context is to use the device's work queues."""

    __slots__ = ("__weakref__", "_device", "_raw")
    _raw: driver.CUdevResource
    _device: int
    _made_by = "Device.resources.workqueue"

    @property
    def handle(self) -> int:
        """The address of the CUdevResource."""
        return self._raw.getPtr()

    @property
    def sharing_scope(self) -> WorkqueueSharingScopeType:
        return SCOPES[self._raw.wqConfig.sharingScope]

    @property
    def concurrency_limit(self) -> int:
        return self._raw.wqConfig.wqConcurrencyLimit

    @property
    def device(self) -> Device:
        return device_object(self._device)

    def configure(self, options: WorkqueueResourceOptions | Mapping[str, Any]) -> None:
        """Changes this object, for the contexts that are then made from it. None leaves a setting as it is."""
        chosen = as_options(WorkqueueResourceOptions, options)
        if chosen.concurrency_limit is not None:
            self._raw.wqConfig.wqConcurrencyLimit = chosen.concurrency_limit
        if chosen.sharing_scope is not None:
            self._raw.wqConfig.sharingScope = SCOPES.index(WorkqueueSharingScopeType(chosen.sharing_scope))


class DeviceResources(NoConstructor):
    """What a device, a context or a stream may use."""

    __slots__ = ("__weakref__", "_context", "_device")
    _device: int
    _context: ContextRef | None  # None for the whole device
    _made_by = "the `resources` of a Device, a Context or a Stream"

    @classmethod
    def _of(cls, device: int, context: ContextRef | None = None) -> DeviceResources:
        self = cls.__new__(cls)
        self._device, self._context = device, context
        return self

    def _query(self, kind: int) -> driver.CUdevResource:
        with relaxed_capture_mode():
            if self._context:
                return cu.cuCtxGetDevResource(self._context.handle, kind)
            return cu.cuDeviceGetDevResource(self._device, kind)

    @property
    def sm(self) -> SMResource:
        major = device_object(self._device).compute_capability.major
        granularity = (8, 8) if major >= 9 else (4, 2) if major == 8 else (2, 2)
        return SMResource._wrap(self._query(SM), self._device, granularity, False)

    @property
    def workqueue(self) -> WorkqueueResource:
        require_driver(STRUCTURED, "a work queue resource")
        resource = WorkqueueResource.__new__(WorkqueueResource)
        resource._raw, resource._device = self._query(WORKQUEUE_CONFIG), self._device
        return resource


def describe(resources: object, device: int) -> driver.CUdevResourceDesc:
    """The driver's description of the resources of a new green context."""
    if not isinstance(resources, SMResource | Iterable | None):
        raise TypeError(f"resources must be a sequence, got {type(resources).__name__}")
    given = [resources] if isinstance(resources, SMResource) else list(resources or ())
    if not given:
        raise ValueError("a green context needs resources, such as a group from Device.resources.sm.split()")
    for resource in given:
        if not isinstance(resource, SMResource | WorkqueueResource):
            raise TypeError(f"a resource is an SMResource or a WorkqueueResource, got {type(resource).__name__}")
        if resource._device != device:
            raise ValueError(f"the resource is of device {resource._device}, and the context would be on {device}")
        if isinstance(resource, SMResource) and resource._is_dry:
            raise ValueError("a dry run's groups can't make a context: split again without dry_run")
        if isinstance(resource, SMResource) and not resource.sm_count:
            raise ValueError("the resource has no multiprocessors: the split left none over")
    return cu.cuDevResourceGenerateDesc([resource._raw for resource in given], len(given))
