"""Uses every function of NVRTC, nvJitLink, NVVM and nvFatbin through one package, and prints what each call gave."""

import ctypes
import hashlib
import json
import os
from importlib import import_module
from pathlib import Path

from cuwire import pathfinder

LIBRARIES = {"nvrtc": "nvrtc", "nvjitlink": "nvJitLink", "nvvm": "nvvm", "nvfatbin": "nvfatbin"}

KERNEL = b"""
#include "two.h"
extern __device__ int helper(int);
template <class T> __global__ void scale(T* x) { int unused; *x *= TWO * helper(threadIdx.x); }
"""
HELPER = b"__device__ int helper(int x) { return x + 1; }"
IR = """
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
{body}
!nvvmir.version = !{{!0}}
!0 = !{{i32 {0}, i32 {1}, i32 {2}, i32 {3}}}
"""
IR_KERNEL = """
declare i32 @__nv_abs(i32)
define void @store(i32* %to) { %value = call i32 @__nv_abs(i32 -7)  store i32 %value, i32* %to  ret void }
!nvvm.annotations = !{!1}
!1 = !{void (i32*)* @store, !"kernel", i32 1}
"""


class Logged:
    """A module whose calls are written down. One that raises gives None."""

    def __init__(self, module, log):
        self.module, self.log = module, log

    def __getattr__(self, name):
        function = getattr(self.module, name)
        if isinstance(function, type):
            return function

        def call(*arguments):
            try:
                result = function(*arguments)
            except Exception as error:
                self.log.append([name, type(error).__name__, getattr(error, "status", None), str(error)])
                return None
            buffers = [each for each in arguments if isinstance(each, bytearray)]
            self.log.append(
                [name, "returned", "a handle" if name.startswith("create") else show(result), show(buffers)]
            )
            return result

        return call

    def fetch(self, handle, size_call, call):
        size = getattr(self, size_call)(handle)
        size = size[1] if isinstance(size, tuple) else size
        getattr(self, call)(handle, buffer := bytearray(size or 1))
        return bytes(buffer)


def show(value):
    """Text in full and code by its digest. Of a handle, only the type."""
    if isinstance(value, tuple | list):
        return [show(item) for item in value]
    if isinstance(value, bytes | bytearray):
        is_text = value.isascii() and b"\0" not in value[:-1]
        return value.decode() if is_text else f"{len(value)} bytes, {hashlib.sha256(value).hexdigest()}"
    if hasattr(value, "name"):
        return value.name
    if value is None or isinstance(value, int | str):
        return value
    fields = [name for name in dir(value) if not name.startswith("_") and name != "getPtr"]
    return [type(value).__name__, *(show(getattr(value, name)) for name in fields)]


def compile_cuda(nvrtc, source, *options, outputs=("PTX",), names=()):
    _, program = nvrtc.nvrtcCreateProgram(source, b"unit.cu", 1, [b"#define TWO 2"], [b"two.h"])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name)
    nvrtc.nvrtcCompileProgram(program, len(options), list(options))
    for name in (*names, b"absent"):
        nvrtc.nvrtcGetLoweredName(program, name)
    made = [nvrtc.fetch(program, f"nvrtcGet{each}Size", f"nvrtcGet{each}") for each in (*outputs, "ProgramLog")]
    nvrtc.nvrtcGetPCHCreateStatus(program)
    nvrtc.nvrtcGetPCHHeapSizeRequired(program)
    nvrtc.nvrtcDestroyProgram(program)
    return made[:-1]


def use_nvrtc(nvrtc):
    nvrtc.nvrtcVersion()
    nvrtc.nvrtcGetNumSupportedArchs()
    nvrtc.nvrtcGetSupportedArchs()
    nvrtc.nvrtcGetErrorString(nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION)
    nvrtc.nvrtcSetPCHHeapSize(1 << 20)
    nvrtc.nvrtcGetPCHHeapSize()
    compile_cuda(nvrtc, b"__global__ void k() { oops; }")
    compile_cuda(nvrtc, HELPER, b"--nonsense")
    compile_cuda(nvrtc, HELPER, b"--optix-ir", outputs=("OptiXIR", "TileIR"))

    _, program = nvrtc.nvrtcCreateProgram(HELPER, b"cancelled.cu", 0, [], [])
    cancel = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda payload, _: payload == 17)
    nvrtc.nvrtcSetFlowCallback(program, ctypes.cast(cancel, ctypes.c_void_p).value, 17)
    nvrtc.nvrtcCompileProgram(program, 0, [])
    nvrtc.nvrtcDestroyProgram(program)

    nvrtc.nvrtcGetBundledHeadersInfo()
    Path("a file").touch()  # so that nothing is installed: it is slow
    nvrtc.nvrtcInstallBundledHeaders(b"a file/headers", 0)
    nvrtc.nvrtcRemoveBundledHeaders(b"no such folder")

    made = {}
    for name, source, names in ("kernel", KERNEL, [b"scale<float>"]), ("helper", HELPER, []):
        options = b"-arch=sm_80", b"-rdc=true"
        ptx, cubin = compile_cuda(nvrtc, source, *options, outputs=("PTX", "CUBIN"), names=names)
        (ltoir,) = compile_cuda(nvrtc, source, *options, b"-dlto", outputs=("LTOIR",), names=names)
        made[name] = {"PTX": ptx, "CUBIN": cubin, "LTOIR": ltoir}
    return made


