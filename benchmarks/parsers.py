"""What each parser costs for an input and for ten times as much, and what a refusal costs.

It needs no GPU: `python -m benchmarks parsers`. The times are the CPU's. tests/fuzz/ runs the same inputs.
"""

import gc
import io
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import cuwire
from benchmarks.harness import in_turns
from benchmarks.results import Report, Table
from cuwire._array import npy
from cuwire._device_code import declarations, macros
from cuwire._device_code.adapting import ASSUMED, Adaptation
from cuwire._device_code.compiler import Compiler
from cuwire._device_code.headers import Search
from cuwire._device_code.preprocessor import Malformed
from cuwire._images import demangle, elf, ptx
from cuwire.bindings.utils import get_ptx_ver
from cuwire.core import ProgramOptions
from cuwire.core._caching import directives, files, folder, notes
from cuwire.core._compiling import probes, source
from cuwire.core._compiling.backend import Compiled
from cuwire.core._interop import ipc
from cuwire.sim import NotSimulatedError, _images
from cuwire.sim._errors import InvalidPTX
from cuwire.sim._ptx import Program
from cuwire.sim._ptx.reading import tokens
from cuwire.sim._ptx.source import readable

REFUSALS = InvalidPTX, NotSimulatedError, files.Unknowable, Malformed, ValueError
SHOWN = 3  # of the slow inputs and of the refusals, the tables have only the worst
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
KERNEL = """#if __has_include(<cuda_fp16.h>) // A header, and a kernel
#endif
extern "C" __global__ void NAME(const float* x, float* out, int n) {
    __shared__ float part[256];
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) sum += x[i] * x[i];
    part[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < 32) atomicAdd(out, part[threadIdx.x * 8]);
}
"""
LAUNCHER = """#define CHECK`(call) if (call) exit(1)
struct Job` { std::vector<float> x; int n; Job`(int size) : x(size), n(size) {} };
void launch`(Job`& job, float* x) { k`<<<1, 256>>>(x, x, job.n); CHECK`(cudaDeviceSynchronize()); }
"""


class Case(NamedTuple):
    title: str
    read: Callable[[Any], object]
    make: Callable[[int], Any]
    size: int  # what `make` is given for the smaller input


def load_ptx(text: str) -> None:
    program = Program(text)
    for name in program.kernels:
        program.load(name)


def read_image(image: bytes) -> object:
    return list(_images.codes_in(elf.reader(image)))


def scan_source(text: str) -> object:
    data = source.text_of(text).encode(errors="surrogateescape")
    return (
        probes.guess_kernels(text),
        directives.included(data),
        directives.is_repeatable(data),
        directives.tested([data]),
    )


def adapt_source(text: str) -> str:
    """All that is done to source with host code, short of compiling it."""
    backend = Compiler(text, ProgramOptions(arch="sm_80"))
    return Adaptation(backend, [], Search([], backend.toolkit_dirs()), ASSUMED).write().source


def scan_ptx(text: bytes) -> object:
    return ptx.entries(text), ptx.version(text), probes.without_probes(text), _images.exports([text])


def read_npy(data: bytes) -> object:
    return npy.read_header(io.BytesIO(data), "x.npy")


def kernel(body: str, before: str = "") -> str:
    return f"{HEADER}{before}\n.entry k() {{ .reg .b32 r<999999>; .reg .pred p;\n{body}\n}}"


def repeated(text: str, count: int) -> str:
    """Each copy has its number in place of a backtick, and the next in place of a question mark."""
    return "".join(text.replace("`", str(number)).replace("?", str(number + 1)) for number in range(count))


def source_of(count: int) -> str:
    return repeated(KERNEL.replace("NAME", "k`"), count)


@cache
def compiled(count: int, arch: str) -> Any:
    return cuwire.object_code(cuwire.compile(source_of(count), arch=arch, lineinfo=True, no_cache=True))


def _note(count: int) -> bytes:
    return notes.write(Compiled(compiled(count, "sm_80"), ptx=compiled(count, "compute_80").code), [])


def _stored(where: str, count: int) -> folder.Folder:
    store = folder.Folder(f"{where}/{count}")
    store.write(b"key", folder.Entry(compiled(count, "sm_80").code, _note(count)))
    return store


