"""Where a kernel's parameters lie. The driver says, and the kernel's code says how many there are to ask about."""

from cuwire._images.contents import Contents, Places
from cuwire._ownership.contexts import ambient_context, relaxed_capture_mode
from cuwire._ownership.devices import has_driver
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError, FunctionNotFoundError
from cuwire.bindings.checked import driver as cu


def places_of(kernel: int, symbol: str, contents: Contents | None) -> Places:
    try:
        with relaxed_capture_mode(ambient_context()):
            return _from_driver(kernel, contents.parameter_count(symbol) if contents else None)
    except FunctionNotFoundError as error:
        if contents and (places := contents.places(symbol)) is not None:
            return places
        error.args = (f"its code doesn't show where its parameters lie, as a cubin would. {error}",)
        raise


def _from_driver(kernel: int, count: int | None) -> Places:
    if count is None and has_driver(13020):
        count = cu.cuKernelGetParamCount(kernel)
    if count is not None:
        return [cu.cuKernelGetParamInfo(kernel, position) for position in range(count)]
    places: Places = []
    while True:
        try:
            places.append(cu.cuKernelGetParamInfo(kernel, len(places)))
        except CUDAError as error:
            if error.status != driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                raise
            return places