def use_nvjitlink(linker, made):
    def link(options, inputs, output):
        handle = linker.create(len(options), options)
        for kind, data in inputs:
            if isinstance(data, str):
                linker.add_file(handle, getattr(linker.InputType, kind), data)
            else:
                linker.add_data(handle, getattr(linker.InputType, kind), data, len(data), "part")
        linker.complete(handle)
        for each in f"linked_{output}", "info_log", "error_log":
            linker.fetch(handle, f"get_{each}_size", f"get_{each}")
        linker.destroy(handle)

    linker.version()
    linker.create(1, ["-nonsense"])
    Path("helper.cubin").write_bytes(made["helper"]["CUBIN"])
    link(["-arch=sm_80"], [("PTX", made["kernel"]["PTX"]), ("CUBIN", "helper.cubin")], "cubin")
    link(["-arch=sm_80"], [("PTX", b"not PTX\0"), ("CUBIN", "absent.cubin")], "cubin")
    both = [("LTOIR", each["LTOIR"]) for each in made.values()]
    link(["-arch=sm_80", "-lto", "-ptx"], both, "ptx")
    link(["-arch=sm_80", "-lto"], both, "ltoir")


def use_nvvm(nvvm):
    def build(body, *options):
        program = nvvm.create_program()
        source = IR.format(*version, body=body).encode()
        nvvm.add_module_to_program(program, source, len(source), "unit.ll")
        nvvm.lazy_add_module_to_program(program, library, len(library), "libdevice")
        for step in nvvm.verify_program, nvvm.compile_program:
            step(program, len(options), list(options))
            nvvm.fetch(program, "get_program_log_size", "get_program_log")
        nvvm.fetch(program, "get_compiled_result_size", "get_compiled_result")
        nvvm.destroy_program(program)

    home = Path(pathfinder.load_nvidia_dynamic_lib("nvvm").abs_path).parents[1]
    library = next(path for folder in (home, home / "nvvm") for path in folder.glob("libdevice/*.bc")).read_bytes()
    version = nvvm.ir_version()
    nvvm.version()
    nvvm.llvm_version("compute_80")
    nvvm.get_error_string(nvvm.Result.ERROR_COMPILATION)
    build(IR_KERNEL, "-arch=compute_80", "-opt=3")
    build(IR_KERNEL, "-nonsense")
    build("not IR")


def use_nvfatbin(fatbin, made):
    fatbin.version()
    fatbin.get_error_string(fatbin.Result.ERROR_UNRECOGNIZED_OPTION)
    fatbin.create(["-nonsense"], 1)
    ptx, cubin, ltoir = made["helper"].values()
    handle = fatbin.create(["-compress=false"], 1)
    fatbin.add_ptx(handle, ptx, len(ptx), "80", "helper", "")
    fatbin.add_cubin(handle, cubin, len(cubin), "80", "helper")
    fatbin.add_ltoir(handle, ltoir, len(ltoir), "80", "helper", "")
    fatbin.fetch(handle, "size", "get")
    fatbin.add_reloc(handle, cubin, len(cubin))
    # Each of these is refused: the code is for another architecture, or of another kind.
    fatbin.add_cubin(handle, cubin, len(cubin), "90", "helper")
    fatbin.add_index(handle, cubin, len(cubin), "index")
    fatbin.add_tile_ir(handle, cubin, len(cubin), "tiles", "")
    fatbin.destroy(handle)


def main(package):
    """The libraries are those that our pathfinder loads: the reference reuses what a process has."""
    paths = [pathfinder.load_nvidia_dynamic_lib(name).abs_path for name in LIBRARIES.values()]
    logs = {name: [] for name in LIBRARIES}
    nvrtc, linker, nvvm, fatbin = (Logged(import_module(f"{package}.bindings.{n}"), log) for n, log in logs.items())
    made = use_nvrtc(nvrtc)
    use_nvjitlink(linker, made)
    use_nvvm(nvvm)
    use_nvfatbin(fatbin, made)
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    in_use = {path for path in mapped if os.path.basename(path).startswith("libnv") and "builtins" not in path}
    assert in_use == set(map(os.path.realpath, paths)), in_use
    Path("log.json").write_text(json.dumps(logs))  # the libraries print to standard output
