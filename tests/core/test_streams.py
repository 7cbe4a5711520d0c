"""Streams and events."""

import copy
import weakref

import pytest

from cuwire.bindings.checked import driver as cu
from cuwire.core import LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM, Device, EventOptions, Stream, StreamOptions


class Foreign:
    def __init__(self, handle):
        self.handle = int(handle)

    def __cuda_stream__(self):
        return 0, self.handle


def test_options(device, stream):
    assert (stream.is_nonblocking, stream.priority) == (True, 0)
    urgent = device.create_stream(options=StreamOptions(nonblocking=False, priority=-1))
    assert (urgent.is_nonblocking, urgent.priority) == (False, -1)
    with pytest.raises(ValueError, match="priority=99 is out of range"):
        device.create_stream(options={"priority": 99})
    with pytest.raises(TypeError, match="must be a StreamOptions, a dict or None"):
        device.create_stream(options=EventOptions())


def test_a_closed_stream(stream):
    stream.close(), stream.close()
    assert (stream.is_closed, int(stream.handle)) == (True, 0)
    for use in (stream.sync, stream.record, stream.__cuda_stream__, lambda: stream.device):
        with pytest.raises(RuntimeError, match="Stream has been closed"):
            use()


def test_default_streams_stay_open_and_streams_have_no_with(device, stream):
    LEGACY_DEFAULT_STREAM.close()
    assert device.default_stream is LEGACY_DEFAULT_STREAM
    assert LEGACY_DEFAULT_STREAM.record().device is device
    assert not hasattr(stream, "__enter__")


def test_handles_are_not_copied(stream):
    for resource in (stream, stream.record()):
        with pytest.raises(TypeError, match="pickled"):
            copy.copy(resource)


def test_a_foreign_stream_is_borrowed_and_kept_alive(device, stream):
    foreign = Foreign(stream.handle)
    alive, borrowed = weakref.ref(foreign), device.create_stream(foreign)
    del foreign
    assert (borrowed, borrowed.context, borrowed.is_nonblocking) == (stream, stream.context, True)
    assert alive() is not None
    borrowed.close()
    assert alive() is None
    stream.sync()


@pytest.mark.parametrize(("module", "attribute"), [("torch.cuda.streams", "cuda_stream"), ("cupy.cuda.stream", "ptr")])
def test_streams_from_before_the_protocol(device, stream, module, attribute):
    older = type("Stream", (), {"__module__": module, attribute: int(stream.handle)})()
    assert device.create_stream(older) == stream


def test_bad_streams(device, stream):
    with pytest.raises(TypeError, match=r"got int; wrap a raw handle with Stream\.from_handle"):
        device.create_stream(5)
    with pytest.raises(ValueError, match="cannot be both"):
        device.create_stream(stream, options={})
    with pytest.raises(ValueError, match="an Event or a stream, got int"):
        stream.wait(5)
    with pytest.raises(RuntimeError, match=r"must give \(0, handle\)"):
        device.create_stream(type("Newer", (), {"__cuda_stream__": lambda self: (1, 2)})())


def test_foreign_and_default_streams_know_their_context(device):
    primary = device.context
    created = cu.cuCtxCreate(None, 0, 0)
    try:
        handle = cu.cuStreamCreate(0)
        assert LEGACY_DEFAULT_STREAM.context.handle == PER_THREAD_DEFAULT_STREAM.context.handle == created
        cu.cuCtxPopCurrent()
        assert LEGACY_DEFAULT_STREAM.context == Stream.from_handle(0).context == primary
        for borrowed in (Stream.from_handle(handle), device.create_stream(Foreign(handle))):
            assert (borrowed.context.handle, borrowed.device) == (created, device)
            assert borrowed.record().context.handle == created
            assert cu.cuCtxGetCurrent() == primary.handle
    finally:
        cu.cuCtxDestroy(created)


@pytest.mark.two_devices
def test_streams_know_their_device(device):
    with Device(1):
        handle = cu.cuStreamCreate(0)
        assert LEGACY_DEFAULT_STREAM.device is Device(1)
    assert LEGACY_DEFAULT_STREAM.device is device
    assert Stream.from_handle(handle).device is Device(1)
    assert Device() is device


@pytest.mark.two_devices
def test_waiting_for_a_stream(device, stream, calls):
    other = Device(1).create_stream()
    stream.wait(Foreign(other.handle))
    assert calls() == [("record", int(other.handle)), ("wait", int(stream.handle))]


def test_events(device, stream):
    with device.create_event({"blocking_sync": True}) as event:
        assert stream.record(event) is event
        event.sync()
        assert (event.is_done, event.is_blocking_sync, event.is_timing_enabled) == (True, True, False)
    assert (event.is_closed, int(event.handle)) == (True, 0)
    for use in (event.sync, lambda: stream.record(event), lambda: stream.wait(event)):
        with pytest.raises(RuntimeError, match="Event has been closed"):
            use()


def test_timing(device, stream):
    timed = EventOptions(timing_enabled=True)
    start, end = stream.record(options=timed), stream.record(options=timed)
    end.sync()
    assert end - start >= 0
    with pytest.raises(RuntimeError, match="timing_enabled=True"):
        end - stream.record()
    with pytest.raises(RuntimeError, match="must have been recorded"):
        end - device.create_event(timed)


def test_a_streams_properties_leave_its_capture_valid(device):
    stream = device.create_stream()
    cu.cuStreamBeginCapture(stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    try:
        assert (stream.is_nonblocking, stream.priority, stream.device) == (True, 0, device)
    finally:
        cu.cuGraphDestroy(cu.cuStreamEndCapture(stream.handle))
