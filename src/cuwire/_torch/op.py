"""A kernel for PyTorch. Outside its compiler a launch skips the dispatcher, which would cost five launches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.autograd.graph import increment_version
from torch.compiler import is_compiling

from cuwire._templates import Template
from cuwire._torch import tracing
from cuwire.core import Kernel
from cuwire.core._launch.reached import has_pointers, reached


class TorchOp:
    """What cuwire.torch_op() returns. `op[grid, block](...)` launches as the kernel does."""

    __iter__ = None  # __getitem__ is for launching

    def __init__(self, kernel: Kernel | Template) -> None:
        if not isinstance(kernel, Kernel | Template):
            raise TypeError(f"torch_op() takes a kernel, such as module.name, got {type(kernel).__name__}")
        self.kernel = kernel
        self._is_template = isinstance(kernel, Template)
        self._written: dict[int, tuple[int, ...] | None] = {}  # positions, by the id of the kernel or the instance
        self._name = tracing.register(self)

    def __getitem__(self, brackets: Any) -> Callable[..., None]:
        def launch(*args: Any) -> None:
            if is_compiling():
                tracing.trace(self._name, brackets, args)
            else:
                self._run(brackets, args)

        return launch

    def _run(self, brackets: Any, args: tuple[Any, ...]) -> None:
        kernel: Any = self.kernel._instance_for(args) if self._is_template else self.kernel  # type: ignore[union-attr]
        kernel[brackets](*args)
        try:
            positions = self._written[id(kernel)]
        except KeyError:
            positions = self._written[id(kernel)] = _written_positions(kernel)
        if positions is None:
            args = tuple(value for value, is_written in reached(kernel._parameters, args) if is_written)
        for position in range(len(args)) if positions is None else positions:
            if isinstance(value := args[position], Tensor):
                increment_version(value)

    def __call__(self, *args: object) -> None:
        self.kernel(*args)  # which says that it needs the brackets

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_op, (self.kernel,)

    def __repr__(self) -> str:
        return f"torch_op({self.kernel!r})"


def _written_positions(kernel: Kernel) -> tuple[int, ...] | None:
    """None if a struct's fields must be looked into."""
    parameters = kernel._parameters
    if any(each.type.kind in ("struct", "array") and has_pointers(each.type) for each in parameters):
        return None
    return tuple(position for position, is_written in reached(parameters, range(len(parameters))) if is_written)


def _restore_op(kernel: Kernel) -> TorchOp:
    """Pickles name this function, so it must stay where it is."""
    return TorchOp(kernel)
