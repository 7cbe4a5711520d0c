"""PyTorch, unchanged: a product and its gradient, a CUDA graph, and a kernel of cuda.core's on its tensor."""

import torch
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

a = torch.rand(64, 64, dtype=torch.float64, requires_grad=True)
on_device = a.detach().cuda().requires_grad_()
for each in a, on_device:
    (each @ each).sum().backward()
torch.testing.assert_close(on_device.grad.cpu(), a.grad)

x, graph = torch.zeros(32, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    x += 1
graph.replay()
graph.replay()
torch.cuda.synchronize()

device = Device()
device.set_current()
source = 'extern "C" __global__ void triple(float* x) { x[threadIdx.x] *= 3; }'
kernel = Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("triple")
launch(device.default_stream, LaunchConfig(grid=1, block=32), kernel, x.data_ptr())
assert x.tolist() == [6] * 32
