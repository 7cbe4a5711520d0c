"""The lazily filled modules behave like ordinary ones."""

import importlib
import inspect
import pickle
import types

import pytest

from cuwire.bindings import _catalogue, driver
from cuwire.bindings.checked import driver as checked
from support.build import run_python

LIBRARIES = ["driver", "runtime", "nvrtc", "nvjitlink", "nvvm", "nvfatbin", "cufile", "nvml", "cudla"]
MODULES = [*LIBRARIES, "checked.driver", "checked.runtime", "checked.nvrtc"]


@pytest.mark.parametrize("name", MODULES)
def test_every_name_can_be_imported(name):
    namespace = {}
    exec(f"from cuwire.bindings.{name} import *", namespace)
    public = {name for name in dir(importlib.import_module(f"cuwire.bindings.{name}")) if not name.startswith("_")}
    assert set(namespace) - {"__builtins__"} == public
    assert len(public) > 12


@pytest.mark.parametrize("name", LIBRARIES)
def test_the_engine_can_marshal_every_function(name):
    library = getattr(_catalogue, name.upper())
    api = library.types.api
    for _, _, result, _, params in (*api.FUNCTIONS.values(), *api.OLDER_FORMS.values()):
        builder = library.builder(params, result, checked=True)
        assert len(builder.build()) == len(builder.described) >= len(params) - 1  # one may be CUDA 12's alone


def test_functions_are_builtins_with_signatures():
    assert isinstance(driver.cuMemAlloc, types.BuiltinFunctionType)
    assert str(inspect.signature(driver.cuGraphGetNodes)) == "(hGraph, numNodes=0)"
    assert (driver.cuInit.__name__, checked.cuInit.__module__) == ("cuInit", "cuwire.bindings.checked.driver")


@pytest.mark.parametrize("value", [driver.cuInit, checked.cuInit, driver.CUstream, driver.CUresult, driver.CUuuid])
def test_names_pickle(value):
    assert pickle.loads(pickle.dumps(value)) is value


def test_both_forms_share_their_classes():
    assert checked.CUstream is driver.CUstream


def test_an_unknown_name():
    with pytest.raises(AttributeError, match="no attribute 'cuNothing'"):
        _ = driver.cuNothing
    with pytest.raises(TypeError, match="expected a struct, union or handle class"):
        driver.sizeof(driver.CUresult)


def test_importing_loads_no_library_and_little_else():
    code = """
        import sys
        before = set(sys.modules)
        from cuwire.bindings import cudla, cufile, driver, nvfatbin, nvjitlink, nvml, nvrtc, nvvm, runtime
        print({"numpy", "ctypes", "typing", "enum", "cuwire.core", "cuda"} & (set(sys.modules) - before))
        import cuwire.core
        print({"numpy", "cuda"} & (set(sys.modules) - before))
        print([name for name in ("libcu", "libnv") if name in open("/proc/self/maps").read()])
    """
    assert run_python(code).stdout.split() == ["set()", "set()", "[]"]
