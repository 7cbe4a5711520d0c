"""What a compile costs in a new process, and again after an edit to the kernel's body.

It needs no GPU: `python -m benchmarks.editing`.
"""

import tempfile
from functools import partial

from benchmarks.harness import in_turns
from benchmarks.results import Ratio, Report, Table
from benchmarks.startup import sample

SMALL = "__global__ void k(float* x) { x[threadIdx.x] += EDIT; }"
REDUCTION = """
__global__ void k(float* x) {
    __shared__ cub::BlockReduce<float, 256>::TempStorage storage;
    x[blockIdx.x] = cub::BlockReduce<float, 256>(storage).Sum(x[threadIdx.x]) + EDIT;
}"""
HOST = "\n#include <stdio.h>\nint main() { k<<<1, 256>>>(nullptr); }"
SOURCES = {
    "A small kernel": SMALL,
    "The same, with `main`": SMALL + HOST,
    "A CUB kernel": "#include <cub/block/block_reduce.cuh>" + REDUCTION,
    "The same, with `cub/cub.cuh` and `main`": "#include <cub/cub.cuh>" + REDUCTION + HOST,
}
SCRIPT = """
import cuwire
compile = cuwire.compile
for edit in range({edits} + 1):
    start = perf_counter()
    module = compile({source!r}.replace("EDIT", f"{{os.getpid()}}.{{edit}}f"), arch="sm_90")
"""


def run(effort: float) -> Report:
    report, rows = Report(), []
    with tempfile.TemporaryDirectory() as folder:
        for title, source in SOURCES.items():
            scripts = [(SCRIPT.format(source=source, edits=edits), "assert dir(module) == ['k']") for edits in (0, 1)]
            contenders = {edits: partial(sample, folder, script) for edits, script in enumerate(scripts)}
            first, again = in_turns(contenders, max(round(3 * effort), 1)).values()
            rows.append([title, f"{first:.0f}", f"{again:.0f}", f"{again / first:.2f}"])
            if title == "A CUB kernel":
                report.ratios.append(Ratio("edit", "A CUB kernel after an edit", "its first compile", again / first))
    report.tables.append(Table("editing", ["Compiling, in ms", "First", "After an edit", "Ratio"], rows))
    return report


if __name__ == "__main__":
    print(*run(1).tables, sep="\n\n")
