"""NVIDIA's own packages, which the differential tests call beside ours."""

from importlib import metadata
from importlib.util import find_spec

import numpy as np
import pytest


def has_reference():
    return any(found.version == "13.5.1" for found in metadata.distributions(name="cuda-bindings"))


needs_reference = pytest.mark.skipif(not has_reference(), reason="needs cuda-bindings 13.5.1")
needs_numba = pytest.mark.skipif(
    not (find_spec("numba_cuda") and find_spec("filecheck")) or np.lib.NumpyVersion(np.__version__) >= "2.5.0",
    reason="needs numba-cuda, with filecheck and NumPy below 2.5",
)
