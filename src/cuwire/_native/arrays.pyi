from collections.abc import Callable, Mapping
from typing import Any, Literal

class Use:
    owner: Any
    pointer: int
    stream: int
    device: int
    element: int
    contiguous: bool
    readonly: bool
    position: int
    source: Literal["buffer", "own", "library", "foreign"]
    def __init__(
        self, owner: object, pointer: int, element: int, contiguous: bool, readonly: bool, stream: int
    ) -> None: ...
    @staticmethod
    def of_handle(owner: object, handle: int, device: int) -> Use: ...
    def set_library_stream(self, stream: int) -> None: ...

def read_capsule(capsule: object) -> Use: ...

class Reader: ...

class ExchangeReader(Reader):
    def __init__(self, capsule: object, is_torch: bool) -> None: ...

class CuPyReader(Reader):
    def __init__(self, current_stream: Callable[[int], Any], elements: Mapping[Any, int]) -> None: ...
