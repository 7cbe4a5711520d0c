"""Runs the tests that are marked `both` on NVIDIA's cuda.core, on the same GPU or the same simulator."""

import os
import subprocess
import sys

import pytest

from support.build import ROOT
from support.reference import needs_reference

pytestmark = pytest.mark.slow

CHOSEN = ["-m", "both", "tests/core", "tests/sim/driver"]


@needs_reference
def test_the_reference_passes_the_shared_tests():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *CHOSEN]
    environment = {**os.environ, "CUWIRE_TEST_REFERENCE": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
