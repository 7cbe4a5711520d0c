"""`cuwire doctor`: gathers the facts, each in a process of its own, and reports them with their problems."""

import json
import os
import platform
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

import cuwire
from cuwire.bindings._symbols import SIMULATION
from cuwire.cli._doctor import devices, problems, text, toolkit
from cuwire.cli._doctor.facts import Interface, Part, Report, Trial
from cuwire.cli._doctor.isolation import probe

VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CONDA_PREFIX", "LD_LIBRARY_PATH")

Facts = TypeVar("Facts", Interface, Part, Trial)


def doctor(as_json: bool) -> int:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "CUDA_PATH")  # each probe would repeat what the report says once
        report = _examine()
    print(json.dumps(asdict(report), indent=2) if as_json else "\n".join(text.lines(report)))
    return 0 if report.can_run_kernels else 1


def _examine() -> Report:
    environment = {name: value for name, value in os.environ.items() if name in VARIABLES or name.startswith("CUWIRE_")}
    system = f"{platform.system()} {platform.machine()}"
    report = Report(
        cuwire.__version__, platform.python_version(), sys.executable, system, dict(sorted(environment.items()))
    )
    report.problems = list(problems.of_settings())
    if report.problems:
        return report
    report.is_simulated = SIMULATION.devices > 0
    report.cuda = _see(devices.see_cuda, Interface())
    if not report.cuda.devices and report.cuda.status and "CUDA_VISIBLE_DEVICES" in environment:
        report.unmasked_devices = _see(devices.see_cuda_unmasked, Interface()).devices
    if not report.is_simulated:
        report.nvml = _see(devices.see_nvml, Interface())
    majors, _ = probe(toolkit.see_major, list[int]())
    report.cuda_major = majors[0] if majors else None
    # In two steps, so that a part which crashes its probe is still known by its path.
    located = [_see(toolkit.locate, part) if majors else part for part in toolkit.parts()]
    report.parts = [_see(toolkit.examine, part) if part.path else part for part in located]
    trials = [Trial(device.index) for device in report.cuda.devices]
    if majors and not trials:
        trials = [Trial(None)]
    report.trials = [_see(devices.try_kernel, trial) for trial in trials]
    report.can_run_kernels = any(trial.has_run for trial in report.trials)
    report.problems = problems.of_facts(report)
    return report


def _see(fill: Callable[[Facts], None], facts: Facts) -> Facts:
    facts, error = probe(fill, facts)
    facts.error = error or facts.error
    return facts
