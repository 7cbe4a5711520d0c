"""Under `make sanitize`, the sanitizers do watch the native code."""

import os
from pathlib import Path

import pytest

import cuwire
from support.build import IS_SANITIZED, run_python

pytestmark = pytest.mark.skipif(not IS_SANITIZED, reason="needs `make sanitize`")


def test_every_native_module_has_both():
    modules = list(Path(cuwire.__file__).parent.rglob("*.so"))
    assert modules
    for module in modules:
        assert b"__asan_init" in module.read_bytes()
        assert b"__ubsan_handle" in module.read_bytes()


def test_a_planted_overrun_is_caught():
    code = """
        import ctypes
        from cuwire.bindings import driver
        too_short = ctypes.create_string_buffer(24)
        driver.CUDA_MEMCPY2D(_ptr=ctypes.addressof(too_short)).srcHost
    """
    done = run_python(code, returncode=1, ASAN_OPTIONS=os.environ["ASAN_OPTIONS"] + ":log_path=stderr")
    assert "heap-buffer-overflow" in done.stderr
    assert "cuwire" in done.stderr
