from collections.abc import Iterable
from typing import Any, ClassVar

from cuwire._native.values import Block, CType

class Struct(Block):
    _ctype: ClassVar[StructType]

class StructType(CType):
    cls: type[Struct]
    def __init__(self, module: str, name: str, size: int, align: int, base: StructType | None = None) -> None: ...
    def add_field(self, name: str, offset: int, ctype: CType) -> None: ...
    def start_at_one(self, offsets: Iterable[int]) -> None: ...

class ArrayType(CType):
    def __init__(self, element: CType, length: int) -> None: ...

class BytesType(CType):
    def __init__(self, size: int, string: bool = False) -> None: ...

class ListType(CType):
    def __init__(
        self, name: str, element: CType, count: str | int, count_type: CType | None, count_delta: int, is_output: bool
    ) -> None: ...

def read_items(element: CType, address: int, length: int) -> list[Any]: ...
