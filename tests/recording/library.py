"""The recording library. Each function has the header's own prototype, so the C compiler places its parameters."""

import ctypes
import os
import pickle
from importlib import import_module
from pathlib import Path

from recording import headers
from support import build

# By module: pathfinder's name for the library, and its soname.
LIBRARIES = {
    "driver": ("cuda", "libcuda.so.1"),
    "runtime": ("cudart", "libcudart.so.{major}"),
    "nvrtc": ("nvrtc", "libnvrtc.so.{major}"),
    "nvjitlink": ("nvJitLink", "libnvJitLink.so.{major}"),
    "nvvm": ("nvvm", "libnvvm.so.4"),
    "nvfatbin": ("nvfatbin", "libnvfatbin.so.{major}"),
    "cufile": ("cufile", "libcufile.so.0"),
    "nvml": ("nvml", "libnvidia-ml.so.1"),
    "cudla": ("cudla", "libcudla.so.1"),
}

# A slot is a parameter or, first, the result. `respond` is the tests' Python, which reads and writes through them.
PREAMBLE = """
struct slot {{ const void *address; unsigned long size; }};
void (*respond)(const char *symbol, struct slot *slots);
const char banner[] = "tools, release {major}.0"; /* how pathfinder tells NVVM's version */
"""
DEFINITION = """
{returned} ({symbol})({params}) {{
    {stored} result = {{0}};
    struct slot slots[] = {{{slots}}};
    if (respond) respond("{symbol}", slots);
    return{result};
}}
"""


class Slot(ctypes.Structure):
    _fields_ = (("address", ctypes.c_size_t), ("size", ctypes.c_size_t))


Respond = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(Slot))


def path_of(root, name, major, per_thread=False):
    return Path(root, f"{name}-{major}{'-per-thread' * per_thread}", LIBRARIES[name][1].format(major=major))


def make(root, name, major, per_thread=False):
    """Builds a library from a major version's headers, once, and stores beside it what they declare."""
    from codegen.releases import RELEASES, SHIMS
    from codegen.rules import Rules

    path = path_of(root, name, major, per_thread)
    if path.exists():
        return
    settings = Rules.load(name).library
    (release,) = (release for release in RELEASES if release.version // 1000 == major)
    defines = [*settings.get("defines", ()), *["CUDA_API_PER_THREAD_DEFAULT_STREAM"] * per_thread]
    if (name, major) == ("nvjitlink", 12):  # the library has the plain names too, but its header does not
        make(root, name, 13)
        plain = [symbol for symbol in declarations(path_of(root, name, 13)).functions if symbol[0] != "_"]
        defines += [f"__{symbol}_12_9={symbol}" for symbol in plain]
    # Of the shims, only those of the graphics libraries count: the system's headers come first.
    flags = [*(f"-I{folder}" for folder in release.include_dirs()), "-idirafter", str(SHIMS)]
    declared = headers.read(release.version, settings["headers"], [*flags, *(f"-D{define}" for define in defines)])
    path.parent.mkdir()
    (path.parent / "headers.pickle").write_bytes(pickle.dumps(declared))
    source = declared.includes + PREAMBLE.format(major=major) + "".join(map(_define, declared.functions.values()))
    (path.parent / "library.c").write_text(source)
    build.shared_library(path.parent / "library.c", path, *declared.flags, "-O0", "-w")


def _define(function):
    returned, *types = (f"__typeof__({spelling})" for spelling in function.spellings)
    names = [f"p{index}" for index in range(len(types))]
    is_void = function.result.kind == "void"
    text = DEFINITION.format(
        returned=returned,
        symbol=function.symbol,
        params=", ".join(map("{} {}".format, types, names)) or "void",
        stored="int" if is_void else returned,
        slots=", ".join(f"{{&{name}, sizeof {name}}}" for name in ("result", *names)),
        result="" if is_void else " result",
    )
    for name, ctype in zip(names, function.params.values(), strict=True):
        if ctype.kind == "pointer":  # libclang's layouts must be this compiler's
            text = text.replace("    if (", f'    _Static_assert(sizeof *{name} == {ctype.item.size}, "");\n    if (')
    return f"#undef {function.symbol}{text}"


def declarations(path):
    return pickle.loads((path.parent / "headers.pickle").read_bytes())


def load(path, name, respond, packages):
    """Loads a library by its path, and makes sure that it is what each package will get when it asks by name."""
    library = ctypes.CDLL(str(path))
    library.kept = Respond(respond)
    ctypes.c_void_p.in_dll(library, "respond").value = ctypes.cast(library.kept, ctypes.c_void_p).value
    by_name = ctypes.CDLL(path.name, mode=os.RTLD_NOW | os.RTLD_NOLOAD)
    assert by_name._handle == library._handle, f"{path.name} is taken by another library"
    for package in packages:
        found = import_module(f"{package}.pathfinder").load_nvidia_dynamic_lib(LIBRARIES[name][0])
        assert found._handle_uint == library._handle, f"{package} would use {found.abs_path}"
    return library


def assert_none_is_real(root):
    stems = tuple(soname.partition(".")[0] + "." for _, soname in LIBRARIES.values())
    mapped = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    real = [path for path in mapped if path.name.startswith(stems) and not path.is_relative_to(Path(root).resolve())]
    assert not real, f"a real library is loaded: {real}"
