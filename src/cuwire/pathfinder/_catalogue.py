"""The packages and the shared libraries that there are to find. `_file_catalogue` has the other kinds of file."""

import os

MAJORS = (13, 12)  # of CUDA, in order of preference

_MACHINE = os.uname().machine
TRIPLET = f"{_MACHINE}-linux-gnu"  # Debian's name for the platform
TARGETS = ("sbsa-linux", "aarch64-linux") if _MACHINE == "aarch64" else (f"{_MACHINE}-linux",)  # the toolkit's
LIB = ("lib64", "lib", f"lib/{TRIPLET}", *(f"targets/{target}/lib" for target in TARGETS))


# These are plain classes: making named tuples would take longer than all the rest of this module.
class Package:
    """A product as pip has it, by CUDA major version."""

    def __init__(self, names: dict[int, str], homes: dict[int, tuple[str, ...]], in_toolkit: bool = True) -> None:
        self.names = names
        self.homes = homes  # below site-packages
        self.in_toolkit = in_toolkit


class Entry:
    def __init__(self, package: Package, folders: tuple[str, ...], wheel_folders: tuple[str, ...]) -> None:
        self.package = package
        self.folders = folders  # below a toolkit
        self.wheel_folders = wheel_folders  # below the package's home


class Library(Entry):
    def __init__(
        self,
        package: Package,
        sonames: dict[int, tuple[str, ...]],
        needs: tuple[str, ...] = (),
        *,
        folders: tuple[str, ...] = LIB,
        wheel_folders: tuple[str, ...] = ("lib",),
        companions: str = "",
        signs: tuple[tuple[int, bytes], ...] = (),
    ) -> None:
        super().__init__(package, folders, wheel_folders)
        self.sonames = sonames  # by CUDA major version
        self.needs = needs  # what it links to, or opens by bare name
        self.companions = companions  # how the names start of the files beside it that it opens by bare name
        self.signs = signs  # where the soname lacks the major version: text in the file that tells


class DriverLibrary:
    def __init__(self, soname: str, title: str, without_it: str) -> None:
        self.soname, self.title = soname, title
        self.without_it = without_it  # what the user can still do


def component(name: str, home: str = "") -> Package:
    """A part of the toolkit. CUDA 13's wheels share a folder, and CUDA 12's have one each."""
    home = home or name.replace("-", "_")
    return Package({12: f"nvidia-{name}-cu12", 13: f"nvidia-{name}"}, {12: (f"nvidia/{home}",), 13: ("nvidia/cu13",)})


def _product(name: str, *homes: str) -> Package:
    """What is released apart from the toolkit. {} in a home stands for the major version."""
    by_major = {major: tuple(home.format(major) for home in homes) for major in MAJORS}
    return Package({major: f"{name}-cu{major}" for major in MAJORS}, by_major, in_toolkit=False)


def for_any_major(name: str, home: str) -> Package:
    return Package(dict.fromkeys(MAJORS, name), dict.fromkeys(MAJORS, (home,)), in_toolkit=False)


def _numbered(stem: str, for_12: int = 12, for_13: int = 13) -> dict[int, tuple[str, ...]]:
    return {12: (f"lib{stem}.so.{for_12}",), 13: (f"lib{stem}.so.{for_13}",)}


def _same(*sonames: str) -> dict[int, tuple[str, ...]]:
    return dict.fromkeys(MAJORS, sonames)


NVCC = component("cuda-nvcc")
NVVM = Package({**NVCC.names, 13: "nvidia-nvvm"}, NVCC.homes)
_CUBLAS, _CUFFT, _CUSOLVER, _NPP = map(component, ("cublas", "cufft", "cusolver", "npp"))
_CUDLA = Package({13: "nvidia-cudla"} if _MACHINE == "aarch64" else {}, {13: ("nvidia/cu13",)})
_CUTENSOR = _product("cutensor", "cutensor")
_NPP_PARTS = ("nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps")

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
    "nvcudla": DriverLibrary("libnvcudla.so", "The DLA driver", " Only Tegra systems have it."),
}

# The bindings call these, so they come in the process's major version or not at all.
# The first that is loaded, or else installed, decides that version.
DECIDING = ("nvrtc", "cudart", "nvJitLink", "nvfatbin", "nvvm", "cufile")
# One of these that is loaded shows which version a client was built for.
HINTING = ("cublasLt", "cufft")

