"""What the docs pick from a run: the sentences that name its set-up, the headline table and the chart's ratios."""

from benchmarks.results import Run, Setup, Table

HOST_VERSIONS = {  # what each of the parts that need no GPU depends on
    "stub": ["cuda-bindings"],
    "simulator": ["Python", "NumPy", "NVRTC"],
    "parsers": ["Python", "NVRTC"],
}
CHARTED = (
    "bindings.mean",
    "core.mean",
    "core.worst",
    "launch.prepared",
    "launch.wide",
    "launch.captured",
    "brackets.cuwire",
    "brackets.torch",
    "brackets.cupy",
    "import.driver",
    "import.core",
    "first_launch.cuda.core",
    "first_launch.CuPy",
    "transfers.to_device",
    "transfers.to_numpy",
    "transfers.worst",
    "files.from_file",
    "files.to_file",
    "solver.cuda.core",
    "solver.cuda.core_graph",
    "solver.CuPy",
    "solver.CuPy_graph",
)


def in_words(versions: dict[str, str]) -> str:
    *others, last = (f"{name} {version}" for name, version in versions.items())
    return f"{', '.join(others)} and {last}" if others else last


def gpu_setup(setup: Setup) -> str:
    return (
        f"Every GPU figure is from one run on an {setup.gpu}, with driver {setup.driver} (CUDA {setup.cuda}) and "
        f"{setup.cores} cores ({setup.processor}).\nIt had {in_words(setup.versions)}."
    )


def host_setup(setup: Setup, part: str) -> str:
    versions = {name: version for name, version in setup.versions.items() if name in HOST_VERSIONS[part]}
    return f"Measured on one core ({setup.processor})" + (f", with {in_words(versions)}." if versions else ".")


def with_peer(table: Table, row: str, column: str) -> tuple[str, str]:
    """A cell of cuwire's, and the peer's to the right of it."""
    cells, index = {cells[0]: cells for cells in table.rows}[row], table.header.index(column)
    return cells[index], cells[index + 1]


def headlines(run: Run) -> str:
    tables, ratios = run.tables, {name: f"{ratio.value:.2f}" for name, ratio in run.ratios.items()}
    our_import, their_import = with_peer(tables["imports"], "`import cuwire.core`", "cuwire")
    our_upload, their_upload = with_peer(tables["copies"], "1 GiB", "`to_device`")
    our_download, their_download = with_peer(tables["copies"], "1 GiB", "`to_numpy(out=)`")
    our_read, their_read = with_peer(tables["files"], "`from_file`", "cuwire")
    return f"""\
| Work, on an {run.setup.gpu} | cuwire | Compared with |
|---|---|---|
| Everyday driver calls, geometric mean | {ratios["bindings.mean"]} of the overhead | `cuda.bindings` |
| Streams, events, memory and graphs, geometric mean | {ratios["core.mean"]} of the time | `cuda.core` |
| `core.launch` with 5 prepared arguments | {ratios["launch.prepared"]} of the overhead | `cuda.core` |
| `kernel[grid, block](...)` on PyTorch tensors | {ratios["brackets.torch"]} of the overhead | \
A CuPy `RawKernel` on CuPy arrays |
| `import cuwire.core` | {our_import} ms | {their_import} ms for `cuda.core` |
| 1 GiB from NumPy to the device, and back | {our_upload} and {our_download} GB/s | \
{their_upload} and {their_download} for the faster of PyTorch and CuPy |
| 1 GiB from a cached file to the device | {our_read} GB/s | {their_read} for NumPy and CuPy |"""
