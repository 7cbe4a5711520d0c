"""Every bound function, against the recording library of each major version."""

from importlib import import_module

import pytest

from recording.differences import DELIBERATE, UNSAFE
from recording.library import LIBRARIES
from support.reference import has_reference, needs_reference

pytestmark = pytest.mark.slow


def bound(name):
    """The functions in a description. One that is private has a public one around it."""
    api = import_module(f"cuwire.bindings._api.{name}")
    return {function.removeprefix("_") for function in api.FUNCTIONS}, set(api.OLDER_FORMS)


@pytest.fixture(scope="module", params=LIBRARIES)
def newest(request, sweep):
    return request.param, sweep(request.param, 13, compare=has_reference())


@pytest.mark.quick
def test_cuda_13(newest):
    name, findings = newest
    functions, older_forms = bound(name)
    assert findings["faults"] == {}
    assert set(findings["called"]) == functions
    assert set(findings["older_forms"]) == (set() if name == "driver" else older_forms)  # CUDA 12 declares those


@pytest.mark.parametrize("name", [name for name in LIBRARIES if name != "cudla"])
def test_cuda_12(sweep, name):
    """What it lacks must be refused, with the version that has it."""
    findings = sweep(name, 12)
    functions, older_forms = bound(name)
    assert findings["faults"] == {}
    assert sorted(findings["called"] + findings["absent"]) == sorted(functions)
    assert set(findings["older_forms"]) == older_forms


@pytest.mark.parametrize("major", [12, 13])
def test_the_runtime_with_a_default_stream_per_thread(sweep, major):
    findings = sweep("runtime", major, per_thread=True)
    assert findings["faults"] == {}
    assert sorted(findings["called"] + findings["absent"]) == sorted(bound("runtime")[0])


@needs_reference
def test_the_reference_agrees(newest):
    name, findings = newest
    lines = [(function, line) for function, found in findings["differences"].items() for line in found]
    listed = DELIBERATE.get(name, [])
    assert [pair for pair in lines if not any(each.explains(*pair) for each in listed)] == []
    explained = {(each, function) for each in listed for function, line in lines if each.explains(function, line)}
    assert explained == {(each, function) for each in listed for function in each.functions.split()}

    refused = {function for function, line in lines if line.startswith("call:")}
    theirs = set(dir(import_module(f"cuda.bindings.{name}")))
    assert set(findings["compared"]) | refused == bound(name)[0] & theirs - UNSAFE
