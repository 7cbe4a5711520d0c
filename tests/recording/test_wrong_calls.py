"""Every bound function, called wrongly against the recording library."""

import sys

import pytest

from recording.library import LIBRARIES
from recording.test_every_function import bound

pytestmark = pytest.mark.slow

# Each of these functions is replaced by one with a fault.
PLANTED = """
    import ctypes, functools
    from cuwire.bindings import nvrtc

    leak, left = lambda value: ctypes.pythonapi.Py_IncRef(ctypes.py_object(value)), []

    def plant(name, before=lambda *args: None, failed=lambda *args: None):
        function = getattr(nvrtc, name)

        @functools.wraps(function)
        def faulty(*args, **keywords):
            args = before(*args) or args
            try:
                return function(*args, **keywords)
            except TypeError:
                failed(*args)
                raise

        setattr(nvrtc, name, faulty)

    def pad(*args):
        return (args[0], args[1], [*args[2], b""]) if len(args) == 3 and type(args[2]) is list else args

    plant("nvrtcGetPTXSize", before=lambda *args: args and leak(args[0]) and None)
    plant("nvrtcGetCUBINSize", failed=lambda *args: args and leak(args[0]))
    plant("nvrtcGetLTOIRSize", before=lambda *args: leak(None) and None)
    plant("nvrtcGetProgramLogSize", failed=lambda *args: left.append(object()))
    plant("nvrtcCompileProgram", before=pad)
    plant("nvrtcDestroyProgram", failed=lambda *args: [][0])
"""


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_wrong_call_is_refused_and_no_call_leaks(sweep, name):
    findings = sweep(name, 13, abuse=True)
    assert findings["faults"] == {}
    assert set(findings["called"]) == bound(name)[0]


def test_the_older_forms_of_the_driver(sweep):
    _, older_forms = bound("driver")
    findings = sweep("driver", 12, abuse=True, only=sorted(older_forms))
    assert (findings["faults"], set(findings["older_forms"])) == ({}, older_forms)


def test_planted_faults_are_found(sweep):
    expected = {
        "nvrtcGetPTXSize": "it leaks references to a nvrtcProgram",
        "nvrtcGetCUBINSize": "it leaks references to a ",
        "nvrtcCompileProgram": "must be refused, but was taken",
        "nvrtcDestroyProgram": "must be refused, but gave IndexError",
    }
    if sys.version_info < (3, 12):
        expected["nvrtcGetLTOIRSize"] = "it leaks references to a NoneType"
    if sys.getallocatedblocks():  # Python's own allocator is off under AddressSanitizer
        expected["nvrtcGetProgramLogSize"] = "it leaks allocated blocks"
    faults = sweep("nvrtc", 13, abuse=True, setup=PLANTED, only=list(expected))["faults"]
    for function, fault in expected.items():
        assert fault in "\n".join(faults.get(function, ())), (function, faults)
