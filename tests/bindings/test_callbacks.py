"""Callbacks as addresses and as Python callables, and how long they live."""

import ctypes
import gc
import weakref

import pytest


class Counter:
    def __init__(self):
        self.calls = []

    def __call__(self, *args):
        self.calls.append(args)


def test_an_address_or_a_ctypes_function(cu, symbols):
    counter = Counter()
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(counter)
    address = ctypes.cast(function, ctypes.c_void_p).value
    for given in (address, cu.CUhostFn(address), cu.CUhostFn(_ptr=ctypes.addressof(function)), function):
        cu.cuLaunchHostFunc(0, given, 42)
        symbols.library.run_pending()
    assert counter.calls == [(42,)] * 4


def test_arguments_arrive_as_python_values(cu):
    counter = Counter()
    cu.cuStreamAddCallback(3, counter, 4, 0)
    cu.cuLogsRegisterCallback(counter, None)
    cu.cuDeviceRegisterAsyncNotification(0, counter, 6)
    assert counter.calls[0] == (cu.CUstream(3), cu.CUresult.CUDA_ERROR_ASSERT, 4)
    assert counter.calls[1] == (0, cu.CUlogLevel.CU_LOG_LEVEL_WARNING, b"careful", 7)
    info, data, handle = counter.calls[2]
    assert (info.info.overBudget.bytesOverBudget, data, handle) == (2**40, 6, cu.CUasyncCallbackHandle(5))


def test_a_result_goes_back(cu):
    assert cu.cuOccupancyMaxPotentialBlockSize(0, lambda threads: 4 * threads + 4, 0, 100) == (404, 0)


def test_a_stream_callback_lives_until_it_has_run(cu, symbols):
    counter = Counter()
    calls, alive = counter.calls, weakref.ref(counter)
    cu.cuLaunchHostFunc(0, counter, 1)
    del counter
    gc.collect()
    symbols.library.run_pending()
    assert calls == [(1,)]
    assert alive() is None


def test_a_refused_callback_is_dropped(raw):
    counter = Counter()
    alive = weakref.ref(counter)
    assert raw.cuLaunchHostFunc(13, counter, 1) == (raw.CUresult.CUDA_ERROR_INVALID_HANDLE,)
    del counter
    assert alive() is None


def test_a_captured_callback_can_run_again(cu, symbols):
    capturing, calls = ctypes.c_int.in_dll(symbols.library, "capturing"), []
    capturing.value = 1
    try:
        cu.cuLaunchHostFunc(5, lambda data: calls.append(data), 1)
    finally:
        capturing.value = 0
    symbols.library.run_pending()
    symbols.library.run_pending()
    assert calls == [1, 1]


def test_a_callback_in_a_struct_outlives_it(cu, symbols):
    calls = []
    cu.cuGraphAddHostNode(0, None, 0, cu.CUDA_HOST_NODE_PARAMS(fn=lambda data: calls.append(data), userData=2))
    gc.collect()
    symbols.library.run_pending()
    symbols.library.run_pending()
    assert calls == [2, 2]


def test_an_exception_in_a_callback_warns(cu):
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        cu.cuStreamAddCallback(0, lambda *args: 1 / 0, 0, 0)


def test_a_bad_callback_is_named(cu):
    with pytest.raises(TypeError, match="'fn': expected CUhostFn, got str"):
        cu.cuLaunchHostFunc(0, "print", 0)