LIBRARIES = {
    "cudart": Library(component("cuda-runtime"), _numbered("cudart")),
    "nvfatbin": Library(component("nvfatbin"), _numbered("nvfatbin")),
    "nvJitLink": Library(component("nvjitlink"), _numbered("nvJitLink")),
    "nvrtc": Library(component("cuda-nvrtc"), _numbered("nvrtc"), companions="libnvrtc-builtins.so.{major}."),
    "nvvm": Library(
        NVVM,
        _same("libnvvm.so.4", "libnvvm.so"),
        folders=("nvvm/lib64", *LIB),
        wheel_folders=("lib", "nvvm/lib64"),
        signs=((13, b"tools, release 13."), (12, b"tools, release 12.")),
    ),
    "cublas": Library(_CUBLAS, _numbered("cublas"), ("cublasLt",)),
    "cublasLt": Library(_CUBLAS, _numbered("cublasLt")),
    "cufft": Library(_CUFFT, _numbered("cufft", 11, 12)),
    "cufftw": Library(_CUFFT, _numbered("cufftw", 11, 12), ("cufft",)),
    "curand": Library(component("curand"), _same("libcurand.so.11", "libcurand.so.10")),
    "cusolver": Library(_CUSOLVER, _numbered("cusolver", 11, 12), ("cusparse", "cublas")),
    "cusolverMg": Library(_CUSOLVER, _numbered("cusolverMg", 11, 12), ("cusparse", "cublas")),
    "cusparse": Library(component("cusparse"), _same("libcusparse.so.12"), ("nvJitLink",)),
    "nppc": Library(_NPP, _numbered("nppc")),
    **{name: Library(_NPP, _numbered(name), ("nppc",)) for name in _NPP_PARTS},
    "nvblas": Library(_CUBLAS, _numbered("nvblas"), ("cublas",)),
    "nvjpeg": Library(component("nvjpeg"), _numbered("nvjpeg")),
    "cupti": Library(component("cuda-cupti"), _numbered("cupti"), folders=("extras/CUPTI/lib64", *LIB)),
    "cudla": Library(_CUDLA, _same("libcudla.so.1")),
    "cufile": Library(
        component("cufile"),
        _same("libcufile.so.0"),
        signs=((13, b"cuFileGetStatsL1\0"), (12, b"cuFileDriverOpen\0")),
    ),
    # Apart from the toolkit.
    "cublasmp": Library(
        _product("nvidia-cublasmp", "nvidia/cublasmp/cu{}"), _same("libcublasmp.so.0"), ("cublas", "nccl")
    ),
    "cudensitymat": Library(
        _product("cudensitymat", "cuquantum"), _same("libcudensitymat.so.0"), ("cutensornet", "curand")
    ),
    "cudnn": Library(_product("nvidia-cudnn", "nvidia/cudnn"), _same("libcudnn.so.9"), ("cublasLt", "nvrtc")),
    "cudss": Library(
        _product("nvidia-cudss", "nvidia/cu{}"), _same("libcudss.so.1", "libcudss.so.0"), ("cublas", "nvrtc")
    ),
    "cufftMp": Library(
        _product("nvidia-cufftmp", "nvidia/cufftmp/cu{}"), _numbered("cufftMp", 11, 12), ("nvshmem_host",)
    ),
    "cupauliprop": Library(_product("cupauliprop", "cuquantum"), _same("libcupauliprop.so.0")),
    "cusolverMp": Library(
        _product("nvidia-cusolvermp", "nvidia/cu{}"),
        _same("libcusolverMp.so.0"),
        ("cudart", "cusolver", "nccl", "cublasmp"),
    ),
    "cusparseLt": Library(
        _product("nvidia-cusparselt", "nvidia/cu{}", "nvidia/cusparselt"), _same("libcusparseLt.so.0")
    ),
    "custabilizer": Library(_product("custabilizer", "cuquantum"), _same("libcustabilizer.so.0")),
    "custatevec": Library(_product("custatevec", "cuquantum"), _same("libcustatevec.so.1"), ("cublas",)),
    "cutensor": Library(_CUTENSOR, _same("libcutensor.so.2"), ("cublasLt",)),
    "cutensorMg": Library(_CUTENSOR, _same("libcutensorMg.so.2"), ("cutensor",)),
    "cutensorMp": Library(_CUTENSOR, _same("libcutensorMp.so.2"), ("cutensor", "cudart", "nccl")),
    "cutensornet": Library(
        _product("cutensornet", "cuquantum"), _same("libcutensornet.so.2"), ("cutensor", "cusolver")
    ),
    "mathdx": Library(_product("nvidia-libmathdx", "nvidia/cu{}"), _same("libmathdx.so.0"), ("nvrtc",)),
    "nccl": Library(_product("nvidia-nccl", "nvidia/nccl"), _same("libnccl.so.2")),
    "nvpl_fftw": Library(for_any_major("nvpl-fft", "nvpl"), _same("libnvpl_fftw.so.0")),
    "nvshmem_host": Library(_product("nvidia-nvshmem", "nvidia/nvshmem"), _same("libnvshmem_host.so.3")),
}

SUPPORTED_NVIDIA_LIBNAMES = tuple(name for name, library in LIBRARIES.items() if library.package.in_toolkit)
