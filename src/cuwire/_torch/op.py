"""A kernel for PyTorch. Outside its compiler a launch skips the dispatcher, which would cost five launches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from torch.compiler import substitute_in_graph

from cuwire._templates import Template
from cuwire._torch import eager, tracing
from cuwire.core import Kernel


class TorchOp:
    """What cuwire.torch_op() returns. `op[grid, block](...)` launches as the kernel does."""

    __iter__ = None  # __getitem__ is for launching

    def __init__(self, kernel: Kernel | Template) -> None:
        if not isinstance(kernel, Kernel | Template):
            raise TypeError(f"torch_op() takes a kernel, such as module.name, got {type(kernel).__name__}")
        self.kernel = kernel
        self._eager = eager.Eager(kernel)
        self._name = tracing.register(self)

    def __getitem__(self, brackets: Any) -> Callable[..., None]:
        return partial(eager.launch, self, brackets)

    def _trace(self, brackets: Any, args: tuple[Any, ...]) -> None:
        tracing.trace(self._name, brackets, args)

    def __call__(self, *args: object) -> None:
        self.kernel(*args)  # which says that it needs the brackets

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_op, (self.kernel,)

    def __repr__(self) -> str:
        return f"torch_op({self.kernel!r})"


@substitute_in_graph(eager.launch, skip_signature_check=True)  # type: ignore[untyped-decorator]
def _launch_for_dynamo(op: TorchOp, brackets: Any, *args: Any) -> None:
    op._trace(brackets, args)


def _restore_op(kernel: Kernel) -> TorchOp:
    """Pickles name this function, so it must stay where it is."""
    return TorchOp(kernel)
