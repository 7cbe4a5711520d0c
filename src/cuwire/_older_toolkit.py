"""Compiles with CUDA 12 for a device that CUDA 13 has dropped. A process has one toolkit, so that may take another."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from typing import TypeVar

from cuwire.bindings._symbols import SIMULATION
from cuwire.pathfinder import _major, _search
from cuwire.pathfinder._catalogue import LIBRARIES

Result = TypeVar("Result")

_CHILD = """
import pickle, sys
sys.path[:], work = pickle.load(sys.stdin.buffer)
try:
    outcome = pickle.loads(work)()
except Exception as error:
    outcome = error
pickle.dump(outcome, sys.stdout.buffer)
"""


def with_cuda_12(work: Callable[[], Result], may_choose: bool) -> Result:
    """`may_choose` lets it become this process's toolkit, if there is none yet."""
    if not _is_installed() or os.environ.get("CUWIRE_CUDA_MAJOR"):
        return work()
    if may_choose:
        _major.prefer(12)
    if _major.candidates() == (12,):
        return work()
    import subprocess

    settings = {**os.environ, "CUWIRE_CUDA_MAJOR": "12", "CUWIRE_SIMULATE": str(int(SIMULATION.is_compiled_for))}
    given = pickle.dumps((sys.path, pickle.dumps(work)))
    done = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD], input=given, stdout=subprocess.PIPE, env=settings, check=True
    )
    outcome: Result = pickle.loads(done.stdout)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _is_installed() -> bool:
    return any(found.major == 12 for found in _search.library_copies(LIBRARIES["nvrtc"], [12]))
