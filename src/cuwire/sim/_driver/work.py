"""Deferred work. It runs when something waits for it, on the waiting thread, and only what that wait depends on runs.

Host callbacks are the exception. They have a thread of their own, as they may block, and after a short delay that
thread runs what they depend on, as the program may be waiting for one in a way that the driver can't see.
"""

from __future__ import annotations

import atexit
import ctypes
import itertools
import math
import sys
import threading
import time
from collections.abc import Callable, Container, Iterable
from enum import Enum, auto

from cuwire._ownership.exit import wait_for_work
from cuwire.sim._driver import findings, state
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import Process, need, thread
from cuwire.sim._errors import Aborted, KernelError

CALLBACK_DELAY = 0.05  # seconds
SIGNAL_DELAY = 0.1  # Python misses a signal that comes just before a thread blocks, until the thread wakes
MAX_PENDING = 2048


class Kind(Enum):
    MARKER = auto()  # only orders other work, and takes no time
    MEMORY = auto()
    KERNEL = auto()
    CALLBACK = auto()


class Work:
    _serials = itertools.count()

    def __init__(
        self, context: Context, after: Iterable[Work | None], kind: Kind, action: Callable[[], None] | None = None
    ) -> None:
        self.context, self.kind, self.action, self.serial = context, kind, action, next(self._serials)
        self.runner: int | None = None  # the thread that started it
        self.was_polled = False
        self.is_done: bool = False
        self.after: list[Work] = [work for work in after if work is not None and not work.is_done]
        self.finished_at = 0.0
        if kind is Kind.CALLBACK:
            _callbacks.add(self)
        _pending[self] = None
        if kind is Kind.MARKER and not self.after:
            _run(self)

    @property
    def can_start(self) -> bool:
        if self.runner is not None or (self.kind is Kind.KERNEL and Process.kernel_thread is not None):
            return False
        return all(work.is_done for work in self.after)


_pending: dict[Work, None] = {}  # oldest first


def pending_in(context: Context) -> list[Work]:
    return [work for work in _pending if work.context is context]


def pending_on(devices: Container[int] | None) -> list[Work]:
    """None is every device."""
    return [work for work in _pending if devices is None or work.context.device.ordinal in devices]


def after_everything(context: Context, action: Callable[[], None]) -> None:
    """For clean-up that must not overtake the context's work."""
    Work(context, pending_in(context), Kind.MARKER, action)


def call_soon(context: Context, action: Callable[[], None]) -> None:
    """Runs the program's own code on the thread for callbacks, in no stream's order."""
    _callbacks.hurry(Work(context, [], Kind.CALLBACK, action))


def wait(context: Context, targets: Iterable[Work | None]) -> None:
    """Finishes the work, and reports how the context's kernels have fared."""
    finish(targets)
    findings.deliver(context)


def finish(targets: Iterable[Work | None], leaving: int = 0) -> None:
    todo = _needed(targets)
    while len(todo := _advance(todo)) > leaving:
        # A signal handler would be waiting for the kernel that it interrupted.
        need(Process.kernel_thread != threading.get_ident(), "NOT_PERMITTED")
        try:
            state.sleep(SIGNAL_DELAY)
        except KeyboardInterrupt:
            _callbacks.interrupt_kernel()
            raise


def poll(context: Context, targets: Iterable[Work | None]) -> bool:
    """Whether the work is done. It runs the second time that it is asked about, so the first answer is no."""
    todo = _needed(targets)
    _advance([work for work in todo if work.was_polled or work.kind is Kind.MARKER])
    for work in todo:
        work.was_polled = True
    findings.deliver(context)
    return all(work.is_done for work in todo)


