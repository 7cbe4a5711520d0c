"""What there is to find. Data only."""

from typing import NamedTuple

MAJORS = (13, 12)  # in order of preference


class Library(NamedTuple):
    soname: str  # {major} stands for the toolkit's major version
    wheel_dirs: dict[int, str]  # below site-packages, by major version
    companions: tuple[str, ...] = ()  # patterns of files beside it that it opens by bare name
    signs: tuple[tuple[int, bytes], ...] = ()  # where the soname lacks the major version: text in the file that tells
    other_names: tuple[str, ...] = ()  # of its file
    toolkit_dirs: tuple[str, ...] = ()  # below a toolkit, besides the usual ones

    @property
    def has_major(self) -> bool:
        """Whether a copy belongs to one major version. If not, it serves any and says nothing of the toolkit."""
        return "{major}" in self.soname or bool(self.signs)


class DriverLibrary(NamedTuple):
    soname: str
    title: str
    without_it: str = ""  # what the user can still do


class HeaderSet(NamedTuple):
    anchor: str  # a file that shows the set is there
    wheel_dirs: dict[int, str]
    subdirs: tuple[str, ...] = ("",)  # below a toolkit's include folder


# Installed with the display driver, so only the system's loader knows where they are.
DRIVER_LIBRARIES = {
    "cuda": DriverLibrary(
        "libcuda.so.1",
        "The NVIDIA driver",
        " Compiling works without it, and CUWIRE_SIMULATE=1 runs kernels on a simulated device.",
    ),
    "nvml": DriverLibrary(
        "libnvidia-ml.so.1",
        "NVML",
        " A container's NVIDIA_DRIVER_CAPABILITIES must include 'utility'.",
    ),
}

# The first of these that is loaded, or else installed, decides the major version.
LIBRARIES = {
    "nvrtc": Library(
        "libnvrtc.so.{major}",
        {12: "nvidia/cuda_nvrtc/lib", 13: "nvidia/cu13/lib"},
        ("libnvrtc-builtins.so.{major}.*",),
    ),
    "cudart": Library("libcudart.so.{major}", {12: "nvidia/cuda_runtime/lib", 13: "nvidia/cu13/lib"}),
    "nvJitLink": Library("libnvJitLink.so.{major}", {12: "nvidia/nvjitlink/lib", 13: "nvidia/cu13/lib"}),
    "nvfatbin": Library("libnvfatbin.so.{major}", {12: "nvidia/nvfatbin/lib", 13: "nvidia/cu13/lib"}),
    "nvvm": Library(
        "libnvvm.so.4",
        {12: "nvidia/cuda_nvcc/nvvm/lib64", 13: "nvidia/cu13/lib"},
        signs=((13, b"tools, release 13."), (12, b"tools, release 12.")),
        other_names=("libnvvm.so",),
        toolkit_dirs=("nvvm/lib64",),
    ),
    "cufile": Library(
        "libcufile.so.0",
        {12: "nvidia/cufile/lib", 13: "nvidia/cu13/lib"},
        signs=((13, b"cuFileGetStatsL1\0"), (12, b"cuFileDriverOpen\0")),
    ),
    "cudla": Library("libcudla.so.1", {13: "nvidia/cu13/lib"}),
}

HEADERS = {
    "cudart": HeaderSet("cuda_runtime.h", {12: "nvidia/cuda_runtime/include", 13: "nvidia/cu13/include"}),
    "nvrtc": HeaderSet("nvrtc.h", {12: "nvidia/cuda_nvrtc/include", 13: "nvidia/cu13/include"}),
    "cccl": HeaderSet("cub/cub.cuh", {12: "nvidia/cuda_cccl/include", 13: "nvidia/cu13/include/cccl"}, ("cccl", "")),
    "crt": HeaderSet("crt/host_defines.h", {12: "nvidia/cuda_nvcc/include", 13: "nvidia/cu13/include"}),
}
