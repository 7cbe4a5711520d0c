"""Python callables as C function pointers."""

from __future__ import annotations

from types import BuiltinMethodType, MethodType

from cuwire._engine.values import scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cuwire.bindings._types import Types


class Thunk:
    """A C function that calls `target`. It is reused and never freed, as C may be returning from it at any time."""

    def __init__(self, types: Types, name: str, idle: list[Thunk]) -> None:
        import ctypes

        self.types, self.idle = types, idle
        self.result, self.params = types.api.CALLBACKS[name]
        self.target: Callable[..., Any] | None = None
        self.once = False
        # Every callback of CUDA's takes and returns integers and pointers alone.
        prototype = ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * len(self.params))
        self._function = prototype(self._call)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def release(self) -> None:
        self.target = None
        self.idle.append(self)

    def _call(self, *words: int) -> int:
        target, cell = self.target, scratch(8)
        if self.once:
            self.release()
        try:
            assert target is not None
            returned = target(*map(self._argument, self.params, words))
            if self.result != "void":
                self.types[self.result].write(0 if returned is None else returned, cell.getPtr())
        except BaseException as error:
            _report(target, error)
            return 1  # where the result is a status or a request to cancel, this stops the work
        return int.from_bytes(cell, "little")

    def _argument(self, type_: str, word: int) -> Any:
        pointee = type_.removesuffix("*")
        if pointee != type_ and self.types.root(pointee) in self.types.api.STRUCTS:
            return self.types[pointee].read(word) if word else None
        cell = scratch(8)
        memoryview(cell)[:] = word.to_bytes(8, "little")
        return self.types["void*" if pointee not in (type_, "char") else type_].read(cell.getPtr())


def is_c_function(value: object) -> bool:
    """Whether a callable is a ctypes function pointer, whose buffer holds its address."""
    return hasattr(value, "argtypes") and hasattr(value, "_b_base_")


def _report(target: object, error: BaseException) -> None:
    """There is no Python caller to raise to."""
    import traceback
    import warnings

    details = "".join(traceback.format_exception(error))
    try:
        warnings.warn(f"the CUDA callback {target!r} raised:\n{details}", RuntimeWarning, stacklevel=1)
    except RuntimeWarning as promoted:
        traceback.print_exception(promoted)


class CallbackRegistry:
    """Keeps Python callbacks alive for as long as a library may call them."""

    def __init__(self) -> None:
        self._all: list[Thunk] = []
        self._idle: dict[tuple[str, str], list[Thunk]] = {}
        self._kept: dict[tuple[str, str, object], Any] = {}

    def address(self, types: Types, name: str, value: Any) -> Any:
        """What to store for a callback that may be called at any later time."""
        if not callable(value):
            return value
        # Each look-up of a method makes a new object, but those compare by the identity of their parts.
        is_method = isinstance(value, MethodType | BuiltinMethodType)
        key = (types.module, name, value if is_method else id(value))
        if key not in self._kept:  # giving the same callable again costs nothing
            self._kept.setdefault(key, value if is_c_function(value) else self.lend(types, name, value, once=False))
        if is_c_function(value):
            return int.from_bytes(value, "little")
        return self._kept[key].address

    def lend(self, types: Types, name: str, target: Callable[..., Any], once: bool) -> Thunk:
        """A thunk that is the caller's until release(), or with `once` until it has been called."""
        idle = self._idle.setdefault((types.module, name), [])
        try:
            thunk = idle.pop()
        except IndexError:
            thunk = Thunk(types, name, idle)
            self._all.append(thunk)
        thunk.target, thunk.once = target, once
        return thunk


REGISTRY = CallbackRegistry()
