"""Host functions on streams."""

import ctypes
import gc
import sys
import threading
import weakref

import numpy as np
import pytest

from cuwire._ownership.closing import Hold
from support.api import core
from support.graphs import HOST_FUNCTION, Callback, comes_true, ints, kernels, one, pinned, run

both = pytest.mark.both


@both
def test_a_function_runs_in_the_streams_order_on_another_thread(stream):
    x, seen, here = pinned(0), [], threading.get_ident()
    core.launch(stream, one(), kernels().append, x, 1)
    core.host_launch(stream, lambda: seen.append((ints(x)[0], threading.get_ident() == here)))
    core.launch(stream, one(), kernels().append, x, 2)
    stream.sync()
    assert (seen, ints(x)[0]) == ([(1, False)], 12)


@both
def test_a_function_is_kept_until_it_has_run(stream):
    calls = []
    alive = weakref.ref(callback := Callback(calls))
    core.host_launch(stream, callback)
    del callback
    stream.sync()
    assert calls == ["called"]
    assert comes_true(lambda: alive() is None)


@both
def test_a_c_function_gets_a_number_or_a_copy_of_the_data(stream):
    seen, data = [], bytearray(b"ab")
    for user_data in (None, 7):
        core.host_launch(stream, HOST_FUNCTION(seen.append), user_data=user_data)
    core.host_launch(stream, HOST_FUNCTION(lambda address: seen.append(ctypes.string_at(address, 2))), user_data=data)
    data[:] = b"xy"
    stream.sync()
    assert seen == [None, 7, b"ab"]


@both
@pytest.mark.parametrize(
    ("function", "user_data", "error"),
    [
        (3, None, TypeError),
        (print, 1, ValueError),
        (ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 1), None, TypeError),
        (HOST_FUNCTION(print), -1, OverflowError),
        (HOST_FUNCTION(print), "text", TypeError),
    ],
)
def test_bad_functions(stream, function, user_data, error):
    with pytest.raises(error):
        core.host_launch(stream, function, user_data=user_data)


def test_what_would_crash_the_drivers_thread_is_refused(stream):
    for function, user_data in ((HOST_FUNCTION(), None), (core.HOST_COPY_FN, None), (core.HOST_COPY_FN, b"short")):
        with pytest.raises(ValueError, match=r"null|pack_host_copy_args"):
            core.host_launch(stream, function, user_data=user_data)


@both
def test_an_exception_is_reported_and_the_stream_carries_on(stream, monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.append(report.exc_type))
    core.host_launch(stream, lambda: 1 / 0)
    core.host_launch(stream, lambda: seen.append("next"))
    stream.sync()
    assert seen == [ZeroDivisionError, "next"]


def test_no_deadlock_with_calls_that_wait_for_the_function(device, stream):
    calls = []
    for wait in (stream.sync, device.sync, lambda: pinned(0).close(), lambda: stream.record().sync()) * 5:
        definition = core.graph.GraphDefinition()
        definition.callback(Callback(calls))
        core.host_launch(stream, Callback(calls))
        definition.instantiate().launch(stream)
        wait()
    stream.sync()
    assert len(calls) == 40


def test_what_a_function_holds_is_not_freed_on_the_drivers_thread(device, stream):
    threads = []
    weakref.finalize(buffer := device.allocate(4, stream=stream), lambda: threads.append(threading.get_ident()))
    core.host_launch(stream, lambda buffer=buffer: None)
    del buffer
    stream.sync()
    assert comes_true(lambda: threads == [threading.get_ident()])


@pytest.mark.filterwarnings("error")  # as a free that the driver refuses warns
def test_what_a_function_drops_is_freed_later(device, stream):
    def used():
        device.sync()
        return device.memory_resource.attributes.used_mem_current

    gc.collect()
    start, whole = used(), device.allocate(8, stream=stream)
    event = device.create_event()
    dropped = [device.allocate(4, stream=stream), whole[4:], device.create_stream(), Hold(event)]
    whole.close()
    event.close()
    core.host_launch(stream, dropped.clear)
    stream.sync()
    assert (dropped, used()) == ([], start)


@both
def test_host_copies_also_in_a_graph(device, stream):
    source, middle, target = np.array([1, 2], np.int32), pinned(0, 0), bytearray(8)
    builder = device.create_graph_builder().begin_building()
    core.host_launch(builder, core.HOST_COPY_FN, user_data=core.pack_host_copy_args(middle, source, 8))
    core.launch(builder, one(), kernels().add, middle, 10)
    graph = builder.end_building().complete()
    source[1] = 3
    run(graph, stream)
    core.host_launch(stream, core.HOST_COPY_FN, user_data=core.pack_host_copy_args(target, int(middle.handle), 8))
    stream.sync()
    assert list(np.frombuffer(target, np.int32)) == [11, 3]
    assert core.pack_host_copy_args(16, 32, 3) == np.array([16, 32, 3], np.uint64).tobytes()


def test_a_host_copy_keeps_its_memory(stream):
    source, target, definition = np.arange(2, dtype=np.int32), pinned(0, 0), core.graph.GraphDefinition()
    alive = weakref.ref(source)
    node = definition.callback(core.HOST_COPY_FN, user_data=core.pack_host_copy_args(target, source, 8))
    del source
    run(definition.instantiate(), stream)
    assert list(ints(target)) == list(alive()) == [0, 1]
    node.destroy()
    assert alive() is None


@both
def test_bad_copies(device, stream):
    memory, other = np.zeros(8, np.uint8), bytearray(8)
    for args, error in [
        ((memory[1:], memory, 4), ValueError),
        ((memory, other, 9), ValueError),
        ((0, other, 4), ValueError),
        ((device.allocate(8, stream=stream), other, 4), ValueError),
        ((memory[::2], other, 4), ValueError),
        ((b"constant", other, 4), BufferError),
        ((memory, other, -1), OverflowError),
        ((-1, other, 1), OverflowError),
        (("text", other, 1), TypeError),
    ]:
        with pytest.raises(error):
            core.pack_host_copy_args(*args)
