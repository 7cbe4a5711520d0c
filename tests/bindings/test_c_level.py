"""The modules that Cython extensions cimport, and that extensions built against cuda.bindings find in its place."""

import ctypes
import keyword
import re
import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

import pytest

from cuwire._engine import stubs
from support import build
from support.reference import needs_reference

pytestmark = pytest.mark.slow

LIBRARIES = "driver", "runtime", "nvrtc", "nvjitlink", "nvvm", "nvfatbin", "cufile", "nvml", "cudla"
START = """
import cuwire, extension
assert extension.start() == 0
code = cuwire.core.Program('extern "C" __global__ void k(int* y) { y[threadIdx.x] = 3 * threadIdx.x; }', "c++")
image = code.compile("cubin").code
"""
CAPSULES = """
import ctypes, importlib
api = ctypes.pythonapi
api.PyCapsule_GetName.restype, api.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p

def function(library, name, result=ctypes.c_int):
    capsule = ctypes.py_object(importlib.import_module(f"cuwire.bindings.cy{library}").__pyx_capi__[name])
    return ctypes.CFUNCTYPE(result)(api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule)))
"""


def built(source, folder, includes, name="extension", is_cxx=False):
    pytest.importorskip("Cython")
    (folder / f"{name}.pyx").write_text(source)
    command = sys.executable, "-m", "cython", "-3", *["--cplus"] * is_cxx, "-I", build.ROOT / "src", f"{name}.pyx"
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    flags = ["-O0", *(f"-I{each}" for each in (*includes, sysconfig.get_path("include"))), *["-lstdc++"] * is_cxx]
    build.shared_library(folder / f"{name}.{'cpp' if is_cxx else 'c'}", folder / f"{name}.so", *flags)
    return folder


@pytest.fixture(scope="module")
def includes(cuda_include):
    """PyTorch's wheels have the runtime's headers without crt/."""
    code = "from cuwire import pathfinder; print(pathfinder.find_nvidia_header_directory('crt'))"
    return [cuda_include, build.run_python(code, CUWIRE_CUDA_MAJOR=13).stdout.strip()]


@pytest.fixture(scope="module")
def extension(tmp_path_factory, includes):
    return built((build.NATIVE / "extension.pyx").read_text(), tmp_path_factory.mktemp("ours"), includes)


def signatures(module):
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    return {function: name(capsule) for function, capsule in import_module(module).__pyx_capi__.items()}


@needs_reference
@pytest.mark.parametrize("library", LIBRARIES)
def test_every_capsule_of_the_reference_has_its_twin(library):
    theirs, ours = signatures(f"cuda.bindings.cy{library}"), signatures(f"cuwire.bindings.cy{library}")
    assert len(theirs) > 10
    assert {name: ours.get(name) for name in theirs} == theirs


@pytest.mark.quick
def test_an_extension_of_ours_calls_the_libraries(extension):
    code = START + "print(extension.count_up(image, 8), *extension.versions(), *extension.small_structs())"
    output = build.run_python(code, cwd=extension, CUWIRE_CUDA_MAJOR=13).stdout
    assert output == "[0, 3, 6, 9, 12, 15, 18, 21] 13 13 1 2 3 4 5 6 7 8 9 10 11 2\n"


@needs_reference
def test_an_extension_that_was_built_against_the_reference_runs_under_the_switch(tmp_path, includes):
    if "CUDA_FABRIC_COPY_BATCH_OP_st" not in Path(includes[0], "cuda.h").read_text():
        pytest.skip("the reference's .pxd files need the headers of its own release")
    source = (build.NATIVE / "extension.pyx").read_text().replace("from cuwire.", "from cuda.")
    code = START + "import witness; print(extension.count_up(image, 8)[-1], witness.reference_files())"
    folder = built(source, tmp_path, includes, is_cxx=True)
    assert build.run_command("run", "-c", code, cwd=folder, PYTHONPATH=build.ROOT / "tests/clients").stdout == "21 []\n"


@pytest.mark.simulator("a GPU lets it pass")
def test_a_finding_is_raised_through_the_extension(extension):
    code = START + "try: extension.count_up(image, 9)\nexcept cuwire.sim.OutOfBoundsError as e: print(e.thread)"
    assert build.run_python(code, cwd=extension).stdout == "(8, 0, 0)\n"


