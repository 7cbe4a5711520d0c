"""NVIDIA's own packages, which the differential tests call beside ours."""

from importlib import metadata

import pytest

needs_reference = pytest.mark.skipif(
    not any(found.version == "13.5.1" for found in metadata.distributions(name="cuda-bindings")),
    reason="needs cuda-bindings 13.5.1",
)
