"""A whole program: examples/poisson.py, beside the same kernels and launches through cuda.core and CuPy.

A solve is timed from the right-hand side in NumPy to the solution in NumPy, with any capture. Compiling comes before.
"""

import runpy
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cuwire
from benchmarks.harness import in_turns
from benchmarks.results import Ratio, Report, Table

SIDE = 64
KERNELS = ("laplacian", "dot", "advance", "turn")

poisson = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples/poisson.py")))
Grid = NDArray[np.float64]
Solver = Callable[[Grid], tuple[Grid, int]]


def converge(iterate: Callable[[], object], residual: Callable[[], float]) -> int:
    for iteration in range(poisson.BETWEEN_CHECKS, poisson.MOST_ITERATIONS, poisson.BETWEEN_CHECKS):
        iterate()
        if residual() < poisson.TOLERANCE:
            return iteration
    raise RuntimeError("the solver did not converge")


def with_cuda_core(uses_graph: bool) -> Solver:
    core = import_module("cuda.core")
    device = core.Device()
    device.set_current()
    stream, launch = device.default_stream, core.launch
    code = core.Program(poisson.SOURCE, "c++", core.ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    laplacian, dot, advance, turn = map(code.get_kernel, KERNELS)
    pinned = core.LegacyPinnedMemoryResource().allocate(8)
    residual = np.from_dlpack(pinned).view(np.float64)

    def on_host(array: Grid) -> Any:
        return core.Buffer.from_handle(array.ctypes.data, array.nbytes)

    def solve(b: Grid) -> tuple[Grid, int]:
        side, n = np.int32(len(b)), np.int32(b.size)
        each = core.LaunchConfig(grid=-(-b.size // poisson.BLOCK), block=poisson.BLOCK)
        one = core.LaunchConfig(grid=1, block=poisson.DOT_BLOCK)
        x, q, r, p, rr, rr_before, pq = (device.allocate(size, stream=stream) for size in [b.nbytes] * 4 + [8] * 3)
        x.fill(0, stream=stream)
        r.copy_from(on_host(b), stream=stream)
        p.copy_from(on_host(b), stream=stream)

        def iterate(on: Any, rr: Any = rr, rr_before: Any = rr_before) -> None:
            for _ in range(poisson.BETWEEN_CHECKS):
                launch(on, each, laplacian, p, q, side)
                launch(on, one, dot, p, q, pq, n)
                launch(on, each, advance, x, r, p, q, rr, pq, n)
                rr, rr_before = rr_before, rr
                launch(on, one, dot, r, r, rr, n)
                launch(on, each, turn, p, r, rr, rr_before, n)

        def read_residual() -> float:
            rr.copy_to(pinned, stream=stream)
            stream.sync()
            return float(residual[0])

        launch(stream, one, dot, r, r, rr, n)
        if uses_graph:
            iterate(builder := device.create_graph_builder().begin_building())
        step = builder.end_building().complete().launch if uses_graph else iterate
        iteration = converge(partial(step, stream), read_residual)
        solution = np.empty_like(b)
        x.copy_to(on_host(solution), stream=stream)
        stream.sync()
        return solution, iteration

    return solve


def with_cupy(uses_graph: bool) -> Solver:
    cupy = import_module("cupy")
    laplacian, dot, advance, turn = (cupy.RawKernel(poisson.SOURCE, name) for name in KERNELS)

    def solve(b: Grid) -> tuple[Grid, int]:
        side, n = np.int32(len(b)), np.int32(b.size)
        blocks, block, dot_block = (-(-b.size // poisson.BLOCK),), (poisson.BLOCK,), (poisson.DOT_BLOCK,)
        x, q, r, p = cupy.zeros(b.shape), cupy.empty(b.shape), cupy.asarray(b), cupy.asarray(b)
        rr, rr_before, pq = cupy.empty(1), cupy.empty(1), cupy.empty(1)

        def iterate(rr: Any = rr, rr_before: Any = rr_before) -> None:
            for _ in range(poisson.BETWEEN_CHECKS):
                laplacian(blocks, block, (p, q, side))
                dot((1,), dot_block, (p, q, pq, n))
                advance(blocks, block, (x, r, p, q, rr, pq, n))
                rr, rr_before = rr_before, rr
                dot((1,), dot_block, (r, r, rr, n))
                turn(blocks, block, (p, r, rr, rr_before, n))

        dot((1,), dot_block, (r, r, rr, n))
        if uses_graph:
            with cupy.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                iterate()
                graph = stream.end_capture()
        iteration = converge(graph.launch if uses_graph else iterate, lambda: rr.get()[0])
        return x.get(), iteration

    return solve


def run(effort: float) -> Report:
    b = np.random.default_rng(0).standard_normal((SIDE, SIDE))
    ours = partial(poisson.solve, cuwire.compile(poisson.SOURCE))
    solvers: dict[str, Solver] = {"cuwire": ours}
    for name, make in ("cuda.core", with_cuda_core), ("CuPy", with_cupy):
        solvers |= {name: make(False), f"{name}, with a graph": make(True)}
    expected, iterations = ours(b)
    poisson.check(expected, b)

    def sample(solve: Solver) -> float:
        start = perf_counter()
        x, taken = solve(b)
        end = perf_counter()
        assert taken == iterations
        np.testing.assert_allclose(x, expected, rtol=0, atol=1e-9)
        return 1000 * (end - start)

    contenders = {name: partial(sample, solve) for name, solve in solvers.items()}
    times = in_turns(contenders, max(round(100 * effort), 1), warm_up=3)
    header = [f"Conjugate gradients, {SIDE} x {SIDE}: {5 * iterations + 1:,} launches", "ms", "µs an iteration"]
    rows = [[name, f"{time:.2f}", f"{1000 * time / iterations:.1f}"] for name, time in times.items()]
    peers = {peer.replace(", with a ", "_"): peer for peer in solvers if peer != "cuwire"}
    ratios = [
        Ratio(f"solver.{name}", "A whole solver", peer, times["cuwire"] / times[peer]) for name, peer in peers.items()
    ]
    return Report([Table("solver", header, rows)], ratios)
