from collections.abc import Callable
from typing import Any

IN_PYTHON: set[int]

class Catcher:
    def __init__(self, function: Callable[..., int]) -> None: ...
    def __call__(self, *args: Any) -> int: ...
