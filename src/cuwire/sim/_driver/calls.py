"""Turns the Python functions in `api` into C functions, following the bindings' description of each.

A function takes what its binding takes, with handles as ints, text as str and structs as views. It returns its
outputs, or raises Failure.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from sys import is_finalizing
from typing import Any, TypeVar

from cuwire._engine.lists import read_items
from cuwire._engine.values import Handle
from cuwire.bindings._api import driver as description
from cuwire.bindings._catalogue import DRIVER
from cuwire.bindings._types import Types
from cuwire.sim._driver import log, state, work
from cuwire.sim._driver.state import STATUSES, Failure, Process, need, thread
from cuwire.sim._errors import KernelError, NotSimulatedError
from cuwire.sim._thunks import c_function

Function = TypeVar("Function", bound=Callable[..., Any])
Words = Sequence[int]  # the C arguments

BEFORE_INIT = ("cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString", "cuGetProcAddress")
FROM_CALLBACKS = ("cuStreamQuery", "cuEventQuery")
DESCRIBED: dict[str, Any] = {
    described[0]: (name, *described[1:])
    for table in (description.FUNCTIONS, description.OLDER_FORMS, description.EARLIER)
    for name, described in table.items()
}
_implemented: dict[str, Callable[..., Any]] = {}


def implement(name: str, function: Callable[..., Any]) -> None:
    _implemented[description.FUNCTIONS[name][0]] = function


def api(function: Function) -> Function:
    implement(function.__name__, function)
    return function


def older_form(name: str) -> Callable[[Function], Function]:
    """For a call that took other arguments in CUDA 12."""
    symbol = (description.OLDER_FORMS | description.EARLIER)[name][0]
    return lambda function: _implemented.setdefault(symbol, function)  # type: ignore[return-value]


def implementation_of(name: str) -> Callable[..., Any]:
    return _implemented[description.FUNCTIONS[name][0]]


def callable_for(
    symbol: str, null_stream: int, function: Callable[..., Any] | None = None
) -> tuple[Callable[..., int], list[Any]]:
    """A function of the C arguments, and their types. `function` takes the place of the one that is registered."""
    if symbol not in _implemented:
        return partial(refuse_call, DESCRIBED.get(symbol, [symbol])[0]), []
    name, *_, params = DESCRIBED[symbol]
    call = Call(name, function or _implemented[symbol], params, null_stream, DRIVER.types)
    return call.run, call.word_types


@cache
def address_of(symbol: str, null_stream: int) -> int:
    return c_function(*callable_for(symbol, null_stream))


def refuse_call(name: str) -> int:
    raise NotSimulatedError(f"{name} is not simulated. Run this on a GPU.")


@cache
def c_text(text: str) -> int:
    """The address of a copy that lasts as long as the process."""
    _texts.append(copy := ctypes.create_string_buffer(os.fsencode(text)))
    return ctypes.addressof(copy)


_texts: list[ctypes.Array[ctypes.c_char]] = []


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, Handle) else value


class Param:
    """One parameter of a call: read() makes the Python argument, and write() stores the output."""

    def __init__(self, types: Types, names: list[str], name: str, kind: str, type_: str, options: Any) -> None:
        self.types = types
        self.index, self.kind, self.type, self.options = names.index(name), kind, type_, dict(options)
        self.positions = {key: names.index(value) for key, value in options if value in names}
        self.is_struct = types.root(type_) in types.api.STRUCTS
        self.is_word = kind in ("buffer", "callback", "owner") or (
            kind == "in" and not self.is_struct and type_ != "char*"
        )

    @property
    def word_type(self) -> Any:
        root, api = self.types.root(self.type), self.types.api
        if (
            self.kind == "in" and self.is_struct and (size := self.types[root].size) > 8
        ):  # in two words, or on the stack
            return type(root, (ctypes.Structure,), {"_fields_": [("words", ctypes.c_uint32 * (size // 4))]})
        stored = "i32" if root in api.ENUMS else api.HANDLES.get(root, root)
        narrow = {"i32": ctypes.c_int32, "u32": ctypes.c_uint32, "u16": ctypes.c_uint16, "u8": ctypes.c_uint8}
        return narrow.get(stored, ctypes.c_uint64) if self.kind == "in" else ctypes.c_uint64

    def read(self, words: Words) -> Any:
        word = words[self.index]
        if self.is_word:
            return word
        if self.kind == "in" and self.is_struct:
            cell: Any = ctypes.c_uint64(word) if isinstance(word, int) else word
            return self.types[self.type].read(ctypes.addressof(cell))
        if self.kind in ("array", "options"):
            count = self._count(words)
            need(word or "less" not in self.options)  # even if it has no items
            if not count or (not word and self.options.get("optional")):
                return []
            need(word)
            if self.kind == "options":  # the call may write back
                return (ctypes.c_uint64 * count).from_address(word)
            if self.options.get("update"):
                return [
                    self.types.cls(self.type)(_ptr=word + index * self.types[self.type].size) for index in range(count)
                ]
            return [_plain(item) for item in read_items(self.types[self.type], word, count)]
        if not word and self.options.get("optional"):
            return None
        need(word)
        if self.kind == "ref":
            return self.types.cls(self.type)(_ptr=word)
        if self.kind == "in":
            return os.fsdecode(ctypes.string_at(word))
        return _plain(self.types[self._selected(words) if self.kind == "value" else self.type].read(word))

    def write(self, words: Words, value: Any, room: int) -> None:
        address = words[self.index]
        if not address or value is None:
            return
        if self.kind == "out_array" and self.type == "char":
            text = value.encode()[: room - 1] + b"\0"
            ctypes.memmove(address, text, len(text))
        elif self.kind == "out_array":
            size = self.types[self.type].size
            ctypes.memset(address, 0, room * size)
            for index, item in enumerate(value[:room]):
                self._store(self.type, item, address + index * size)
        elif self.kind == "out_values":
            tags = (ctypes.c_int * len(value)).from_address(words[self.positions["tag"]])
            targets = (ctypes.c_uint64 * len(value)).from_address(address)
            for tag, item, target in zip(tags, value, targets, strict=True):
                self._store_selected(self._value_type(tag), item, target)
        elif self.kind == "out_value":
            self._store_selected(self._selected(words), value, address)
        else:
            self._store("u64" if self.kind == "out_borrowed" else self.type, value, address)

    def room(self, words: Words, params: list[Param]) -> int:
        """How many items an output array has. A two-call query overwrites that number with its answer."""
        if self.kind != "out_array":
            return 0
        counter = params[self.positions["count"]]
        return int(counter.read(words))

    def _store(self, type_: str, value: Any, address: int) -> None:
        if type_ == "char*":
            type_, value = "u64", c_text(value)
        self.types[type_].write(value, address)

    def _count(self, words: Words) -> int:
        return max(words[self.positions["count"]] - int(self.options.get("less", 0)), 0)

    def _selected(self, words: Words) -> str:
        return self._value_type(words[self.positions["tag"]])

    def _value_type(self, tag: int) -> str:
        types = dict(self.types.api.VALUE_TYPES[self.options["table"]])
        need(tag in types)
        return str(types[tag])

    def _store_selected(self, type_: str, value: Any, address: int) -> None:
        if type_.endswith("[]"):
            for index, item in enumerate(value):
                self._store(type_[:-2], item, address + index * self.types[type_[:-2]].size)
        else:
            self._store(type_, value, address)


class Call:
    def __init__(self, name: str, function: Callable[..., Any], described: Any, null_stream: int, types: Types) -> None:
        self.name, self.function, self.null_stream = name, function, null_stream
        self.params = [Param(types, [each[0] for each in described], *param) for param in described]
        self.inputs = [param for param in self.params if not param.kind.startswith("out")]
        self.outputs = [param for param in self.params if "out" in param.kind]
        self.word_types = [param.word_type for param in self.params]
        self.needs_init = name not in BEFORE_INIT

    def run(self, *words: int) -> int:
        capture_mode, had_lock = thread.capture_mode, state.holds_lock()
        try:
            return self._run(words)
        except BaseException:
            thread.capture_mode = capture_mode  # a caller that gets Ctrl-C for an answer can't undo an exchange
            if state.holds_lock() and not had_lock:  # from Python 3.14, Ctrl-C can come just as `with` has taken it
                state.lock.release()
            raise

    def _run(self, words: Words) -> int:
        # The lock may have been another thread's at the fork.
        if Process.is_forked and (self.needs_init or self.name == "cuInit"):
            return STATUSES["NOT_INITIALIZED"]
        if not self.needs_init:
            return self._attempt(words)
        if not Process.is_initialized:
            return STATUSES["NOT_INITIALIZED"]
        if thread.in_callback and self.name not in FROM_CALLBACKS:
            return STATUSES["NOT_PERMITTED"]
        if state.holds_lock():
            # A signal handler is calling; or a destructor, as the collector can run just inside either end of the lock.
            return self._attempt(words) if thread.has_paused_collector else self._with_collector_paused(words)
        if is_finalizing():  # a daemon thread may have been stopped with the lock in its hands
            return STATUSES["DEINITIALIZED"]
        with state.lock:
            return self._with_collector_paused(words)

    def _with_collector_paused(self, words: Words) -> int:
        try:
            state.pause_collector()
            return self._attempt(words)
        except (KernelError, NotSimulatedError) as error:
            raise error.with_traceback(None) from None  # the driver's frames say nothing about the program
        except BaseException:
            work.recover()
            raise
        finally:
            state.resume_collector()

    def _attempt(self, words: Words) -> int:
        thread.call, thread.null_stream = self.name, self.null_stream
        try:
            rooms = [param.room(words, self.params) for param in self.outputs]
            result = self.function(*[param.read(words) for param in self.inputs])
            if self.outputs:
                values = result if len(self.outputs) > 1 else [result]
                for param, value, room in zip(self.outputs, values, rooms, strict=True):
                    param.write(words, value, room)
        except Failure as failure:
            if failure.output is not None:
                self.outputs[0].write(words, failure.output, 0)
            log.record(self.name, failure)
            return failure.status
        return 0
