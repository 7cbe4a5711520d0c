"""Reads the facts, and says what is wrong and what to do about it."""

import os
from collections.abc import Iterator

from cuwire.bindings._errors import REMEDIES
from cuwire.bindings._symbols import SIMULATION
from cuwire.cli._doctor.facts import Part, Problem, Report, Trial
from cuwire.pathfinder import _major, _search
from cuwire.pathfinder._file_catalogue import HEADERS

OLDEST_DRIVER = 12, 2
KERNEL_MODULE = "/proc/driver/nvidia/version"
REINSTALL = "Install again: for a wheel, with `pip install --force-reinstall`."
SIMULATE = "Without a GPU, CUWIRE_SIMULATE=1 runs kernels on the CPU."


def of_settings() -> Iterator[Problem]:
    from cuwire.core._caching import default
    from cuwire.sim._switch import current_checks

    for read in (
        (lambda: SIMULATION.devices),
        (lambda: SIMULATION.arch),
        current_checks,
        _major._from_environment,
        default._limit,
    ):
        try:
            read()
        except ValueError as error:
            yield Problem("bad-setting", "error", f"{error}.", "Correct the variable, or unset it.")


def of_facts(report: Report) -> list[Problem]:
    problems = [*_of_driver(report), *_of_versions(report), *_of_parts(report), *_of_mix(report), *_of_home(report)]
    is_explained = any(problem.severity == "error" for problem in problems)
    for trial in report.trials:
        if trial.error and not is_explained:
            step = f"run on device {trial.device}" if trial.is_compiled else f"compile for {trial.arch}"
            problems.append(
                Problem("kernel-failed", "error", f"A kernel did not {step}: {trial.error}", _advice(trial))
            )
    return sorted(problems, key=lambda problem: problem.severity != "error")


def _advice(trial: Trial) -> str:
    if trial.is_compiled or not trial.arch:
        return "See with nvidia-smi whether the GPU is full, busy or faulty, and put right any warning here."
    if "gpu-architecture" in (trial.error or ""):
        return "Use a toolkit that knows this GPU: CUDA 12 for one older than sm_75, and else the newest."
    return f"NVRTC or CUDA's headers are missing or damaged. {REINSTALL}"


def _of_driver(report: Report) -> Iterator[Problem]:
    cuda, mask = report.cuda, report.environment.get("CUDA_VISIBLE_DEVICES")
    if cuda.devices and not cuda.error:
        if report.nvml.error and not report.is_simulated:
            remedy = "Kernels don't need it; core.system does. It comes with the driver, and must be of its version."
            yield Problem("nvml-failed", "warning", f"NVML failed: {report.nvml.error}", remedy)
    elif cuda.status == "CUDA_ERROR_STUB_LIBRARY":
        folder = os.path.dirname(cuda.path or "")
        remedy = (
            f"Take {folder} off LD_LIBRARY_PATH and ldconfig's list, and install the NVIDIA driver if there is none."
        )
        yield Problem("stub-driver", "error", f"{cuda.path} is a stub for linking, not the NVIDIA driver.", remedy)
    elif cuda.load_error and not cuda.path:
        if os.path.exists(KERNEL_MODULE):
            message = "NVIDIA's kernel module is running, but its library, libcuda.so.1, was not found."
            remedy = (
                "Install the driver's libraries; in a container, NVIDIA_DRIVER_CAPABILITIES must include 'compute'."
            )
        else:
            message = "There is no NVIDIA driver: libcuda.so.1 was not found."
            remedy = "Install the driver, which pip can't, or pass the GPU into the container (docker run --gpus all)."
        yield Problem("no-driver", "error", message, f"{remedy} {SIMULATE}")
    elif cuda.load_error:
        remedy = "If it is a stray copy, take its folder off LD_LIBRARY_PATH; otherwise reinstall the driver."
        yield Problem("driver-failed", "error", f"{cuda.path} would not load: {cuda.load_error}", remedy)
    elif report.unmasked_devices:
        indices = ", ".join(str(device.index) for device in report.unmasked_devices)
        remedy = f"Unset it, or give it some of these: {indices}."
        yield Problem("devices-hidden", "error", f"CUDA_VISIBLE_DEVICES is {mask!r}, which hides every device.", remedy)
    elif cuda.status == "CUDA_ERROR_NO_DEVICE" or not cuda.error:
        remedy = (
            f"Check nvidia-smi and the permissions of /dev/nvidia*; a GPU in MIG mode needs an instance. {SIMULATE}"
        )
        yield Problem("no-device", "error", "The driver is installed, but CUDA sees no GPU.", remedy)
    else:
        remedy = REMEDIES.get(
            cuda.status or "", "Check nvidia-smi and the kernel's log; reboot, or reinstall the driver."
        )
        yield Problem(
            "driver-failed", "error", f"The driver did not start: {cuda.error.removesuffix(' ' + remedy)}", remedy
        )


