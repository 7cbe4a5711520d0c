"""cuwire.tune() and what it returns."""

from __future__ import annotations

import inspect
import itertools
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cuwire._benchmark import Timing, benchmark, unit_for
from cuwire._capture import capture
from cuwire._ownership.contexts import ensure_context
from cuwire._ownership.ordering import refuse_if_recording
from cuwire._snapshots import Snapshots
from cuwire.core import CUDAWarning, Device
from cuwire.sim import KernelError


@dataclass(frozen=True)
class Trial:
    """One combination of choices, with its timing or else the error for which it was passed over."""

    choice: dict[str, Any]
    timing: Timing | None = None
    error: Exception | None = None

    def _cells(self) -> list[str]:
        if self.timing is None:
            lines = [line.strip() for line in str(self.error).splitlines() if line.strip()]
            first = re.search(r"error\s*: (.*)", str(self.error))  # of a compiler's
            reason = first[1] if first else " ".join(lines[:3])
            return [*map(_shown, self.choice.values()), f"passed over: {type(self.error).__name__}: {reason}"]
        scale, unit = unit_for(self.timing.median)
        time = f"{self.timing.median * scale:.4g} {unit} ± {self.timing.spread * scale:.2g}"
        return [*map(_shown, self.choice.values()), time + " with the host's time" * self.timing.includes_host]


@dataclass(frozen=True, repr=False)
class Tuning:
    """Its `trials` are the fastest first, and then those that were passed over. It prints as a table."""

    trials: tuple[Trial, ...]

    @property
    def best(self) -> dict[str, Any]:
        """The fastest choice, as keyword arguments."""
        return dict(self.trials[0].choice)

    def __repr__(self) -> str:
        rows = [[*self.trials[0].choice, "time"], *(trial._cells() for trial in self.trials)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in rows)


def tune(
    function: Callable[..., Any],
    /,
    *,
    check: Callable[..., object] | None = None,
    flush_l2: bool = False,
    **choices: Iterable[Any],
) -> Tuning:
    """Times `function(**choice)` for every combination of the choices, with benchmark().

    A choice that raises is passed over. So is one for which `check` raises or is false: that is called after the first
    run, with the function's result if it takes an argument. The arrays that kernels write are restored after each
    choice, so all start from the same data.
    """
    combinations = _combinations(function, choices)
    refuse_if_recording(None, "tuning")
    device, trials = Device(ensure_context().device), []
    try:
        for number, choice in enumerate(combinations, 1):
            _show_progress(f"Tuning {number} of {len(combinations)}: {_listed(choice)}")
            try:
                trials.append(Trial(choice, _timed(partial(function, **choice), check, flush_l2)))
            except Exception as error:
                trials.append(Trial(choice, error=error.with_traceback(None)))  # whose frames hold arrays
                _check_device(device, choice)
    finally:
        _show_progress("")
    trials.sort(key=lambda trial: trial.timing.median if trial.timing else np.inf)
    if trials[0].timing is None:
        raise RuntimeError(f"every choice failed:\n{Tuning(tuple(trials))}") from trials[0].error
    return Tuning(tuple(trials))


def _combinations(function: object, choices: dict[str, Iterable[Any]]) -> list[dict[str, Any]]:
    if not callable(function):
        raise TypeError(f"tune() takes a function of the choices, got {type(function).__name__}")
    for name, values in choices.items():
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"{name} must be a list of the values to try, as in {name}=[{values!r}]")
    lists = {name: list(values) for name, values in choices.items()}
    if empty := [name for name, values in lists.items() if not values]:
        raise ValueError(f"{empty[0]} has no values to try")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _timed(run: Callable[[], Any], check: Callable[..., object] | None, flush_l2: bool) -> Timing:
    snapshots = Snapshots()
    try:
        if check is None:
            snapshots.take(run)
        else:
            _check(run, check, snapshots)
        timing = benchmark(run, warmup=1, flush_l2=flush_l2)
        if timing.includes_host and (step := _recorded(run)):  # it may compile each time, for one
            return benchmark(step, warmup=1, flush_l2=flush_l2)
        return timing
    finally:
        snapshots.restore()


def _recorded(run: Callable[[], Any]) -> Callable[[], None] | None:
    with suppress(Exception):
        with capture() as step:
            run()
        return step
    return None


def _check(run: Callable[[], Any], check: Callable[..., object], snapshots: Snapshots) -> None:
    """An output may hold the answer before the run, as new memory often has an earlier result in it.

    A kernel that did nothing would then pass. So the check must also fail once the kernels' writes are undone.
    """
    for may_spoil in True, False:
        _require(check, result := snapshots.take(run))
        snapshots.undo_launches()
        if not (result is None or snapshots.has(result)):  # then undoing the writes tells nothing
            return
        try:
            _require(check, result)
        except Exception:
            return
        if may_spoil:
            snapshots.spoil(result)
        del result  # so that the next run gets that memory
    advice = "Clear the outputs first, or have the function return them."
    warnings.warn(f"the check passes even without the kernels' writes. {advice}", CUDAWarning, stacklevel=4)


def _require(check: Callable[..., object], result: object) -> None:
    parameters = inspect.signature(check).parameters.values()
    takes_result = any(each.default is each.empty and each.kind is not each.VAR_KEYWORD for each in parameters)
    verdict = check(result) if takes_result else check()
    if verdict is not None and not verdict:
        raise AssertionError("the check was false")


def _check_device(device: Device, choice: dict[str, Any]) -> None:
    """After a fault such as an illegal address, every later choice would fail for this one's mistake."""
    try:
        device.sync()
    except KernelError:  # a simulated device goes on
        pass
    except Exception as error:
        error.add_note(f"Tuning can't go on, as the device failed with {_listed(choice)}.")
        raise


def _shown(value: object) -> str:
    return value.__name__ if isinstance(value, type) else str(value)


def _listed(choice: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_shown(value)}" for name, value in choice.items())


def _show_progress(line: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"\r\x1b[K{line[:79]}", end="", file=sys.stderr, flush=True)