def make_room() -> None:
    """Like a GPU's, the queues are bounded: a call that finds them full waits."""
    if len(_pending) > MAX_PENDING:
        finish(list(_pending), leaving=MAX_PENDING // 2)


def _needed(targets: Iterable[Work | None]) -> list[Work]:
    """Each after what it depends on, and otherwise newest first: the order that shows up a missing dependency."""
    found: dict[Work, None] = {}
    stack = sorted((work for work in targets if work is not None), key=_serial)
    while stack:
        work = stack[-1]
        earlier = [other for other in work.after if not other.is_done and other not in found]
        if earlier:
            stack += sorted(earlier, key=_serial)
        elif not stack.pop().is_done:
            found[work] = None
    return list(found)


def _serial(work: Work) -> int:
    return work.serial


def _advance(todo: list[Work]) -> list[Work]:
    """Runs what this thread can without blocking, and returns the rest."""
    while True:
        for work in todo:
            if not work.can_start:
                continue
            if work.kind is Kind.CALLBACK and not _callbacks.is_this_thread:
                _callbacks.hurry(work)
            else:
                _run(work)
        # Other threads went on while a kernel ran, so what was passed over may be ready now.
        before, todo = len(todo), [work for work in todo if not work.is_done]
        if len(todo) in (0, before):
            return todo


def _run(work: Work) -> None:
    """Work that Ctrl-C stops is dropped: it counts as done."""
    try:
        work.runner = threading.get_ident()
        if work.action is None or (work.context.failure and work.kind in (Kind.KERNEL, Kind.MEMORY)):
            return
        if work.kind in (Kind.MARKER, Kind.MEMORY):
            work.action()
            return
        if work.kind is Kind.KERNEL:
            Process.kernel_thread = threading.get_ident()
        else:
            thread.in_callback = True
        state.unlocked(work.action)
    except Aborted as aborted:
        work.context.device.failure = aborted.status.removeprefix("CUDA_ERROR_")
        work.context.device.is_failure_known = False
    except KernelError as error:
        findings.keep(work.context, error.with_traceback(None))  # the interpreter's frames hold its registers
    except Exception as error:
        findings.keep(work.context, error)
    finally:
        _retire(work)


def _retire(work: Work) -> None:
    state.relock()
    if work.kind is Kind.KERNEL and Process.kernel_thread == work.runner:
        Process.kernel_thread = None
    if work.kind is Kind.CALLBACK:
        thread.in_callback = False
    work.is_done, work.action, work.after, work.finished_at = True, None, [], time.perf_counter()
    _pending.pop(work, None)
    state.changed.notify_all()


@atexit.register
def _print_never_run() -> None:
    """Those that C code launched through the driver's entry points, of which the program's end knows nothing."""
    kernels = [work for work in list(_pending) if work.kind is Kind.KERNEL]  # first, as daemon threads may add more
    wait_for_work()
    count = sum(work in _pending and work.runner is None and not work.context.failure for work in kernels)
    if count and not Process.is_forked:
        print(
            f"cuwire: {count} simulated launch(es) never ran, and went unchecked: nothing waited for them.",
            file=sys.stderr,
        )


def recover() -> None:
    """A KeyboardInterrupt can come between any two steps here. This takes those that it cut off."""
    state.relock()
    for work in [work for work in _pending if work.runner == threading.get_ident()]:
        _retire(work)
    state.changed.notify_all()


class CallbackThread:
    def __init__(self) -> None:
        self._due: dict[Work, float] = {}
        self._thread: threading.Thread | None = None

    @property
    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread and not thread.in_callback

    def add(self, work: Work) -> None:
        self._due[work] = time.monotonic() + CALLBACK_DELAY
        if self._thread is None:
            server = threading.Thread(target=self._serve, name="cuwire simulated callbacks", daemon=True)
            server.start()
            self._thread = server
        state.changed.notify_all()

    def hurry(self, work: Work) -> None:
        if self._due[work]:
            self._due[work] = 0
            state.changed.notify_all()

    def interrupt_kernel(self) -> None:
        """Passes Ctrl-C on to a kernel that this thread is running, which no signal reaches."""
        if self._thread is not None and self._thread.ident and Process.kernel_thread == self._thread.ident:
            identity = ctypes.c_ulong(self._thread.ident)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, ctypes.py_object(KeyboardInterrupt))

    def _serve(self) -> None:
        with state.lock:  # it lets go to sleep and to run anything long
            while True:
                try:
                    state.pause_collector()
                    self._step()
                except KeyboardInterrupt:
                    recover()

    def _step(self) -> None:
        self._due = {work: due for work, due in self._due.items() if not work.is_done}
        now = time.monotonic()
        todo = _needed([work for work, due in self._due.items() if due <= now])
        if len(_advance(todo)) == len(todo):
            soonest = min((due for due in self._due.values() if due > now), default=math.inf)
            state.sleep(None if soonest == math.inf else soonest - now)


_callbacks = CallbackThread()
