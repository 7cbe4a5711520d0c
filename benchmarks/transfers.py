"""Copies between ordinary NumPy memory and the device, and between files and the device, beside PyTorch and CuPy."""

import importlib
import os
import tempfile
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import cuwire
from benchmarks.harness import in_turns
from benchmarks.results import Ratio, Report, Table

cupy: Any = importlib.import_module("cupy")
torch: Any = importlib.import_module("torch")

GIB = 1 << 30
SIZES = [1 << power for power in range(10, 31, 2)]
PEERS = ("PyTorch", "CuPy")
PINNED = "Pinned memory"

# Each returns once the data has arrived: CuPy's uploads must be told to wait.
CALLS = {
    "to_device": {
        "cuwire": "cuwire.to_device(source)",
        "PyTorch": "torch.from_numpy(source).cuda()",
        "CuPy": "cupy.asarray(source, blocking=True)",
    },
    "copy_from": {
        "cuwire": "ours.copy_from(source)",
        "PyTorch": "tensor.copy_(source_tensor)",
        "CuPy": "array.set(source); wait()",
        PINNED: "tensor.copy_(pinned)",
    },
    "to_numpy(out=)": {
        "cuwire": "ours.to_numpy(out=out)",
        "PyTorch": "out_tensor.copy_(tensor)",
        "CuPy": "array.get(out=out)",
        PINNED: "pinned.copy_(tensor)",
    },
}
HOLDERS = {"cuwire": "ours", "PyTorch": "tensor", "CuPy": "array"}

Times = dict[str, float]


def name_of(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {' KMG'[power]}iB"


def operands(source: Any, out: Any, pinned: Any) -> dict[str, Any]:
    return {
        **{module.__name__: module for module in (cuwire, torch, cupy)},
        "source": source,
        "source_tensor": torch.from_numpy(source),
        "out": out,
        "out_tensor": torch.from_numpy(out),
        "pinned": pinned,
        "ours": cuwire.empty(source.shape, source.dtype),
        "tensor": torch.empty(source.shape, dtype=torch.int32, device="cuda"),
        "array": cupy.empty(source.shape, source.dtype),
        "wait": cupy.cuda.get_current_stream().synchronize,
    }


def are_equal(first: Any, second: Any) -> bool:
    return bool(torch.equal(torch.from_dlpack(first), torch.from_dlpack(second)))


def check(names: dict[str, Any]) -> None:
    expected = names["source_tensor"].cuda()
    for contender, holder in HOLDERS.items():
        assert are_equal(eval(CALLS["to_device"][contender], names), expected), contender
        torch.from_dlpack(names[holder]).zero_()
        exec(CALLS["copy_from"][contender], names)
        assert are_equal(names[holder], expected), contender
        names["out"].fill(0)
        exec(CALLS["to_numpy(out=)"][contender], names)
        assert are_equal(cuwire.to_device(names["out"]), expected), contender


def time_copies(names: dict[str, Any], effort: float) -> dict[str, Times]:
    """Seconds a call. check() has warmed each up."""
    size = names["source"].nbytes
    burst, rounds = min(max((4 << 20) // size, 1), 20), min(max(GIB // 2 // size, 3), 61)

    def sample(statement: str) -> Callable[[], float]:
        timer = timeit.Timer(statement, globals=names)
        return lambda: timer.timeit(burst) / burst

    return {
        call: in_turns({name: sample(each) for name, each in statements.items()}, max(round(rounds * effort), 3), 0)
        for call, statements in CALLS.items()
    }


def time_files(source: Any, folder: str, rounds: int) -> dict[str, Times]:
    ours, theirs = cuwire.to_device(source), cupy.asarray(source)
    paths = {name: os.path.join(folder, name) for name in ("cuwire", "NumPy and CuPy")}
    writers = {"cuwire": ours.to_file, "NumPy and CuPy": lambda path: theirs.get().tofile(path)}
    readers: dict[str, Callable[[str], Any]] = {
        "cuwire": lambda path: cuwire.from_file(path, source.dtype),
        "NumPy and CuPy": lambda path: cupy.asarray(np.fromfile(path, source.dtype), blocking=True),
    }

    def sample(call: Callable[[str], object], path: str, is_new: bool) -> Callable[[], float]:
        def run() -> float:
            if is_new and os.path.exists(path):
                os.unlink(path)
            return timeit.timeit(lambda: call(path), number=1)

        return run

    written = in_turns({name: sample(writers[name], path, True) for name, path in paths.items()}, rounds)
    for reader, path in zip(readers.values(), reversed(paths.values()), strict=True):  # each reads the other's
        assert are_equal(reader(path), theirs), path
    shared = paths["NumPy and CuPy"]
    read = in_turns({name: sample(reader, shared, False) for name, reader in readers.items()}, rounds, 0)
    return {"from_file": read, "to_file": written}


def shown(times: Times) -> Times:
    """A call's columns in the table."""
    pinned = {"Pinned": times[PINNED]} if PINNED in times else {}
    return {"cuwire": times["cuwire"], "Faster peer": min(times[peer] for peer in PEERS), **pinned}


def ratio(times: Times) -> float:
    return times["cuwire"] / min(times[peer] for peer in PEERS)


def rate(size: int, seconds: float) -> str:
    return f"{size / seconds / 1e9:#.3g}".removesuffix(".")


def report_copies(results: dict[int, dict[str, Times]], report: Report) -> None:
    header = [f"`{call}`" if name == "cuwire" else name for call in CALLS for name in shown(results[GIB][call])]
    rows = [
        [name_of(size), *(rate(size, seconds) for call in CALLS for seconds in shown(calls[call]).values())]
        for size, calls in results.items()
    ]
    report.tables.append(Table("copies", ["GB/s", *header], rows))
    peer = "the faster of PyTorch and CuPy"
    for call, times in results[GIB].items():
        report.ratios.append(Ratio(f"transfers.{call.partition('(')[0]}", f"`{call}`, 1 GiB", peer, ratio(times)))
    worst = max(ratio(times) for calls in results.values() for times in calls.values())
    report.ratios.append(Ratio("transfers.worst", "The worst copy, at any size from 1 KiB", peer, worst))


def report_files(files: dict[str, Times], report: Report) -> None:
    rows = [[f"`{call}`", *(rate(GIB, seconds) for seconds in times.values())] for call, times in files.items()]
    report.tables.append(Table("files", ["1 GiB in the page cache, in GB/s", "cuwire", "NumPy and CuPy"], rows))
    for call, times in files.items():
        share = times["cuwire"] / times["NumPy and CuPy"]
        report.ratios.append(Ratio(f"files.{call}", f"`{call}`, 1 GiB", "NumPy and CuPy", share))


def run(effort: float) -> Report:
    source = np.arange(GIB // 4, dtype=np.int32)
    out, pinned = np.zeros_like(source), torch.empty(source.size, dtype=torch.int32, pin_memory=True)
    results = {}
    for size in SIZES:
        names = operands(source[: size // 4], out[: size // 4], pinned[: size // 4])
        check(names)
        results[size] = time_copies(names, effort)
    with tempfile.TemporaryDirectory() as folder:
        files = time_files(source, folder, max(round(3 * effort), 1))
    report = Report()
    report_copies(results, report)
    report_files(files, report)
    return report
