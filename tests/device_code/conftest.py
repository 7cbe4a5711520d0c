import pytest

import cuwire
from cuwire.core._compiling.nvrtc_unit import Unit


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty working directory, and an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUWIRE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def runs(monkeypatch):
    """Has the flags of each run of NVRTC."""
    made, real = [], Unit.compile
    monkeypatch.setattr(Unit, "compile", lambda unit, flags, names: made.append(flags) or real(unit, flags, names))
    return made


@pytest.fixture
def stored(device):
    """What a kernel writes to its first argument, which is doubles. Source stands for its kernel `k`."""

    def stored(kernel, count=1, *arguments, **options):
        kernel = kernel if isinstance(kernel, cuwire.core.Kernel) else cuwire.compile(kernel, **options).k
        kernel[1, 1](out := cuwire.zeros(count), *arguments)
        return out.to_numpy().tolist()

    return stored
