"""Small helpers around the bindings, as in cuda.bindings.utils."""

import re
import warnings
from collections.abc import Sequence

from cuwire._engine.values import Handle
from cuwire.bindings._symbols import is_switched_on

__all__ = [
    "check_nvvm_compiler_options",
    "envvar_bool",
    "get_cuda_native_handle",
    "get_minimal_required_cuda_ver_from_ptx_ver",
    "get_ptx_ver",
    "warn_if_cuda_major_version_mismatch",
]

# For each major version of PTX, the CUDA version that brought in each of its minor versions.
_FIRST_CUDA = {
    1: (1000, 1010, 2000, 2010, 2020),
    2: (3000, 3010, 3020, 4000),
    3: (4010, 5000, 5050),
    4: (6000, 6050, 7000, 7050),
    5: (8000,),
    6: (9000, 9010, 9020, 10000, 10010, 10020),
    7: (11000, 11010, 11020, 11030, 11040, 11050, 11060, 11070, 11080),
    8: (12000, 12010, 12020, 12030, 12040, 12050, 12070, 12080, 12090),
    9: (13000, 13010, 13020, 13030, 13040, 13050),
}
_CUDA_FOR_PTX = {f"{major}.{minor}": cuda for major, row in _FIRST_CUDA.items() for minor, cuda in enumerate(row)}

_EMPTY_MODULE = """
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64\
-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
!nvvmir.version = !{!0}
!0 = !{i32 %d, i32 %d, i32 %d, i32 %d}
"""
_SILENCER = "CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING"
_has_compared_versions = False


def get_cuda_native_handle(obj: object) -> int:
    """The value of a handle, such as a `CUstream` or a `cudaEvent_t`."""
    if not isinstance(obj, Handle):
        raise TypeError(f"expected a handle of the bindings, such as a CUstream, got {type(obj).__name__}")
    return int(obj)


def get_ptx_ver(ptx: str) -> str:
    """The version that PTX source states, such as "8.5"."""
    found = re.search(r"\.version\s+(\d+\.\d+)", ptx, re.ASCII)
    if found is None:
        raise ValueError("the text has no .version directive, so it is not PTX")
    return found[1]


def get_minimal_required_cuda_ver_from_ptx_ver(ptx_version: str) -> int:
    """The oldest CUDA version, in the form of `cuDriverGetVersion`, whose driver reads this version of PTX."""
    if ptx_version not in _CUDA_FOR_PTX:
        raise ValueError(f"unknown PTX version {ptx_version!r}; the newest known one is {[*_CUDA_FOR_PTX][-1]!r}")
    return _CUDA_FOR_PTX[ptx_version]


def envvar_bool(name: str, default: bool = False) -> bool:
    """Reads a switch from the environment. Zero, "false", "no" and "off" are false; unset or blank is `default`."""
    return is_switched_on(name, default)


def check_nvvm_compiler_options(options: Sequence[str]) -> bool:
    """Whether the NVVM in use takes these options together. It finds out by compiling an empty module."""
    from cuwire.bindings import nvvm

    source = (_EMPTY_MODULE % nvvm.ir_version()).encode()
    program = nvvm.create_program()
    try:
        nvvm.add_module_to_program(program, source, len(source), "empty.ll")
        nvvm.compile_program(program, len(options), list(options))
    except nvvm.nvvmError as error:
        if error.status != nvvm.Result.ERROR_INVALID_OPTION:
            raise
        return False
    finally:
        nvvm.destroy_program(program)
    return True


def warn_if_cuda_major_version_mismatch() -> None:
    """Warns if the toolkit in use is of a later major version than the driver. Only the first call looks."""
    global _has_compared_versions
    if _has_compared_versions or envvar_bool(_SILENCER):
        return
    _has_compared_versions = True
    from cuwire.bindings import driver
    from cuwire.pathfinder._libraries import major_in_use

    status, version = driver.cuDriverGetVersion()
    if status:
        raise RuntimeError(f"cuDriverGetVersion failed with {status.name}")
    toolkit, supported = major_in_use(), version // 1000
    if supported < toolkit:
        warnings.warn(
            f"This process uses CUDA {toolkit}'s libraries, but the NVIDIA driver is for CUDA {supported} and can't "
            f"run their code. Update the driver, or use CUDA {supported}'s libraries. {_SILENCER}=1 hides this.",
            stacklevel=2,
        )
