from collections.abc import Callable
from typing import Final

RUN: int
RUN_ONCE: int
COPY: int

class HostCall:
    def __init__(self, target: Callable[..., object], address: int = 0, data: int = 0, kept: object = None) -> None: ...
    target: Final[Callable[..., object]]
    kept: Final[object]

def address_of(memory: object) -> int: ...
