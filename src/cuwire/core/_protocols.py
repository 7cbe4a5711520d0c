"""The part of core.typing that annotations use. Importing that module would make all of its enums."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, SupportsIndex, TypeAlias, Union

if TYPE_CHECKING:
    from cuwire.core._partitions import SMResource, WorkqueueResource

DevicePointerType: TypeAlias = SupportsIndex | None
DeviceResourcesType: TypeAlias = Sequence[Union["SMResource", "WorkqueueResource"]]


class IsStreamType(Protocol):
    """Any library's stream."""

    def __cuda_stream__(self) -> tuple[int, int]:
        """The protocol's version, 0, and the stream's handle."""
