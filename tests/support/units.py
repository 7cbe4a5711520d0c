"""Relocatable device code of every kind, for the `core` under test, and a way to run what is linked from it."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from cuwire.bindings import nvfatbin, nvjitlink
from support import build
from support.api import core

CALLER = """extern __device__ int twice(int); extern __device__ int base;
extern "C" __global__ void k(int* out) { *out = twice(base); }"""
CALLEE = "__device__ int base = 21; __device__ int twice(int x) { return 2 * x; }"

# The two sections by which a linker finds the device code in a host's object file.
HOST_OBJECT = """
.section __nv_relfatbin, "a"
.balign 8
code: .incbin "{}"
.section .nvFatBinSegment, "aw"
.long 0x466243b1, 1
.quad code, 0
"""


def arch():
    return f"sm_{core.Device(0).arch}"


def needs_nvjitlink(*version):
    if nvjitlink.version() < version:
        pytest.skip("needs nvJitLink {}.{}".format(*version))


@cache
def unit(source, kind="ptx", name="unit.cu", expressions=(), **options):
    if kind in ("fatbin", "object", "library"):
        image = fatbin(unit(source, "ptx", name, **options))
        image = host_object(image) if kind != "fatbin" else image
        return getattr(core.ObjectCode, f"from_{kind}")(archive(image) if kind == "library" else image)
    options = {"arch": arch(), "relocatable_device_code": True, "lineinfo": True, "name": name, **options}
    if kind == "ltoir":
        options["link_time_optimization"] = True
    return core.Program(source, "c++", core.ProgramOptions(**options)).compile(kind, expressions)


def fatbin(code, *flags):
    handle, image = nvfatbin.create(flags, len(flags)), bytes(code.code)
    rest = () if code.code_type == "cubin" else ("",)
    getattr(nvfatbin, f"add_{code.code_type}")(handle, image, len(image), core.Device(0).arch, "unit", *rest)
    nvfatbin.get(handle, made := bytearray(nvfatbin.size(handle)))
    nvfatbin.destroy(handle)
    return bytes(made)


def host_object(fatbin):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "fatbin").write_bytes(fatbin)
        (folder / "unit.s").write_text(HOST_OBJECT.format(folder / "fatbin"))
        return build.compile_c(folder / "unit.s", folder / "unit.o", "-c").read_bytes()


def archive(*objects):
    with tempfile.TemporaryDirectory() as folder:
        members = [Path(folder, f"{index}.o") for index in range(len(objects))]
        for path, image in zip(members, objects, strict=True):
            path.write_bytes(image)
        subprocess.run(["ar", "rcs", "units.a", *members], cwd=folder, check=True)
        return Path(folder, "units.a").read_bytes()


def linker(*codes, **options):
    """Line information leaves PTX in the cubin, even of a linker that the simulator doesn't wrap."""
    if any(code.code_type == "ltoir" for code in codes):
        options.setdefault("link_time_optimization", True)
    return core.Linker(*codes, options=core.LinkerOptions(**{"arch": arch(), "lineinfo": True, **options}))


def link(*codes, target="cubin", **options):
    return linker(*codes, **options).link(target)


def run(code, count=1, *, kernel="k", block=1, shared=0):
    """What a kernel writes to its one argument."""
    stream = core.Device().create_stream()
    out = core.LegacyPinnedMemoryResource().allocate(4 * count, stream=stream)
    values = (ctypes.c_int * count).from_address(int(out.handle))
    values[:] = [0] * count
    core.launch(stream, core.LaunchConfig(grid=1, block=block, shmem_size=shared), code.get_kernel(kernel), out)
    stream.sync()
    return list(values)
