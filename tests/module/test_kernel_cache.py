"""The cache of cuwire.compile()."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cuwire
from cuwire.bindings._symbols import SIMULATION
from cuwire.core import CUDAWarning, NVRTCError
from cuwire.core._caching import default, directives, files, headers
from cuwire.core._caching.folder import Entry, Folder, digest
from cuwire.core._compiling import architectures, cxx
from cuwire.core._compiling.nvrtc_unit import Unit
from support.build import has_library, run_python

KERNEL = '\nextern "C" __global__ void k(int* x, short) { *x = 7000 + VALUE; }\n'
PLAIN = "#define VALUE 1" + KERNEL
INCLUDING = "#include <value.h>" + KERNEL
HIT, MISS = "hit", "miss"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and an empty working directory."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("CUWIRE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/kernels"


@pytest.fixture
def runs(monkeypatch):
    """Has an item for each run of NVRTC."""
    made, real = [], Unit.compile
    monkeypatch.setattr(Unit, "compile", lambda *arguments: made.append(1) or real(*arguments))
    return made


@pytest.fixture
def build(runs):
    """Gives the VALUE in the code, and whether NVRTC ran."""

    def build(source, **options):
        runs.clear()
        ptx = cuwire.object_code(cuwire.compile(source, **{"arch": "compute_80", **options})).code
        return int(re.search(rb"\b70(\d\d);", ptx)[1]), MISS if runs else HIT

    return build


def write(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#define VALUE {value}\n" if isinstance(value, int) else value + "\n")


def test_the_key_covers_source_and_options(build):
    for outcome in MISS, HIT:
        assert build(PLAIN) == (1, outcome)
        assert build(PLAIN.replace("1", "2")) == (2, outcome)
        assert build(KERNEL, define_macro={"VALUE": 3}) == (3, outcome)
        assert build(KERNEL, define_macro={"VALUE": 4}) == (4, outcome)
        assert build(PLAIN, arch="compute_90") == (1, outcome)


def test_kernels_and_instances_from_the_cache_run_and_are_checked(runs, device):
    for expected_runs in 2, 0:
        runs.clear()
        module = cuwire.compile(PLAIN + "template <class T> __global__ void echo(T* x, T value) { *x = value; }")
        x = cuwire.zeros(2, "int32")
        module.k[1, 1](x, 0)
        module["echo<int>"][1, 1](x[1:], 5)
        assert (x.to_numpy().tolist(), len(runs)) == ([7001, 5], expected_runs)
        with pytest.raises(OverflowError, match=r"argument 2 \(short\)"):
            module.k[1, 1](x, 2**15)


@pytest.mark.parametrize("settled", [0, files.SETTLED_NS], ids=["old", "new"])
def test_an_edit_is_seen_though_size_and_time_stay(build, monkeypatch, settled):
    monkeypatch.setattr(files, "SETTLED_NS", settled)
    write("a b, é/value.h", '#include "deep/inner.h"')
    for value in 1, 2:
        write(inner := "a b, é/deep/inner.h", value)
        os.utime(inner, ns=(10**18, 10**18))
        assert [build(INCLUDING, include_path="a b, é") for _ in range(2)] == [(value, MISS), (value, HIT)]
    os.utime(inner)
    assert build(INCLUDING, include_path="a b, é") == (2, HIT)
    os.unlink(inner)
    with pytest.raises(NVRTCError, match="cannot open source file"):
        build(INCLUDING, include_path="a b, é")


def test_each_file_that_would_be_found_first_is_a_miss(build):
    write("c/outer/outer.h", '#define NAME "sub/value.h"\n#include NAME')
    write("k/k.cu", "#include <outer/outer.h>" + KERNEL)
    for value, folder in enumerate(["c", "b", "a", "c/outer"]):
        write(f"{folder}/sub/value.h", value)
        for outcome in MISS, HIT:
            assert build(Path("k/k.cu"), include_path=["a", "b/", "./c"]) == (value, outcome)
    write("d/unrelated.h", 9)
    assert build(Path("k/k.cu"), include_path=["a", "b/", "./c"]) == (3, HIT)


def test_a_file_can_shadow_the_toolkits_or_a_pre_included_one(build):
    source = "#include <nv/target>\n#ifndef VALUE\n#define VALUE 1\n#endif" + KERNEL
    assert [build(source, include_path="mine") for _ in range(2)] == [(1, MISS), (1, HIT)]
    write("mine/nv/target", 2)
    assert build(source, include_path="mine") == (2, MISS)
    for value, path in (3, "mine/pre.h"), (4, "pre.h"):
        write(path, value)
        for outcome in MISS, HIT:
            assert build(KERNEL, name="/elsewhere/k.cu", include_path="mine", pre_include="pre.h") == (value, outcome)


@pytest.mark.parametrize(
    "condition",
    [
        "#if __has_include(<sub/maybe.h>)",
        '#if 0\n#elif __has_include /* ) */ (\\\n"sub/maybe.h")',
        "#define HAS(x) __has_include(x)\n#define GOT(name) HAS(name)\n#if GOT(<sub/maybe.h>)",
        '__device__ char text[] = R"x(\n/*)"\n)x";\n\f%:if __has_include(<sub/maybe.h>)',
    ],
)
def test_has_include(build, condition):
    write("inc/value.h", condition + "\n#define VALUE 1\n#else\n#define VALUE 2\n#endif")
    for value, change in (2, str), (1, lambda path: write(path, "")), (2, os.unlink):
        change("inc/sub/maybe.h")
        assert [build(INCLUDING, include_path="inc") for _ in range(2)] == [(value, MISS), (value, HIT)]


def test_which_texts_can_be_followed():
    assert directives.tested([b"#if defined(__has_include) // __has_include(X)\n#ifdef __has_include"]) == set()
    assert directives.tested([b"#if HAS(<a>)", b"#define HAS __has_include"]) == {"<a>"}
    for text in b"#if __has_include(NAME)", b"#define HAS(x) __has_include(<x.h>)":
        with pytest.raises(files.Unknowable):
            directives.tested([text])
    assert directives.is_repeatable(b"// __TIME__\nint embedded, __TIME__X;")


@pytest.mark.parametrize("text", ["auto at = __TIME__[0];", "#define NAME <a>\n#if __has_include(NAME)\n#endif"])
def test_what_cannot_be_followed_is_not_cached(build, text, cache):
    write("value.h", "#define VALUE 1\n" + text.replace("auto", "const auto"))
    assert [build(INCLUDING, include_path=".") for _ in range(2)] == [(1, MISS)] * 2
    assert build("__device__ char day[] = DAY;\n" + PLAIN, define_macro={"DAY": "__DATE__"}) == (1, MISS)
    assert not cache.exists()


@pytest.mark.parametrize(
    "text",
    [
        "__device__ char at[] = JOIN(__TI, ME__);",
        "#define BUILTIN(name) __##name##__\n__device__ char at[] = BUILTIN(DATE);",
        '#if JOIN(__has_, include)("later.h")\n#endif',
    ],
)
def test_a_builtin_name_that_is_pasted_together_is_not_cached(build, text):
    write("value.h", join := "#define JOIN(a, b) a##b\n#define VALUE JOIN(0, 1)\n")
    for start in join, "#include <value.h>\n":
        assert [build(start + text + KERNEL, include_path=".") for _ in range(2)] == [(1, MISS)] * 2
        assert [build(start + KERNEL, include_path=".") for _ in range(2)] == [(1, MISS), (1, HIT)]


def test_a_change_during_the_compile_on_a_server_whose_clock_is_behind(build, monkeypatch):
    write("value.h", 1)
    monkeypatch.setattr(files, "begin", lambda: time.time_ns() + 600 * files.SECOND)
    with monkeypatch.context() as patch:
        real = Unit.compile
        patch.setattr(Unit, "compile", lambda *arguments: real(*arguments) or write("value.h", 2))
        assert build(INCLUDING, include_path=".") == (1, MISS)
    assert [build(INCLUDING, include_path=".") for _ in range(2)] == [(2, MISS), (2, HIT)]


def test_relative_paths_follow_the_working_directory(build, monkeypatch, tmp_path):
    for value in 1, 2:
        write(tmp_path / f"{value}/value.h", value)
    for value in 1, 2, 1:
        monkeypatch.chdir(tmp_path / str(value))
        assert build('#include "value.h"' + KERNEL)[0] == build(INCLUDING, include_path=".")[0] == value
        assert build(KERNEL, pre_include="value.h")[0] == value


def test_a_name_that_starts_with_a_space(build):
    write("first.h", "")
    write("value.h", "")
    for value in 1, 2:
        write(" value.h", value)
        assert build(KERNEL, pre_include=["first.h", " value.h"]) == (value, MISS)


def test_a_link_that_is_pointed_elsewhere(build):
    for value in 1, 2:
        write(f"{value}/value.h", value)
    for value in 1, 2:
        relink(str(value))
        assert build(INCLUDING, include_path="link") == (value, MISS)


def relink(target):
    os.symlink(target, "new")
    os.replace("new", "link")


def swap_folders():
    os.rename("1", "old")
    os.rename("2", "1")


@pytest.mark.parametrize(
    "change",
    [lambda: write("1/value.h", 2), lambda: write("first/value.h", 2), lambda: relink("2"), swap_folders],
    ids=["edited", "shadowed", "relinked", "moved"],
)
def test_a_change_during_the_compile(build, monkeypatch, change):
    write("1/value.h", 1)
    write("2/value.h", 2)
    relink("1")
    with monkeypatch.context() as patch:
        real = Unit.compile
        patch.setattr(Unit, "compile", lambda *arguments: real(*arguments) or change())
        assert build(INCLUDING, include_path=["first", "link"]) == (1, MISS)
    assert build(INCLUDING, include_path=["first", "link"]) == (2, MISS)


@pytest.mark.parametrize("flags", [[], [b"--unknown-to-nvrtc"]])
def test_a_compiler_that_does_not_list_headers(build, monkeypatch, flags):
    real = headers.Watch.__enter__
    monkeypatch.setattr(headers.Watch, "__enter__", lambda self: setattr(real(self), "flags", flags) or self)
    write("value.h", 1)
    assert [build(INCLUDING, include_path=".") for _ in range(2)] == [(1, MISS)] * 2


def test_another_compiler_is_a_miss(build, monkeypatch, tmp_path):
    assert build(PLAIN) == (1, MISS)
    for name, text, outcome in ("a", "one", MISS), ("b", "two", MISS), ("c", "one", HIT):
        write(tmp_path / name, text)
        monkeypatch.setattr(cxx, "library_path", lambda _, name=name: str(tmp_path / name))
        assert build(PLAIN) == (1, outcome)


def test_code_for_simulated_devices_is_kept_apart(build, monkeypatch):
    source = Path("k.cu").absolute()
    write(source, PLAIN)
    assert build(source) == (1, MISS)
    monkeypatch.setattr(SIMULATION, "fixed", 0 if SIMULATION.devices else 1)
    assert build(source) == (1, MISS)


def test_threads_learn_their_own_headers_and_stderr_is_left_alone(build, capfd):
    done, said = threading.Event(), []

    def talk():
        while not done.wait(0.002):
            said.append(os.write(2, b"mine\n"))

    for value in range(4):
        write(f"{value}/value.h", value)
    with ThreadPoolExecutor(5) as pool:
        pool.submit(talk)
        try:
            list(pool.map(lambda value: build(INCLUDING, include_path=str(value)), range(4)))
        finally:
            done.set()
    assert capfd.readouterr() == ("", "mine\n" * len(said))
    write("2/value.h", 9)
    assert [build(INCLUDING, include_path=each) for each in "0123"] == [(0, HIT), (1, HIT), (9, MISS), (3, HIT)]


def test_options_that_write_files_still_do(build, cache):
    for _ in range(2):
        build(PLAIN, time="times.csv", create_pch="a.pch")
        os.unlink("times.csv")
        os.unlink("a.pch")
    assert not cache.exists()


@pytest.mark.parametrize("setting", ["CUWIRE_CACHE", "CUWIRE_CACHE_SIZE", None])
def test_switching_it_off(build, monkeypatch, setting):
    build(PLAIN)
    if setting:
        monkeypatch.setenv(setting, "0")
    assert [build(PLAIN, no_cache=None if setting else True) for _ in range(2)] == [(1, MISS)] * 2
    assert (default.usage().entries, default.usage().is_on) == (1, not setting)


def test_where_it_is(monkeypatch, tmp_path):
    monkeypatch.delenv("CUWIRE_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    for xdg, base in (str(tmp_path / "xdg"), "xdg"), ("relative", ".cache"), ("", ".cache"):
        monkeypatch.setenv("XDG_CACHE_HOME", xdg)
        assert default.usage().path == str(tmp_path / base / "cuwire/kernels")


def test_its_size_is_bounded_and_it_can_be_cleared(build, monkeypatch, cache):
    build(KERNEL, define_macro={"VALUE": 0})
    limit = default.usage().size * 5 // 2
    monkeypatch.setenv("CUWIRE_CACHE_SIZE", str(limit))
    outcomes = [build(KERNEL, define_macro={"VALUE": value})[1] for value in (1, 0, 2, 0, 1)]
    assert outcomes == [MISS, HIT, MISS, HIT, MISS]
    assert default.usage() == (str(cache), True, 2, sum(path.stat().st_size for path in cache.iterdir()), limit)
    default.clear()
    assert default.usage()[2:4] == (0, 0)
    monkeypatch.setenv("CUWIRE_CACHE_SIZE", "1.5 GiB")
    assert default.usage().limit == 3 << 29
    monkeypatch.setenv("CUWIRE_CACHE_SIZE", "much")
    with pytest.raises(ValueError, match="CUWIRE_CACHE_SIZE is 'much'"):
        build(PLAIN)


def test_a_large_cache_is_seldom_listed_and_still_bounded(monkeypatch):
    listings, real = [], Folder.files
    monkeypatch.setattr(Folder, "files", lambda folder: listings.append(1) or real(folder))
    monkeypatch.setattr(default, "TRIMS", 16)
    monkeypatch.setenv("CUWIRE_CACHE_SIZE", "20000")
    for number in range(600):
        default._store(digest([b"%d" % number]), Entry(bytes(48), b""))
    assert 24 < len(listings) < 72
    assert 20_000 <= default.usage().size < 24_000


def test_a_damaged_entry_is_compiled_again(build, cache):
    build(PLAIN)
    (path,) = cache.iterdir()
    good = path.read_bytes()
    for bad in good.replace(b"7001", b"7002"), good[:-1], b"":
        path.write_bytes(bad)
        assert [build(PLAIN), build(PLAIN)] == [(1, MISS), (1, HIT)]
    shutil.rmtree(cache.parent)
    assert [build(PLAIN), build(PLAIN)] == [(1, MISS), (1, HIT)]


def test_an_unwritable_folder_warns_once(build, cache):
    cache.parent.write_text("a file, since no permission stops root")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [build(PLAIN), build(PLAIN)] == [(1, MISS)] * 2
    (warning,) = caught
    assert (warning.category, warning.filename) == (CUDAWarning, __file__)
    assert re.search(f"{cache}.*CUWIRE_CACHE_DIR", str(warning.message))


def test_a_user_with_no_home_gets_a_warning(build, monkeypatch):
    for setting in "CUWIRE_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(setting, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(default, "_warned", set())
    with pytest.warns(CUDAWarning, match="no home folder.*CUWIRE_CACHE_DIR"):
        assert build(PLAIN) == (1, MISS)
    assert os.listdir() == []


def test_a_full_disk_only_warns_and_is_left_clean(cache):
    """A limit on the size of files stands for it, and cuts the list of headers short too."""
    code = f"""
        import cuwire, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        for header in "#include <cuda/std/cstdint>\\n", "":
            print(dir(cuwire.compile(header + {PLAIN!r}, arch="compute_80")))
    """
    done = run_python(code, PYTHONDONTWRITEBYTECODE=1, CUDA_CACHE_DISABLE=1)
    assert (done.stdout, done.stderr.count("can't be cached"), os.listdir(cache)) == ("['k']\n" * 2, 1, [])


@pytest.mark.slow
@pytest.mark.parametrize("major", [12, 13])
def test_a_hit_in_a_new_process_does_not_load_nvrtc(major):
    if not has_library("nvrtc", major):
        pytest.skip(f"NVRTC {major} is not installed")
    write("value.h", 1)
    code = f"""
        import cuwire
        module = cuwire.compile({"#include <cuda/std/cstdint>" + chr(10) + INCLUDING!r}, include_path=".")
        print([module.k._name], "libnvrtc" in open("/proc/self/maps").read())
        from cuwire.bindings.checked import nvrtc
        from cuwire.pathfinder import load_nvidia_dynamic_lib
        print(f"compute_{{min(nvrtc.nvrtcGetSupportedArchs())}}", load_nvidia_dynamic_lib("nvrtc").found_via)
    """
    first, second = (run_python(code, CUWIRE_CUDA_MAJOR=major, CUWIRE_SIMULATE=None) for _ in range(2))
    *_, oldest, found_via = first.stdout.split()
    assert (first.stderr, oldest) == ("", f"compute_{architectures.OLDEST[major]}")
    assert first.stdout.startswith("['k'] True")
    assert second.stdout.startswith(f"['k'] {found_via == 'system-search'}")  # only loading shows the loader's choice


@pytest.mark.slow
def test_processes_share_it_while_it_evicts(cache):
    code = f"""
        import cuwire
        for turn in range(18):
            value = turn // 2 % 5
            module = cuwire.compile({KERNEL!r}, arch="compute_80", define_macro={{"VALUE": value}})
            assert b"700%d;" % value in cuwire.object_code(module).code
    """
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda _: run_python(code, CUWIRE_CACHE_SIZE=4000), range(3)))
    assert [each.stderr for each in done] == [""] * 3
    assert 0 < sum(path.stat().st_size for path in cache.iterdir()) <= 4000


def test_a_kill_during_a_write(build, cache, monkeypatch):
    """The kernel kills the process as its entry outgrows a limit on the size of files."""
    code = f"""
        import cuwire, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        from cuwire.core._caching.folder import Folder
        write = Folder.write  # any earlier, the limit would stop NVRTC's own cache instead
        Folder.write = lambda *given: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)) or write(*given)
        cuwire.compile({PLAIN!r}, arch="compute_80")
    """
    run_python(code, returncode=-signal.SIGXFSZ, PYTHONDONTWRITEBYTECODE=1)
    (left,) = cache.iterdir()
    assert (left.stat().st_size, default.usage().entries) == (300, 0)
    monkeypatch.setenv("CUWIRE_CACHE_SIZE", "64K")  # small enough for every write to tidy up
    os.utime(left, (time.time() - 3600,) * 2)
    assert [build(PLAIN), build(PLAIN)] == [(1, MISS), (1, HIT)]
    assert not left.exists()


def test_a_kill_while_an_entry_is_replaced_leaves_a_whole_one(tmp_path):
    code = f"""
from cuwire.core.utils import FileStreamProgramCache
cache = FileStreamProgramCache({str(tmp_path)!r})
for turn in range(10_000):
    cache["key"] = bytes([turn % 256]) * 2**20
    print(flush=True)
"""
    cache = cuwire.core.utils.FileStreamProgramCache(tmp_path)
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as writer:
        try:
            found = [writer.stdout.readline() and cache["key"] for _ in range(10)]
        finally:
            writer.kill()
    assert all(value == value[:1] * 2**20 != b"" for value in [*found, cache["key"]])
