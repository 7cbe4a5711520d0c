"""What the doctor finds out. The fields are the keys of `--json`, so none may be renamed or removed."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Device:
    index: int
    name: str
    uuid: str
    memory: int | None = None
    compute_capability: str | None = None


@dataclass
class Interface:
    """The driver as CUDA shows it, or as NVML does."""

    path: str | None = None
    version: str | None = None  # for CUDA, the newest release that it runs; for NVML, the driver's own number
    status: str | None = None  # of starting it
    error: str | None = None
    devices: list[Device] = field(default_factory=list)
    load_error: str | None = None  # the loader's words. If there is no path either, the library is absent


@dataclass
class Part:
    """A library, a set of headers or a tool."""

    name: str
    kind: Literal["library", "headers", "tool"]
    path: str | None = None
    found_via: str | None = None
    toolkit: str | None = None  # the folder
    version: str | None = None
    release: str | None = None  # of CUDA, where the part tells
    error: str | None = None


@dataclass
class Trial:
    """A kernel compiled for a device and run on it, or only compiled if there is none."""

    device: int | None
    arch: str | None = None
    is_compiled: bool = False
    has_run: bool = False
    error: str | None = None


@dataclass
class Problem:
    code: str
    severity: Literal["error", "warning"]
    message: str
    remedy: str


@dataclass
class Report:
    cuwire: str
    python: str
    executable: str
    platform: str
    environment: dict[str, str]
    is_simulated: bool = False
    cuda: Interface = field(default_factory=Interface)
    nvml: Interface = field(default_factory=Interface)
    unmasked_devices: list[Device] = field(default_factory=list)  # asked for only if a mask leaves CUDA none
    cuda_major: int | None = None
    parts: list[Part] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    can_run_kernels: bool = False
