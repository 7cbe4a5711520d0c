"""No library is loaded from the current folder by accident. Each decoy says so if it is."""

import subprocess
import sys

import pytest

from support import build

NVRTC = "mylibnvrtc.so.13"
DECOY = '#include <unistd.h>\n__attribute__((constructor)) static void f(void) { (void)!write(1, "decoy\\n", 6); }'


@pytest.fixture(scope="module")
def decoy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoy")
    (folder / "decoy.c").write_text(DECOY)
    return build.shared_library(folder / "decoy.c", folder / "decoy.so").read_bytes()


@pytest.fixture
def here(tree, decoy):
    for name in NVRTC, "mylibcuda.so.1", "libhelper.so.1", f"lib/{NVRTC}", f"nvidia/cu13/lib/{NVRTC}":
        tree.file(f"here/{name}", decoy)
    return tree.root / "here"


def test_a_folder_that_is_named_on_purpose_is_searched(tree, here):
    assert tree.run("load()", cwd=here, LD_LIBRARY_PATH=".")[0] == "decoy"
    assert tree.run("load()", cwd=here.parent, CUDA_HOME="here")[0] == "decoy"


@pytest.mark.parametrize(
    ("before", "settings"),
    [
        ("", {"LD_LIBRARY_PATH": "/absent:"}),
        ("", {"LD_LIBRARY_PATH": "/absent;;/absent"}),
        ("del os.environ['LD_LIBRARY_PATH']", {"LD_LIBRARY_PATH": ":/absent"}),
        ("", {"LD_LIBRARY_PATH": "", "CUDA_HOME": "", "CUDA_PATH": "", "CONDA_PREFIX": ""}),
        ("", {"CUDA_HOME": ".", "CONDA_PREFIX": "./"}),
        ("sys.path += ['', '.', os.getcwd()]", {}),
    ],
)
def test_an_empty_setting_does_not_mean_this_folder(tree, here, before, settings):
    lines = tree.run(f"{before}\nload(); load('cuda')", cwd=here, **settings)
    assert "decoy" not in lines
    assert "was not found" in lines[0] and "was not found" in lines[-1]


def test_nor_are_the_loaders_subfolders_searched(tree, decoy):
    for folder in "glibc-hwcaps/x86-64-v2", "tls":
        tree.file(f"here/{folder}/mylibcuda.so.1", decoy)
    lines = tree.run("load('cuda')", cwd=tree.root / "here", LD_LIBRARY_PATH=":")
    assert "mylibcuda.so.1 is in the current folder" in lines[0]


def test_the_copy_further_along_the_path_is_taken(tree, here):
    real = tree.library("driver/mylibcuda.so.1")
    assert tree.run("load('cuda')", cwd=here, LD_LIBRARY_PATH=f":{real.parent}") == [f"system-search {real}"]


def test_a_dependency_is_not_taken_from_there(tree, here):
    helper = tree.library("site/nvidia/cu13/lib/libhelper.so.1")
    real = tree.compiled(f"site/nvidia/cu13/lib/{NVRTC}", needs=[helper, "-Wl,-rpath,$ORIGIN"])
    assert tree.run("load()", cwd=here, LD_LIBRARY_PATH="/absent:") == [f"site-packages {real}"]
    helper.unlink()
    lines = tree.run("load()", cwd=here, LD_LIBRARY_PATH="/absent:")
    assert "would not load" in lines[0] and "libhelper.so.1 is in the current folder" in lines[1]


@pytest.mark.parametrize("arguments", [["link.py"], ["app/main.py"], ["app"], ["-m", "main"]])
def test_the_scripts_folder_is_not_searched(tree, arguments):
    tree.library(f"app/nvidia/cu13/lib/{NVRTC}")
    code = (tree.prelude() + f"sys.path.append('{tree.root}/app'); os.chdir('/'); load()").encode()
    tree.file("app/__main__.py", code)
    (tree.root / "link.py").symlink_to(tree.file("app/main.py", code))
    start = tree.root / "app" if "-m" in arguments else tree.root
    done = subprocess.run([sys.executable, *arguments], cwd=start, capture_output=True, timeout=60)
    assert b"was not found" in done.stdout, done.stderr
