"""Headers, static and bitcode libraries, and tools."""

from cuwire.pathfinder._catalogue import TARGETS, TRIPLET
from cuwire.pathfinder._roots import toolkit_of
from support import build

ASK = """
def ask():
    print(pathfinder.find_nvidia_header_directory("cublas"))
    print(pathfinder.find_nvidia_binary_utility("nvdisasm"))
    for find, name in (pathfinder.find_static_lib, "cufft_static"), (pathfinder.find_bitcode_lib, "nccl_device"):
        try: print(find(name))
        except RuntimeError as error: print(type(error).__name__, str(error).splitlines()[0].partition(", or")[0])
"""


def test_only_successes_are_remembered(tree):
    names = ("include/cublas.h", "bin/nvdisasm", "lib64/libcufft_static.a", "lib/libnccl_device.bc")
    header, *files = (tree.file(f"home/{name}") for name in names)
    code = f"ask(); os.environ['CUDA_HOME'] = '{tree.root}/home'; ask(); del os.environ['CUDA_HOME']; ask()"
    assert tree.run(ASK + code) == [
        "None",
        "None",
        "StaticLibNotFoundError libcufft_static.a was not found. No wheel for CUDA 13 has it: install it with conda",
        "BitcodeLibNotFoundError libnccl_device.bc was not found. Run `pip install nvidia-nccl-cu13`",
        *map(str, [header.parent, *files] * 2),
    ]


def test_a_tool_must_be_an_executable_file(tree):
    tree.file("site/nvidia/cu13/bin/nvcc").chmod(0o644)
    tree.file("conda/bin/nvcc/inside")
    nvcc = tree.file("home/bin/nvcc")
    places = {"CONDA_PREFIX": tree.root / "conda", "CUDA_HOME": tree.root / "home"}
    assert tree.run("print(pathfinder.find_nvidia_binary_utility('nvcc'))", **places) == [str(nvcc)]


def test_debians_layout(tree):
    names = (f"include/{TRIPLET}/cudnn.h", "include/nvshmem_12/nvshmem.h", "include/nvshmem_13/nvshmem.h")
    cudnn, nvshmem, _ = (tree.file(f"usr/{name}").parent for name in names)
    libdevice = tree.file("usr/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc")
    code = f"""
_roots.SYSTEM_PREFIXES = ["{tree.root}/usr"]
for name in "cudnn", "nvshmem": print(*vars(pathfinder.locate_nvidia_header_directory(name)).values())
print(pathfinder.find_bitcode_lib("device"))"""
    expected = [f"{cudnn} supported_install_dir", f"{nvshmem} supported_install_dir", str(libdevice)]
    assert tree.run(code, CUWIRE_CUDA_MAJOR=12) == expected


def test_the_toolkit_of_a_file(tree):
    for root, inner in [
        ("cuda", f"targets/{TARGETS[0]}/include/cccl/file"),
        ("cuda", "extras/CUPTI/lib64/file"),
        ("usr", f"lib/{TRIPLET}/file"),
        ("site/nvidia/cu13", "nvvm/libdevice/file"),
        ("site/nvidia", "cuda_nvcc/nvvm/lib64/file"),
        ("opt/nvidia/cuda-12.9", f"targets/{TARGETS[0]}/lib/file"),
    ]:
        path = tree.file(f"{root}/{inner}")
        assert toolkit_of(str(path)) == toolkit_of(str(path.parent)) == str(tree.root / root)


def test_what_the_bindings_and_the_kernel_cache_ask_imports_little():
    code = """
        import sys
        slow = {"dataclasses", "glob", "importlib.metadata", "json", "re", "subprocess"}
        import ctypes, typing
        for name in slow:
            sys.modules.pop(name, None)
        from cuwire.pathfinder import _bitcode, _headers, load_nvidia_dynamic_lib
        _headers.compiler_include_dirs(), _bitcode.libdevice_path(), load_nvidia_dynamic_lib("cudart")
        print(slow & set(sys.modules))
    """
    assert build.run_python(code).stdout == "set()\n"
