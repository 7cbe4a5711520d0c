"""What a new process pays: imports, a first launch, and a compile that the cache answers.

Each sample is a fresh process with its bytecode cached. The clock starts once Python has, just before the first import.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.harness import Ratio, Report, Table, in_turns

PACKAGES = ("cuda", "cuwire")
SAMPLE = """
from time import perf_counter
start = perf_counter()
{timed}
end = perf_counter()
{check}
print(end - start, flush=True)
import os
os._exit(0)  # tearing down is not timed, so don't wait for it
"""
Script = tuple[str, str]  # what is timed, and what then checks it

IMPORTS = {  # the statement, and the target
    "import {}.bindings.driver": 0.2,
    "import {}.core": 0.1,
    "from {}.core import Device, Stream, Buffer, LaunchConfig, Program, launch": 0.1,
    "import {}.bindings.runtime": None,
    "import {}.bindings.nvml": None,
    "import {}.bindings.cufile": None,
}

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
assert dir(module) == ["total"]
assert ("libnvrtc" in open("/proc/self/maps").read()) == {loads_nvrtc}
"""


def sample(folder: str, script: Script, **settings: str) -> float:
    """Milliseconds. Bytecode goes to `folder`, since the packages' own may not be writable, and so do all caches."""
    unset = ("PYTHONDONTWRITEBYTECODE", "CUWIRE_SIMULATE", "CUWIRE_CACHE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"CUWIRE_CACHE_DIR": folder, "CUPY_CACHE_DIR": f"{folder}/cupy", **settings}
    environment["CUDA_CACHE_DISABLE"] = "1"  # or NVRTC would answer a repeated compile from the driver's cache
    command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", SAMPLE.format(timed=script[0], check=script[1])]
    output = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return 1000 * float(output.splitlines()[-1])


def measure(contenders: Mapping[str, partial[float]], rounds: float) -> dict[str, float]:
    """The round that fills the caches is not timed, so its processes run at once."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda contender: contender(), contenders.values()))
    return in_turns(contenders, max(round(rounds), 1), warm_up=0)


def imports(folder: str, effort: float, report: Report) -> None:
    statements = [statement.format(package) for statement in IMPORTS for package in PACKAGES]
    times = measure({each: partial(sample, folder, (each, "")) for each in statements}, 5 * effort)
    rows = []
    for statement, target in IMPORTS.items():
        theirs, ours = (times[statement.format(package)] for package in PACKAGES)
        rows.append([f"`{statement.format('cuwire')}`", f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}"])
        if target:
            module = statement.split()[1].removeprefix("{}.")
            work = (
                f"Import {module}"
                if statement.startswith("import")
                else f"Import six classes and functions of {module}"
            )
            report.ratios.append(Ratio(work, f"cuda.{module.split('.')[0]}", ours / theirs, target))
    report.tables.append(Table(["Import, in ms", "NVIDIA's", "cuwire", "Ratio"], rows))


def first_launch(folder: str, effort: float, report: Report) -> None:
    def core(package: str, is_cached: bool) -> Script:
        return KERNEL + CORE.format(package=package, is_cached=is_cached), CORE_CHECK.format(package=package)

    scripts = {
        "cuda.core, compiling": core("cuda", False),
        "cuwire.core, compiling": core("cuwire", False),
        "cuda.core, cached": core("cuda", True),
        "cuwire.compile, cached": (KERNEL + CUWIRE, "assert x.to_numpy().tolist() == list(range(32))"),
        "CuPy, cached": (KERNEL + CUPY, "assert x.get().tolist() == list(range(32))"),
    }
    times = measure({name: partial(sample, folder, script) for name, script in scripts.items()}, 3 * effort)
    rows = [[name, f"{time:.0f}"] for name, time in times.items()]
    report.tables.append(Table(["From a new process to a finished launch", "ms"], rows))


def cached_compile(folder: str, effort: float, report: Report) -> None:
    compiling = partial(sample, folder, (CUB, CUB_CHECK.format(loads_nvrtc=True)))
    compiling()  # it fills the cache
    contenders = {
        "With the cache off": partial(compiling, CUWIRE_CACHE="0"),
        "On a warm cache": partial(sample, folder, (CUB, CUB_CHECK.format(loads_nvrtc=False))),
    }
    times = in_turns(contenders, max(round(2 * effort), 1), warm_up=0)
    rows = [[name, f"{time:.0f}"] for name, time in times.items()]
    report.tables.append(Table(["Importing cuwire and compiling a CUB kernel", "ms"], rows))
    cold, warm = times.values()
    report.ratios.append(Ratio("A CUB kernel from a warm cache", "a compile", warm / cold, 0.1))


def run(effort: float) -> Report:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for part in (imports, first_launch, cached_compile):
            part(folder, effort, report)
    return report
