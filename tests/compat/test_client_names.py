"""The private names that clients use."""

import pytest

from support.build import has_library, run_python


@pytest.mark.parametrize("name", ["cuda.cuda", "cuda.cudart", "cuda.nvrtc", "cuda.core.experimental"])
def test_a_name_that_the_reference_removed_is_gone(switched, name):
    assert switched(f"from importlib.util import find_spec; print(find_spec({name!r}))") == "None\n"


def test_views_and_dlpack(switched):
    code = """
        import cuda.core._dlpack as dlpack
        from cuda.core import Device, utils
        from cuda.core._memoryview import StridedMemoryView
        buffer = Device().allocate(8, stream=Device().default_stream)
        print(StridedMemoryView is utils.StridedMemoryView, dlpack.classify_dl_device(buffer))
        print(*(repr(dlpack.make_py_capsule(buffer, versioned)).split('"')[1] for versioned in (False, True)))
    """
    assert switched(code) == "True (2, 0)\ndltensor dltensor_versioned\n"


@pytest.mark.parametrize("before", ["", "from cuwire.bindings.driver import CUtensorMap"])
@pytest.mark.parametrize("statement", ["from cuda.bindings import driver", "import cuda.bindings.driver as driver"])
def test_a_tensor_map_has_the_references_name_in_python_and_in_c(switched, before, statement):
    code = f"""
        {statement}
        print(driver.CUtensorMap.__module__, driver.CUtensorMap.__name__)
        try: len(driver.CUtensorMap())
        except TypeError as error: print(error)
    """
    expected = "cuda.bindings.driver CUtensorMap\nobject of type 'cuda.bindings.driver.CUtensorMap' has no len()\n"
    assert switched(code, before) == expected


def test_without_the_switch_cuwire_has_none_of_them():
    code = """
        from importlib.util import find_spec
        import cuwire.compat
        print(*map(find_spec, ["cuwire.core._dlpack", "cuwire.core._utils", "cuwire.bindings._internal"]))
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
