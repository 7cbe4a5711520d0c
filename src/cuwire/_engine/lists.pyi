from typing import Any

from cuwire._engine.values import Block, CType

class ArrayType(CType):
    def __init__(self, element: CType, length: int) -> None: ...

class BytesType(CType):
    def __init__(self, size: int, string: bool = False, decodes: bool = False) -> None: ...

class ListType(CType):
    def __init__(
        self, name: str, element: CType, count: str | int, count_type: CType | None, count_delta: int, is_output: bool
    ) -> None: ...

def pack(element: CType, values: list[Any]) -> Block: ...
def read_items(element: CType, address: int, length: int) -> list[Any]: ...
