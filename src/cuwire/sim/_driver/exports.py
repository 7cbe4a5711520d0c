"""The driver's functions for other people's native code, which can't take an exception."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import partial

from cuwire.bindings._errors import CUDAError
from cuwire.sim._driver import calls
from cuwire.sim._driver.api.startup import find_function
from cuwire.sim._driver.state import STATUSES
from cuwire.sim._thunks import c_function

# NVIDIA's libraries ask for the driver's private tables, and cope with a refusal.
PRIVATE = "cuGetExportTable"
# The first versions of these take what the second take. Those of other functions are refused when called.
UNCHANGED = (
    *("cuCtxDestroy", "cuCtxPopCurrent", "cuCtxPushCurrent", "cuDeviceGetUuid", "cuEventDestroy", "cuStreamDestroy"),
    *("cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxSetFlags"),
    *("cuIpcOpenMemHandle", "cuLinkAddData", "cuLinkAddFile", "cuLinkCreate", "cuMemHostRegister"),
)


def _printing(function: Callable[..., int], *words: int) -> int:
    try:
        return function(*words)
    except CUDAError as error:
        print(f"cuwire: {type(error).__name__}: {error}", file=sys.stderr)
        return int(error.status or STATUSES["UNKNOWN"])


def exported(symbol: str, null_stream: int, addresses: Mapping[tuple[str, int], int]) -> int:
    """`addresses` has those that cuGetProcAddress is to give out, by symbol and default stream."""
    if symbol == PRIVATE:
        return c_function(lambda: STATUSES["NOT_SUPPORTED"], [])
    own = partial(find_function, lambda *key: addresses[key]) if symbol == "cuGetProcAddress_v2" else None
    function, parameters = calls.callable_for(symbol + "_v2" * (symbol in UNCHANGED), null_stream, own)
    return c_function(partial(_printing, function), parameters)
