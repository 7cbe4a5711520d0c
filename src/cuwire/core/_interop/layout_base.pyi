from collections.abc import Iterable
from typing import Final, SupportsIndex

def integers(name: str, given: Iterable[SupportsIndex]) -> tuple[int, ...]: ...

class LayoutBase:
    slice_offset: int
    def __init__(
        self,
        shape: Iterable[SupportsIndex],
        strides: Iterable[SupportsIndex] | None,
        itemsize: SupportsIndex,
        divide_strides: bool = False,
    ) -> None: ...
    shape: Final[tuple[int, ...]]
    strides: Final[tuple[int, ...] | None]
    steps: Final[tuple[int, ...]]
    itemsize: Final[int]
    ndim: Final[int]
    volume: Final[int]
    strides_in_bytes: Final[tuple[int, ...] | None]
    is_contiguous_c: Final[bool]
    is_contiguous_f: Final[bool]
    is_contiguous_any: Final[bool]
