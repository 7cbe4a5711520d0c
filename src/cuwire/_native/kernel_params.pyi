from collections.abc import Callable
from typing import Any

from cuwire._native.values import AddressType, CType

class KernelParamsType(AddressType):
    def __init__(self, lookup: Callable[[Any], CType]) -> None: ...
