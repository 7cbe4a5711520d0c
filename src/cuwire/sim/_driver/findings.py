"""What a kernel raised, kept until the program waits on its context."""

from __future__ import annotations

import atexit
import inspect
import sys
import traceback
import weakref

from cuwire._ownership.closing import is_in_quiet_call
from cuwire._ownership.exit import fail_at_exit, wait_for_work
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import Process

MAX_NOTES = 3

_undelivered: dict[Context, Exception] = {}


def keep(context: Context, error: Exception) -> None:
    """A bug usually repeats at every launch, so later findings only add notes to the first."""
    first = _undelivered.setdefault(context, error)
    notes, note = getattr(first, "__notes__", []), f"A later kernel also failed: {error}"
    if str(error) != str(first) and note not in notes and len(notes) < MAX_NOTES:
        first.add_note(note)


def is_waiting(context: Context) -> bool:
    return context in _undelivered


def deliver(context: Context) -> None:
    """Raises a finding, or fails if a kernel has aborted."""
    if (context in _undelivered or context.failure) and not _is_in_destructor():
        if context in _undelivered:
            raise _undelivered.pop(context)
        context.device.is_failure_known = True
    context.check()


def _is_in_destructor() -> bool:
    """An exception would go no further than a warning there, and would cut the clean-up short."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "__del__" or frame.f_code is weakref.finalize.__call__.__code__:
            return True
        frame = frame.f_back
    return is_in_quiet_call()


@atexit.register
def _print_undelivered() -> None:
    if not Process.is_forked:
        wait_for_work()
        for error in list(_undelivered.values()):
            text = "".join(traceback.format_exception_only(error))
            print(f"cuwire: a simulated kernel failed, and nothing waited for it:\n{text}", end="", file=sys.stderr)
            fail_at_exit()
