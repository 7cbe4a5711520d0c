"""Python functions as C functions that return a status."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from cuwire._engine.raising import IN_PYTHON, Catcher


def c_function(function: Callable[..., int], parameters: Sequence[Any]) -> int:
    """The address of a C function whose exceptions are raised by the binding that calls it."""
    made = ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(Catcher(function))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))  # a destructor may call it while modules are being torn down
    address = ctypes.cast(made, ctypes.c_void_p).value or 0
    IN_PYTHON.add(address)
    return address
