"""The report, for people."""

import textwrap
from collections.abc import Iterator

from cuwire.cli._doctor.facts import Device, Report, Trial
from cuwire.cli._text import amount, table


def lines(report: Report) -> Iterator[str]:
    yield f"cuwire {report.cuwire}, Python {report.python} ({report.executable}), {report.platform}"
    for title, rows in _sections(report):
        if rows:
            yield from ("", title, *table(rows))
    for problem in report.problems:
        yield f"\n{problem.severity.capitalize()}: {textwrap.indent(problem.message, '  ').lstrip()}"
        yield f"  Remedy: {problem.remedy}"
    if report.can_run_kernels:
        yield "\nKernels run on simulated devices." if report.is_simulated else "\nKernels can run."
    else:
        yield "\nKernels can't run."


def _sections(report: Report) -> Iterator[tuple[str, list[tuple[object, ...]]]]:
    cuda, nvml = report.cuda, report.nvml
    yield "Environment", [(f"{name}={value}",) for name, value in report.environment.items()]
    if not report.parts:  # a bad setting stopped it before any probe
        return
    yield (
        "Driver",
        [
            ("CUDA", cuda.version, "simulated" if report.is_simulated else cuda.path or "not found"),
            ("NVML", nvml.version, "not simulated" if report.is_simulated else nvml.path or "not found"),
        ],
    )
    yield "Devices, as CUDA sees them", [_row(device) for device in cuda.devices] or [("none",)]
    numbers = {device.uuid: f"CUDA's {device.index}" for device in cuda.devices}
    rows = [(*_row(device), numbers.get(device.uuid, "not among CUDA's")) for device in nvml.devices]
    yield "Devices, as NVML sees them", rows or [("none",)]
    for kind, title in (
        ("library", f"Libraries, for CUDA {report.cuda_major}"),
        ("headers", "Headers"),
        ("tool", "Tools"),
    ):
        parts = [part for part in report.parts if part.kind == kind]
        yield title, [(part.name, part.version, part.found_via or "not found", part.path or "") for part in parts]
    yield "A test kernel", [(_place(trial), trial.arch, _outcome(trial)) for trial in report.trials]


def _row(device: Device) -> tuple[object, ...]:
    memory = amount(device.memory) if device.memory else None
    return device.index, device.name, device.compute_capability, memory, device.uuid


def _place(trial: Trial) -> str:
    return "no device" if trial.device is None else f"device {trial.device}"


def _outcome(trial: Trial) -> str:
    if trial.error:
        return "compiled, but did not run" if trial.is_compiled else "did not compile"
    return "compiled, ran and gave the right results" if trial.has_run else "compiled"
