import faulthandler
import os

import pytest

from support.racing import PATIENCE


@pytest.fixture(autouse=True)
def watchdog(capfd, eager_switches):
    """For a deadlock that holds the GIL, which no Python can report: this prints the stacks and ends the process."""
    with capfd.disabled():
        terminal = os.dup(2)
    faulthandler.dump_traceback_later(3 * PATIENCE, exit=True, file=terminal)
    yield
    faulthandler.cancel_dump_traceback_later()
    os.close(terminal)