def _overlapping(count: int) -> bytes:
    image = _images.only_ptx(80, b" " * 64 * count)
    header = _images.Cubin(elf.reader(image)).header._replace(section_count=3 + count)
    return elf.HEADER.pack(*header) + image[elf.HEADER.size :] + image[-elf.SECTION.size :] * count


def usual(where: str) -> list[Case]:
    unseal = partial(ipc._unseal, detail=1)
    return [
        Case("PTX, for the simulator: 5 kernels", load_ptx, lambda n: compiled(n, "compute_80").code.decode(), 5),
        Case("PTX, for its signatures", scan_ptx, lambda n: compiled(n, "compute_80").code, 5),
        Case("PTX's version, after 100 comments", get_ptx_ver, lambda n: "// comment\n" * n + HEADER, 100),
        Case("CUDA source", scan_source, source_of, 5),
        Case("CUDA source with host code", adapt_source, lambda n: source_of(n) + repeated(LAUNCHER, n), 50),
        Case("A cubin", read_image, lambda n: compiled(n, "sm_80").code, 5),
        Case("A cache entry", lambda store: notes._parsed(store.read(b"key").note), partial(_stored, where), 5),
        Case("A mangled name: 20 templates", demangle.demangle, lambda n: "_Z1k" + "PKN3cub4PairIifEE" * n, 20),
        Case("An IPC descriptor: 100 allocations", unseal, lambda n: ipc._seal(bytes(72 * n), 1), 100),
        Case("A `.npy` header: 20 fields", read_npy, lambda n: npy.make_header((5,), np.dtype("f4," * n)), 20),
    ]


def _in_ptx(title: str, body: str, before: str = "", count: int = 1000) -> Case:
    return Case(f"PTX: {title}", load_ptx, lambda n: kernel(repeated(body, n), repeated(before, n)), count)


def _with_host_code(title: str, text: str, count: int = 2000, before: str = "", after: str = "") -> Case:
    return Case(f"Host code: {title}", adapt_source, lambda n: before + repeated(text, n) + after, count)


