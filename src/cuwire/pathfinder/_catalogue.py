"""What there is to find. Data only."""

from typing import NamedTuple

MAJORS = (13, 12)  # in order of preference


class Library(NamedTuple):
    soname: str  # {major} stands for the toolkit's major version
    wheel_dirs: dict[int, str]  # below site-packages, by major version
    companions: tuple[str, ...] = ()  # patterns of files beside it that it opens by bare name


class HeaderSet(NamedTuple):
    anchor: str  # a file that shows the set is there
    wheel_dirs: dict[int, str]
    subdirs: tuple[str, ...] = ("",)  # below a toolkit's include folder


# Installed with the display driver, so only the system's loader knows where they are.
DRIVER_LIBRARIES = {"cuda": "libcuda.so.1"}

LIBRARIES = {
    "nvrtc": Library(
        "libnvrtc.so.{major}",
        {12: "nvidia/cuda_nvrtc/lib", 13: "nvidia/cu13/lib"},
        ("libnvrtc-builtins.so.{major}.*",),
    ),
    "cudart": Library("libcudart.so.{major}", {12: "nvidia/cuda_runtime/lib", 13: "nvidia/cu13/lib"}),
}

HEADERS = {
    "cudart": HeaderSet("cuda_runtime.h", {12: "nvidia/cuda_runtime/include", 13: "nvidia/cu13/include"}),
    "nvrtc": HeaderSet("nvrtc.h", {12: "nvidia/cuda_nvrtc/include", 13: "nvidia/cu13/include"}),
    "cccl": HeaderSet("cub/cub.cuh", {12: "nvidia/cuda_cccl/include", 13: "nvidia/cu13/include/cccl"}, ("cccl", "")),
    "crt": HeaderSet("crt/host_defines.h", {12: "nvidia/cuda_nvcc/include", 13: "nvidia/cu13/include"}),
}
