"""NVIDIA's own packages, which the differential tests call beside ours."""

from importlib import metadata

import pytest


def has_reference():
    return any(found.version == "13.5.1" for found in metadata.distributions(name="cuda-bindings"))


needs_reference = pytest.mark.skipif(not has_reference(), reason="needs cuda-bindings 13.5.1")
