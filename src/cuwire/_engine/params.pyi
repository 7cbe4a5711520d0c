from collections.abc import Callable, Mapping

from cuwire._engine.structs import StructType
from cuwire._engine.values import CType, IntegerType

FIRST_FLOAT_WORD: int

class Param:
    def place(self, name: str, index: int, word: int, word_count: int = 1) -> None: ...
    def set_default(self, default: object) -> None: ...

class IntegerIn(Param):
    def __init__(self, ctype: IntegerType) -> None: ...

class In(Param):
    def __init__(self, ctype: CType) -> None: ...

class Constant(Param):
    def __init__(self, value: int, by_address: bool = False) -> None: ...

class StructIn(Param):
    def __init__(
        self, ctype: StructType, by_address: bool, fields: Callable[[object], Mapping[str, object]] | None = None
    ) -> None: ...

class Ref(Param):
    def __init__(self, ctype: CType, optional: bool, is_result: bool = False) -> None: ...

class ScalarOut(Param):
    def __init__(self, ctype: CType) -> None: ...

class StructOut(Param):
    def __init__(
        self, ctype: StructType, version: int = 0, pick: str | None = None, is_result: bool = True, reuses: bool = False
    ) -> None: ...

class FieldIn(Param):
    def __init__(self, target: int, field: str) -> None: ...

class Tagged(Param):
    def __init__(self, types: Mapping[int, CType], tag: int) -> None: ...

class TaggedIn(Tagged): ...
class TaggedOut(Tagged): ...

class Custom(Param):
    def __init__(self, marshaller: object) -> None: ...
