"""What NVVM reads after the call that gave it to it."""

import weakref

import numpy as np
import pytest

from cuwire.bindings import nvvm

MODULE = """target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i64:64:64-i128:128:128-v16:16:16-v32:32:32-n16:32:64"
%s
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""
MAIN = MODULE % "declare i32 @answer()\ndefine i32 @ask() {\n%1 = call i32 @answer()\nret i32 %1\n}"
LIBRARY = MODULE % "define i32 @answer() {\nret i32 4242\n}"


def test_a_lazy_module_lives_until_its_program_is_destroyed():
    program, library = nvvm.create_program(), np.frombuffer(LIBRARY.encode(), np.uint8).copy()
    nvvm.add_module_to_program(program, MAIN, len(MAIN), "main")
    with pytest.raises(ValueError, match="but the call needs"):
        nvvm.lazy_add_module_to_program(program, library, len(library) + 1, "library")
    nvvm.lazy_add_module_to_program(program, library, len(library), "library")
    watch = weakref.ref(library)
    del library
    assert watch() is not None
    nvvm.compile_program(program, 0, None)
    nvvm.get_compiled_result(program, ptx := bytearray(nvvm.get_compiled_result_size(program)))
    assert b"4242" in ptx
    nvvm.destroy_program(program)
    assert watch() is None
