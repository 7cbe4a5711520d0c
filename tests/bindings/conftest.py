import ctypes
import types

import pytest

from cuwire.bindings import _catalogue
from cuwire.bindings._library import Library
from support import build
from support.symbols import FileSymbols


@pytest.fixture(scope="session")
def symbols(tmp_path_factory, cuda_include):
    path = tmp_path_factory.mktemp("marshal") / "libmarshal.so"
    flags = "-Wno-deprecated-declarations", "-Wl,-Bsymbolic"  # or its calls to itself go to a loaded driver
    build.shared_library(build.NATIVE / "marshal.c", path, "-I", cuda_include, *flags)
    return FileSymbols(path)


@pytest.fixture(scope="session")
def library(symbols):
    return Library(_catalogue.DRIVER.description, symbols, _catalogue.DRIVER.make_error)


def make_module(library, checked):
    module = types.ModuleType("marshal_driver")
    module.__getattr__, module.__dir__ = library.module_hooks(vars(module), checked)
    return module


@pytest.fixture(scope="session")
def raw(library):
    """bindings.driver, over native/marshal.c."""
    return make_module(library, checked=False)


@pytest.fixture(scope="session")
def cu(library):
    """bindings.checked.driver, over native/marshal.c."""
    return make_module(library, checked=True)


@pytest.fixture
def seen(symbols):
    """A function that gives what the last C function saw."""
    text = (ctypes.c_char * 4096).in_dll(symbols.library, "seen")
    text.value = b""
    return lambda: text.value.decode()
