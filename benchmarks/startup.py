"""What a new process pays: imports, a first launch, and a compile that the cache answers.

Each sample is a fresh process with its bytecode cached. The clock starts once Python has, just before the first import.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

from benchmarks.harness import Name, in_turns
from benchmarks.results import Ratio, Report, Table

PACKAGES = ("cuda", "cuwire")
SAMPLE = """
import os, site
from time import perf_counter
start = perf_counter()
{timed}
end = perf_counter()
{check}
print(end - start, flush=True)
os._exit(0)  # tearing down is not timed, so don't wait for it
"""
Script = tuple[str, str]  # what is timed, and what then checks it

SIX_NAMES = "from {}.core import Device, Stream, Buffer, LaunchConfig, Program, launch"
MAIN_IMPORTS = {  # with each one's ratio: its name, its work and its peer
    "import {}.bindings.driver": ("import.driver", "Importing bindings.driver", "cuda.bindings"),
    "import {}.core": ("import.core", "Importing core", "cuda.core"),
    SIX_NAMES: ("import.six_names", "Importing six names from core", "cuda.core"),
}
OTHER_IMPORTS = ("import {}.bindings.runtime", "import {}.bindings.nvml", "import {}.bindings.cufile")

# Every contender has NumPy, compiles this or finds it in a cache, allocates, launches and waits.
KERNEL = """
import numpy as np
source = 'extern "C" __global__ void count(int* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = threadIdx.x; }'
"""
CORE = """
from {package}.core import Device, LaunchConfig, Program, ProgramOptions, launch
cache = None
if {is_cached}:
    from {package}.core.utils import FileStreamProgramCache
    cache = FileStreamProgramCache("{package}-programs")
