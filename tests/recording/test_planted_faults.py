"""The checks can fail: each of these faults is planted in one process's copy of a description, and must be found."""

import re

import pytest

from support.reference import has_reference

pytestmark = pytest.mark.slow

SETUP = """
    from cuwire.bindings._api import {name} as api

    def replace(function, params=None, symbol=None):
        old = api.FUNCTIONS[function]
        api.FUNCTIONS[function] = (symbol or old[0], *old[1:4], tuple(params or old[4]))

    def change(function, name, kind, type_, **options):
        new = (name, kind, type_, tuple(options.items()))
        replace(function, [new if param[0] == name else param for param in api.FUNCTIONS[function][4]])

    def swap(function, first, second):
        params = list(api.FUNCTIONS[function][4])
        params[first], params[second] = params[second], params[first]
        replace(function, params)

    def change_fields(struct, edit):
        size, align, fields = api.STRUCTS[struct]
        api.STRUCTS[struct] = (size, align, tuple(edit(*field) for field in fields))
"""

# By library: a function, the fault, and what must be said of it.
PLANTED = {
    "driver": [
        ("cuMemAlloc", "change(f, 'bytesize', 'in', 'u32')", "OverflowError"),
        ("cuInit", "change(f, 'Flags', 'in', 'u64')", "Flags takes 4294967296"),
        ("cuDeviceGet", "change(f, 'ordinal', 'in', 'u32')", "OverflowError"),
        ("cuDeviceGetName", "change(f, 'length', 'in', 'i16')", "the length length is described as i16"),
        ("cuDeviceTotalMem", "change(f, 'numbytes', 'out', 'u32')", "bytes is"),
        ("cuMemcpyDtoD", "swap(f, 0, 1)", "C saw dstDevice"),
        ("cuLaunchKernel", "swap(f, 6, 7)", "C saw blockDimZ"),
        ("cuDevicePrimaryCtxGetState", "swap(f, 1, 2)", "flags is -"),
        ("cuCtxSetLimit", "change(f, 'value', 'out', 'u64')", "for value, which is no argument"),
        ("cuEventElapsedTime", "change(f, 'pMilliseconds', 'out', 'f64')", "pMilliseconds is"),
        ("cuTexRefSetMipmapLevelBias", "change(f, 'bias', 'in', 'f64')", "C saw bias"),
        ("cuMemAdvise", "change(f, 'location', 'ref', 'CUmemLocation')", "C saw location"),
        ("cuIpcOpenMemHandle", "change(f, 'handle', 'ref', 'CUipcMemHandle')", "C saw handle"),
        ("cuStreamQuery", "replace(f, symbol='cuStreamSynchronize')", "not calling cuStreamQuery"),
    ],
    "nvml": [
        ("device_get_total_energy_consumption", "change(f, 'energy', 'out', 'u32')", "energy is"),
        ("device_set_gpu_locked_clocks", "swap(f, 1, 2)", "C saw min_gpu_clock_m_hz"),
        (
            "device_get_memory_info_v2",
            "change_fields('Memory_v2', lambda *field: (*field[:3], ()))",
            "version of memory is not",
        ),
        (
            "device_get_pci_info_ext",
            "change_fields('PciInfoExt_v1', lambda *field: (*field[:3], field[3] and (('version', 1 << 24 | 8),)))",
            "ArgumentVersionMismatchError",
        ),
        (
            "device_get_utilization_rates",
            "change_fields('Utilization', lambda name, offset, *rest: (name, 4 - offset, *rest))",
            "utilization.gpu is",
        ),
    ],
}
# The headers can't tell which way a pointer goes, or what counts its items.
FOR_THE_REFERENCE = {
    "driver": [
        ("cuMemSetAccess", "change(f, 'desc', 'array', 'CUmemAccessDesc', count='size')", "call: gave"),
        ("cuDeviceGetCount", "change(f, 'count', 'in', 'void*')", "call: .*TypeError"),
        ("cuThreadExchangeStreamCaptureMode", "change(f, 'mode', 'ref', 'CUstreamCaptureMode')", "result: .length"),
    ],
    "nvml": [("device_get_name", "change(f, 'length', 'constant', 'u32', value=64)", "set-up: .length: 64")],
}


@pytest.mark.parametrize("name", PLANTED)
def test_each_fault_is_found(sweep, name):
    planted = {"faults": PLANTED[name], "differences": FOR_THE_REFERENCE[name] * has_reference()}
    faults = [fault for each in planted.values() for fault in each]
    setup = SETUP.format(name=name) + "".join(f"\n    f = {function!r}; {code}" for function, code, _ in faults)
    findings = sweep(name, 13, setup=setup, only=[function for function, *_ in faults], compare=has_reference())
    for kind, each in planted.items():
        for function, _, pattern in each:
            assert re.search(pattern, "\n".join(findings[kind].get(function, ()))), (function, findings[kind])


def test_a_library_that_is_not_ours_stops_the_sweep_before_any_call(sweep):
    real = "from cuwire import pathfinder; pathfinder.load_nvidia_dynamic_lib('nvrtc')"
    with pytest.raises(AssertionError, match="is taken by another library") as caught:
        sweep("nvrtc", 13, setup=real)
    assert "nvrtcAddNameExpression" not in str(caught.value)
