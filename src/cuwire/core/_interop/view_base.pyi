from typing import Any, Final, Self, SupportsInt

import numpy as np

from cuwire.core._interop.layout import StridedLayout
from cuwire.core.typing import IsStreamType

BY_PYTHON: int
AS_TENSOR: int
WITHOUT_STREAM: int
WITH_STREAM: int

def use_exchange_api(cls: type) -> None: ...
def exchange_api_for(cls: type[ViewBase]) -> object: ...

class ViewBase:
    _element: int
    _itemsize: int
    _known_dtype: np.dtype[Any] | None
    _keep: object
    _wider_bounds: range | None
    @classmethod
    def from_dlpack(cls, obj: object, stream_ptr: SupportsInt | IsStreamType | None = None) -> Self: ...
    @classmethod
    def from_any_interface(cls, obj: object, stream_ptr: SupportsInt | IsStreamType | None = None) -> Self: ...
    @classmethod
    def _from_capsule(cls, obj: object, capsule: object) -> Self: ...
    def _bind(
        self, obj: object, pointer: int, place: tuple[int, int], element: int, layout: StridedLayout, readonly: bool
    ) -> None: ...
    _layout: Final[StridedLayout]
    ptr: Final[int]
    shape: Final[tuple[int, ...]]
    strides: Final[tuple[int, ...] | None]
    dtype: Final[np.dtype[Any] | None]
    device_id: Final[int]
    is_device_accessible: Final[bool]
    readonly: Final[bool]
    exporting_obj: Final[Any]
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def _export(self, owner: object, device: tuple[int, int], versioned: bool) -> object: ...
