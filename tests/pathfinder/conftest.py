"""Made-up installations. Each case needs a process of its own, as loading is for good."""

import pytest

from support import build

SETTINGS = ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "CUWIRE_CUDA_MAJOR", "CUWIRE_SIMULATE", "LD_LIBRARY_PATH")
PLACEHOLDER = "x" * 60

# Hides the machine's own toolkits and driver, by giving each library a name that only the tests' files have.
PRELUDE = """
import ctypes, os, sys
from cuwire import pathfinder
from cuwire.pathfinder import _bitcode, _catalogue, _dl, _headers, _libraries, _major, _roots
sys.path[:] = [{site!r}, *(entry for entry in sys.path if not os.path.isdir(entry + "/nvidia"))]
_roots.SYSTEM_PREFIXES = ()
for known in _catalogue.LIBRARIES.values():
    known.sonames = {{major: tuple("my" + name for name in names) for major, names in known.sonames.items()}}
for known in _catalogue.DRIVER_LIBRARIES.values():
    known.soname = "my" + known.soname
def load(name="nvrtc"):
    try: found = pathfinder.load_nvidia_dynamic_lib(name)
    except pathfinder.DynamicLibNotFoundError as error: return print(error)
    print(found.found_via, found.abs_path)
def mapped():
    print(*sorted({{line.rpartition("/my")[2].strip() for line in open("/proc/self/maps") if "/mylib" in line}}))
"""


class Tree:
    """Files in a temporary folder, whose `site` is on sys.path."""

    def __init__(self, root, template):
        self.root, self.template = root, template

    def file(self, path, content=b""):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755)
        return path

    def library(self, path, text=b""):
        """One that does nothing. Giving a compiled one another soname is quicker than compiling."""
        soname = path.rpartition("/")[2].ljust(len(PLACEHOLDER), "\0")
        return self.file(path, self.template.replace(PLACEHOLDER.encode(), soname.encode()) + text)

    def compiled(self, path, source="int nothing;", needs=()):
        source_file = self.file("source.c", source.encode())
        return build.shared_library(source_file, self.file(path), "-Wl,--no-as-needed", *needs)

    def headers(self, folder, version, *names):
        for name in ("cuda.h", *names):
            self.file(f"{folder}/{name}", f"#define CUDA_VERSION {version}\n".encode())
        return self.root / folder

    def prelude(self):
        return PRELUDE.format(site=str(self.root / "site"))

    def environment(self, **settings):
        return {**dict.fromkeys(SETTINGS), **settings}

    def run(self, code, cwd=None, **settings):
        """Gives the lines that it prints."""
        return build.run_python(self.prelude() + code, cwd=cwd, **self.environment(**settings)).stdout.splitlines()


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    (folder / "source.c").write_text("int made_up;")
    return build.shared_library(folder / "source.c", folder / PLACEHOLDER).read_bytes()


@pytest.fixture
def tree(tmp_path, template):
    return Tree(tmp_path / "cuda [1] é 工具 {x}", template)
