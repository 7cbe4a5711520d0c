"""Starts NVML at first need, once in each process. It is never shut down: handles must stay valid."""

import os
import threading

from cuwire.bindings import nvml

_started = False
_lock = threading.Lock()


def initialize() -> None:
    global _started
    if not _started:
        with _lock:
            if not _started:
                nvml.init_v2()
                _started = True


def _forget() -> None:
    global _started, _lock
    _started, _lock = False, threading.Lock()  # the thread that held the old lock is not in the child


os.register_at_fork(after_in_child=_forget)
