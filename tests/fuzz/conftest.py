import signal

import pytest

PATIENCE = 600  # seconds of CPU time


@pytest.fixture(autouse=True)
def no_hang():
    previous = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("a parser hangs"))
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)
