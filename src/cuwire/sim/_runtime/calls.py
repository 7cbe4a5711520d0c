"""What the runtime adds to a call of the driver: it starts a context if there is none, and remembers an error."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from cuwire.bindings._api import runtime as description
from cuwire.bindings._catalogue import DRIVER, RUNTIME
from cuwire.sim._driver import calls
from cuwire.sim._driver.api import contexts
from cuwire.sim._driver.calls import Call, implementation_of
from cuwire.sim._driver.places import Context, Device, current_handle, device_at
from cuwire.sim._driver.state import Failure, Process
from cuwire.sim._thunks import c_function

Function = TypeVar("Function", bound=Callable[..., Any])

STATUSES = {name.removeprefix("cudaError"): number for name, number in description.ENUMS["cudaError_t"]}
_makers: dict[str, Callable[[int], Call]] = {}
_retained: set[Device] = set()


class RuntimeFailure(Failure):
    """With a status that the driver doesn't have."""

    def __init__(self, status: str) -> None:
        super().__init__("UNKNOWN")
        self.status = STATUSES[status]


class ThreadState(threading.local):
    last_error = 0
    ordinal = 0  # of its device, while it has no context


thread = ThreadState()


def current_device() -> Device:
    return Context.find(current_handle()).device if current_handle() else device_at(thread.ordinal)


def primary_context(device: Device) -> Context:
    """The runtime holds one reference to it, from its first use on."""
    if device not in _retained or device.primary is None or device.primary.is_destroyed:
        contexts.cuDevicePrimaryCtxRetain(device.ordinal)
        device.retains -= device in _retained
        _retained.add(device)
    assert device.primary is not None
    return device.primary


def _in_context(function: Callable[..., Any], *arguments: Any) -> Any:
    device = current_device()
    if not current_handle() or (device.primary is not None and current_handle() == device.primary.handle):
        contexts.cuCtxSetCurrent(primary_context(device).handle)
    return function(*arguments)


def _register(name: str, function: Callable[..., Any], params: Any, types: Any, needs_context: bool) -> None:
    _makers[name] = partial(
        Call, name, partial(_in_context, function) if needs_context else function, params, types=types
    )


def implement(name: str, function: Callable[..., Any], needs_context: bool = True) -> None:
    _register(name, function, description.FUNCTIONS[name][-1], RUNTIME.types, needs_context)


def api(function: Function) -> Function:
    implement(function.__name__, function)
    return function


def api_without_context(function: Function) -> Function:
    implement(function.__name__, function, needs_context=False)
    return function


def forward(names: str, needs_context: bool = True, **renamed: str) -> None:
    """For calls that take just what one of the driver's takes. The names have no prefix."""
    for name, twin in ({name: name for name in names.split()} | renamed).items():
        params = DRIVER.types.api.FUNCTIONS[f"cu{twin}"][-1]
        _register(f"cuda{name}", implementation_of(f"cu{twin}"), params, DRIVER.types, needs_context)


def _start() -> int:
    return 0 if Process.is_initialized else calls.callable_for("cuInit", 0)[0](0)


def _run(call: Call, *words: int) -> int:
    status = _start() or call.run(*words)
    if status and status != STATUSES["NotReady"]:
        thread.last_error = status
    return status


def _last_error(clears: bool) -> int:
    status = _start() or thread.last_error
    thread.last_error *= not clears
    return status


@cache
def address_of(name: str, null_stream: int) -> int:
    if name in ("cudaGetLastError", "cudaPeekAtLastError"):
        return c_function(partial(_last_error, name == "cudaGetLastError"), [])
    if name not in _makers:
        return c_function(partial(calls.refuse_call, name), [])
    call = _makers[name](null_stream)
    return c_function(partial(_run, call), call.word_types)
