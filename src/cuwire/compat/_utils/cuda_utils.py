from typing import Any

from cuwire.bindings import driver as driver
from cuwire.bindings import nvrtc as nvrtc
from cuwire.bindings import runtime as runtime
from cuwire.bindings._catalogue import DRIVER, NVRTC, RUNTIME
from cuwire.bindings._errors import CUDAError as CUDAError
from cuwire.bindings._errors import CUDAOutOfMemoryError as CUDAOutOfMemoryError
from cuwire.bindings._errors import NVRTCError as NVRTCError
from cuwire.core._device import ComputeCapability as ComputeCapability


def handle_return(result: tuple[Any, ...], handle: object = None) -> Any:
    """The outputs of a call to the bindings, or its error. `handle` is the program whose log an NVRTC error shows."""
    status, *outputs = result
    if isinstance(status, driver.CUresult):
        if status:
            raise DRIVER.make_error("The call", status, ())
    elif isinstance(status, runtime.cudaError_t):
        if status:
            raise RUNTIME.make_error("The call", status, ())
    elif isinstance(status, nvrtc.nvrtcResult):
        if status:
            raise NVRTC.make_error("The call" if handle is None else "nvrtcCompileProgram", status, (handle,))
    else:
        raise RuntimeError(f"expected a result that starts with a status of the bindings, got {status!r}")
    return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None
