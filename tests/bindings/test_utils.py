"""bindings.utils and bindings.__version__."""

import importlib

import pytest

from cuwire.bindings import driver, utils
from support import build
from support.reference import needs_reference

SETTINGS = ["", " ", "0", "00", " 0 ", "0x0", "+0", "0_0", "0.0", "1", "-1", "010", "0x1", "true", "False", "no", "OFF"]
SETTINGS += ["on", "n", "f", "none"]
TEXTS = [".version 8.5", "a\n  .version\t9.0\n", ".version\n8.5", "// .version 1.0\n.version 8.5", "x.version 18.55.1"]
TEXTS += ["", ".version8.5", ".version 8", ".VERSION 8.5", ".version \u0663.\u0663", b".version 8.5", None]
OPTIONS = [[], ["-g"], ("-opt=0", "-arch=compute_90"), ["-gen-lto"], ["-generate-line-info"], ["-numba-debug"], [b"-g"]]
OPTIONS += [["-nonsense"], [""], ["-opt=7"], ["-opt=0", "-opt=3"], ["-arch=compute_10"], ["-arch=compute_100a"], None]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error)


@pytest.fixture
def theirs():
    return importlib.import_module("cuda.bindings.utils")


@needs_reference
def test_ptx_versions_agree(theirs):
    versions = [f"{major}.{minor}" for major in range(12) for minor in range(12)] + ["8", "8.0 ", 8.0, None, []]
    for name, inputs in ("get_ptx_ver", TEXTS), ("get_minimal_required_cuda_ver_from_ptx_ver", versions):
        for given in inputs:
            assert outcome(getattr(utils, name), given) == outcome(getattr(theirs, name), given), given


@needs_reference
@pytest.mark.parametrize("default", [False, True])
def test_switches_agree(theirs, monkeypatch, default):
    monkeypatch.delenv("SWITCH", raising=False)
    assert utils.envvar_bool("SWITCH", default) is default
    for text in SETTINGS:
        monkeypatch.setenv("SWITCH", text)
        assert utils.envvar_bool("SWITCH", default) is theirs.envvar_bool("SWITCH", default), text


@needs_reference
@pytest.mark.parametrize("library", ["driver", "runtime"])
def test_every_handle_that_the_reference_takes(theirs, library):
    their_module, module = (importlib.import_module(f"{package}.bindings.{library}") for package in ("cuda", "cuwire"))
    classes = {name: cls for name, cls in vars(their_module).items() if hasattr(cls, "__int__")}
    taken = [name for name, cls in classes.items() if outcome(theirs.get_cuda_native_handle, outcome(cls, 5)) == 5]
    assert len(taken) > 20
    for name in taken:
        assert utils.get_cuda_native_handle(getattr(module, name)(2**64 - 2)) == 2**64 - 2


@pytest.mark.parametrize("value", [5, None, driver.CUuuid(), driver.CUstream])
def test_what_is_not_a_handle(value):
    with pytest.raises(TypeError, match=f"expected a handle .* got {type(value).__name__}"):
        utils.get_cuda_native_handle(value)


@needs_reference
@pytest.mark.parametrize("major", [12, 13])
def test_nvvm_options_agree(major):
    if not build.has_library("nvvm", major):
        pytest.skip(f"needs the NVVM of CUDA {major}")
    code = f"""
        from cuwire.bindings import utils as ours
        from cuda.bindings import utils as theirs
        for utils in ours, theirs:  # ours first, so that both use the NVVM that it loads
            for options in {OPTIONS}:
                try: print(utils.check_nvvm_compiler_options(options), end=" ")
                except TypeError: print("TypeError", end=" ")
            print()
        print(len({{line.split()[-1] for line in open("/proc/self/maps") if "libnvvm" in line}}))
    """
    ours, theirs, copies = build.run_python(code, CUWIRE_CUDA_MAJOR=major).stdout.splitlines()
    assert (ours, copies) == (theirs, "1")
    assert set(ours.split()) == {"True", "False", "TypeError"}


DRIVER = """
#include <stdlib.h>
int cuDriverGetVersion(int *version) { *version = atoi(getenv("VERSION")); return *version ? 0 : 3; }
int cuGetProcAddress_v2(const char *name, void **function) { *function = cuDriverGetVersion; return 0; }
"""


@pytest.mark.parametrize("package", [pytest.param("cuda", marks=needs_reference), "cuwire"])
def test_the_warning_of_an_old_driver(tmp_path, package):
    (tmp_path / "driver.c").write_text(DRIVER)
    build.shared_library(tmp_path / "driver.c", tmp_path / "libcuda.so.1")
    code = f"""
        import warnings
        from {package}.bindings import utils
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(2):
                try: utils.warn_if_cuda_major_version_mismatch()
                except RuntimeError as error: print("NOT_INITIALIZED" in str(error))
        print([(each.category.__name__, "CUDA 12" in str(each.message)) for each in caught])
    """

    def run(version, major=13, silenced=None):
        settings = {"CUWIRE_CUDA_MAJOR": major, "CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING": silenced}
        done = build.run_python(code, VERSION=version, LD_LIBRARY_PATH=tmp_path, CUWIRE_SIMULATE=None, **settings)
        return done.stdout.strip()

    assert run(12090) == "[('UserWarning', True)]"
    assert run(13000) == run(12090, silenced=1) == "[]"
    assert run(0) == "True\n[]"
    if package == "cuwire":
        assert run(12090, major=12) == "[]"


@pytest.mark.parametrize(("major", "version"), [(12, "12.9.1"), (13, "13.5.1")])
def test_the_version_and_utils_come_on_demand(major, version):
    if not build.has_library("nvrtc", major):
        pytest.skip(f"needs the NVRTC of CUDA {major}")
    code = f"""
        import os, sys
        import cuwire.bindings.driver
        print({{"cuwire.bindings.utils", "cuwire.pathfinder"}} & set(sys.modules))
        os.environ["CUWIRE_CUDA_MAJOR"] = "{major}"
        print(cuwire.bindings.__version__, cuwire.bindings.utils.get_ptx_ver(".version 8.5"))
        del os.environ["CUWIRE_CUDA_MAJOR"]
        from cuwire.bindings import nvrtc
        print(nvrtc.nvrtcVersion()[1])
    """
    assert build.run_python(code, CUWIRE_CUDA_MAJOR=None).stdout.split() == ["set()", version, "8.5", str(major)]
