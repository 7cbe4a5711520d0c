"""numba-cuda asks here whether it has nvJitLink."""

from cuwire.bindings._catalogue import NVJITLINK
from cuwire.compat._internal import function_address


def _inspect_function_pointer(name: str) -> int:
    return function_address(NVJITLINK, name)
