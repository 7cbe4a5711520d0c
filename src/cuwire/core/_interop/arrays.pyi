from collections.abc import Callable, Mapping
from typing import Any

class Use:
    owner: Any
    pointer: int
    device: int
    stream: int
    element: int
    contiguous: bool
    readonly: bool
    position: int
    is_ours: bool
    by_value: bytes | None
    def __init__(
        self, owner: object, pointer: int, element: int, contiguous: bool, readonly: bool, stream: int
    ) -> None: ...
    @staticmethod
    def of_handle(owner: object, handle: int, device: int) -> Use: ...
    @staticmethod
    def of_value(owner: object, value: bytes) -> Use: ...
    def follow_pytorch(self) -> None: ...

def is_versioned(capsule: object) -> bool: ...
def read_capsule(capsule: object, readonly: bool = False) -> Use: ...

class Reader:
    def stream_of(self, value: object) -> int: ...

class ExchangeReader(Reader):
    def __init__(self, capsule: object, is_torch: bool) -> None: ...

class CuPyReader(Reader):
    def __init__(self, current_stream: Callable[[int], Any], elements: Mapping[Any, int]) -> None: ...

def geometry_in(capsule: object) -> tuple[tuple[int, ...], tuple[int, ...] | None, int]: ...
