"""Pickles that both sides open. Clients keep object code on disk, as numba-cuda does for `cache=True`, and a program
must go on working when import redirection is turned on or off, or cuwire is uninstalled.
"""

import copyreg
from operator import methodcaller
from typing import Any

from cuwire.core._device import ComputeCapability
from cuwire.core._object_code import FACTS, ObjectCode


def write_as_nvidia_does() -> None:
    ComputeCapability.__module__ = "cuda.core._utils.cuda_utils"
    copyreg.pickle(ObjectCode, _reduce)


def _reduce(code: ObjectCode) -> tuple[Any, ...]:
    if code._is_pickled_with_a_kernel:
        return code.__reduce__()
    symbols = {**code._symbols, FACTS: code._learned()}
    return methodcaller(f"from_{code._type}", code._code, name=code._name, symbol_mapping=symbols), (_Class(),)


class _Class:
    """Is unpickled as the ObjectCode of whichever `cuda.core` the reader has."""

    def __reduce__(self) -> tuple[Any, ...]:
        from pkgutil import resolve_name

        return resolve_name, ("cuda.core:ObjectCode",)
