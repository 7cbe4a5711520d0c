"""The private names that clients use, and the names that CUDA Python 13 removed."""

import pytest

from support.build import has_library, run_python


@pytest.mark.parametrize(
    ("statement", "successor", "same"),
    [
        ("from cuda import cuda as old", "cuda.bindings.driver", "old is cuwire.bindings.driver"),
        ("import cuda.cudart as old", "cuda.bindings.runtime", "old is cuwire.bindings.runtime"),
        ("from cuda.nvrtc import *", "cuda.bindings.nvrtc", "nvrtcVersion is cuwire.bindings.nvrtc.nvrtcVersion"),
        ("from cuda.core.experimental import Device", "cuda.core", "Device is cuwire.core.Device"),
        ("from cuda.core import experimental as old", "cuda.core", "old.Graph is cuwire.core.graph.Graph"),
        ("from cuda.core.experimental import *", "cuda.core", "utils is cuwire.core.utils"),
        ("import cuda.core.experimental.utils as old", "cuda.core", "old is cuwire.core.utils"),
        (
            "from cuda.core.experimental._utils.cuda_utils import CUDAError as e",
            "cuda.core",
            "e is cuwire.core.CUDAError",
        ),
    ],
)
def test_a_removed_name_works_and_warns_at_the_import(switched, statement, successor, same):
    code = f"""
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            {statement}
        (warning,) = caught
        print({same}, warning.category.__name__, warning.filename, warning.message)
    """
    output = switched(code)
    assert output.startswith("True DeprecationWarning <string> ")
    assert output.endswith(f"import {successor} instead\n")


def test_the_old_system_object(switched):
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        from cuda.core.experimental import Device, system
        print(system.num_devices, system.devices == (Device(0), Device(1), Device(2)), system.driver_version)
    """
    assert switched(code, CUWIRE_SIMULATE=3, CUDA_VISIBLE_DEVICES=None) == "3 True (13, 5)\n"


def test_without_the_switch_cuwire_has_none_of_them():
    code = """
        from importlib.util import find_spec
        import cuwire.compat
        print(*map(find_spec, ["cuwire.core.experimental", "cuwire.core._utils", "cuwire.bindings._internal"]))
    """
    assert run_python(code).stdout == "None None None\n"


def test_handle_return(switched):
    code = """
        from cuda.bindings import driver, nvrtc, runtime
        from cuda.core._utils.cuda_utils import CUDAError, NVRTCError, handle_return

        def failure(kind, *arguments):
            try: handle_return(*arguments)
            except kind as error: return str(error)

        fine = driver.CUresult.CUDA_SUCCESS
        assert [handle_return((fine, *outputs)) for outputs in ((), (1,), (1, 2))] == [None, 1, (1, 2)]
        assert handle_return(driver.cuInit(0)) is None
        assert "CUDA_ERROR_INVALID_DEVICE" in failure(CUDAError, driver.cuDeviceGet(99))
        assert "cudaErrorInvalidValue" in failure(CUDAError, (runtime.cudaError_t.cudaErrorInvalidValue,))
        program = handle_return(nvrtc.nvrtcCreateProgram(b"misspelt x;", b"a.cu", 0, [], []))
        result = nvrtc.nvrtcCompileProgram(program, 0, [])
        assert "NVRTC_ERROR_COMPILATION" in failure(NVRTCError, result)
        assert '"misspelt" is undefined' in failure(NVRTCError, result, program)
        assert "got 0" in failure(RuntimeError, (0,))
    """
    assert switched(code) == ""


@pytest.mark.parametrize(
    ("module", "library", "function"),
    [("nvjitlink", "nvJitLink", "nvJitLinkVersion"), ("nvvm", "nvvm", "nvvmCreateProgram")],
)
def test_a_functions_address(switched, module, library, function):
    if not has_library(library, 13):
        pytest.skip(f"needs {library}")
    code = f"""
        import ctypes
        from cuda import pathfinder
        from cuda.bindings._internal import {module} as internal
        from cuda.bindings._internal.utils import FunctionNotFoundError, NotSupportedError
        assert issubclass(FunctionNotFoundError, RuntimeError) and issubclass(NotSupportedError, RuntimeError)
        library = ctypes.CDLL(None, handle=pathfinder.load_nvidia_dynamic_lib({library!r})._handle_uint)
        exported = ctypes.cast(library.{function}, ctypes.c_void_p).value
        print(internal._inspect_function_pointer("__{function}") == exported)
    """
    assert switched(code, CUWIRE_CUDA_MAJOR=13) == "True\n"


def test_a_function_that_the_library_lacks_has_address_0(switched):
    if not has_library("nvJitLink", 12):
        pytest.skip("needs CUDA 12's nvJitLink")
    code = """
        from cuda.bindings._internal.nvjitlink import _inspect_function_pointer
        print(_inspect_function_pointer("__nvJitLinkGetLinkedLTOIR"))
    """
    assert switched(code, CUWIRE_CUDA_MAJOR=12) == "0\n"


def test_a_missing_library_raises_an_error_that_nvmath_knows_and_that_pickles(switched):
    code = """
        import pickle
        from cuda.pathfinder import DynamicLibNotFoundError as Error
        print(Error.__module__, repr(pickle.loads(pickle.dumps(Error("gone")))))
    """
    assert switched(code) == "cuda.pathfinder DynamicLibNotFoundError('gone')\n"
