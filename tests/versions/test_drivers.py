"""Simulated drivers that offer only the entry points of an older CUDA."""

from pathlib import Path

import pytest

from support.build import has_library, run_python

pytestmark = pytest.mark.slow

PROGRAM = Path(__file__).with_name("everyday_program.py").read_text()
START = """
import cuwire, cuwire.core.graph
from cuwire import core
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
device = core.Device()
device.set_current()
"""


def on_driver(version, code, **options):
    major = 12 if version < "13" and has_library("nvrtc", 12) else None
    done = run_python(code, CUWIRE_SIMULATE=1, CUWIRE_SIMULATE_DRIVER=version, CUWIRE_CUDA_MAJOR=major, **options)
    return done.stdout + done.stderr


@pytest.mark.parametrize("version", ["12.2", "12.4", "12.8", "12.9", "13.0", "13.5"])
def test_everyday_work_runs_and_no_call_fails(version):
    assert on_driver(version, PROGRAM) == ""


def test_a_call_that_fails_is_seen():
    code = PROGRAM.replace("first.sync()", "cuwire.bindings.driver.cuDeviceGet(9)")
    assert "from cuDeviceGet" in on_driver("12.2", code)


@pytest.mark.parametrize(
    ("version", "statement", "needed"),
    [
        ("12.2", "core.graph.GraphDefinition().create_condition()", "12.3"),
        ("12.2", "device.resources.sm", "12.4"),
        ("12.4", "cu.cuCtxCreate(driver.CUctxCreateParams(cigParams=[driver.CUctxCigParam()]), 0, 0)", "12.5"),
        ("12.4", "device.create_context()", "12.5"),
        ("12.4", "(g := core.graph.GraphDefinition()).if_else(g.create_condition())", "12.8"),
        ("12.9", "core.ManagedMemoryResource()", "13.0"),
    ],
)
def test_what_needs_a_newer_driver_says_which(version, statement, needed):
    assert f" a driver for CUDA {needed}" in on_driver(version, START + statement, returncode=1).splitlines()[-1]


def test_before_12_4_a_kernel_must_have_code_that_shows_its_parameters():
    code = r"""
ptx = b".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u8 a, .param .align %d .b8 b[64]) {ret;}"
print(core.ObjectCode.from_ptx(ptx % 16).get_kernel("k").arguments_info)
core.ObjectCode.from_ptx(ptx % 64).get_kernel("k").arguments_info
"""
    lines = on_driver("12.2", START + code, returncode=1).splitlines()
    assert lines[0] == "[ParamInfo(offset=0, size=1), ParamInfo(offset=16, size=64)]"
    assert "k(): its code doesn't show" in lines[-1] and "needs a driver for CUDA 12.4" in lines[-1]


@pytest.mark.quick
def test_the_newest_forms_of_calls_work_on_12_2():
    code = """
graph = cu.cuGraphCreate(0)
a, b = (cu.cuGraphAddEmptyNode(graph, None, 0) for _ in range(2))
print(driver.cuGraphAddDependencies(graph, [a], [b], [driver.CUgraphEdgeData(type=1)], 1)[0].name)
cu.cuGraphAddDependencies(graph, [a], [b], [driver.CUgraphEdgeData()], 1)
sources, targets, (edge,), count = cu.cuGraphGetEdges(graph, 1)
print((sources, targets, count) == ([a], [b], 1), any(bytes(edge)))
stream = cu.cuStreamCreate(0)
cu.cuStreamBeginCapture(stream, 2)
cu.cuLaunchHostFunc(stream, print, 0)
*_, nodes, edges, count = cu.cuStreamGetCaptureInfo(stream)
print(len(nodes), [any(bytes(edge)) for edge in edges], count)
cu.cuStreamEndCapture(stream)
print(cu.cuCtxCreate(None, 0, 0) == cu.cuCtxGetCurrent())
"""
    assert on_driver("12.2", START + code) == "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER\nTrue False\n1 [False] 1\nTrue\n"


def test_a_foreign_stream_of_a_green_context_on_12_9():
    code = """
green = device.create_context({"resources": device.resources.sm.split(core.SMResourceOptions(count=4))[0]})
stream = green.create_stream()
print(driver.cuStreamGetCtx(stream.handle)[0].name)
foreign = type("Foreign", (), {"__cuda_stream__": lambda self: (0, int(stream.handle))})()
cuwire.compile('extern "C" __global__ void k(float* y) { *y = 3; }').k[1, 1, foreign](y := cuwire.zeros(1, "f4"))
print(y.item(), device.create_stream(foreign).context == green)
"""
    assert on_driver("12.9", START + code) == "CUDA_ERROR_NOT_SUPPORTED\n3.0 True\n"


@pytest.mark.parametrize("version", ["12", "11.8", "14.0", "new"])
def test_a_version_that_is_not_simulated(version):
    assert "it must be from 12.2 to 13.5" in on_driver(version, START, returncode=1)
