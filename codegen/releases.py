"""The CUDA releases that the descriptions cover, and where their headers are installed."""

from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from codegen.model import GeneratorError

SHIMS = Path(__file__).parent / "shims"


@dataclass(frozen=True)
class Release:
    version: int
    wheels: tuple[str, ...]

    def include_dirs(self) -> list[Path]:
        found: list[Path] = []
        for wheel in self.wheels:
            try:
                distribution = metadata.distribution(wheel)
            except metadata.PackageNotFoundError:
                raise GeneratorError(f"{wheel} is not installed: pip install --group codegen") from None
            if not distribution.version.startswith(dotted(self.version) + "."):
                raise GeneratorError(f"{wheel} is {distribution.version}, not {dotted(self.version)}")
            headers = (Path(str(file.locate())) for file in distribution.files or () if file.parent.name == "include")
            found.append(next(headers).parent)
        return list(dict.fromkeys(found))


def dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


# Oldest first. The last one defines the Python API.
RELEASES = (
    Release(12090, ("nvidia-cuda-runtime-cu12", "nvidia-cuda-nvrtc-cu12", "nvidia-cuda-profiler-api-cu12")),
    Release(13050, ("nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-cuda-profiler-api")),
)
