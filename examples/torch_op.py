"""A fused PyTorch op, y = silu(gate) * x, and a test of its forward and backward that needs no GPU.

The op is written once. Without a GPU it gets CPU tensors, which the simulated device takes in place and checks.
"""

from typing import Any

import torch
from torch import Tensor

import cuwire

if not torch.cuda.is_available():
    print("There is no GPU, so the kernels run on a simulated one.")
    cuwire.sim.enable(host_arrays=True)

kernels = cuwire.compile(r"""
template <class T> __global__ void forward(const T* gate, const T* x, T* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = gate[i] / (1 + exp(-gate[i])) * x[i];
}

template <class T> __global__ void backward(const T* gate, const T* x, const T* dy, T* dgate, T* dx, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    T sigmoid = 1 / (1 + exp(-gate[i]));
    dgate[i] = dy[i] * x[i] * sigmoid * (1 + gate[i] * (1 - sigmoid));
    dx[i] = dy[i] * gate[i] * sigmoid;
}""")
forward, backward = cuwire.torch_op(kernels.forward), cuwire.torch_op(kernels.backward)


class GatedSilu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, x: Tensor) -> Tensor:
        gate, x = gate.contiguous(), x.contiguous()
        ctx.save_for_backward(gate, x)
        y, n = torch.empty_like(x), x.numel()
        forward[(n + 255) // 256, 256](gate, x, y, n)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
        gate, x = ctx.saved_tensors
        dgate, dx, n = torch.empty_like(gate), torch.empty_like(x), x.numel()
        backward[(n + 255) // 256, 256](gate, x, dy.contiguous(), dgate, dx, n)
        return dgate, dx


def inputs(shape: tuple[int, ...], dtype: torch.dtype) -> list[Tensor]:
    device = "cpu" if cuwire.sim.is_enabled() else "cuda"
    return [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for _ in range(2)]


def test_forward() -> None:
    gate, x = inputs((30, 70), torch.float32)
    torch.testing.assert_close(GatedSilu.apply(gate, x), torch.nn.functional.silu(gate) * x)


def test_backward() -> None:
    assert torch.autograd.gradcheck(GatedSilu.apply, inputs((3, 5), torch.float64))


if __name__ == "__main__":
    print(f"Running on {cuwire.core.Device().name}")
    test_forward()
    test_backward()
    print("The op agrees with PyTorch's, and its gradients with finite differences.")
