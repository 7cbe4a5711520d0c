"""The launch benchmark's kernel in Triton and in numba-cuda, which need it in a file of Python."""

import importlib
from typing import Any

triton, tl, cuda = map(importlib.import_module, ("triton", "triton.language", "numba.cuda"))


def _triton(a, x, y, out, n):  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def _numba(a: float, x: Any, y: Any, out: Any, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        out[i] = a * x[i] + y[i]


triton_saxpy, numba_saxpy = triton.jit(_triton), cuda.jit(_numba)
