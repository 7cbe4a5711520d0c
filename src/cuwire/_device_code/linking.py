"""What is left to do after NVRTC, for a kernel that launches kernels and for an instance that uses variables."""

from __future__ import annotations

from cuwire._device_code import variables
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.nvjitlink import nvJitLinkError
from cuwire.core._compiling import device_runtime
from cuwire.core._compiling.backend import Compiled
from cuwire.core._compiling.ptx import linker_options
from cuwire.core._linker import Linker
from cuwire.core._object_code import ObjectCode
from cuwire.core._program_options import ProgramOptions


def finished(compiled: Compiled, options: ProgramOptions, instances: list[str]) -> Compiled:
    """PTX stays PTX. If that needs the device runtime, it is linked when it is loaded."""
    code = compiled.code
    ptx = code._image() if code.code_type == "ptx" else compiled.ptx
    launches = device_runtime.is_all_that_is_missing(ptx)
    rewritten = variables.redirected(ptx, code._symbol(instances[0])) if instances else None
    if code.code_type == "ptx":
        code._code, code._contents = rewritten or ptx, None
        return compiled
    if not (launches or rewritten):
        return compiled
    units = [ObjectCode.from_ptx(rewritten, name=code.name) if rewritten else code]
    try:
        with Linker(
            *units,
            *([ObjectCode.from_library(device_runtime.library_path())] if launches else []),
            options=linker_options(options),
        ) as linker:
            image = linker.link("cubin")._image()
    except (nvJitLinkError, CUDAError, ValueError) as error:
        if launches:
            raise
        raise variables.Unshareable(f"that takes nvJitLink, as new as NVRTC, and it failed with: {error}") from None
    code._code, code._contents = image, None
    return compiled._replace(ptx=rewritten or ptx)