WORST = [
    _with_host_code("comments left open", "/* "),
    _with_host_code("comments before a #", "/* */ "),
    _with_host_code("quotes left open", '\'a\\" R"(\n'),
    _with_host_code("brackets left open", "void f`([{ "),
    _with_host_code("angles left open", "a < b, ", before="T<"),
    _with_host_code("templates left open", "template < "),
    _with_host_code("class keys alone", "struct a "),
    _with_host_code("bases without a class", "struct a : "),
    _with_host_code("namespaces without braces", "namespace a "),
    _with_host_code("qualifiers in a row", "a::b(c) "),
    _with_host_code("a chain of types", "struct S? { S` s; };\n", 500, after="__device__ S499 s;"),
    _with_host_code("a chain of macros", "#define M? M`\n", after="M1999"),
    _with_host_code("one long line of members", "void f`(); ", 1000, "struct S { ", "}; __device__ S s;"),
    _with_host_code("conditions to guess", "#if A`\n#elif B\n#endif\n", 300),
    _with_host_code("conditions left open", "#if 0\n"),
    _with_host_code("powers within powers", "pow(1, ({ ", before="__device__ float x = "),
    _with_host_code("macros left open", "F(", before="#define F(x) x\n"),
    _in_ptx("comments left open", "/* ", count=10_000),
    _in_ptx("strings left open", '\\"', count=10_000),
    _in_ptx("sections left open", "", ".section ", count=10_000),
    _in_ptx("a chain of inlined lines", ".loc 1 ? 1, inlined_at 1 ` 1\n.loc 2 1 1\n"),
    _in_ptx("a chain of moves", "mov.b32 r?, r`; ", count=500),
    _in_ptx("loops in a row", "L`: add.s32 r1, r1, 1; @p bra L`;", count=200),
    Case("PTX: a register's long number", load_ptx, lambda n: kernel(f"mov.b32 r1, r{'1' * n};"), 10_000),
    Case("PTX: a long product", load_ptx, lambda n: kernel(f"mov.b32 r1, {'999*' * n}1;"), 10_000),
    Case("PTX's scanners: one long line", scan_ptx, lambda n: b".weak .global a " * n, 2000),
    Case("PTX's scanners: spaces", scan_ptx, lambda n: b".weak .func" + b" " * n, 20_000),
    Case("Source: raw strings left open", scan_source, lambda n: 'include R"(\n' * n, 5000),
    Case("Source: a string left open", scan_source, lambda n: "include" + '\\"' * n, 20_000),
    Case("Source: spaces in __has_include", scan_source, lambda n: "#if __has_include(" + " " * n, 20_000),
    Case("Source: __global__ alone", scan_source, lambda n: '"C"' + " __global__" * n, 1000),
    Case(
        "Source: a chain of macros",
        scan_source,
        lambda n: "#define M0 __has_include\n" + repeated("#define M? M`\n", n),
        1000,
    ),
    Case("A name: a pack used often", demangle.demangle, lambda n: f"_Z1kIJ{'i' * n}EEv{'DpPT_' * n}", 800),
    Case("A name: a local variable's", readable, lambda n: "_ZZ" + "E1" * n + "xx", 10_000),
    Case("A cubin: sections that overlap", read_image, _overlapping, 2000),
]
BEYOND_THE_LIMITS = [
    Case("PTX: too long", load_ptx, lambda n: " " * n, tokens.MAX_SIZE + 1),
    Case("PTX: too deep", load_ptx, lambda n: kernel("{" * n), 10_000),
    Case("Source: too long", scan_source, lambda n: " " * n, source.MAX_SIZE + 1),
    _with_host_code("macros too deep", "F(", macros.MAX_DEPTH + 2, "#define F(x) x\n"),
    _with_host_code("macros that double", "#define M? M` M`\n", 40, after="M40"),
    _with_host_code("namespaces too deep", "namespace a { ", declarations.MAX_DEPTH + 2),
    Case("A name: too long", demangle.demangle, lambda n: "_Z1k" + "i" * n, demangle.MAX_LENGTH),
    Case("A name: too deep", demangle.demangle, lambda n: "_Z1k" + "P" * n, 10_000),
    Case("A note: inflates too far", notes._parsed, lambda n: zlib.compress(bytes(n), 1), notes.MAX_SIZE + 1),
    Case("A note: too deep", notes._parsed, lambda n: zlib.compress(b"[" * n), 1_000_000),
    Case("An IPC descriptor: too long", partial(ipc._unseal, detail=1), bytes, ipc.MAX_SIZE + 1),
    Case("A .npy header: too long", read_npy, lambda n: npy.MAGIC + b"\2\0" + n.to_bytes(4, "little"), 1 << 30),
]


def _times(case: Case, factors: tuple[int, ...], rounds: int) -> list[float]:
    """Milliseconds. Each sample takes at least 20, since the CPU's clock may be coarse."""

    def sample(given: object) -> float:
        gc.collect()
        start, calls = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.02:
            calls += 1
            with suppress(*REFUSALS):
                case.read(given)
        return 1000 * spent / calls

    return list(in_turns({each: partial(sample, case.make(each * case.size)) for each in factors}, rounds).values())


def run(effort: float) -> Report:
    rounds = max(round(5 * effort), 1)
    gc.disable()  # as timeit does: a collection costs as much as the whole heap, whatever the input

    def scaling(cases: list[Case]) -> list[list[str]]:
        times = {case.title: _times(case, (1, 10), rounds) for case in cases}
        return [[title, f"{one:.3f}", f"{ten:.3f}", f"{ten / one:.1f}"] for title, (one, ten) in times.items()]

    def worst(rows: list[list[str]]) -> list[list[str]]:
        return sorted(rows, key=lambda cells: float(cells[-1]), reverse=True)[:SHOWN]

    with tempfile.TemporaryDirectory() as where:
        usual_rows, slow_rows = scaling(usual(where)), scaling(WORST)
    refusals = [[case.title, f"{_times(case, (1,), rounds)[0]:.1f}"] for case in BEYOND_THE_LIMITS]
    columns = "1x", "10x", "Ratio"
    return Report(
        [
            Table("usual", ["Usual input, in ms", *columns], usual_rows),
            Table("slow", [f"The worst of {len(WORST)} slow inputs, in ms", *columns], worst(slow_rows)),
            Table("refusals", [f"The slowest of {len(refusals)} refusals", "ms"], worst(refusals)),
        ]
    )
