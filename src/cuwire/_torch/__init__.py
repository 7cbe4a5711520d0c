"""cuwire.torch_op(). PyTorch is imported at the first call."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuwire._torch.op import TorchOp
    from cuwire.core import Kernel


def torch_op(kernel: Kernel) -> TorchOp:
    """The same kernel or template, as torch.compile and autograd can see it. Launch it with the same brackets.

    A tensor counts as written unless its parameter points to const. Call this outside the compiled function.
    """
    from cuwire._torch.op import TorchOp

    return TorchOp(kernel)
