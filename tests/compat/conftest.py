"""Each case has a process of its own: import redirection can't be turned off."""

import textwrap

import pytest

from support.build import run_python

# The reference, where it is installed, shares its folder with NumPy. So that is imported before the folder is dropped.
WITHOUT_REFERENCE = """
import os, sys, numpy, cuwire.compat
sys.path[:] = [entry for entry in sys.path if not os.path.isdir(os.path.join(entry, "cuda"))]
"""


@pytest.fixture
def switched():
    """Runs code after install(), with warnings as errors, and gives what it prints."""

    def run(code, before="", **options):
        install = "\nimport cuwire.compat; cuwire.compat.install()\n"
        done = run_python(textwrap.dedent(before) + install + textwrap.dedent(code), PYTHONWARNINGS="error", **options)
        assert done.stderr == ""
        return done.stdout

    return run


@pytest.fixture(params=["as installed", "absent"])
def reference(request):
    """Code to run first, which leaves NVIDIA's packages within reach or takes them away."""
    return WITHOUT_REFERENCE if request.param == "absent" else ""
