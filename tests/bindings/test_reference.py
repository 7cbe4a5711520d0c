"""The same calls on cuda.bindings and on ours."""

import importlib
import inspect
import json

import pytest

from support import build
from support.reference import has_reference

pytestmark = pytest.mark.slow

if not has_reference():
    pytest.skip("needs cuda-bindings 13.5.1", allow_module_level=True)

# Says yes to everything, and writes down which entry point each call reached.
YES_DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char names[1000][100];
char *last;
#define ONE(n) static int call_##n(void) { last = names[1##n - 1000]; return 0; }
#define ADDRESS(n) call_##n,
#define TEN(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9)
#define HUNDRED(F, n) TEN(F, n##0) TEN(F, n##1) TEN(F, n##2) TEN(F, n##3) TEN(F, n##4) \
    TEN(F, n##5) TEN(F, n##6) TEN(F, n##7) TEN(F, n##8) TEN(F, n##9)
#define ALL(F) HUNDRED(F, 0) HUNDRED(F, 1) HUNDRED(F, 2) HUNDRED(F, 3) HUNDRED(F, 4) HUNDRED(F, 5) HUNDRED(F, 6)
ALL(ONE)
static int (*calls[])(void) = {ALL(ADDRESS)};
static int count;
int cuDriverGetVersion(int *version) { *version = 13050; return 0; }
int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *found) {
    sprintf(names[count], "%s@%d%s", name, version, flags == 2 ? "/per-thread" : "");
    *function = calls[count++];
    return 0;
}
"""

SWEEP = """
    import ctypes, importlib, json
    from cuwire.bindings._api import driver as api
    d = importlib.import_module("{package}.bindings.driver")
    last = ctypes.c_char_p.in_dll(ctypes.CDLL("libcuda.so.1"), "last")

    def argument(kind, type_, options):
        cls = getattr(d, type_, None)
        if kind in ("array", "options"):
            return [0] * 4 if kind == "options" else [argument("in", type_, {{}})] * 4
        if hasattr(cls, "__members__"):
            return list(cls)[len(cls) > 2]
        if cls is not None:
            return cls()
        return b"text" if type_.startswith("char*") else 0 if "*" in type_ or kind == "value" else 4

    def shape(value):
        return [shape(item) for item in value] if isinstance(value, list) else type(value).__name__

    found = {{}}
    for name, (*_, params) in api.FUNCTIONS.items():
        if hasattr(d, name) and name != "cuStreamGetCaptureInfo":  # cuda.bindings would follow unset outputs
            given = [p for p in params if not p[1].startswith("out") and p[1] != "value_size"]
            last.value = None
            try:
                result = [shape(item) for item in getattr(d, name)(*[argument(*p[1:]) for p in given])]
            except Exception as error:
                result = repr(error)
            found[name] = [last.value and last.value.decode(), result]
    print(json.dumps(found))
"""

# We ask with the version in the function's PFN typedef; for these, cuda.bindings asks with a later one.
ASKED_FOR_EARLIER = {
    "cuCheckpointOperationComplete",
    "cuDeviceGetCliqueCount",
    "cuDeviceGetCliqueInfo",
    "cuDeviceGetFabricClusterUuid",
    "cuGraphAddNode_v3",
    "cuGraphNodeSetParams_v2",
    "cuGreenCtxGetId",
    "cuLaunchHostFunc_v2",
    "cuStreamBeginCaptureToCig",
    "cuStreamEndCaptureToCig",
}


@pytest.mark.parametrize(
    "name", ["driver", "runtime", "nvrtc", "nvjitlink", "nvvm", "nvfatbin", "cufile", "nvml", "cudla"]
)
def test_names_signatures_and_values(name):
    theirs, ours = (importlib.import_module(f"{package}.bindings.{name}") for package in ("cuda", "cuwire"))
    for key, value in vars(theirs).items():
        if key.startswith("_") or str(getattr(value, "__module__", "")) in ("typing", "collections.abc"):
            continue
        if isinstance(value, int) or key.endswith("_dtype"):
            assert getattr(ours, key) == value
        elif inspect.isroutine(value):
            given, mine = (inspect.signature(function).parameters for function in (value, getattr(ours, key)))
            assert list(mine)[: len(given)] == list(given)
            assert all(extra.default is None for extra in list(mine.values())[len(given) :])
        elif isinstance(value, type) and hasattr(value, "__members__"):
            mine = getattr(ours, key)
            assert {k: (m.name, m.value) for k, m in value.__members__.items()}.items() <= {
                k: (m.name, m.value) for k, m in mine.__members__.items()
            }.items()
        elif isinstance(value, type) and value.__module__.startswith("cuda."):
            assert {field for field in dir(value) if not field.startswith("_")} <= set(dir(getattr(ours, key)))


@pytest.mark.parametrize("per_thread", [0, 1])
def test_every_driver_call_reaches_the_same_entry_point_and_gives_the_same_types(tmp_path, per_thread):
    (tmp_path / "yes.c").write_text(YES_DRIVER)
    build.shared_library(tmp_path / "yes.c", tmp_path / "libcuda.so.1")
    environment = {"LD_LIBRARY_PATH": tmp_path, "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": per_thread}
    environment["CUWIRE_SIMULATE"] = None
    theirs, ours = (
        json.loads(build.run_python(SWEEP.format(package=package), **environment).stdout)
        for package in ("cuda", "cuwire")
    )
    # cuda.bindings refuses some of the arguments, and raises on enum outputs that were never written.
    reached = {name for name, (entry, _) in theirs.items() if entry}
    returned = {name for name, (_, result) in theirs.items() if isinstance(result, list)}
    assert len(returned) > 470
    assert {name for name in reached if theirs[name][0] != ours[name][0]} == ASKED_FOR_EARLIER
    assert {name for name in returned if theirs[name][1] != ours[name][1]} == {"cuTexRefGetBorderColor"}
