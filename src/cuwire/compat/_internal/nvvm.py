"""numba-cuda asks here whether it has NVVM."""

from cuwire.bindings._catalogue import NVVM
from cuwire.compat._internal import function_address


def _inspect_function_pointer(name: str) -> int:
    return function_address(NVVM, name)
