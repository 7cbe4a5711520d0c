from collections.abc import Callable

RUN: int
RUN_ONCE: int
COPY: int

class HostCall:
    def __init__(self, target: Callable[..., object], address: int = 0, data: int = 0, kept: object = None) -> None: ...
    @property
    def target(self) -> Callable[..., object]: ...
    @property
    def kept(self) -> object: ...

def address_of(memory: object) -> int: ...
