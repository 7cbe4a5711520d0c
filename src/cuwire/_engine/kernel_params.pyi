from collections.abc import Callable
from typing import Any

from cuwire._engine.values import AddressType, CType

class KernelParamsType(AddressType):
    def __init__(self, lookup: Callable[[Any, bool], CType]) -> None: ...
