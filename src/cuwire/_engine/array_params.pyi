from collections.abc import Callable, Mapping
from typing import Any

from cuwire._engine.params import Param, Tagged
from cuwire._engine.values import CType

_Count = tuple[int, int]

class BufferIn(Param):
    def __init__(
        self,
        ctype: CType,
        written: bool,
        size_call: Callable[..., int] | None = None,
        size: _Count = ...,
        offset: _Count = ...,
        rows: _Count = ...,
        pitch: _Count = ...,
    ) -> None: ...

class ArrayIn(Param):
    def __init__(
        self, element: CType, count: int, per: int, offset: int, optional: bool, update: bool, takes_address: bool
    ) -> None: ...

class ArrayOut(Param):
    def __init__(
        self, element: CType, count: _Count, count_call: Callable[[], int] | None, trim: bool, text: type | None
    ) -> None: ...

class BorrowedOut(Param):
    def __init__(self, element: CType, count: int) -> None: ...

class ValuesOut(Tagged):
    def __init__(self, types: Mapping[int, CType], tag: int, count: int, size: int) -> None: ...

def first_items(items: object, count: int) -> tuple[Any, ...]: ...
