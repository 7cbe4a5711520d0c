"""The header sets, static libraries, bitcode libraries and tools that there are to find."""

from cuwire.pathfinder._catalogue import (
    LIB,
    LIBRARIES,
    MAJORS,
    NVCC,
    NVVM,
    TARGETS,
    TRIPLET,
    Entry,
    Package,
    component,
    for_any_major,
)


class File(Entry):
    def __init__(
        self,
        package: Package,
        name: str,
        folders: tuple[str, ...],
        wheel_folders: tuple[str, ...],
        goes_with: str = "nvrtc",
    ) -> None:
        super().__init__(package, folders, wheel_folders)
        self.name = name  # of a set of headers, one that shows that the set is there
        self.goes_with = goes_with  # the library whose toolkit is searched first


_INCLUDE = (*(f"targets/{target}/include" for target in TARGETS), "include")


def _headers(package: Package | str, name: str, *more_folders: str) -> File:
    """A string stands for the package of that library."""
    package = LIBRARIES[package].package if isinstance(package, str) else package
    return File(package, name, (*_INCLUDE, *more_folders), ("include",))


def _from_13(name: str) -> Package:
    """No wheel for CUDA 12 has it in a form that runs."""
    return Package({13: name}, NVCC.homes)


_CUTLASS = for_any_major("nvidia-cutlass", "cutlass_library/source")

HEADERS = {
    "cccl": File(
        component("cuda-cccl"),
        "cuda/std/version",
        (*(f"{folder}/cccl" for folder in _INCLUDE), *_INCLUDE),
        ("include/cccl", "include"),
    ),
    "cublas": _headers("cublas", "cublas.h"),
    "cudart": _headers("cudart", "cuda_runtime.h"),
    "cufft": _headers("cufft", "cufft.h"),
    "curand": _headers("curand", "curand.h"),
    "cusolver": _headers("cusolver", "cusolverDn.h"),
    "cusparse": _headers("cusparse", "cusparse.h"),
    "npp": _headers("nppc", "npp.h"),
    "profiler": _headers(component("cuda-profiler-api"), "cuda_profiler_api.h"),
    "nvcc": _headers(NVCC, "fatbinary_section.h"),
    "nvfatbin": _headers("nvfatbin", "nvFatbin.h"),
    "nvjitlink": _headers("nvJitLink", "nvJitLink.h"),
    "nvjpeg": _headers("nvjpeg", "nvjpeg.h"),
    "nvrtc": _headers("nvrtc", "nvrtc.h"),
    "nvvm": File(NVVM, "nvvm.h", ("nvvm/include", *_INCLUDE), ("include", "nvvm/include"), "nvvm"),
    "cufile": _headers("cufile", "cufile.h"),
    "cudla": _headers("cudla", "cudla.h"),
    # Apart from the toolkit.
    "cudensitymat": _headers("cudensitymat", "cudensitymat.h"),
    "cudnn": _headers("cudnn", "cudnn.h", f"include/{TRIPLET}"),
    "cupauliprop": _headers("cupauliprop", "cupauliprop.h"),
    "cusolverMp": _headers("cusolverMp", "cusolverMp.h"),
    "cusparseLt": _headers("cusparseLt", "cusparseLt.h"),
    "custabilizer": _headers("custabilizer", "custabilizer.h"),
    "custatevec": _headers("custatevec", "custatevec.h"),
    "cute": _headers(_CUTLASS, "cute/tensor.hpp"),
    "cutensor": _headers("cutensor", "cutensor.h"),
    "cutensornet": _headers("cutensornet", "cutensornet.h"),
    "cutlass": _headers(_CUTLASS, "cutlass/cutlass.h"),
    "mathdx": _headers("mathdx", "libmathdx.h"),
    "nccl": _headers("nccl", "nccl.h", "build/include"),
    "nvshmem": _headers("nvshmem_host", "nvshmem.h", "include/nvshmem_{major}"),
}
# The runtime's headers include these, which the wheels keep in another package.
CRT_HEADERS = _headers(Package({**NVCC.names, 13: "nvidia-cuda-crt"}, NVCC.homes), "crt/host_defines.h")

STATIC_LIBRARIES = {
    "cudadevrt": File(LIBRARIES["cudart"].package, "libcudadevrt.a", LIB, ("lib",)),
    "cudart_static": File(LIBRARIES["cudart"].package, "libcudart_static.a", LIB, ("lib",)),
    "cufft_static": File(Package({}, {}), "libcufft_static.a", LIB, ()),
}

BITCODE_LIBRARIES = {
    "device": File(
        NVVM,
        "libdevice.10.bc",
        ("nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice"),  # the second is Debian's
        ("nvvm/libdevice",),
        "nvvm",
    ),
    "nccl_device": File(LIBRARIES["nccl"].package, "libnccl_device.bc", LIB, ("lib",)),
    "nvshmem_device": File(LIBRARIES["nvshmem_host"].package, "libnvshmem_device.bc", LIB, ("lib",)),
}

# PyPI has none of these, but a wheel from elsewhere would put them there.
_NOT_ON_PYPI = Package({}, NVCC.homes)
_NSIGHT_SYSTEMS = Package({}, dict.fromkeys(MAJORS, ("nvidia/nsight_systems",)), in_toolkit=False)
_NSIGHT_COMPUTE = Package({}, dict.fromkeys(MAJORS, ("nvidia/nsight_compute",)), in_toolkit=False)
_TOOL_PACKAGES = {
    "nvcc": _from_13("nvidia-cuda-nvcc"),
    "ptxas": NVCC,
    "nvdisasm": _from_13("nvidia-cuda-nvdisasm"),
    "cuobjdump": _from_13("nvidia-cuda-cuobjdump"),
    "nvprune": _NOT_ON_PYPI,
    "fatbinary": _from_13("nvidia-cuda-nvcc"),
    "bin2c": _from_13("nvidia-cuda-nvcc"),
    "nvlink": _from_13("nvidia-cuda-nvcc"),
    "cuda-gdb": _NOT_ON_PYPI,
    "cuda-gdbserver": _NOT_ON_PYPI,
    "compute-sanitizer": _from_13("nvidia-cuda-sanitizer-api"),
    "nvprof": _NOT_ON_PYPI,
    "nsys": _NSIGHT_SYSTEMS,
    "nsight-sys": _NSIGHT_SYSTEMS,
    "ncu": _NSIGHT_COMPUTE,
    "nsight-compute": _NSIGHT_COMPUTE,
}
TOOLS = {name: File(package, name, ("bin",), ("bin",)) for name, package in _TOOL_PACKAGES.items()}
