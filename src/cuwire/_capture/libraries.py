"""Keeps other libraries' work from running unnoticed in a block of cuwire.capture().

The thread has no current context in the block. So a call of the driver's fails, and the CUDA runtime gives itself away
by making one current. Capturing a blocking stream would make the default stream fail instead, but for every thread.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from cuwire._ownership.contexts import ContextRef, entered
from cuwire._ownership.streams import torch_stream
from cuwire.bindings.checked import driver as cu

REMEDY = "cuwire.capture() can't record another library's work: do that before or after the block"


@contextmanager
def kept_off(context: ContextRef) -> Iterator[None]:
    """PyTorch and CuPy may still allocate, which queues no work."""
    with ExitStack() as stack:
        if torch_stream(context.device):
            stack.enter_context(_pytorch_mode()(context))
        if cupy := sys.modules.get("cupy"):
            stack.enter_context(cupy.cuda.using_allocator(partial(_call_in, context, cupy.cuda.get_allocator())))
        own = _pop_contexts()
        try:
            yield
        except Exception as error:
            if "CUDA_ERROR_INVALID_CONTEXT" in str(error):
                error.add_note(REMEDY)
            raise
        finally:
            theirs = _pop_contexts()
            for handle in reversed(own):
                cu.cuCtxPushCurrent(handle)
    if theirs:
        raise RuntimeError(f"another library used the device in the block, and any work of its ran at once. {REMEDY}")


def _pop_contexts() -> list[int]:
    handles = []
    while int(cu.cuCtxGetCurrent()):
        handles.append(int(cu.cuCtxPopCurrent()))
    return handles


def _call_in(context: ContextRef, function: Any, *args: object, **kwargs: object) -> object:
    with entered(context):
        return function(*args, **kwargs)


@cache
def _pytorch_mode() -> Any:
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    class OnlyAllocations(TorchDispatchMode):  # type: ignore[misc]
        """It stops an operation before that runs, and names it."""

        def __init__(self, context: ContextRef) -> None:
            super().__init__()
            self.context = context

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # or the first operation would import the compiler

        def __torch_dispatch__(self, op: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
            kwargs = kwargs or {}
            if op.name().startswith(("aten::empty", "aten::new_empty")):
                return _call_in(self.context, partial(op, *args, **kwargs))
            places = [each.device if isinstance(each, torch.Tensor) else each for each in tree_leaves((args, kwargs))]
            if not op.is_view and any(isinstance(each, torch.device) and each.type == "cuda" for each in places):
                raise RuntimeError(f"PyTorch was asked for {op}, and {REMEDY}. torch.cuda.graph records both")
            return op(*args, **kwargs)

    return OnlyAllocations
