"""The CUDA releases that the descriptions cover, and where their headers are installed."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from codegen.model import GeneratorError

SHIMS = Path(__file__).parent / "shims"
AARCH64 = Path(sys.prefix) / "aarch64"  # where the Makefile unpacks wheels that exist for that processor only


@dataclass(frozen=True)
class Release:
    version: int
    cufile: str  # its wheel has a version of its own
    wheels: tuple[str, ...]

    @cache  # noqa: B019 (the releases live as long as the process)
    def include_dirs(self) -> list[Path]:
        found: list[Path] = []
        for wheel in self.wheels:
            distribution = next(iter(metadata.distributions(name=wheel, path=[*sys.path, str(AARCH64)])), None)
            if distribution is None:
                raise GeneratorError(f"{wheel} is not installed: run make generate")
            wanted = self.cufile if "cufile" in wheel else dotted(self.version)
            if not distribution.version.startswith(wanted + "."):
                raise GeneratorError(f"{wheel} is {distribution.version}, not {wanted}")
            files = (Path(str(file.locate())) for file in distribution.files or ())
            found += [folder for file in files for folder in file.parents[:2] if folder.name == "include"]
        return list(dict.fromkeys(found))

    def has(self, header: str) -> bool:
        return any((folder / header).exists() for folder in (*self.include_dirs(), SHIMS))


def dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


_BOTH = ("cuda-runtime", "cuda-nvrtc", "cuda-profiler-api", "nvjitlink", "nvfatbin", "cufile", "nvml-dev")

# Oldest first. The last one defines the Python API.
RELEASES = (
    Release(12090, "1.14", tuple(f"nvidia-{name}-cu12" for name in (*_BOTH, "cuda-nvcc"))),
    Release(13050, "1.20", tuple(f"nvidia-{name}" for name in (*_BOTH, "cuda-crt", "nvvm", "cudla"))),
)
