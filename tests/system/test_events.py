"""Subscriptions. On the fake NVML, one event of each type that was registered is waiting."""

import pytest

from system.plain import Raised

SUBSCRIPTIONS = ["whole.register_events", "register_events"]


def test_a_devices_events(either):
    code = """
    events = whole.register_events(["clock", EventType.PSTATE])
    whole.get_supported_event_types(), events.wait().event_type, events.wait(1000).event_type, raised(events.wait)
    """
    supported = ["EventType.PSTATE", "EventType.XID_CRITICAL_ERROR", "EventType.CLOCK"]
    assert either(code) == (supported, "EventType.PSTATE", "EventType.CLOCK", "NvmlTimeoutError")


def test_only_an_xid_error_has_data(either):
    code = """
    xid, clock = (whole.register_events(kind).wait() for kind in ("xid_critical_error", "clock"))
    names = "event_data", "gpu_instance_id", "compute_instance_id"
    [getattr(xid, name) for name in names], [raised(lambda: getattr(clock, name)) for name in names]
    """
    assert either(code) == ([79, 5, 6], ["ValueError"] * 3)


def test_the_systems_events(either):
    unbind, bind = (
        {"event_type": f"SystemEventType.{name}", "gpu_id": 0x14B03, "device": "Fake Split"}
        for name in ("UNBIND", "BIND")
    )
    assert either("register_events(['bind', 'unbind']).wait(buffer_size=4)") == [unbind, bind]
    assert either("events = register_events(list(SystemEventType)); events.wait(), events.wait()") == ([unbind], [bind])
    assert either("register_events('bind').wait(1000, 2)") == [bind]


@pytest.mark.parametrize("register", SUBSCRIPTIONS)
def test_bad_arguments(either, register):
    assert either(f"{register}('fire')") == Raised("ValueError")
    assert either(f"{register}(8)") == Raised("TypeError")
    assert either(f"{register}([]).wait(-1)") == Raised("OverflowError")


@pytest.mark.parametrize("register", SUBSCRIPTIONS)
def test_dropping_a_subscription_frees_it(either, register):
    code = f"events = {register}([]); held = seen('fakeOpenSets'); del events; held, seen('fakeOpenSets')"
    assert either(code) == (1, 0)


@pytest.mark.parametrize("register", SUBSCRIPTIONS)
def test_closing_frees_once(ours, register):
    code = f"""
    with {register}([]) as events:
        pass
    events.close()
    events.is_closed, seen("fakeOpenSets"), raised(events.wait)
    """
    assert ours(code) == ("True", 0, "RuntimeError")


def test_a_failed_subscription_leaves_nothing(ours):
    code = """
    try:
        whole.register_events("mig_config_change")
    except NotSupportedError:
        while_the_traceback_lives = seen("fakeOpenSets")
    knob("nvmlEventSetCreate", 20)
    while_the_traceback_lives, raised(lambda: whole.register_events("clock")), seen("fakeOpenSets")
    """
    assert ours(code) == (0, "NvmlMemoryError", 0)


@pytest.mark.parametrize("register", SUBSCRIPTIONS)
def test_a_long_wait_is_made_of_short_ones(ours, register):
    code = f"""
    knob("microseconds_a_millisecond", 0)
    raised(lambda: {register}([]).wait(1050)), seen("fakeLongestWait"), seen("fakeTotalWait")
    """
    assert ours(code) == ("NvmlTimeoutError", 200, 1050)


def test_closing_ends_another_threads_wait(ours):
    # The fake aborts if a set is freed during a wait.
    code = """
    from concurrent.futures import ThreadPoolExecutor
    events = whole.register_events([])
    waiting = ThreadPoolExecutor().submit(events.wait, 10**9)
    while not seen("fakeWaiting"):
        pass
    events.close()
    str(waiting.exception()), seen("fakeOpenSets")
    """
    assert ours(code) == ("DeviceEvents has been closed", 0)


def test_ctrl_c_ends_a_wait(ours):
    code = """
    import signal, threading
    def interrupt():
        while not seen("fakeWaiting"):
            pass
        signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with whole.register_events([]) as events:
        try:
            threading.Thread(target=interrupt).start()
            events.wait(10**9)
        except KeyboardInterrupt:
            ending = "interrupted"
    ending, seen("fakeOpenSets")
    """
    assert ours(code) == ("interrupted", 0)