def test_a_destructor_makes_a_first_call_while_an_exception_is_on_its_way(extension):
    code = START + "try: [extension.Stream(), 1 / 0]\nexcept ZeroDivisionError: print(extension.destroyed)"
    done = build.run_python(code, cwd=extension)
    assert (done.stdout, done.stderr) == ("[0]\n", "")


def test_importing_needs_no_driver_and_a_later_call_finds_one(extension, no_driver):
    code = "import cuwire, extension; print(extension.start()); cuwire.sim.enable(); print(extension.start())"
    done = build.run_python(code, cwd=extension, **no_driver)
    assert done.stdout == "500\n0\n"
    assert re.search("RuntimeWarning: .*driver", done.stderr)


@pytest.mark.parametrize(
    ("library", "name", "result", "expected", "cause"),
    [
        ("driver", "cuCtxRecordEvent", "c_int", "500", "needs a driver for CUDA 12.5"),
        ("cufile", "cuFileRead", "c_ssize_t", "-5004", "not simulated"),
        ("nvml", "nvmlErrorString", "c_char_p", "b'nvmlErrorString is not available'", "not simulated"),
    ],
)
def test_a_function_that_is_missing_gives_a_status_and_a_warning(library, name, result, expected, cause):
    code = CAPSULES + f"print(function({library!r}, {name!r}, ctypes.{result})())"
    done = build.run_python(code, CUWIRE_SIMULATE=1, CUWIRE_SIMULATE_DRIVER="12.4")
    assert done.stdout == f"{expected}\n"
    assert cause in done.stderr


def test_a_stub_passes_every_kind_of_argument_on():
    class Wide(ctypes.Structure):
        _fields_ = (("words", ctypes.c_uint64 * 30),)

    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64, ctypes.c_double] * 10, Wide)
    seen, asked = [], []
    target = prototype(lambda *given: seen.append([*given[:-1], *given[-1].words]) or -7)

    def look_up(index):
        asked.append(index + 0.5**2)  # uses the registers for floats
        made.bind(index, ctypes.cast(target, ctypes.c_void_p).value, 0)

    made = stubs.Stubs([0, 0], look_up)
    numbers = [number + 0.5 if number % 2 else number for number in range(20)]
    assert [prototype(made.addresses()[1])(*numbers, Wide(tuple(range(30)))) for _ in range(2)] == [-7, -7]
    assert (seen, asked) == ([[*numbers, *range(30)]] * 2, [1.25])


def facts_of(library):
    """Yields expressions in Cython, each with the value that the headers give it."""
    from codegen.generate import read_headers
    from codegen.rules import Rules

    *_, headers = read_headers(Rules.load(library)).values()
    for name, struct in headers.structs.items():
        if not name.startswith(("anon_", "CUstreamMemOp")):  # in C++ those are known only inside their union
            yield f"sizeof(cy{library}.{name})", struct.size
            for field in struct.fields:
                if (name, library) != ("nvmlPRMTLV_v1_t", "nvml"):  # its union has no name in C
                    member = field.name + "_" * keyword.iskeyword(field.name)
                    yield f"<size_t>&(<cy{library}.{name}*>NULL).{member}", field.offset
    for members in (*headers.enums.values(), headers.constants):
        yield from ((f"<unsigned int><size_t>cy{library}.{name}", value % 2**32) for name, value in members.items())
    for name in signatures(f"cuwire.bindings.cy{library}"):  # importing checks each one's signature
        yield f"<void*>cy{library}.{name} != NULL", 1


@pytest.mark.parametrize("is_cxx", [False, True])
def test_every_declaration_agrees_with_the_headers_and_the_capsules(tmp_path, includes, is_cxx):
    pytest.importorskip("clang.cindex", reason="the generator needs libclang")
    expected = dict(fact for library in LIBRARIES for fact in facts_of(library))
    lines = [f"from cuwire.bindings cimport cy{library}" for library in LIBRARIES]
    lines += ["cdef extern from 'stdio.h':", "    int printf(const char*, ...)"]
    lines += [f'printf("%zu\\n", <size_t>({expression}))' for expression in expected]
    folder = built("\n".join(lines), tmp_path, includes, "everything", is_cxx)
    found = map(int, build.run_python("import everything", cwd=folder).stdout.split())
    assert dict(zip(expected, found, strict=True)) == expected