def _of_versions(report: Report) -> Iterator[Problem]:
    driver, toolkit = _numbers(report.cuda.version), _numbers(_part(report, "nvrtc").release)
    if report.is_simulated or not driver:
        return
    if driver < OLDEST_DRIVER:
        message = f"The driver is for CUDA {report.cuda.version}, and cuwire needs one for 12.2 or later."
        yield Problem("old-driver", "warning" if report.can_run_kernels else "error", message, "Update the driver.")
    elif toolkit > driver:
        yield _too_new(report, toolkit[0] > driver[0])


def _too_new(report: Report, by_a_major_version: bool) -> Problem:
    driver = report.cuda.version or ""
    message = f"NVRTC is from CUDA {_part(report, 'nvrtc').release}, and the driver is for CUDA {driver}."
    if by_a_major_version:
        remedy = "Update the driver, or install cuwire with its cu12 extra and leave CUWIRE_CUDA_MAJOR unset."
        return Problem("toolkit-too-new", "error", f"{message} It can't run that toolkit's code.", remedy)
    remedy = f"Compile to cubins, as cuwire.compile does; or update the driver, or use CUDA {driver}."
    return Problem("toolkit-too-new", "warning", f"{message} It runs that toolkit's cubins, but not its PTX.", remedy)


def _of_parts(report: Report) -> Iterator[Problem]:
    if report.cuda_major is None:
        return
    nvrtc, headers = _part(report, "nvrtc"), _part(report, "cudart", "headers")
    extra = f"Install cuwire with its cu{report.cuda_major} extra, or set CUDA_HOME to a toolkit."
    if not nvrtc.path and not nvrtc.error:
        yield Problem("no-compiler", "error", f"NVRTC for CUDA {report.cuda_major} was not found.", extra)
    elif not headers.path and not headers.error:
        remedy = _search.remedy(HEADERS["cudart"].package, report.cuda_major)
        yield Problem("no-headers", "warning", "CUDA's headers, such as cuda_fp16.h, were not found.", remedy)
    for part in report.parts:
        if part.error:
            reason = part.error.partition("\nRun `pip")[0]
            message = f"{part.path or part.name} can't be used: {reason}"
            yield Problem("broken-part", "error" if part is nvrtc else "warning", message, REINSTALL)


def _of_mix(report: Report) -> Iterator[Problem]:
    nvrtc = _part(report, "nvrtc")
    release = _numbers(nvrtc.release)

    def is_odd(part: Part) -> bool:
        other = _numbers(part.release)
        if part.name == "nvJitLink" and other[:1] == release[:1]:
            return other < release  # a linker may be newer than the compiler
        return other != release

    if odd := [part for part in report.parts if release and part.release and is_odd(part)]:
        listed = "; ".join(f"{_title(part)} from {part.release} in {part.toolkit}" for part in odd)
        message = f"Toolkits are mixed. NVRTC is from CUDA {nvrtc.release} in {nvrtc.toolkit}, but: {listed}."
        remedy = (
            f"Take all from one release, for example with `pip install 'cuda-toolkit[all]=={nvrtc.release}.*'`. "
            "It matters only for the parts that you use."
        )
        yield Problem("mixed-toolkits", "warning", message, remedy)


def _of_home(report: Report) -> Iterator[Problem]:
    named = {name: path for name in ("CUDA_PATH", "CUDA_HOME") if (path := report.environment.get(name))}
    for name, path in named.items():
        if not os.path.isdir(path):
            fault = "is not a folder" if os.path.exists(path) else "does not exist"
        elif not _has_cuda(path):
            fault = "holds no CUDA toolkit"
        else:
            continue
        remedy = "Unset it, or set it to the folder that holds the toolkit's `include` and `lib64`."
        yield Problem("bad-cuda-home", "warning", f"{name} is {path}, which {fault}.", remedy)
    if len({os.path.realpath(path) if os.path.exists(path) else path for path in named.values()}) > 1:
        message = f"CUDA_PATH ({named['CUDA_PATH']}) is used, and CUDA_HOME ({named['CUDA_HOME']}) is not."
        yield Problem("bad-cuda-home", "warning", message, "Unset one of them.")


def _has_cuda(root: str) -> bool:
    from glob import escape, glob

    patterns = ("bin/nvcc", "include/cuda.h", "lib*/libcudart.so*", "lib*/libnvrtc.so*", "targets/*/include/cuda.h")
    return any(glob(os.path.join(escape(root), pattern)) for pattern in patterns)


def _part(report: Report, name: str, kind: str = "library") -> Part:
    return next(part for part in report.parts if (part.name, part.kind) == (name, kind))


def _title(part: Part) -> str:
    return f"the {part.name} headers" if part.kind == "headers" else part.name


def _numbers(version: str | None) -> tuple[int, ...]:
    return tuple(map(int, version.split("."))) if version else ()