device = Device()
device.set_current()
stream = device.default_stream
code = Program(source, "c++", ProgramOptions(arch=f"sm_{{device.arch}}")).compile("cubin", cache=cache)
x = device.allocate(128, stream=stream)
launch(stream, LaunchConfig(grid=1, block=32), code.get_kernel("count"), x, np.int32(32))
stream.sync()
"""
CORE_CHECK = """
from {package}.bindings import driver
found = np.zeros(32, np.int32)
driver.cuMemcpyDtoH(found.ctypes.data, int(x.handle), 128)
assert found.tolist() == list(range(32))
"""
CUWIRE = """
import cuwire
x = cuwire.empty(32, np.int32)
cuwire.compile(source).count[1, 32](x, 32)
cuwire.core.Device().sync()
"""
CUPY = """
import cupy
x = cupy.empty(32, np.int32)
cupy.RawKernel(source, "count")((1,), (32,), (x, np.int32(32)))
cupy.cuda.Stream.null.synchronize()
"""

CUB = '''
import cuwire
module = cuwire.compile("""
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void total(const float* x, float* sums) {
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(x[blockIdx.x * 256 + threadIdx.x]);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}""", arch="sm_80")
'''
CUB_CHECK = """
assert ("libnvrtc" in open("/proc/self/maps").read()) == {loads_nvrtc}
assert dir(module) == ["total"]  # last, as it asks NVRTC for templates
"""


def sample(folder: str, script: Script, *flags: str, **settings: str) -> float:
    """Milliseconds. Bytecode goes to `folder`, since the packages' own may not be writable, and so do all caches."""
    unset = ("PYTHONDONTWRITEBYTECODE", "CUWIRE_SIMULATE", "CUWIRE_CACHE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"CUWIRE_CACHE_DIR": folder, "CUPY_CACHE_DIR": f"{folder}/cupy", **settings}
    environment["CUDA_CACHE_DISABLE"] = "1"  # or NVRTC would answer a repeated compile from the driver's cache
    code = SAMPLE.format(timed=script[0], check=script[1])
    command = [sys.executable, *flags, "-X", f"pycache_prefix={folder}", "-c", code]
    output = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return 1000 * float(output.splitlines()[-1])


def measure(contenders: Mapping[Name, Callable[[], float]], rounds: float) -> dict[Name, float]:
    """The round that fills the caches is not timed, so its processes run at once."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda contender: contender(), contenders.values()))
    return in_turns(contenders, max(round(rounds), 1), warm_up=0)


def imports(folder: str, effort: float, report: Report) -> None:
    """An environment's .pth files may load much of the standard library before the clock starts, so -S is timed too."""

    def contender(statement: str, is_bare: bool) -> Callable[[], float]:
        if is_bare:
            path = os.pathsep.join(map(os.path.abspath, sys.path))
            return partial(sample, folder, (statement, ""), "-S", PYTHONPATH=path)
        return partial(sample, folder, (statement, ""))

    cases = [*product(MAIN_IMPORTS, (False, True)), *product(OTHER_IMPORTS, [False])]
    contenders = {(each, bare, name): contender(each.format(name), bare) for each, bare in cases for name in PACKAGES}
    times = measure(contenders, 3 * effort)
    rows, ratios = [], {}
    for statement, is_bare in cases:
        theirs, ours = (times[statement, is_bare, package] for package in PACKAGES)
        ratios[statement, is_bare] = ours / theirs
        title = "The same, with no `.pth` files" if is_bare else f"`{statement.format('cuwire')}`"
        rows.append([title, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.3f}"])
    report.tables.append(Table("imports", ["Import, in ms", "cuwire", "NVIDIA's", "Ratio"], rows))
    for statement, (name, work, peer) in MAIN_IMPORTS.items():
        report.ratios.append(Ratio(name, work, peer, ratios[statement, False]))
        report.ratios.append(Ratio(f"{name}_bare", f"{work}, with no .pth files", peer, ratios[statement, True]))


def first_launch(folder: str, effort: float, report: Report) -> None:
    def core(package: str, is_cached: bool) -> Script:
        return KERNEL + CORE.format(package=package, is_cached=is_cached), CORE_CHECK.format(package=package)

    scripts = {
        "cuda.core, compiling": core("cuda", False),
        "cuwire.core, compiling": core("cuwire", False),
        "cuda.core, cached": core("cuda", True),
        "cuwire.core, cached": core("cuwire", True),
        "cuwire.compile, cached": (KERNEL + CUWIRE, "assert x.to_numpy().tolist() == list(range(32))"),
        "CuPy, cached": (KERNEL + CUPY, "assert x.get().tolist() == list(range(32))"),
    }
    times = measure({name: partial(sample, folder, script) for name, script in scripts.items()}, 3 * effort)
    rows = [[name, f"{time:.0f}"] for name, time in times.items()]
    report.tables.append(Table("first_launch", ["From a new process to a finished launch", "ms"], rows))
    for peer in ("cuda.core", "CuPy"):
        ratio = times["cuwire.compile, cached"] / times[f"{peer}, cached"]
        report.ratios.append(Ratio(f"first_launch.{peer}", "A new process's first launch, cached", peer, ratio))


def cached_compile(folder: str, effort: float, report: Report) -> None:
    compiling = partial(sample, folder, (CUB, CUB_CHECK.format(loads_nvrtc=True)))
    compiling()  # it fills the cache
    contenders = {
        "With the cache off": partial(compiling, CUWIRE_CACHE="0"),
        "On a warm cache": partial(sample, folder, (CUB, CUB_CHECK.format(loads_nvrtc=False))),
    }
    times = in_turns(contenders, max(round(effort), 1), warm_up=0)
    rows = [[name, f"{time:.0f}"] for name, time in times.items()]
    report.tables.append(Table("warm_cache", ["Importing cuwire and compiling a CUB kernel", "ms"], rows))
    cold, warm = times.values()
    report.ratios.append(Ratio("warm_cache", "A CUB kernel from a warm cache", "a compile", warm / cold))


def run(effort: float) -> Report:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for part in (imports, first_launch, cached_compile):
            part(folder, effort, report)
    return report
