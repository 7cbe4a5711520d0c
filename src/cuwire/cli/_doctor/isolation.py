"""Runs a probe in a process of its own, since a broken driver or library may crash or hang whoever calls it."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

PATIENCE = 60  # seconds; without persistence mode, starting a driver for many GPUs takes tens

Facts = TypeVar("Facts")


def probe(fill: Callable[[Facts], None], facts: Facts) -> tuple[Facts, str | None]:
    """Gives the facts as far as `fill` filled them in, and what stopped it, if anything did."""
    context = multiprocessing.get_context("fork")  # safe, as this process never touches CUDA itself
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(fill, facts, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(PATIENCE):
            return facts, f"it gave no answer in {PATIENCE} s"
        return receiver.recv()  # type: ignore[no-any-return]
    except EOFError:
        child.join(PATIENCE)
        status = child.exitcode or 0
        return facts, f"it crashed ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"
    finally:
        child.kill()
        child.join(1)
        receiver.close()


def _serve(fill: Callable[[Facts], None], facts: Facts, sender: Connection) -> None:
    os.dup2(2, 1)  # what a library prints must not spoil the JSON
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        fill(facts)
    except Exception as error:
        sender.send((facts, str(error) or type(error).__name__))
    else:
        sender.send((facts, None))
